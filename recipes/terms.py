"""Propose a termbase from a memory: its terms, with their usual translation, counts and rival wordings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qe_data.io.columns import ReadOptions
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.runtime.options import option
from qe_data.storage.overwrite import OverwriteOptions, check_replaceable, track_output
from qe_data.storage.scratch import open_scratch_directory
from qe_recipes import configuration
from qe_recipes.console import command, log
from qe_recipes.protection import protect_inputs
lazy from qe_data.corpus.termbase_output import check_termbase_output, write_termbase
lazy from qe_data.corpus.terms import propose_terms
lazy from qe_data.memory import spill


@dataclass(frozen=True)
class TermOptions(OverwriteOptions):
    """The termbase."""

    files: list[str] = option(
        [], "Memories or index folders, or the two sides of a corpus.", positional=True, required=True, reads=True
    )
    output: Path = option(None, "The termbase to write: .tbx, or a table.", short="-o", required=True, writes=True)
    min_count: int | None = option(None, "The fewest occurrences of a term. Unset, 5, or 3 in a small memory.", least=2)


def _check_output_is_replaceable(options: TermOptions) -> None:
    if not options.overwrite:  # people edit a termbase, so it is no plain result
        check_replaceable(options.output, is_plain_result=False)


@command
def main(argv: Sequence[str] | None) -> None:
    options, read_options = configuration.parse_options("terms", __doc__, [TermOptions, ReadOptions], argv)
    check_termbase_output(options.output)
    protect_inputs([options])
    _check_output_is_replaceable(options)

    with open_scratch_directory(options.output) as scratch_directory, spill.use_directory(scratch_directory):
        terms = propose_terms(options.files, options.min_count, read_options)
    if not terms:
        raise InputError(
            f"{options.files[0]}: no term recurs with one translation; give a larger memory, or --min_count 2"
        )
    _check_output_is_replaceable(options)
    write_termbase(terms, options.output)
    track_output(options.output)
    log.info(
        "Proposed %s in %s, %s with rival wordings. Review them, then pass the file to --terms.",
        format_count(len(terms), "term"),
        options.output,
        f"{sum(bool(term.rivals) for term in terms):,}",
    )
