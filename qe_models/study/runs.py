"""A study: a grid of training runs. Each run is a subprocess, and finished runs are skipped."""

import json
import logging
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from queue import SimpleQueue
from statistics import fmean
from typing import Any

from qe_data.io.rows import split_pair
from qe_data.runtime import options
from qe_data.runtime.errors import InputError, build_unknown_name_error
from qe_data.runtime.formatting import format_count
from qe_data.runtime.options import option
from qe_data.storage.checksums import hash_files
from qe_data.storage.outputs import write_json
from qe_models.artifacts.metadata import METADATA, ModelMetadata
from qe_models.artifacts.verification import check_training_output
from qe_models.training.recipe import Recipe

log = logging.getLogger(__name__)

_RUN_RECORD = "study-run.json"


@dataclass(frozen=True)
class StudyPlan:
    """A study's YAML file. Any other key in it is a recipe key for all runs."""

    recipe: str = option("small", "The recipe that every run starts from.")
    runs: dict[str, Any] = option({}, "Named runs, each with its own recipe keys.")
    grid: dict[str, Any] = option(
        {}, "Recipe keys, each with a list of values. Every named run takes each combination."
    )
    seeds: list[int] = option([1], "Each run is trained once with each.", several=True)
    metric: str = option("pearson", "The figure that the report leads with.")
    baseline: str | None = option(None, "The run that others are compared with.")
    curve: str | None = option(None, "A key of the grid to plot the metric against.")
    top_methods: int = option(
        0, "Then combine the augmentation methods that did best on dev, up to this many.", least=0
    )


@dataclass(frozen=True)
class Run:
    name: str
    series: str  # its name without the grid's values
    values: dict[str, Any] = field(hash=False)

    def get_directory(self, root: Path, seed: int) -> Path:
        return root / "runs" / f"{re.sub(r'[^A-Za-z0-9.=+-]+', '_', self.name)[:100]}_seed-{seed}"


def _add_file_hashes(value: Any) -> Any:
    """Return `value` with the hashes of any files that it names, so that a changed input invalidates a finished run."""
    if isinstance(value, list):
        return [_add_file_hashes(item) for item in value]
    if not isinstance(value, str) or not value.strip(". "):
        return value
    return [value, hash_files(Path(split_pair(value)[1]))]


