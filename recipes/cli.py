"""The `qe` command. It imports only the script that was asked for."""

import importlib
import sys
from collections.abc import Sequence
lazy from importlib.metadata import version

lazy from qe_data.runtime.errors import build_unknown_name_error

COMMANDS = {
    "train": ("train_qe", "Train a model on labelled translations."),
    "score": ("score", "Score translations with a model."),
    "check": ("check", "Find errors in translations, with no model."),
    "fix": ("fix", "Suggest verified corrections, or apply them as drafts."),
    "select": ("select_best", "Pick the best of several translations of each source, and compare the engines."),
    "quote": ("quote", "Count a scored job's words by band, and weight them by your rates."),
    "audit": ("audit", "Sample accepted segments for review, and set the promised risk beside the actual one."),
    "update": ("update", "Learn from delivered work: memory, labels and calibration."),
    "evaluate": ("evaluate_qe", "Measure scores against labels, and compare systems."),
    "convert": ("convert", "Write any supported file under the standard column names."),
    "index": ("index", "Build a translation memory's index."),
    "match": ("match", "Attach each row's best matches in a memory."),
    "filter": ("filter_corpus", "Remove misaligned and broken pairs from a memory or a corpus."),
    "terms": ("terms", "Propose a termbase from a memory."),
    "label": ("label", "Derive labels from post-edits, references or a memory."),
    "augment": ("augment", "Add rows with altered sources."),
    "study": ("study", "Run a grid of trainings and report on it."),
    "report": ("report", "Write an HTML report on a scored file."),
    "push": ("push", "Publish a model or a dataset on the Hub."),
    "serve": ("serve", "Score over HTTP."),
    "demo": ("demo", "Run the whole job on a small synthetic sample."),
}


def main(argv: Sequence[str] | None = None) -> None:
    command, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help"):
        print("usage: qe COMMAND [--help]\n\nPrecedent: quality estimation against your own translation memory.\n")
        print("\n".join(f"  {name:<10}{summary}" for name, (_, summary) in COMMANDS.items()))
    elif command == "--version":
        print(f"precedent-qe {version('precedent-qe')}")
    elif command in COMMANDS:
        importlib.import_module(f"qe_recipes.{COMMANDS[command][0]}").main(rest)
    else:
        sys.exit(f"error: {build_unknown_name_error('command', command, COMMANDS)}")
