"""Publish a model or a dataset on the Hugging Face Hub: private, and without the memory, unless you say otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qe_data.io.columns import ReadOptions
from qe_data.runtime.errors import InputError
from qe_data.runtime.options import option
from qe_recipes import configuration
from qe_recipes.console import command, log
lazy from qe_data.hub import dataset_cards
lazy from qe_data.io.reading import read
lazy from qe_data.storage.scratch import open_scratch_directory
lazy from qe_models.artifacts import publishing
lazy from qe_models.artifacts.locating import resolve_model_name
lazy from qe_models.artifacts.metadata import ADAPTER_WEIGHTS
lazy from qe_models.neural.network import export_model


@dataclass(frozen=True)
class PushOptions:
    """Publishing."""

    source: str = option(None, "A model folder, or a dataset's train split.", positional=True, required=True)
    repo_id: str = option(None, "Its id on the Hub, as owner/name.", positional=True, required=True)
    dev: list[str] = option([], "A dataset's validation split.", several=True)
    test: list[str] = option([], "A dataset's test split.", several=True)
    public: bool = option(False, "Let anyone see it.")
    include_memory: bool = option(False, "Upload a model's memory, or the text of a dataset's matches.")


@command
def main(argv: Sequence[str] | None) -> None:
    options, read_options = configuration.parse_options("push", __doc__, [PushOptions, ReadOptions], argv)
    source = Path(resolve_model_name(options.source))
    if (source / ADAPTER_WEIGHTS).is_file():
        with open_scratch_directory(Path(source.name)) as scratch_directory:
            export_model(source, scratch_directory / "model")
            revision = publishing.push(scratch_directory / "model", options.repo_id, not options.public)
    elif source.is_dir():  # never a folder's data files: they could be a memory's
        if options.dev or options.test:
            raise InputError("--dev and --test are a dataset's splits; give its train split as a file, not a folder")
        revision = publishing.push(source, options.repo_id, not options.public, options.include_memory)
    else:
        with open_scratch_directory(Path(source.name)) as scratch_directory:
            names = {"train": [options.source], "validation": options.dev, "test": options.test}
            splits = {
                split: read(files, ("src", "mt"), read_options, scratch_directory)
                for split, files in names.items()
                if files
            }
            revision = dataset_cards.push_dataset(
                splits, options.repo_id, not options.public, options.include_memory, scratch_directory
            )
    log.info("Pushed %s to %s, revision %s.", options.source, options.repo_id, revision)
