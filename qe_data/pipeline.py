"""The pipeline that checks and scores every job: `plan_job`, `score_batch` and `finalize_job`.

`score_table` runs the last two over the partitions of a job, on an executor.

It is in `qe_data` so that checking needs no model. `qe_models.Estimator` supplies the stages of `ScoringModel`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Protocol

lazy import pyarrow as pa

from qe_data.checks.checker import (
    CHECK_COLUMNS,
    JOB_COLUMNS,
    REVIEW_EDITS,
    Checker,
    RowVerdict,
    build_columns,
    build_feature_columns,
    select_check_columns,
)
from qe_data.checks.findings import INCONSISTENT, TextEdit
from qe_data.checks.job_review import JobReview, iter_first_translations
from qe_data.execution.executor import Executor, compute_batch_size
from qe_data.io import results
from qe_data.io.columns import Batch
from qe_data.io.tables import RowTable
from qe_data.runtime.threads import map_in_threads
lazy from qe_data.memory.matches import Hide, Retrieval

MAX_SAMPLE_ROWS = 2000
_CHECK_BATCH_SIZE = 512


class ScoringModel(Protocol):
    """The stages that a trained model adds to the checks."""

    @property
    def batch_config(self) -> tuple[int, int]:
        """The number of rows in a batch, and the number of batches to work on at once."""

    def validate_job(self, sample: Batch) -> None:
        """Raise `InputError` if the model cannot judge most rows of `sample`."""

    def get_output_schema(self, k: int | None = None) -> dict[str, Any]:
        """Return the Arrow type of each result column, with `k` matches for each row."""

    def describe_rows(self, plan: JobPlan, rows: Batch, hide: Hide, retrieval: Retrieval | None) -> Batch:
        """Return the matches and the evidence of `rows`."""

    def predict_rows(
        self, plan: JobPlan, rows: Batch, verdicts: list[RowVerdict], retrieval: Retrieval | None
    ) -> tuple[Batch, list[RowVerdict]]:
        """Return the score columns of the described `rows`, and `verdicts` with the model's own findings added."""


class CorrectionStage(Protocol):
    """The stage that `qe fix` adds."""

    def correct_rows(
        self,
        checker: Checker,
        rows: Batch,
        verdicts: list[RowVerdict],
        retrieval: Retrieval | None,
        hide: Hide = "nothing",
        review_edits: Sequence[Sequence[TextEdit]] = (),
    ) -> Batch:
        """Return the suggestion columns of `rows`, verified by `checker`. `review_edits` are tried first."""


@dataclass(frozen=True)
class JobPlan:
    """Everything that decides the result of a row, besides the row. It can be pickled and sent to a worker."""

    checker: Checker
    model: ScoringModel | None = None
    policy: Callable[[Batch], list[bool]] | None = None  # computes `qe_accept` from the other result columns
    k: int | None = None  # matches to list in `fm_all`
    scores_only: bool = False  # skips the work that `qe_score` does not need
    corrector: CorrectionStage | None = None  # it needs a `model`

    def get_output_schema(self) -> dict[str, Any]:
        """Return the Arrow type of each column that `score_batch` returns."""
        if self.scores_only:
            return results.get_arrow_types(["qe_score"])
        schema = self.model.get_output_schema(self.k) if self.model else results.get_arrow_types(results.CHECKED)
        schema |= results.get_arrow_types(results.SUGGESTED if self.corrector else [])
        return schema | results.get_arrow_types(["qe_accept"] if self.policy else [])


def plan_job(
    sample: Batch,
    checker: Checker,
    model: ScoringModel | None = None,
    *,
    policy: Callable[[Batch], list[bool]] | None = None,
    k: int | None = None,
    scores_only: bool = False,
) -> JobPlan:
    """Return the plan for the job that `sample` was drawn from. The keyword arguments are fields of `JobPlan`.

    Raises:
        InputError: `model` cannot judge most of the job with its memory.
    """
    if model:
        model.validate_job(sample)
    return JobPlan(checker.bind_to_job(sample), model, policy, k, scores_only)


