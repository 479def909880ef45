"""Write one self-contained HTML page on a scored file. `qe score --report` writes it while scoring."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qe_data.io.columns import ReadOptions
from qe_data.runtime.options import option
from qe_data.storage.overwrite import OverwriteOptions
from qe_recipes import configuration
from qe_recipes.console import command, log
from qe_recipes.protection import protect_inputs
lazy from qe_models.workflow.report import check_report_path, write_report
lazy from qe_models.workflow.workload import read_scored


@dataclass(frozen=True)
class ReportOptions(OverwriteOptions):
    """The report."""

    scored: str = option(
        None,
        "What `qe score` or `qe check` wrote: a table, a CAT file, a folder or a package.",
        positional=True,
        required=True,
        reads=True,
    )
    output: Path = option(Path("report.html"), "The page to write.", short="-o", writes=True)
    accept: float | None = option(
        None, "For the risk curve: the worst label that counts as good. Unset, the job's --accept, or else the median."
    )
    higher_is_better: bool | None = option(None, "The direction of the scores, for a file that does not say.")


@command
def main(argv: Sequence[str] | None) -> None:
    options, read_options = configuration.parse_options("report", __doc__, [ReportOptions, ReadOptions], argv)

    check_report_path(options.output)
    protect_inputs([options])
    rows = read_scored([options.scored], read_options)
    write_report(rows, options.scored, options.output, options.higher_is_better, options.accept)
    log.info("Wrote %s, on %d segments. It holds their text and their matches'.", options.output, len(rows))
