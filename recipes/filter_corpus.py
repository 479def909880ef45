"""Remove misaligned and broken pairs from a memory or a corpus. Each pair is judged against the rest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from qe_data.corpus.filter_options import FilterOptions
from qe_data.io.columns import ReadOptions
from qe_data.io.tables import RowTable
from qe_data.runtime.formatting import format_count
from qe_data.runtime.iteration import track_progress
from qe_data.runtime.options import option
from qe_data.storage.overwrite import OverwriteOptions
from qe_recipes import configuration
from qe_recipes.cluster import ClusterOptions, open_executor
from qe_recipes.console import command, log
from qe_recipes.protection import protect_inputs
lazy from qe_data.corpus.entries import load_entries
lazy from qe_data.corpus.filter_files import FilterFiles
lazy from qe_data.corpus.filtering import build_checker, judge_corpus


@dataclass(frozen=True)
class CorpusOptions(OverwriteOptions):
    """Input and output."""

    files: list[str] = option(
        [], "A memory or a corpus, or its two sides: corpus.en corpus.de.", positional=True, required=True, reads=True
    )
    output: Path = option(
        None, "The kept rows: a table, a TMX file, or the prefix of parallel files.", short="-o", required=True
    )
    rejected: Path | None = option(None, "Also write the rejected rows with their reasons, as a table or TMX.")
    tm: list[str] = option([], "Judge against this memory, not the corpus itself. May be repeated.", reads=True)


def _summarise_verdicts(verdicts: RowTable, files: FilterFiles) -> str:
    flag_counts = Counter(map(tuple, verdicts.iter_column("qe_flags")))
    kept_count, kind_counts = flag_counts[()], Counter[str]()
    for kinds, row_count in flag_counts.items():
        kind_counts.update(dict.fromkeys(kinds, row_count))
    kept_names = " and ".join(map(str, files.line_copies or [files.kept_path]))
    summary = f"Kept {kept_count:,} of {format_count(len(verdicts), 'pair')} in {kept_names}."
    if rejected_count := len(verdicts) - kept_count:
        reasons = ", ".join(f"{count:,} {kind}" for kind, count in kind_counts.most_common())
        summary += f"\nRejected {rejected_count:,} ({rejected_count / len(verdicts):.1%}): {reasons}. "
        summary += f"They are in {files.rejected_path}." if files.rejected_path else "--rejected writes them."
    return summary


@command
def main(argv: Sequence[str] | None) -> None:
    corpus, options, cluster, read_options = configuration.parse_options(
        "filter", __doc__, [CorpusOptions, FilterOptions, ClusterOptions, ReadOptions], argv
    )
    files = FilterFiles(corpus.files, corpus.output, corpus.rejected, read_options)
    protect_inputs([corpus, options], files.output_paths)
    files.check_replaceable(corpus.overwrite)
    checker = build_checker(options)
    memory = load_entries(corpus.tm, read_options) if corpus.tm else None

    deciding_options = [replace(corpus, files=[], rejected=None, overwrite=False), options, read_options]
    with open_executor(cluster, corpus.output, deciding_options) as executor:
        rows = executor.spool_rows(track_progress(files.iter_rows(), "Reading"))
        files.check_rows(rows)
        verdicts = judge_corpus(executor, rows, checker, options, memory)
        files.check_replaceable(corpus.overwrite)  # again, as somebody may have saved a file while the job ran
        files.write(rows, verdicts)
        notes = (note for check in checker.review_checks for note in check.get_notes([]))
        log.info("%s", "\n".join([_summarise_verdicts(verdicts, files), *notes]))
