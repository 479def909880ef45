"""Reports as Markdown tables, which are also readable in a terminal."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

lazy from qe_models.evaluation import metrics, tasks

type Report = Mapping[str, Any]


def format_cell(value: Any) -> str:
    """Return `value` as the text of a cell: four decimals for a float, and a dash for None or NaN."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value + 0.0:.4f}"
    return "".join(character if character.isprintable() else " " for character in str(value)).replace("|", "\\|")


def format_interval(bounds: Sequence[float] | None) -> str | None:
    return "{:.3f} to {:.3f}".format(*bounds) if bounds and not math.isnan(bounds[0]) else None


def format_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Return a Markdown table with aligned columns."""
    cells = [[format_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths, strict=True)) + " |" for row in cells)


def format_metrics_table(title: str, reports: Mapping[str, Report], metric_names: Sequence[str] | None = None) -> str:
    """Return a table with a row for each of `reports`, followed by its intervals if it has them for every metric."""
    metric_names, rows = metric_names or metrics.METRIC_NAMES, []
    for name, report in reports.items():
        rows.append([name, report["n"], *(report[metric] for metric in metric_names)])
        if report.get("intervals", {}).keys() >= set(metric_names):
            rows.append(["  95% interval", "", *(format_interval(report["intervals"][key]) for key in metric_names)])
    return format_table([title, "n", *metric_names], rows)


def _format_score_tables(systems: Mapping[str, Report], williams_tests: Sequence[Report]) -> Iterator[str]:
    yield format_metrics_table("system", systems)
    first = next(iter(systems.values()))
    if len(systems) == 1:
        titles = {"by_pair": "language pair", "exact_apart": "rows", "by_band": "match band"}
        yield from (
            format_metrics_table(title, first[key]) for key, title in titles.items() if len(first.get(key, ())) > 1
        )
    elif len(first["by_band"]) > 1:
        band_rows = (
            [band, report["n"], *(system["by_band"].get(band, {}).get("pearson") for system in systems.values())]
            for band, report in first["by_band"].items()
        )
        yield format_table(["r by match band", "n", *systems], band_rows)
    for name, report in systems.items():
        if "hallucination_auroc" in report:
            prefix = f"{name}: " if len(systems) > 1 else ""
            yield f"{prefix}Planted hallucinations against the rest: AUROC {report['hallucination_auroc']:.4f}"
    if williams_tests:
        rows = ([test["a"], test["b"], test["difference"], test["t"], f"{test['p']:.2g}"] for test in williams_tests)
        yield format_table(["Williams test: a", "b", "r(a) - r(b)", "t", "p, two-sided"], rows)


def _collect_predictors(sections: Mapping[str, Report]) -> dict[str, Report]:
    """Return each predictor's report by display name: the files' own, then the baselines, then the peers."""
    reports = {}
    for name, section in sections.items():
        reports[f"{name}: {section['predictor']}"] = section
        reports |= {f"{name}: {column}": report for column, report in section.get("alternatives", {}).items()}
    for role in ("baselines", "peers"):
        for section in sections.values():
            reports |= section.get(role, {})
    return reports


def _format_pair_table(metric: str, reports: Mapping[str, Report]) -> str:
    pairs = list(dict.fromkeys(pair for report in reports.values() for pair in report["by_pair"]))
    rows = []
    for name, report in reports.items():
        mean = report.get("mean_of_pairs", {})
        by_pair = (report["by_pair"].get(pair, {}).get(metric) for pair in pairs)
        rows.append([name, *by_pair, mean.get(metric), format_interval(mean.get("intervals", {}).get(metric))])
    return format_table([f"{metric} by language pair", *pairs, "mean", "95% interval"], rows)


def _format_paired_table(sections: Mapping[str, Report], file_tests: list[Report]) -> Iterator[str]:
    tests = file_tests + [
        {"a": name, "b": other_name, **report["paired"]}
        for name, section in sections.items()
        for role in ("baselines", "peers")
        for other_name, report in section.get(role, {}).items()
        if report["paired"]
    ]
    rows = [
        [test["a"], test["b"], test["difference"], format_interval(test["interval"]), f"{test['p']:.2g}"]
        for test in tests
        if not math.isnan(test.get("p", math.nan))
    ]
    if rows:
        difference = f"{tests[0]['metric']}(a) - {tests[0]['metric']}(b), {tests[0]['over']}"
        yield format_table(["paired bootstrap: a", "b", difference, "95% interval", "p, two-sided"], rows)


def _format_task(task: tasks.Task, sections: Mapping[str, Report], file_tests: list[Report]) -> Iterator[str]:
    reports, first = _collect_predictors(sections), next(iter(sections.values()))
    metric_names = [key for key, value in first.items() if isinstance(value, float)]
    yield format_metrics_table(f"{task.title} ({task.name})", reports, metric_names)
    if len(first["by_pair"]) > 1:
        yield _format_pair_table(task.primary_metric, reports)
        for name, section in sections.items() if task.name != "label" else ():
            mean = {"n": "", **section["mean_of_pairs"]}
            yield format_metrics_table(f"{name} by language pair", section["by_pair"] | {"mean": mean}, metric_names)
    yield from _format_paired_table(sections, file_tests)


def format_evaluation(evaluation: Report) -> str:
    """Return the text of `evaluation`, a result of `comparison.evaluate_files`."""
    systems, parts = evaluation["systems"], list[str]()
    if scored := {name: report for name, report in systems.items() if "by_band" in report}:
        parts += _format_score_tables(scored, evaluation["williams"])
    for task in tasks.TASKS:
        if sections := {name: report[task.name] for name, report in systems.items() if task.name in report}:
            parts += _format_task(task, sections, [test for test in evaluation["paired"] if test["task"] == task.name])
    notes = [
        note if all(note in other["notes"] for other in systems.values()) else f"{name}: {note}"
        for name, report in systems.items()
        for note in report["notes"]
    ]
    return "\n\n".join(filter(None, [*parts, "\n".join(dict.fromkeys(notes))]))
