"""Write the best translation of each source, from several engines' files or an n-best list, and compare the engines."""

# The module is not named `select`: running a script in this directory would then shadow the standard library's.

import json
from collections.abc import Sequence
from dataclasses import dataclass

from qe_data.io.columns import ReadOptions
from qe_data.runtime.options import option
from qe_models.corrections.selection_options import SelectOptions
from qe_recipes import configuration
from qe_recipes.console import command, configure_logging, log
from qe_recipes.files import FileOptions
from qe_recipes.protection import protect_inputs
lazy from qe_data.checks.registry import parse_severities
lazy from qe_data.io.tables import RowTable
lazy from qe_data.io.writing import check_output, write
lazy from qe_models.corrections.selection import Selector
lazy from qe_models.corrections.selection_alignment import read_segments


@dataclass(frozen=True)
class VerdictOptions:
    """The verdict."""

    json: bool = option(False, "Print the verdict as JSON, and nothing else.", switch=True)


@command
def main(argv: Sequence[str] | None) -> None:
    files, options, verdict_options, read_options = configuration.parse_options(
        "select", __doc__, [FileOptions, SelectOptions, VerdictOptions, ReadOptions], argv
    )
    configure_logging(not verdict_options.json)
    check_output(files.output)
    protect_inputs([files, options])
    parse_severities(options)  # so that a misspelt setting fails before a model is loaded

    segments = read_segments(files.files, read_options)
    selector = Selector.load(options, segments, read_options)
    selector.check_candidates(segments)
    selection = selector.select_candidates(segments)
    selector.record_selection(selection, files.output)
    write(RowTable(selection.rows), files.output)
    if verdict_options.json:
        print(json.dumps(selection.verdict))
    else:
        log.info("%s", selector.summarise_selection(segments, selection))
