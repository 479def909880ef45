"""Run a grid of trainings and report on it. Finished runs are skipped. Recipe flags apply to all runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qe_data.runtime import options
from qe_data.runtime.errors import InputError, build_unknown_name_error, import_extra
from qe_data.runtime.formatting import format_count
from qe_data.runtime.options import option
from qe_data.storage.overwrite import OverwriteOptions
from qe_models.study.runs import Study, StudyPlan
from qe_recipes import configuration
from qe_recipes.console import command, log
from qe_recipes.protection import protect_inputs
lazy from qe_data.runtime.hardware import list_visible_gpus
lazy from qe_models.evaluation.metrics import METRIC_NAMES
lazy from qe_models.study.report import write_report


@dataclass(frozen=True)
class StudyOptions(OverwriteOptions):
    """The study."""

    study: str = option(None, "A YAML file, or one of the shipped studies.", positional=True, required=True, reads=True)
    output_dir: Path = option(None, "Where the runs and the results go.", required=True)
    only: list[str] = option([], "Train just these runs now.", several=True)
    runs_per_gpu: int = option(1, "Runs that share a GPU.", least=1)
    train: list[str] = option([], "As for `qe train`.", several=True, reads=True)
    tm: list[str] = option([], "As for `qe train`.", reads=True)


@command
def main(argv: Sequence[str] | None) -> None:
    arguments = configuration.parse_values("study", __doc__, [StudyOptions, StudyPlan], argv)
    study_options = options.build_options(StudyOptions, arguments)
    values = configuration.load_yaml("study", study_options.study) | arguments
    plan = options.build_options(StudyPlan, values)
    study_keys = (*options.list_option_names(StudyPlan), "study", "output_dir", "only", "runs_per_gpu", "overwrite")
    shared = {key: value for key, value in values.items() if key not in study_keys}
    protect_inputs([study_options], study_options.output_dir.glob("results.*"))
    import_extra("matplotlib", "study")

    study = Study(plan, configuration.load_recipe(plan.recipe), shared, study_options.output_dir)
    names = [run.name for run in study.runs]
    if plan.metric not in METRIC_NAMES:
        raise build_unknown_name_error("metric", plan.metric, METRIC_NAMES)
    if unknown_names := [name for name in study_options.only if name not in (*names, "top")]:
        raise build_unknown_name_error("run", unknown_names[0], names)
    gpus = list_visible_gpus() * study_options.runs_per_gpu
    failures = study.train(
        [run for run in study.runs if run.name in (study_options.only or names)], gpus, study_options.overwrite
    )
    if plan.top_methods and "top" in (study_options.only or ["top"]):
        failures += study.train(study.build_combined_runs(), gpus, study_options.overwrite)
    log.info(
        "\n%s\n\nWrote %s, with results.json and the plots.",
        write_report(study),
        study_options.output_dir / "results.md",
    )
    if failures:
        raise InputError(f"{format_count(len(failures), 'run')} failed, the first being {failures[0]}")
