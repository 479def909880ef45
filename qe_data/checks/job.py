"""Checking a job with no model: the work of `qe check` and `qe_data.check`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from qe_data.checks.check_options import CheckOptions
from qe_data.checks.checker import CHECK_COLUMNS, JOB_COLUMNS, Checker
from qe_data.checks.findings import SEVERITIES, Severity
from qe_data.checks.registry import MODEL_FLAGS
from qe_data.execution.executor import Executor, compute_batch_size
from qe_data.io import cells
from qe_data.io.columns import Batch, ReadOptions, Row
from qe_data.io.rows import Input
from qe_data.io.tables import RowTable, split_batch
from qe_data.pipeline import JobPlan, finalize_job, plan_job, score_batch, score_table
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.runtime.iteration import track_progress
lazy from qe_data.memory.familiarity import detect_domain_mismatches, orient_to_rows
lazy from qe_data.memory.memory import Memory

_SAMPLE_ROWS = 500
_MERGED_COLUMNS = ("qe_findings", "qe_flags", "qe_accept")  # of an earlier scoring, which `merge_result` changes


def _sample_rows(rows: RowTable) -> Batch:
    return rows.sample_rows(("src", "mt", "lp"), _SAMPLE_ROWS)


def _list_language_pairs(rows: RowTable) -> list[str]:
    return sorted(set(filter(None, rows.iter_column("lp"))))


def plan_checks(
    rows: Sequence[Row] | RowTable,
    options: CheckOptions,
    tm: Input | Sequence[Input] | Memory | None,
    read_options: ReadOptions | None = None,
) -> JobPlan:
    """Return the plan for checking `rows`, with the memory `tm` loaded and oriented to their language pairs."""
    rows = RowTable(rows)
    sample, memory = _sample_rows(rows), None
    if tm:
        memory = tm if isinstance(tm, Memory) else Memory.load(tm, None, read_options)
        language_pairs = _list_language_pairs(rows)
        memory = memory.orient_to_language_pairs(language_pairs) if language_pairs else orient_to_rows(memory, sample)
    return plan_job(sample, Checker(options, memory))


def check_rows(plan: JobPlan, rows: Sequence[Row] | RowTable) -> list[Row]:
    """Return `qe_findings`, `qe_flags` and `qe_error` for each of `rows`."""
    batches = RowTable(rows).select_columns((*CHECK_COLUMNS, *JOB_COLUMNS)).iter(compute_batch_size(len(rows)))
    finalized = finalize_job(plan, ((batch, score_batch(plan, batch)) for batch in batches))
    return list(track_progress(chain.from_iterable(map(split_batch, finalized)), "Checking", len(rows)))


def check_table(plan: JobPlan, rows: RowTable, executor: Executor) -> RowTable:
    """Return `check_rows` as a table. A small job in memory saves a commit hook the import of pyarrow."""
    if executor.scratch_directory or compute_batch_size(len(rows)) < len(rows):
        return score_table(plan, rows, executor, "Checking")
    return RowTable(check_rows(plan, rows))


def merge_result(row: Row, result: Row) -> Row:
    """Return `row` with `result` in place of its earlier findings. An earlier score and its decision stay.

    A flag withdraws acceptance, unless a person has edited the translation since it was accepted.
    """
    merged = {name: value for name, value in row.items() if name != "qe_judged"} | result
    if model_findings := [finding for finding in row.get("qe_findings") or () if finding["kind"] in MODEL_FLAGS]:
        merged["qe_findings"] = [*result["qe_findings"], *model_findings]
    if model_flags := [flag for flag in row.get("qe_flags") or () if flag in MODEL_FLAGS]:
        merged["qe_flags"] = [*result["qe_flags"], *model_flags]
    if result["qe_flags"] and row.get("qe_accept") and not row.get("segment_edited"):
        merged["qe_accept"] = False
    return merged


def merge_results(rows: RowTable, results: RowTable, executor: Executor) -> RowTable:
    """Return the table of `merge_result` for each of `rows`."""
    if any(name in rows.column_names for name in _MERGED_COLUMNS):
        earlier_rows = rows.select_columns((*_MERGED_COLUMNS, "segment_edited"))
        results = executor.spool_rows(map(merge_result, earlier_rows, results, strict=True))
    return rows.drop_columns(["qe_judged"]).with_columns(results.columns)


class FindingCounts:
    """The findings in `results` by kind, and the rows by the severity of their worst finding."""

    def __init__(self, results: RowTable) -> None:
        self.by_kind, self._rows_by_severity = Counter[str](), Counter[int]()
        for findings in filter(None, results.iter_column("qe_findings")):
            self.by_kind.update(finding["kind"] for finding in findings)
            self._rows_by_severity[min(SEVERITIES.index(finding["severity"]) for finding in findings)] += 1

    def count_rows(self, min_severity: Severity) -> int:
        """Return how many rows have a finding of `min_severity` or worse."""
        return sum(self._rows_by_severity[index] for index in range(SEVERITIES.index(min_severity) + 1))


def summarise_checks(plan: JobPlan, rows: RowTable, counts: FindingCounts) -> str:
    """Return the summary that `qe check` prints for `rows` and the `counts` of their findings."""
    flagged_count = counts.count_rows("major")
    lines = [
        f"Checked {format_count(len(rows), 'segment')}: {flagged_count:,} with a critical or major finding, and "
        f"{counts.count_rows('minor') - flagged_count:,} with only minor ones."
    ]
    if kind_counts := counts.by_kind:
        lines.append(f"Findings: {', '.join(f'{count} {kind}' for kind, count in kind_counts.most_common())}.")
    if memory := plan.checker.context.memory:
        lines.append(f"The memory is {memory}.")
        causes = Counter(detect_domain_mismatches(_sample_rows(rows), memory))
        if causes["field"] > causes.total() / 2:
            lines.append("It seems to be from another field, so its checks can find little.")
        elif causes[None] < causes.total() / 2:
            lines.append("It does not seem to be in this job's languages, so its checks can find little.")
    return "\n".join([*lines, *plan.checker.get_notes(_list_language_pairs(rows))])


def build_rows(src: Iterable[str], mt: Iterable[str], lp: str | None) -> list[Row]:
    """Return the rows for the arguments of a Python call. Raises `InputError` if they are not parallel texts."""
    if isinstance(src, str) or isinstance(mt, str):
        raise InputError("src and mt must be lists of segments; for one pair, pass [src] and [mt]")
    sources, translations = list(src), list(mt)
    if len(sources) != len(translations):
        raise InputError(
            f"{len(sources)} sources and {len(translations)} translations; give one translation for each source"
        )
    rows = [{"src": source, "mt": text, "lp": lp} for source, text in zip(sources, translations, strict=True)]
    try:
        for row in rows:
            cells.validate_row(row, ())
    except ValueError as error:
        raise InputError(str(error)) from error
    return rows


def check(
    src: Iterable[str],
    mt: Iterable[str],
    lp: str | None = None,
    tm: Input | Sequence[Input] | Memory | None = None,
    *,
    terms: Input | Sequence[Input] = (),
    style: Input | None = None,
    encoder: str | None = None,
    judge: str | None = None,
    judge_model: str | None = None,
    checks: str | Sequence[str] = (),
) -> list[Row]:
    """Return `src`, `mt`, `qe_findings`, `qe_flags` and `qe_error` for each pair. The options are `qe check`'s."""
    rows = build_rows(src, mt, lp)
    options = CheckOptions(
        terms=[str(path) for path in ([terms] if isinstance(terms, Input) else terms)],
        style=None if style is None else str(style),
        encoder=encoder,
        judge=judge,
        judge_model=judge_model,
        checks=[checks] if isinstance(checks, str) else list(checks),
    )
    return list(map(merge_result, rows, check_rows(plan_checks(rows, options, tm), rows), strict=True)) if rows else []
