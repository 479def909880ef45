"""Derive TER labels and word tags from post-edits or references. A memory with no MT is translated first."""

from collections.abc import Sequence
from dataclasses import replace

from qe_data.io.columns import ReadOptions
from qe_data.io.writing import check_output, write_tables
from qe_data.labels.label_options import LabelOptions, TranslateOptions
from qe_data.storage.scratch import open_scratch_directory
from qe_recipes import configuration
from qe_recipes.console import command, log
from qe_recipes.files import FileOptions
from qe_recipes.protection import protect_inputs
lazy from qe_data.labels.edit_rates import compute_corpus_scores
lazy from qe_data.labels.labelling import LabelJob, get_split_paths, split_rows
lazy from qe_data.labels.scale import list_distinct_values


@command
def main(argv: Sequence[str] | None) -> None:
    groups = [FileOptions, LabelOptions, TranslateOptions, ReadOptions]
    files, options, translate_options, read_options = configuration.parse_options("label", __doc__, groups, argv)

    paths = [files.output] if translate_options.export_sources else [*get_split_paths(files.output, options).values()]
    protect_inputs([replace(files, output=paths[0]), options, translate_options], paths)
    with open_scratch_directory(files.output) as scratch_directory:
        job = LabelJob(files.files, options, translate_options, read_options, scratch_directory)
        if translate_options.export_sources:
            log.info(
                "Wrote %d sources to %s. Translate them, then run this again with --mt in place of --export_sources.",
                job.export_sources(files.output),
                files.output,
            )
            return
        check_output(files.output)
        rows = job.build_labelled_rows(files.output)
        write_tables(splits := split_rows(rows, files.output, options))
        for path, split in splits.items():
            log.info("Wrote %d rows to %s.", len(split), path)
        scores = compute_corpus_scores(rows, options.tokenize)
        origins = " and ".join(list_distinct_values(rows, "label_origin"))
        log.info("Labels are from %s. Corpus BLEU %.1f, TER %.1f.", origins, scores["bleu"], scores["ter"])
