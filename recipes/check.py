"""Find errors in translations, and say why. It needs no model and no labels; a memory and a termbase find more."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qe_data.checks.check_options import CheckOptions
from qe_data.checks.findings import Severity
from qe_data.execution.executor import Executor
from qe_data.io.columns import ReadOptions
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.runtime.options import option
from qe_data.storage.overwrite import OverwriteOptions
from qe_recipes import configuration
from qe_recipes.cluster import ClusterOptions, open_executor
from qe_recipes.console import command, escape_line, log
from qe_recipes.protection import protect_job
lazy from qe_data.checks import baseline
lazy from qe_data.checks.job import FindingCounts, check_table, merge_results, plan_checks, summarise_checks
lazy from qe_data.checks.registry import parse_severities
lazy from qe_data.checks.sarif import Location, write_sarif
lazy from qe_data.io.rows import iter_job_rows
lazy from qe_data.io.tables import RowTable
lazy from qe_data.io.writing import ScoredOutput
lazy from qe_data.runtime.iteration import track_progress

_LOCATION = "place"  # the column that `with_location` adds


@dataclass(frozen=True)
class CheckJobOptions(OverwriteOptions):
    """The job."""

    files: list[str] = option(
        [],
        "Any files or directories that `qe score` takes.",
        positional=True,
        required=True,
        reads=True,
    )
    output: Path | None = option(
        None,
        "Also write the rows with their findings, or a .sarif log; the extension picks the format.",
        short="-o",
        writes=True,
    )
    tm: list[str] = option([], "A translation memory, as a file or an index directory. May be repeated.", reads=True)
    fail_on: Severity | None = option(None, "Exit with status 2 if a finding is this severe, or more.")
    baseline: Path | None = option(None, "A file of dismissed findings, which are not shown and do not count.")
    update_baseline: bool = option(False, "Dismiss all current findings, by recording them in --baseline.", switch=True)


def _validate_baseline(job: CheckJobOptions) -> None:
    if job.update_baseline and not job.baseline:
        raise InputError("--update_baseline records findings in a file; name it with --baseline")
    if job.baseline and job.output and job.baseline.resolve() == job.output.resolve():
        raise InputError(f"{job.output} is both the output and the baseline; name two files")
    if job.baseline and (job.baseline.exists() or not job.update_baseline):
        baseline.read_baseline(job.baseline)


def _apply_baseline(
    path: Path, is_update: bool, rows: RowTable, results: RowTable, executor: Executor
) -> tuple[RowTable, str]:
    """Return `results` without the findings in the baseline at `path`, and a sentence that counts those."""
    if is_update:
        file_names = (Location.parse(location).file_name for location in rows.iter_column(_LOCATION))
        baseline.update_baseline(path, rows, results, file_names)
    fingerprints = {entry["fingerprint"] for entry in baseline.read_baseline(path)}
    pairs = zip(rows, results, strict=True)
    remaining = executor.spool_rows(baseline.dismiss_findings(*pair, fingerprints) for pair in pairs)
    total_count, remaining_count = (sum(map(len, part.iter_column("qe_findings"))) for part in (results, remaining))
    action = "Recorded" if is_update else "Ignored"
    return remaining, f"{action} {format_count(total_count - remaining_count, 'finding')} in the baseline {path}."


def _write_sarif_log(path: Path, rows: RowTable, results: RowTable) -> None:
    has_findings = bytes(map(bool, results.iter_column("qe_findings")))
    rows, results = rows.filter_rows(has_findings), results.filter_rows(has_findings)
    locations = list(map(Location.parse, rows.iter_column(_LOCATION)))
    write_sarif(path, list(rows), list(results), locations)


def _write_rows(output: ScoredOutput, rows: RowTable, merged: RowTable, read_options: ReadOptions) -> list[str]:
    """Write `merged`, which is `rows` with their results, and return lines for the summary."""
    output.write(merged.drop_columns([_LOCATION]), None, read_options)
    withdrawn_count = sum(map(operator.ne, rows.iter_column("qe_accept"), merged.iter_column("qe_accept"), strict=True))
    sentence = f"Withdrew the acceptance of {format_count(withdrawn_count, 'segment')} with a new flag."
    return [*([sentence] if withdrawn_count else []), *output.hand_back.format_summary()]


def _print_findings(rows: RowTable, results: RowTable) -> None:
    columns = rows.iter_column(_LOCATION), rows.iter_column("key"), results.iter_column("qe_findings")
    for location, key, findings in zip(*columns, strict=True):
        for finding in findings:
            label = finding["severity"] + ("" if key in (None, "") else f", key {key}")
            print(escape_line(f"{location}: {finding['kind']}: [{label}] {finding['message']}"))


@command
def main(argv: Sequence[str] | None) -> None:
    job, options, cluster, read_options = configuration.parse_options(
        "check", __doc__, [CheckJobOptions, CheckOptions, ClusterOptions, ReadOptions], argv
    )
    is_sarif = bool(job.output and job.output.name.lower().endswith((".sarif", ".sarif.json")))
    output = ScoredOutput(job.files, job.output, overwrite=job.overwrite) if job.output and not is_sarif else None
    protect_job(job, output, [options])
    _validate_baseline(job)
    parse_severities(options)  # so that a misspelt setting fails before the job is read

    with open_executor(cluster, job.output, [options, read_options]) as executor:
        job_rows = iter_job_rows(job.files, ("src", "mt"), read_options, with_location=True)
        rows = executor.spool_rows(track_progress(job_rows, "Reading"))
        plan = plan_checks(rows, options, job.tm, read_options)
        results, summary_lines = check_table(plan, rows, executor), []
        if job.baseline:
            results, sentence = _apply_baseline(job.baseline, job.update_baseline, rows, results, executor)
            summary_lines.append(sentence)
        if is_sarif:
            _write_sarif_log(job.output, rows, results)
        elif output:
            summary_lines += _write_rows(output, rows, merge_results(rows, results, executor), read_options)
        _print_findings(rows, results)
        counts = FindingCounts(results)
        log.info("%s", "\n".join([summarise_checks(plan, rows, counts), *summary_lines]))
    if job.fail_on and counts.count_rows(job.fail_on):
        raise SystemExit(2)
