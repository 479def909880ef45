"""Train a quality estimation model. Flags override the recipe."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from qe_data.runtime.errors import InputError
from qe_data.runtime.options import option
from qe_models.training.recipe import HubOptions, Recipe
from qe_recipes import configuration
from qe_recipes.console import command, log
from qe_recipes.protection import protect_inputs
lazy from qe_data.runtime.hardware import choose_device
lazy from qe_models.artifacts import publishing
lazy from qe_models.artifacts.locating import list_model_files
lazy from qe_models.artifacts.metadata import MEMORY
lazy from qe_models.evaluation.tables import format_metrics_table
lazy from qe_models.training.run import train


@dataclass(frozen=True)
class TrainOptions:
    """The recipe."""

    recipe: str | None = option(
        None, "A YAML file, or instant, small, base, large, tezcan2022, wu2023 or linear.", positional=True
    )


def choose_default_recipe() -> str:
    name, reason = ("base", "a GPU") if choose_device().type == "cuda" else ("small", "no GPU")
    log.info("No recipe named: taking `%s`, as this machine has %s.", name, reason)
    return name


def push_model(directory: Path, hub: HubOptions) -> None:
    try:
        revision = publishing.push(directory, hub.hub_model_id, hub.hub_private_repo, hub.hub_include_memory)
    except InputError as error:
        raise InputError(f"{error}. The model is safe in {directory}: publish it later with `qe push`") from error
    log.info("Pushed it to %s, revision %s.", hub.hub_model_id, revision)


@command
def main(argv: Sequence[str] | None) -> None:
    overrides = configuration.parse_values("train", __doc__, [TrainOptions, *Recipe.get_option_groups().values()], argv)
    recipe = Recipe.from_dict(
        configuration.load_recipe(overrides.pop("recipe", None) or choose_default_recipe()) | overrides
    )

    data, replaced_files = recipe.data, list_model_files(recipe.data.output_dir)
    # A model may be retrained on the memory in its own directory, which is then saved there again.
    reused_memories = [
        name for name in data.tm if data.save_memory and Path(name).resolve() == (data.output_dir / MEMORY).resolve()
    ]
    protect_inputs(
        [replace(data, tm=[name for name in data.tm if name not in reused_memories]), recipe.model, recipe.augment],
        replaced_files,
    )
    if metadata := train(recipe):
        print(f"\n{format_metrics_table('split', metadata.metrics)}\n")
        memory = " --tm MEMORY" if metadata.needs_memory and not data.save_memory else ""
        print(f"Score a file with: qe score {shlex.quote(str(data.output_dir))} FILE -o scored.jsonl{memory}")
        if recipe.hub.push_to_hub:
            push_model(data.output_dir, recipe.hub)


if __name__ == "__main__":
    main()
