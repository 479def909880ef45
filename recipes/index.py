"""Build a translation memory's index, which every --tm then opens at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qe_data.io.columns import ReadOptions
from qe_data.runtime.formatting import format_count
from qe_data.runtime.options import option
from qe_data.storage.outputs import lock_output, write_directory_atomically
from qe_data.storage.overwrite import OverwriteOptions, build_overwrite_error
from qe_data.storage.scratch import open_scratch_directory
from qe_recipes import configuration
from qe_recipes.console import command, log
lazy from qe_data.memory import spill
lazy from qe_data.memory.documents import RemovedText, describe_remaining_copies
lazy from qe_data.memory.memory import (
    DESCRIPTION_FILE,
    Memory,
    count_lost_entries,
    is_index_directory,
    verify_index_in_full,
)


@dataclass(frozen=True)
class IndexOptions(OverwriteOptions):
    """The index."""

    files: list[str] = option(
        [], "Memories, or index folders to add to. Each is newer than those before it.", positional=True, required=True
    )
    output: Path = option(None, "The folder to write.", short="-o", required=True)
    retriever: str | None = option(None, "tfidf (the default), sent2vec, a sentence-transformers model, or a class.")
    ranked: bool = option(False, "Let the first memory outrank the later ones, as a repeated --tm does.", switch=True)
    remove_doc: list[str] = option([], "Leave out the entries of this document. May be repeated.")


def _check_entries_are_kept(options: IndexOptions, memory: Memory) -> None:
    """Raise `InputError` if the output is an index with entries that `memory` lacks."""
    output = options.output
    is_in_place = output.resolve() in (Path(name).resolve() for name in options.files)
    if not (options.overwrite or is_in_place) and (lost_count := count_lost_entries(output, memory)):
        raise build_overwrite_error(
            f"{output} holds {format_count(lost_count, 'entry')} that the new index would lack",
            f"add to it with `qe index {output} {' '.join(options.files)} -o {output}`",
        )


def _write_index(options: IndexOptions, read_options: ReadOptions, directory: Path) -> list[str]:
    """Write the index into `directory`, and return the summary's lines. No input stays mapped afterwards."""
    for path in filter(is_index_directory, map(Path, options.files)):
        verify_index_in_full(path)
    memory = Memory.load(options.files, options.retriever, read_options, ranked=options.ranked, every_language=True)
    _check_entries_are_kept(options, memory)
    summary = []
    if options.remove_doc:
        previous_size, (memory, removed_rows) = len(memory), memory.remove_documents(options.remove_doc)
        summary.append(
            f"Removed {format_count(previous_size - len(memory), 'entry')} of {', '.join(options.remove_doc)}."
        )
        summary.append(describe_remaining_copies(RemovedText(removed_rows).find_entries(memory.texts, memory.keys)))
    memory.write_files(directory)
    summary.append(f"Indexed {memory} in {options.output}.")
    if len(memory.pairs) > 1:
        summary.append(f"By pair: {', '.join(f'{len(index.texts):,} {lp}' for lp, index in memory.pairs.items())}.")
    return summary


@command
def main(argv: Sequence[str] | None) -> None:
    options, read_options = configuration.parse_options("index", __doc__, [IndexOptions, ReadOptions], argv)

    with (
        lock_output(options.output),
        open_scratch_directory(options.output) as scratch_directory,
        spill.use_directory(scratch_directory),
        write_directory_atomically(options.output, DESCRIPTION_FILE, (), options.overwrite) as new_directory,
    ):
        summary = _write_index(options, read_options, new_directory)
    log.info("%s", "\n".join(summary))
