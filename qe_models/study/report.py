"""Tables and plots of a study's finished runs."""

from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from qe_data.io.rows import iter_rows
from qe_data.storage.outputs import write_file_atomically, write_json
from qe_models.artifacts.metadata import SCORES, ModelMetadata
from qe_models.evaluation import metrics
from qe_models.evaluation import scores as figures
from qe_models.evaluation.scores import ScoredRows
from qe_models.evaluation.tables import format_cell, format_interval, format_table
from qe_models.study.runs import Run, Study

_RESAMPLES = 500


def _bootstrap_mean(systems: Iterable[ScoredRows], metric: str) -> np.ndarray:
    """Return the bootstrap samples of `metric`, averaged over `systems`. Every system gets the same samples of rows."""
    return np.mean([system.bootstrap_metrics(_RESAMPLES)[metric] for system in systems], axis=0)


def _measure_run(by_seed: dict[int, ScoredRows], match_source: ScoredRows | None, metric: str) -> dict[str, Any]:
    """Return a run's metrics, averaged over its seeds, with an interval for `metric`."""
    reports = [figures.evaluate_scores(system, 0, match_source) for system in by_seed.values()]
    return {
        **{name: fmean(report[name] for report in reports) for name in metrics.METRIC_NAMES},
        "by_seed": [report[metric] for report in reports],
        "n": reports[0]["n"],
        "by_band": {
            band: {"n": first["n"], "pearson": fmean(report["by_band"][band]["pearson"] for report in reports)}
            for band, first in reports[0]["by_band"].items()
        },
        "interval": metrics.compute_interval(_bootstrap_mean(by_seed.values(), metric)),
    }


def _compare_with_baseline(
    by_seed: dict[int, ScoredRows], baseline: dict[int, ScoredRows], metric: str
) -> dict[str, Any]:
    """Return the change in `metric` over the seeds that both runs have; nothing if their labels differ."""
    seeds = sorted(by_seed.keys() & baseline.keys()) if baseline is not by_seed else []
    systems, baselines = [by_seed[seed] for seed in seeds], [baseline[seed] for seed in seeds]
    if not (seeds and np.array_equal(baselines[0].labels, systems[0].labels, equal_nan=True)):
        return {}
    value, baseline_value = (
        fmean(system.compute_metrics(system.has_label)[metric] for system in group) for group in (systems, baselines)
    )
    differences = _bootstrap_mean(systems, metric) - _bootstrap_mean(baselines, metric)
    return {
        "change_percent": 100 * metrics.divide(value - baseline_value, abs(baseline_value)),
        "difference_interval": metrics.compute_interval(differences),
        "williams_p": figures.run_williams_tests([systems[0], baselines[0]])[0]["p"],
    }


def _format_tables(split: str, results: dict[str, Any], metric: str) -> list[str]:
    rows = [
        [
            run_name,
            *(result[name] for name in metrics.METRIC_NAMES),
            " ".join(map(format_cell, result["by_seed"])),
            format_interval(result["interval"]),
            f"{result['change_percent']:+.1f}%" if "change_percent" in result else None,
            format_interval(result.get("difference_interval")),
            f"{result['williams_p']:.2g}" if "williams_p" in result else None,
        ]
        for run_name, result in results.items()
    ]
    comparison_header = ["95% interval", "change", "interval of the difference", "Williams p"]
    parts = [f"## {split}", format_table(["run", *metrics.METRIC_NAMES, f"{metric} by seed", *comparison_header], rows)]
    if bands := next(iter(results.values()))["by_band"]:
        band_rows = (
            [band, first["n"], *(result["by_band"].get(band, {}).get("pearson") for result in results.values())]
            for band, first in bands.items()
        )
        parts.append(format_table(["r by match band", "n", *results], band_rows))
    return parts


def _save_plot(plot: Figure, path: Path) -> str:
    """Write `plot` to `path`, and return its Markdown link."""
    with write_file_atomically(path) as temporary_path:
        plot.savefig(temporary_path, dpi=120, bbox_inches="tight")
    return f"![{path.stem}]({path.name})"


