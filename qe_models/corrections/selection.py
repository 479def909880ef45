"""Selecting the best of several translations of each source: the work of `qe select`, and its Python entry."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

from qe_data.checks.checker import CHECK_COLUMNS, JOB_COLUMNS
from qe_data.checks.findings import INCONSISTENT
from qe_data.checks.job import plan_checks
from qe_data.io import notes, results
from qe_data.io.columns import Batch, ReadOptions, Row
from qe_data.io.rows import Input
from qe_data.io.tables import split_batch
from qe_data.labels.machine_text import hash_pair, record_machine_text
from qe_data.pipeline import MAX_SAMPLE_ROWS, JobPlan, compute_batch_size, finalize_job, score_batch
from qe_data.runtime.formatting import format_count
from qe_data.runtime.iteration import sample_evenly, track_progress
from qe_models.corrections.selection_alignment import Candidate, CandidateTexts, build_segments
from qe_models.corrections.selection_options import SelectOptions
from qe_models.corrections.selection_ranking import Ranking
from qe_models.corrections.selection_verdict import Verdict, build_verdict, format_verdict
from qe_models.pipeline.score_options import ScoreOptions
lazy from qe_models.artifacts.locating import get_record_directory
lazy from qe_models.pipeline.acceptance import get_direction
lazy from qe_models.pipeline.scorer import Scorer

_SEGMENTS_PER_BATCH = 256
_EARLIER_RESULTS = {*results.RESULT_TYPES, *notes.PROMISE, notes.SUMMARY, "segment_edited", "segment_marked"}

type Segments = Sequence[Sequence[Candidate]]


class Selection(NamedTuple):
    """The selected row of each segment, with `system` and its results, and the comparison of the systems."""

    rows: list[Row]
    verdict: Verdict


def _build_batch(rows: Sequence[Row], names: Iterable[str] = (*CHECK_COLUMNS, *JOB_COLUMNS)) -> Batch:
    present_names = set(chain.from_iterable(rows))
    return {name: [row.get(name) for row in rows] for name in names if name in present_names}


def group_by_system(segments: Segments) -> list[list[Candidate]]:
    """Return each system's candidates, in order. Each list is one job for the checks that span rows."""
    jobs = defaultdict(list)
    for candidate in chain.from_iterable(segments):
        jobs[candidate.system].append(candidate)
    return list(jobs.values())


def _finalize_rows(plan: JobPlan, rows: Sequence[Row], row_results: Sequence[Row]) -> Iterator[Row]:
    """Return `row_results` after `finalize_job` on the job that consists of `rows`."""
    size = compute_batch_size(len(rows))
    batches = (
        (_build_batch(rows[start : start + size]), _build_batch(row_results[start : start + size], row_results[0]))
        for start in range(0, len(rows), size)
    )
    return chain.from_iterable(map(split_batch, finalize_job(plan, batches)))


