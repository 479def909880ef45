"""Measure scores and findings against labels, error spans or word tags. Several files are compared row by row."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from qe_data.io.columns import ReadOptions
from qe_data.runtime.options import option
from qe_recipes import configuration
from qe_recipes.console import command, configure_logging
lazy from qe_data.io.rows import iter_rows
lazy from qe_models.evaluation.annotations import AnnotatedFile, read_annotations
lazy from qe_models.evaluation.comparison import evaluate_files
lazy from qe_models.evaluation.joining import join_labels, read_gold
lazy from qe_models.evaluation.scores import replace_nan_with_none
lazy from qe_models.evaluation.tables import format_evaluation


@dataclass(frozen=True)
class EvaluateOptions:
    """Evaluation."""

    scored: list[str] = option(
        [], "Files that `qe score` or `qe check` wrote, or WMT submissions.", positional=True, required=True
    )
    labels: str | None = option(
        None, "Gold annotations in a separate file: a table with label, bad, spans or tags, or one value a line."
    )
    bad_column: str = option("bad", "The column of binary labels, which is true where a row has an error.")
    resamples: int = option(1000, "Bootstrap resamples for the 95% intervals; 0 leaves them out.", least=0)
    json: bool = option(False, "Print JSON.", switch=True)


@command
def main(argv: Sequence[str] | None) -> None:
    options, read_options = configuration.parse_options("evaluate", __doc__, [EvaluateOptions, ReadOptions], argv)
    configure_logging(not options.json)

    files: list[AnnotatedFile] = []
    for name in options.scored:
        rows = iter_rows(name, (), read_options)
        if options.labels:
            gold = read_gold(options.labels, read_options.encoding, options.bad_column)
            rows = join_labels(rows, gold, options.labels, options.bad_column)
        is_repeated = any(file.name == name for file in files)
        files.append(read_annotations(rows, f"{name} ({len(files) + 1})" if is_repeated else name, options.bad_column))
    evaluation = evaluate_files(files, options.resamples)
    if options.json:
        report = evaluation if len(files) > 1 else evaluation["systems"][files[0].name]
        print(json.dumps(replace_nan_with_none(report), indent=2))
    else:
        print(format_evaluation(evaluation))
