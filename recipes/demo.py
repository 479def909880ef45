"""Index, train, score and evaluate on a small synthetic sample. It downloads nothing."""

import shlex
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

from qe_data.runtime.options import option
from qe_data.storage.outputs import check_output_directory
from qe_data.storage.overwrite import OverwriteOptions, check_replaceable, track_output
from qe_recipes import cli, configuration
from qe_recipes.console import command
lazy from qe_data.io.rows import iter_rows
lazy from qe_data.labels.synthetic import write_sample
lazy from qe_models.artifacts.verification import check_training_output

_MARKER = "SYNTHETIC.txt"
_NOTICE = "This sample is synthetic: its figures say nothing of accuracy on real translations."
_SAMPLE_FILES = ("train.tsv", "dev.tsv", "test.tsv", "tm.tsv")
_STEPS = (
    "index tm.tsv -o memory",
    "train instant --train train.tsv --dev dev.tsv --tm memory --output_dir model",
    "score model test.tsv -o scored.jsonl --report report.html",
    "evaluate scored.jsonl",
)


@dataclass(frozen=True)
class DemoOptions(OverwriteOptions):
    """The demo."""

    output_dir: Path = option(Path("qe-demo"), "Where the sample, the model and the scores go.")


def _check_output(directory: Path, overwrite: bool) -> None:
    """Refuse a `directory` that is not an earlier demo's, or whose sample or model has been changed since."""
    check_output_directory(directory, _MARKER, overwrite)
    check_training_output(directory / "model", overwrite)
    for name in () if overwrite else _SAMPLE_FILES:
        check_replaceable(directory / name, is_plain_result=True)


@command
def main(argv: Sequence[str] | None) -> None:
    (options,) = configuration.parse_options("demo", __doc__, [DemoOptions], argv)
    directory = options.output_dir
    _check_output(directory, options.overwrite)
    print("The first run compiles the matching code, which takes up to a minute.")

    directory.mkdir(parents=True, exist_ok=True)
    (directory / _MARKER).write_text(f"{_NOTICE}\n", encoding="utf-8")
    for name in _SAMPLE_FILES:
        (directory / name).unlink(missing_ok=True)
    write_sample(directory)
    for name in _SAMPLE_FILES:
        track_output(directory / name)
    with chdir(directory):
        for step in _STEPS:
            print(f"\n$ qe {step}")
            has_output = not step.startswith("evaluate")
            cli.main([*shlex.split(step), *(["--overwrite"] if options.overwrite and has_output else [])])
    rows = sorted(iter_rows(directory / "scored.jsonl"), key=lambda row: row["qe_score"])
    for row in (rows[0], rows[len(rows) * 3 // 4], rows[-1]):
        print(f"\nPredicted TER {row['qe_score']:.2f} (true {row['label']:.2f})")
        print(f"  source   {row['src']}\n  MT       {row['mt']}")
        print(f"  suspect  {' | '.join(row['mt'][start:end] for start, end in row['qe_spans']) or '-'}")
        print(f"  {row['fm_score']:<4.0%} match {row['fm_src']}\n             {row['fm_tgt']}")
    print(f"\n{_NOTICE}\nOpen {directory / 'report.html'} to see every segment.")