class Study:
    def __init__(self, plan: StudyPlan, recipe: Mapping[str, Any], shared: Mapping[str, Any], root: Path) -> None:
        """`shared` holds the recipe keys for all runs; a run's keys override them."""
        self.plan, self.root = plan, root
        self.base = {**recipe, "save_memory": False, **shared}
        self.runs = []
        grid = {key: values if isinstance(values, list) else [values] for key, values in plan.grid.items()}
        for (series, overrides), point in product((plan.runs or {"": {}}).items(), product(*grid.values())):
            varied = dict(zip(grid, point, strict=True))
            name = " ".join(filter(None, [str(series), *(f"{key}={value}" for key, value in varied.items())])) or "run"
            self.runs.append(Run(name, str(series), (overrides or {}) | varied))
        if len({run.get_directory(root, 0) for run in self.runs}) < len(self.runs):
            raise InputError("two runs of the study map to one directory name; give them distinct names under `runs`")
        if plan.baseline and plan.baseline not in (names := [run.name for run in self.runs]):
            raise build_unknown_name_error("baseline", plan.baseline, names)
        self._hashed_values: dict[str, Any] = {}

    def get_settings(self, run: Run, seed: int) -> dict[str, Any]:
        return self.base | run.values | {"seed": seed, "output_dir": str(run.get_directory(self.root, seed))}

    def _compute_identity(self, run: Run, seed: int) -> dict[str, Any]:
        recipe = Recipe.from_dict(self.get_settings(run, seed)).to_dict()
        # Augmentation options do not affect a run without methods, and output_dir may have been moved.
        unused = [
            "output_dir",
            "overwrite",
            *([] if recipe["methods"] else options.list_option_names(Recipe.get_option_groups()["augment"])),
        ]
        for value in recipe.values():
            if repr(value) not in self._hashed_values and value is not recipe["output_dir"]:
                self._hashed_values[repr(value)] = _add_file_hashes(value)
        return {key: self._hashed_values[repr(value)] for key, value in recipe.items() if key not in unused}

    def find_finished_seeds(self, run: Run) -> dict[int, Path]:
        """Return the directory of each seed for which `run` was trained with the current settings and data."""
        pattern = run.get_directory(self.root, 0).name.removesuffix("0")
        directories = {}
        for record in (self.root / "runs").glob(f"{pattern}*/{_RUN_RECORD}"):
            seed = int(record.parent.name.rpartition("-")[2])
            if (record.parent / METADATA).exists() and json.loads(record.read_bytes()) == self._compute_identity(
                run, seed
            ):
                directories[seed] = record.parent
        return dict(sorted(directories.items()))

    def train(self, runs: Sequence[Run], gpus: Sequence[str], overwrite: bool = False) -> list[str]:
        """Train the unfinished `runs`, one at a time on each of `gpus`. Return a message for each failed run."""
        pending = [
            (run, seed, self._compute_identity(run, seed))
            for seed in self.plan.seeds
            for run in runs
            if seed not in self.find_finished_seeds(run)
        ]
        for run, seed, _ in pending:
            check_training_output(run.get_directory(self.root, seed), overwrite)
        log.info(
            "%s to train, and %d finished.",
            format_count(len(pending), "run"),
            len(runs) * len(self.plan.seeds) - len(pending),
        )
        free_devices: SimpleQueue[dict[str, str]] = SimpleQueue()
        for environment in [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus] or [{}]:
            free_devices.put(environment)
        running: list[subprocess.Popen[bytes]] = []

        def train_run(run: Run, seed: int, identity: dict[str, Any]) -> str | None:
            directory, environment = run.get_directory(self.root, seed), free_devices.get()
            recipe, log_file = (self.root / "logs" / f"{directory.name}.{kind}" for kind in ("yaml", "log"))
            try:
                log.info("Training %s, seed %d. Its log is %s.", run.name, seed, log_file)
                write_json(self.get_settings(run, seed), recipe)  # JSON is YAML
                (directory / _RUN_RECORD).unlink(missing_ok=True)
                with log_file.open("wb") as output:
                    command = [sys.executable, "-m", "qe_recipes.train_qe", str(recipe), *["--overwrite"] * overwrite]
                    running.append(
                        child := subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | environment)
                    )
                if child.wait():
                    last_line = log_file.read_text(encoding="utf-8", errors="replace").splitlines()[-1:]
                    return f"{run.name}, seed {seed}: {''.join(last_line).removeprefix('error: ')} ({log_file})"
                write_json(identity, directory / _RUN_RECORD)
                return None
            finally:
                free_devices.put(environment)

        threads = ThreadPoolExecutor(free_devices.qsize())
        try:
            return list(filter(None, threads.map(lambda job: train_run(*job), pending)))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            for child in running:
                child.terminate()

    def build_combined_runs(self) -> list[Run]:
        """Return runs that combine the best 2, 3, ... augmentation methods, ranked on their common seeds."""
        single_method_runs = (run for run in self.runs if run.values.get("methods") not in (None, "copy"))
        finished = {
            run.values["methods"]: seeds for run in single_method_runs if (seeds := self.find_finished_seeds(run))
        }
        if not (finished and (shared := set.intersection(*map(set, finished.values())))):
            return []

        def compute_dev_mean(method: str) -> float:
            return fmean(
                ModelMetadata.read(finished[method][seed]).metrics["dev"][self.plan.metric] or 0 for seed in shared
            )

        ranked = sorted(finished, key=compute_dev_mean, reverse=self.plan.metric not in ("rmse", "mae"))
        counts = range(2, min(self.plan.top_methods, len(ranked)) + 1)
        return [Run(f"top {count}", "top", {"methods": ",".join(ranked[:count])}) for count in counts]