def score_batch(plan: JobPlan, rows: Batch, hide: Hide = "nothing") -> Batch:
    """Return the result columns of `rows`: retrieve, check, predict, override and decide, or only check.

    The result of a row depends on no other row. `hide` names the memory entries that a row must not see.
    """
    if not len(rows["src"]):
        return {name: [] for name in plan.get_output_schema()}
    batch_size, max_workers = plan.model.batch_config if plan.model else (_CHECK_BATCH_SIZE, plan.checker.max_workers)
    score_distinct = partial(_score_distinct_rows, plan, hide=hide)
    return _map_distinct_rows(score_distinct, select_check_columns(rows, hide), batch_size, max_workers)


def score_described_rows(
    plan: JobPlan, rows: Batch, verdicts: list[RowVerdict], retrieval: Retrieval | None = None
) -> Batch:
    """Return the `qe_` columns of `rows` that have their `verdicts`, and their matches and evidence."""
    columns: Batch = {}
    if plan.model:
        columns, verdicts = plan.model.predict_rows(plan, rows | build_feature_columns(verdicts), verdicts, retrieval)
    if not plan.scores_only:
        columns |= build_columns(verdicts)
    if plan.policy:
        # An ignore comment hides a finding, but the calibration counted on that finding to block the row.
        decisions = zip(plan.policy(rows | columns), verdicts, strict=True)
        columns["qe_accept"] = [is_accepted and not verdict.has_ignored_flag for is_accepted, verdict in decisions]
    return columns


def _score_distinct_rows(plan: JobPlan, rows: Batch, hide: Hide) -> Batch:
    if not plan.model:
        return score_described_rows(plan, rows, plan.checker.check_batch(rows, hide))
    memory = plan.checker.context.memory
    retrieval = Retrieval.from_batch(rows, memory, hide) if memory and not plan.scores_only else None
    checker = plan.checker.select_model_checks() if plan.scores_only else plan.checker
    with ThreadPoolExecutor(1) as executor:  # the checks are mostly Python, and the evidence is compiled code
        verdicts = executor.submit(checker.check_batch, rows, hide, retrieval)
        columns = rows | plan.model.describe_rows(plan, rows, hide, retrieval)
    columns |= score_described_rows(plan, columns, verdicts.result(), retrieval)
    if plan.corrector:
        columns |= plan.corrector.correct_rows(checker, rows, verdicts.result(), retrieval, hide)
    return {name: columns[name] for name in plan.get_output_schema()}


def _map_distinct_rows(function: Callable[[Batch], Batch], batch: Batch, batch_size: int, max_workers: int) -> Batch:
    """Apply `function` once to each distinct row of `batch`, in overlapping parts of `batch_size` rows."""
    distinct_indices: dict[tuple[Any, ...], int] = {}
    indices = [distinct_indices.setdefault(row, len(distinct_indices)) for row in zip(*batch.values(), strict=True)]
    distinct_rows = list(distinct_indices)

    def process_part(start: int) -> Batch:
        columns = map(list, zip(*distinct_rows[start : start + batch_size], strict=True))
        return function(dict(zip(batch, columns, strict=True)))

    parts = map_in_threads(process_part, range(0, len(distinct_rows), batch_size), max_workers)
    joined = {name: list(chain.from_iterable(part[name] for part in parts)) for name in parts[0]}
    return {name: [values[index] for index in indices] for name, values in joined.items()}


def finalize_job(plan: JobPlan, scored_batches: Iterable[tuple[Batch, Batch]]) -> Iterator[Batch]:
    """Yield the results of each batch, with the findings that span rows.

    A row that gains a flag, or that a reviewer has rejected, loses its acceptance.

    Args:
        plan: The job's plan.
        scored_batches: The rows of each batch and their results from `score_batch`, in the job's order.
    """
    return _finalize_decisions(plan, _add_cross_row_findings(plan, scored_batches))


