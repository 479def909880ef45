"""Attach each row's best matches in a translation memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from qe_data.io.columns import ReadOptions
from qe_data.runtime.options import option
from qe_recipes import configuration
from qe_recipes.console import command, log
from qe_recipes.files import FileOptions, open_file_job
lazy from qe_data.io.reading import map_batches
lazy from qe_data.io.writing import write
lazy from qe_data.memory.matches import Match, summarise_matches
lazy from qe_data.memory.memory import Memory


@dataclass(frozen=True)
class MatchOptions:
    """Matching."""

    tm: list[str] = option(
        [],
        "A translation memory, as a file or an index folder. Of several, the first ranks highest.",
        required=True,
        reads=True,
    )
    k: int | None = option(None, "Also list the best k matches, as fm_all.", short="-k", least=1, most=1000)
    min_score: float | None = option(None, "Ignore matches that score below this.", least=-1, most=1)
    retriever: str | None = option(None, "As for `qe index`. Unset, an index keeps its own.")
    hide: Literal["nothing", "source", "document"] = option("nothing", "Hide from a row its own source, or document.")


@command
def main(argv: Sequence[str] | None) -> None:
    files, options, read_options = configuration.parse_options(
        "match", __doc__, [FileOptions, MatchOptions, ReadOptions], argv
    )

    with open_file_job(files, read_options, ("src",), options) as (rows, _):
        match = Match(
            Memory.load(options.tm, options.retriever, read_options), options.k, options.min_score, options.hide
        )
        rows = map_batches(rows, match, match.adds, "Matching", match.identity)
        write(rows, files.output)
        log.info(
            "Wrote %d rows to %s.\nThe memory is %s.\n%s",
            len(rows),
            files.output,
            match.memory,
            summarise_matches(rows),
        )