def _write_plots(
    study: Study, runs: list[Run], first_seeds: dict[str, ScoredRows], results: dict[str, Any], split: str
) -> list[str]:
    plan = study.plan
    runs = [run for run in runs if run.name in results]
    label = f"{plan.metric} on {split}"
    plots = {"runs": Figure((7, 1 + 0.3 * len(runs)))}
    axes = plots["runs"].add_subplot(xlabel=f"{label}, with its 95% interval")
    axes.hlines(list(results), *np.array([result["interval"] for result in results.values()]).T)
    axes.plot([result[plan.metric] for result in results.values()], list(results), "o")
    axes.invert_yaxis()
    if plan.curve:
        axes = plots.setdefault("curve", Figure()).add_subplot(xlabel=plan.curve, ylabel=label)
        for series in dict.fromkeys(run.series for run in runs):
            points = [
                (run.values.get(plan.curve), results[run.name][plan.metric]) for run in runs if run.series == series
            ]
            axes.plot(*zip(*points, strict=True), "o-", label=series or "all")
        axes.legend()
    if combined_runs := [run for run in runs if run.series == "top"]:
        best_method = combined_runs[0].values["methods"].split(",")[0]
        combined_runs.insert(0, next(run for run in runs if run.values.get("methods") == best_method))
        method_counts = [run.values["methods"].count(",") + 1 for run in combined_runs]
        axes = plots.setdefault("top-n", Figure()).add_subplot(
            xlabel="best methods combined", ylabel=label, xticks=method_counts
        )
        axes.plot(method_counts, [results[run.name][plan.metric] for run in combined_runs], "o-")
    distinct_matches = {system.match_scores.tobytes(): system for system in reversed(first_seeds.values())}
    if matched := [system for system in distinct_matches.values() if not np.isnan(system.match_scores).any()]:
        axes = plots.setdefault("match-scores", Figure()).add_subplot(ylabel=f"best match's score on {split}")
        names = [system.name for system in matched]
        axes.boxplot([system.match_scores for system in matched], tick_labels=names, showmeans=True)
    return [_save_plot(plot, study.root / f"{name}-{split}.png") for name, plot in plots.items()]


def _read_scores(directories: dict[str, dict[int, Path]], split: str) -> dict[str, dict[int, ScoredRows]]:
    """Return the scores on `split` by run name and seed, for the runs that have that split."""
    scores_file = Path(SCORES) / f"{split}.jsonl"
    return {
        name: {
            seed: ScoredRows.from_rows(iter_rows(directory / scores_file, ()), name)
            for seed, directory in by_seed.items()
        }
        for name, by_seed in directories.items()
        if all((directory / scores_file).exists() for directory in by_seed.values())
    }


def write_report(study: Study) -> str:
    """Write `results.md`, `results.json` and the plots to `study.root`, and return the tables."""
    plan, runs = study.plan, [*study.runs, *study.build_combined_runs()]
    directories = {run.name: by_seed for run in runs if (by_seed := study.find_finished_seeds(run))}
    report: dict[str, Any] = {"metric": plan.metric, "baseline": plan.baseline, "splits": {}}
    tables, plots = [], []
    for split in ("dev", "test"):
        if not (scores := _read_scores(directories, split)):
            continue
        first_seeds = {name: next(iter(by_seed.values())) for name, by_seed in scores.items()}
        match_sources = {len(system.labels): system for system in reversed(first_seeds.values()) if system.has_matches}
        results = report["splits"][split] = {
            name: _measure_run(by_seed, match_sources.get(len(first_seeds[name].labels)), plan.metric)
            | _compare_with_baseline(by_seed, scores.get(str(plan.baseline), {}), plan.metric)
            for name, by_seed in scores.items()
        }
        tables += _format_tables(split, results, plan.metric)
        plots += _write_plots(study, runs, first_seeds, results, split)
    report["runs"] = {
        run.name: {
            "keys": run.values,
            "signatures": [ModelMetadata.read(directory).signature for directory in directories[run.name].values()],
        }
        for run in runs
        if run.name in directories
    }
    notes = [f"{run.name} is {run.values['methods']}." for run in runs if run.series == "top"]
    if untrained := [run.name for run in runs if run.name not in directories]:
        notes.append(f"Not trained: {', '.join(untrained)}.")
    write_json(figures.replace_nan_with_none(report), study.root / "results.json")
    with write_file_atomically(study.root / "results.md") as temporary_path:
        temporary_path.write_text("\n\n".join(["# Results", *tables, *notes, *plots]) + "\n", encoding="utf-8")
    return "\n\n".join([*tables, *notes])