def _add_cross_row_findings(plan: JobPlan, batches: Iterable[tuple[Batch, Batch]]) -> Iterator[tuple[Batch, Batch]]:
    review = JobReview(plan.checker)
    return ((rows, columns | review.review_batch(rows, columns)) for rows, columns in batches)


def _finalize_decisions(plan: JobPlan, batches: Iterable[tuple[Batch, Batch]]) -> Iterator[Batch]:
    """Run the checks of scope `review`, which need the whole job, and then settle acceptances and suggestions."""
    for rows, columns in plan.checker.apply_reviews(batches, keep_edits=bool(plan.corrector)):
        if "qe_accept" in columns:
            rejections = rows.get("segment_rejected") or [False] * len(rows["src"])
            decisions = zip(columns["qe_accept"], columns["qe_flags"], rejections, strict=True)
            columns["qe_accept"] = [accepted and not flags and not rejected for accepted, flags, rejected in decisions]
        yield _finalize_suggestions(plan, rows, columns) if plan.corrector else columns


def _finalize_suggestions(plan: JobPlan, rows: Batch, columns: Batch) -> Batch:
    """Return `columns` with the rows that a review edited corrected again, and no suggestion for an accepted row."""
    assert plan.corrector
    edits = columns.pop(REVIEW_EDITS, [])
    suggestions = {name: list(columns[name]) for name in results.SUGGESTED}
    if indices := [index for index, row_edits in enumerate(edits) if row_edits]:
        batch = {name: [values[index] for index in indices] for name, values in select_check_columns(rows).items()}
        checker, memory = plan.checker, plan.checker.context.memory
        retrieval = Retrieval.from_batch(batch, memory, "nothing") if memory else None
        verdicts = checker.check_batch(batch, retrieval=retrieval)
        corrected = plan.corrector.correct_rows(
            checker, batch, verdicts, retrieval, review_edits=[*filter(None, edits)]
        )
        for name, values in corrected.items():
            for index, value in zip(indices, values, strict=True):
                suggestions[name][index] = value
    decisions = columns.get("qe_accept") or [False] * len(rows["src"])
    return columns | {
        name: [None if is_accepted else value for value, is_accepted in zip(values, decisions, strict=True)]
        for name, values in suggestions.items()
    }


ScoreBatch = Callable[[JobPlan, Batch], Batch]


def _process_batch(plan: JobPlan, score: ScoreBatch, rows: Batch) -> Batch:
    """Return the results of `rows`, with all of `finalize_job` that needs no other batch."""
    batches = _add_cross_row_findings(plan, [(rows, score(plan, rows))])
    return next(batches)[1] if plan.checker.review_checks else next(_finalize_decisions(plan, batches))


def score_table(
    plan: JobPlan, rows: RowTable, executor: Executor, title: str, score: ScoreBatch = score_batch
) -> RowTable:
    """Return the results of `score_batch` and `finalize_job` for the job `rows`, computed by `executor`.

    Args:
        plan: The job's plan.
        rows: The whole job.
        executor: It processes the batches, in any order. Checks of scope `review` run afterwards, in this process.
        title: The title of the progress bar.
        score: A replacement for `score_batch`.
    """
    inputs, batch_size = rows.select_columns((*CHECK_COLUMNS, *JOB_COLUMNS)), compute_batch_size(len(rows))
    if batch_size < len(rows) and INCONSISTENT not in plan.checker.context.disabled_kinds:
        inputs = inputs.with_columns(executor.spool_rows(iter_first_translations(inputs)).columns)
    types = plan.get_output_schema()
    scored = executor.map_batches(partial(_process_batch, plan, score), inputs, types, title, plan.checker.is_fork_safe)
    if not (plan.checker.review_checks and len(rows)):
        return scored
    schema = pa.schema(types | results.get_arrow_types(["qe_judged"]))
    finalized = _finalize_decisions(plan, zip(inputs.iter(batch_size), scored.iter(batch_size), strict=True))
    return RowTable(pa.concat_tables(pa.table(columns, schema) for columns in finalized))