class Selector:
    """Checks candidates with one `plan`, and selects among them. `scorer` is the source of the plan's model."""

    def __init__(self, plan: JobPlan, scorer: Scorer | None = None) -> None:
        self.plan, self.scorer, context = plan, scorer, plan.checker.context
        direction = get_direction(scorer.estimator.metadata.label) if scorer else 0
        self.ranking = Ranking(direction, bool(context.options.encoder or context.memory))

    @classmethod
    def load(cls, options: SelectOptions, segments: Segments, read_options: ReadOptions | None = None) -> Selector:
        """Load the checks and the model that `options` names, for the job `segments`."""
        rows = [candidate.row for candidate in chain.from_iterable(segments)]
        check_options = options.build_check_options()
        if not isinstance(check_options, ScoreOptions):
            return cls(plan_checks(rows, check_options, options.tm, read_options))
        scorer = Scorer.load(check_options, read_options)
        return cls(scorer.plan_job(_build_batch(sample_evenly(rows, MAX_SAMPLE_ROWS))), scorer)

    def check_candidates(self, segments: Segments) -> None:
        """Set the `result` of each candidate in `segments`."""
        for part in batched(track_progress(segments, "Checking", len(segments)), _SEGMENTS_PER_BATCH, strict=False):
            # With the same `file`, equal translations of a segment are equal rows, which are scored once.
            rows = [candidate.row | {"file": segment[0].row.get("file")} for segment in part for candidate in segment]
            scored = split_batch(score_batch(self.plan, _build_batch(rows)))
            for candidate, result in zip(chain.from_iterable(part), scored, strict=True):
                candidate.result = result
        for job in group_by_system(segments):
            finalized = _finalize_rows(self.plan, [item.row for item in job], [item.result for item in job])
            for candidate, result in zip(job, list(finalized), strict=True):
                candidate.result = result

    def select_candidates(self, segments: Segments) -> Selection:
        """Return the selection among the checked `segments`."""
        winners = []
        for segment in segments:
            qualities = [self.ranking.measure_quality(candidate.row | candidate.result) for candidate in segment]
            winners.append(segment[self.ranking.find_best(qualities)])
        return Selection(self._build_rows(winners), build_verdict(segments, winners, self.ranking))

    def _build_rows(self, winners: Sequence[Candidate]) -> list[Row]:
        """Return the output rows. They are finalized as a job, as mixing systems can make them inconsistent."""
        rows, row_results = [], []
        for winner in winners:
            row = {name: value for name, value in winner.row.items() if name not in _EARLIER_RESULTS}
            if row.get("segment_status") == "confirmed":  # a selection is a draft until a person confirms it
                row["segment_status"] = "unconfirmed"
            rows.append(row | {"system": winner.system})
            findings = [finding for finding in winner.result["qe_findings"] if finding["kind"] != INCONSISTENT]
            row_results.append(winner.result | {"qe_findings": findings})
            row_results[-1].pop("qe_accept", None)  # a calibration does not hold for the best of several translations
        plan = replace(self.plan, checker=self.plan.checker.drop_review_checks())
        scale: Row = {}
        if self.scorer:
            scale = {"qe_scale": self.scorer.scale_name, "qe_higher_is_better": self.ranking.score_direction < 0}
        return [row | result | scale for row, result in zip(rows, _finalize_rows(plan, rows, row_results), strict=True)]

    def record_selection(self, selection: Selection, output: Path | None) -> None:
        """Record the selected translations as machine text. One that equals its `ref` is a person's."""
        pairs = [
            (row["src"], row["mt"])
            for row in selection.rows
            if row["mt"].strip() and hash_pair(row["src"], row["mt"]) != hash_pair(row["src"], row.get("ref") or "")
        ]
        model_directory = get_record_directory(self.scorer.options.model) if self.scorer else None
        record_machine_text(pairs, "selected", output, model_directory, self.plan.checker.context.memory)

    def summarise_selection(self, segments: Segments, selection: Selection) -> str:
        """Return the summary that `qe select` prints."""
        rows, context = selection.rows, self.plan.checker.context
        lines = [
            f"Selected among {format_count(sum(map(len, segments)), 'translation')} of "
            f"{format_count(len(rows), 'segment')}. Selected rows that still have a flag: "
            f"{sum(bool(row['qe_flags']) for row in rows):,}."
        ]
        system_count = len(selection.verdict["systems"])
        if incomplete := [segment for segment in segments if len(segment) < system_count]:
            lines.append(
                f"Not every system translates every source: {format_count(len(incomplete), 'segment')} had fewer than "
                f"{system_count} translations, the first at {incomplete[0][0].location}."
            )
        lines.append(format_verdict(selection.verdict))
        if not context.options.encoder:
            lines.append("With no meaning model, few errors of meaning are found. A tie goes to the first translation.")
        if context.memory:
            lines.append(f"The memory is {context.memory}.")
        return "\n".join([*lines, *self.plan.checker.get_notes(sorted({row["lp"] for row in rows if row.get("lp")}))])


def select(
    src: Sequence[str],
    candidates: CandidateTexts,
    lp: str | None = None,
    tm: Input | Sequence[Input] = (),
    *,
    model: Input | None = None,
    encoder: str | None = "auto",
    terms: Input | Sequence[Input] = (),
    style: Input | None = None,
    judge: str | None = None,
    judge_model: str | None = None,
    checks: str | Sequence[str] = (),
) -> Selection:
    """Return the best translation of each of `src`, and the verdict on the systems. The options are `qe select`'s.

    `candidates` maps each system's name to its translations, with None where it has none. It may instead be an n-best
    list: one list of translations for each source.
    """
    segments = build_segments(src, candidates, lp)
    if not segments:
        return Selection([], build_verdict([], [], Ranking()))
    tm, terms, checks = (
        [str(item) for item in ([value] if isinstance(value, Input) else value or ())] for value in (tm, terms, checks)
    )
    options = SelectOptions(
        model=None if model is None else str(model),
        style=None if style is None else str(style),
        tm=tm,
        terms=terms,
        encoder=encoder,
        judge=judge,
        judge_model=judge_model,
        checks=checks,
    )
    selector = Selector.load(options, segments)
    selector.check_candidates(segments)
    selection = selector.select_candidates(segments)
    selector.record_selection(selection, None)
    return selection
