"""Judging the pairs of a corpus: the work of `qe filter` and `qe_data.filter_pairs`."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched, chain

import numpy as np

from qe_data.checks import rules
from qe_data.checks.checker import CHECK_COLUMNS, Checker, add_finding, select_check_columns
from qe_data.checks.findings import INCONSISTENT, Finding
from qe_data.checks.job import build_rows
from qe_data.checks.rules.base import is_metadata_message
from qe_data.checks.segment import is_ignored
from qe_data.corpus.alignment import AlignmentModel, TokenisedPairs
from qe_data.corpus.entries import (
    group_by_language_pair,
    load_entries,
    sample_runs,
    select_rows,
    split_by_language_pair,
)
from qe_data.corpus.features import measure_pairs
from qe_data.corpus.filter_options import FilterOptions
from qe_data.corpus.lexicon import build_lexicon
from qe_data.corpus.screening import screen_pairs
from qe_data.corpus.sequence import ALIGNED, NEXT, PREVIOUS, UNRELATED
from qe_data.execution.executor import Executor
from qe_data.io import results
from qe_data.io.columns import Batch, Row
from qe_data.io.rows import Input
from qe_data.io.tables import RowTable, iter_table_rows, split_batch
from qe_data.pipeline import JobPlan, finalize_job, plan_job, score_batch
from qe_data.runtime.errors import InputError
from qe_data.runtime.iteration import sample_evenly
from qe_data.text.languages import get_primary_pair
lazy from qe_data.memory.memory import Memory

log = logging.getLogger(__name__)

MISALIGNED = "misaligned"
# The rules that are on by default. The others mostly flag sound human translations, or find only typing errors.
RULE_KINDS = (
    *("empty", "untranslated", "wrong_language", "wrong_script", "loops"),
    *("too_short", "addition", "sentence_dropped", "number_mismatch", "placeholder_mismatch"),
)
_MESSAGES = {
    UNRELATED: "The translation does not seem to belong to this source.",
    NEXT: "The translation seems to belong to the next row's source.",
    PREVIOUS: "The translation seems to belong to the previous row's source.",
}
_EMPTY_SOURCE = Finding("empty", "There is no source.")
_MAX_SAMPLE_ROWS, _PLAN_ROWS = 30_000, 500
_MAX_CALIBRATION_ROWS, _CALIBRATION_RUN_ROWS = 10_000, 100
# A corpus is screened from this size on, unless the screen hides more than a few flags in a trial.
_MIN_SCREENED_ROWS, _TRIAL_ROWS, _MAX_TRIAL_MISSES = 10_000, 1500, 3
_MIN_KNOWN_TOKEN_SHARE = 0.5


@dataclass(frozen=True)
class CorpusFilter:
    """A batched `map` function over consecutive rows with `src` and `tgt`. A row with a flag is to be rejected."""

    plan: JobPlan
    models: Mapping[str | None, AlignmentModel]  # by the value of `lp`
    max_loss: float
    is_screened: bool = False  # whether only the rows that `screen_pairs` selects go through `plan`

    def judge_alignment(self, rows: Batch) -> tuple[dict[int, Finding], np.ndarray]:
        """Return the finding of each misaligned row, by index, and whether each row is suspect by `screen_pairs`."""
        findings, is_suspect = {}, np.zeros(len(rows["src"]), bool)
        for lp, indices in group_by_language_pair(rows).items():
            pairs = _tokenise_rows(rows, indices)
            # A language pair too rare to be in the sample is judged against its rows in this batch.
            model = self.models.get(lp) or AlignmentModel.fit(build_lexicon(*pairs), pairs, self.max_loss)
            measures = measure_pairs(model.lexicon, *pairs, pairs.rows)
            posteriors = model.compute_posteriors(pairs, measures)
            is_misaligned = 1 - posteriors[:, ALIGNED] > model.threshold
            # The rules would only add the symptoms of a misalignment, and are slowest on such rows.
            needs_rules = ~is_misaligned | ~measures.is_translated
            is_suspect[indices] = needs_rules & screen_pairs(pairs, measures, model.profile)
            for row in np.flatnonzero(is_misaligned):
                state = max(_MESSAGES, key=posteriors[row].__getitem__)
                findings[indices[row]] = Finding(MISALIGNED, _MESSAGES[state], probability=1 - posteriors[row, ALIGNED])
        for column in ("src_codes", "mt_codes"):
            is_suspect |= np.array(list(map(bool, rows.get(column) or [False])))
        return findings, is_suspect

    def check_rows(self, rows: Batch) -> Batch:
        job = _rename_target(rows)
        return next(finalize_job(self.plan, [(job, score_batch(self.plan, job))]))

    def __call__(self, rows: Batch) -> Batch:
        findings, is_suspect = self.judge_alignment(rows)
        indices = np.flatnonzero(is_suspect | (not self.is_screened)).tolist()
        row_count = len(rows["src"])
        columns: Batch = {"qe_flags": [[]] * row_count, "qe_findings": [[]] * row_count, "qe_error": [0.0] * row_count}
        for name, values in self.check_rows(select_rows(rows, indices)).items():
            for index, value in zip(indices, values, strict=True):
                columns[name][index] = value
        findings |= {index: _EMPTY_SOURCE for index in indices if not rows["src"][index].strip()}
        for index, finding in findings.items():
            (row,) = split_batch(select_check_columns(select_rows(rows, [index])))
            is_exempt = is_metadata_message(row["src"]) or is_ignored(finding.kind, row)
            if not (is_exempt or "empty" in columns["qe_flags"][index]):
                add_finding(columns, index, finding._replace(severity="critical"))
        return columns


def _rename_target(rows: Batch) -> Batch:
    return {"mt" if name == "tgt" else name: values for name, values in rows.items()}


def _tokenise_rows(rows: Batch, indices: Sequence[int]) -> TokenisedPairs:
    return TokenisedPairs.from_texts(*([rows[side][index] for index in indices] for side in ("src", "tgt")))


def _iter_memory_pairs(
    memory: RowTable, lp: str | None, pairs: TokenisedPairs
) -> Iterator[tuple[float, TokenisedPairs]]:
    """Yield a sample of each language pair of `memory` that may be `lp`, both ways, after its share of known tokens."""

    def list_languages(name: str) -> list[str]:
        return sorted(get_primary_pair(name).split("-"))

    for memory_lp, entries in split_by_language_pair(memory):
        if not (lp and memory_lp) or list_languages(lp) == list_languages(memory_lp):
            sample = sample_runs(entries, _MAX_SAMPLE_ROWS)
            forward = TokenisedPairs.from_texts(sample["src"], sample["tgt"])
            for candidate in (forward, TokenisedPairs(forward.targets, forward.sources)):
                sides = zip(pairs, candidate, strict=True)
                known = [
                    np.isin(side.tokens.ids, other.tokens.ids).sum() / (len(side.tokens.ids) + 1)
                    for side, other in sides
                ]
                yield min(known), candidate


def _fit_model(
    sample: Batch, lp: str | None, indices: list[int], memory: RowTable | None, max_loss: float
) -> AlignmentModel:
    """Return the model for the rows of `sample` at `indices`, whose language pair is `lp`."""
    runs = list(batched(indices, _CALIBRATION_RUN_ROWS, strict=False))
    pairs = _tokenise_rows(sample, list(chain(*sample_evenly(runs, _MAX_CALIBRATION_ROWS // _CALIBRATION_RUN_ROWS))))
    if memory is None:
        return AlignmentModel.fit(build_lexicon(*_tokenise_rows(sample, indices)), pairs, max_loss)
    if not (best := max(_iter_memory_pairs(memory, lp, pairs), key=lambda item: item[0], default=None)):
        raise InputError(f"--tm has no entry in {lp}; give a memory of that pair, or leave it out")
    known_share, entries = best
    if known_share < _MIN_KNOWN_TOKEN_SHARE:
        log.warning("--tm has only %.0f%% of the corpus's words; leaving it out may find more.", 100 * known_share)
    return AlignmentModel.fit(build_lexicon(*entries), pairs, max_loss)


def build_checker(options: FilterOptions) -> Checker:
    """Return the checker with the rules of `RULE_KINDS`, as `options` change them."""
    other_kinds = {INCONSISTENT, *(kind for check in rules.CHECKS for kind in check.kinds)}.difference(RULE_KINDS)
    return Checker(replace(options, checks=[*(f"{kind}=off" for kind in sorted(other_kinds)), *options.checks]))


def _count_hidden_flags(corpus_filter: CorpusFilter, sample: Batch) -> int:
    """Return how many rows of a trial the rules flag and the screen lets pass."""
    rows = {name: list(sample_evenly(values, _TRIAL_ROWS)) for name, values in sample.items()}
    findings, is_suspect = corpus_filter.judge_alignment(rows)
    passed = select_rows(rows, (index for index in np.flatnonzero(~is_suspect).tolist() if index not in findings))
    return sum(map(bool, corpus_filter.check_rows(passed)["qe_flags"]))


def plan_filter(rows: RowTable, checker: Checker, options: FilterOptions, memory: RowTable | None) -> CorpusFilter:
    """Return the filter for `rows`, with statistics from a sample of `memory`, or else of `rows` themselves."""
    sample = sample_runs(rows, _MAX_SAMPLE_ROWS)
    models = {
        lp: _fit_model(sample, lp, indices, memory, options.max_loss)
        for lp, indices in group_by_language_pair(sample).items()
    }
    plan_sample = {name: list(sample_evenly(values, _PLAN_ROWS)) for name, values in _rename_target(sample).items()}
    corpus_filter = CorpusFilter(plan_job(plan_sample, checker.drop_review_checks()), models, options.max_loss)
    has_own_checks = options.checks or options.terms or options.style or options.encoder or options.judge
    if has_own_checks or len(rows) < _MIN_SCREENED_ROWS:
        return corpus_filter
    return replace(corpus_filter, is_screened=_count_hidden_flags(corpus_filter, sample) <= _MAX_TRIAL_MISSES)


def judge_corpus(
    executor: Executor, rows: RowTable, checker: Checker, options: FilterOptions, memory: RowTable | None
) -> RowTable:
    """Return `qe_flags`, `qe_findings` and `qe_error` of `rows`, which have `src`, and `tgt` or else `mt`.

    `checker` is from `build_checker`. Only a judge, whose budget spans the job, holds the rows in memory.
    """
    target = rows.columns["tgt" if "tgt" in rows.column_names else "mt"]
    rows = rows.select_columns(CHECK_COLUMNS).drop_columns(["mt"]).with_columns({"tgt": target})
    corpus_filter = plan_filter(rows, checker, options, memory)
    types = results.get_arrow_types(results.CHECKED)
    verdicts = executor.map_batches(corpus_filter, rows, types, "Filtering", may_fork=checker.is_fork_safe)
    if not checker.review_checks:
        return verdicts
    ((job, columns),) = zip(map(_rename_target, rows.iter(len(rows))), verdicts.iter(len(rows)), strict=True)
    reviewed = checker.bind_to_job(job).apply_reviews([(job, columns)])
    return RowTable(list(chain.from_iterable(split_batch(columns) for _, columns in reviewed)))


def filter_pairs(
    src: Iterable[str],
    tgt: Iterable[str],
    lp: str | None = None,
    tm: Input | Sequence[Input] | Memory | None = None,
    options: FilterOptions | None = None,
) -> list[Row]:
    """Return `src`, `tgt`, `qe_flags`, `qe_findings` and `qe_error` for each pair. A flag means rejection."""
    options = options or FilterOptions()
    pairs = [{"src": row["src"], "tgt": row["mt"], "lp": row["lp"]} for row in build_rows(src, tgt, lp)]
    if not pairs:
        return []
    rows = RowTable(pairs)
    verdicts = judge_corpus(Executor(), rows, build_checker(options), options, load_entries(tm) if tm else None)
    return list(iter_table_rows(rows.with_columns(verdicts.columns)))
