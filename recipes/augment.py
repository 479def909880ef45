"""Add rows with an altered source, and the same MT and label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from qe_data.augmentation.settings import AugmentOptions
from qe_data.io.columns import ReadOptions
from qe_data.runtime.errors import InputError
from qe_data.runtime.options import option
from qe_recipes import configuration
from qe_recipes.console import command, log
from qe_recipes.files import FileOptions, open_file_job
lazy from qe_data.augmentation import Augment
lazy from qe_data.io.writing import write
lazy from qe_data.storage.outputs import open_work_directory


@dataclass(frozen=True)
class SeedOptions:
    """Random seed."""

    seed: int = option(42, "The same seed gives the same rows.", least=0)


@command
def main(argv: Sequence[str] | None) -> None:
    groups = [FileOptions, AugmentOptions, SeedOptions, ReadOptions]
    files, options, seed_options, read_options = configuration.parse_options("augment", __doc__, groups, argv)
    if not options.methods:
        raise InputError("--methods is missing: name some, as in --methods rs,rd")

    with (
        open_file_job(files, read_options, ("src", "mt"), options) as (rows, _),
        open_work_directory(files.output, "augment") as work_directory,
    ):
        rows = Augment(
            replace(options, cache_dir=options.cache_dir or work_directory), seed_options.seed
        ).augment_dataset(rows)
        write(rows, files.output)
        log.info("Wrote %d rows to %s.", len(rows), files.output)
