"""Learn from delivered work: add it to the memory, label it, refit the trees and recalibrate."""

from collections.abc import Sequence

from qe_data.io.columns import ReadOptions
from qe_data.io.rows import list_input_files
from qe_models.training.updating import UpdateOptions
from qe_recipes import configuration
from qe_recipes.console import command
from qe_recipes.protection import protect_inputs
lazy from qe_models.artifacts.locating import list_model_files
lazy from qe_models.training.updating.run import update_model


@command
def main(argv: Sequence[str] | None) -> None:
    options, read_options = configuration.parse_options("update", __doc__, [UpdateOptions, ReadOptions], argv)

    job_files = (path for name in options.files for path in list_input_files(name))
    protect_inputs([options], list_model_files(options.output_dir), job_files)
    update_model(options, read_options)
