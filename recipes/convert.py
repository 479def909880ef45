"""Write any supported input under the standard column names."""

from collections.abc import Sequence

from qe_data.io.columns import ReadOptions
from qe_data.io.rows import iter_job_rows
from qe_data.io.writing import check_output, write
from qe_data.runtime.iteration import track_progress
from qe_data.storage.scratch import open_scratch_directory
from qe_recipes import configuration
from qe_recipes.console import command, log
from qe_recipes.files import FileOptions
from qe_recipes.protection import protect_inputs
lazy from qe_data.io.reading import build_dataset


@command
def main(argv: Sequence[str] | None) -> None:
    files, read_options = configuration.parse_options("convert", __doc__, [FileOptions, ReadOptions], argv)
    check_output(files.output)
    protect_inputs([files])

    with open_scratch_directory(files.output) as scratch_directory:
        rows = build_dataset(track_progress(iter_job_rows(files.files, (), read_options), "Reading"), scratch_directory)
        write(rows, files.output)
        log.info("Wrote %d rows to %s, with the columns %s.", len(rows), files.output, ", ".join(rows.column_names))
