"""Score translations. With --cluster or under `accelerate launch`, several processes share the rows, in order."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from qe_data.execution.executor import Executor
from qe_data.io.columns import ReadOptions
from qe_data.io.states import Mark
from qe_data.runtime.errors import InputError
from qe_data.runtime.options import option
from qe_models.pipeline.score_options import ScoreOptions
from qe_recipes import configuration
from qe_recipes.cluster import ClusterOptions, open_executor
from qe_recipes.console import command, log
from qe_recipes.files import FileOptions
from qe_recipes.protection import protect_job
lazy from qe_data.io.results import MEMORY_TEXT
lazy from qe_data.io.rows import iter_job_rows
lazy from qe_data.io.tables import RowTable
lazy from qe_data.io.writing import ScoredOutput
lazy from qe_data.labels.machine_text import record_accepted
lazy from qe_data.runtime.iteration import track_progress
lazy from qe_models.artifacts.locating import get_record_directory, list_model_files, locate_model
lazy from qe_models.pipeline import sharding
lazy from qe_models.pipeline.scorer import Scorer
lazy from qe_models.pipeline.summary import summarise_job
lazy from qe_models.workflow import report
lazy from qe_models.workflow.job_summary import attach_summary, describe_workload


@dataclass(frozen=True)
class HandBackOptions:
    """Handing the job back."""

    mark: Mark | None = option(None, "Set accepted segments to translated, or also lock them. Unset, no state changes.")
    report: Path | None = option(
        None, "Also write an HTML report, with three matches a segment unless -k is given.", writes=True
    )


def prepare_output(
    files: FileOptions, hand_back: HandBackOptions, options: ScoreOptions, apply: bool = False
) -> ScoredOutput:
    """Return the job's output. With `apply`, it takes suggestions as translations."""
    if hand_back.mark and options.accept is None:
        raise InputError("--mark sets the state of accepted segments; give --accept too")
    return ScoredOutput(files.files, files.output, hand_back.mark, files.overwrite, apply)


def _iter_model_files(options: ScoreOptions) -> Iterator[Path]:
    yield from list_model_files(locate_model(options.model, options.revision, with_memory=not options.tm).directory)


@contextmanager
def open_job(
    options: ScoreOptions,
    files: FileOptions,
    hand_back: HandBackOptions,
    read_options: ReadOptions,
    output: ScoredOutput,
    cluster: ClusterOptions | None = None,
) -> Iterator[tuple[Scorer, RowTable, Executor]]:
    """Refuse unsafe outputs, then yield the scorer, the job's rows, and the executor that holds them."""
    protect_job(files, output, [options, hand_back], list_model_files(Path(options.model)))
    if hand_back.report:
        report.check_report_path(hand_back.report)
        options = replace(options, k=options.k or report.MATCHES_SHOWN)
    groups = [options, read_options]
    with open_executor(cluster or ClusterOptions(), files.output, groups, _iter_model_files(options)) as executor:
        rows = executor.spool_rows(track_progress(iter_job_rows(files.files, ("src", "mt"), read_options), "Reading"))
        output.check_rows(rows)
        yield Scorer.load(options, read_options, sharding.join_processes()), rows, executor


def finish_job(
    scorer: Scorer,
    scored: RowTable,
    heading: str,
    summary: str,
    files: FileOptions,
    hand_back: HandBackOptions,
    output: ScoredOutput,
) -> None:
    """Record the accepted rows of a written job, print `summary`, and write the report.

    `heading` is a format for the row count and the output's path.
    """
    if scorer.policy:
        model_directory = get_record_directory(scorer.options.model)
        record_accepted(scored.drop_columns(MEMORY_TEXT), files.output, model_directory, scorer.estimator.memory)
    lines = [summary, *describe_workload(scored), *output.hand_back.format_summary()]
    log.info(f"{heading}\n%s", len(scored), files.output, "\n".join(lines))
    if hand_back.report:
        report.write_report(scored, files.files[0], hand_back.report)


@command
def main(argv: Sequence[str] | None) -> None:
    options, files, hand_back, cluster, read_options = configuration.parse_options(
        "score", __doc__, [ScoreOptions, FileOptions, HandBackOptions, ClusterOptions, ReadOptions], argv
    )
    output = prepare_output(files, hand_back, options)
    with open_job(options, files, hand_back, read_options, output, cluster) as (scorer, rows, executor):
        plan, scored = scorer.score_job(rows, executor=executor)
        if sharding.is_main_process():
            summary = summarise_job(scorer, plan, scored)
            scored = attach_summary(scored, summary)
            output.write(scored, scorer.describe_system(), read_options)
            finish_job(scorer, scored, "Scored %d rows into %s.", summary, files, hand_back, output)


if __name__ == "__main__":
    main()
