"""`qe filter` beside OpusFilter, as commands: `filter_peer.py DATA CACHE_DIRECTORY PEERS_DIRECTORY CORPUS:SIZE...`.

5% of the targets are permuted, and 5% exchanged with a neighbour's. OpusFilter, which `peers/install.sh` installs, runs
in two configurations:

- rules: a `filter` step with length, length ratio, numerals, terminal punctuation and language identification, at
  their default thresholds.
- alignment: a `score` step with those and eflomal's word alignment, on text that is tokenised beforehand and untimed.
  Its scores have no natural threshold, so it is favoured: a logistic regression is fitted to the true labels of the
  same rows, and its threshold is set to lose as many sound pairs as `qe filter` does, or 1% if that is more.

Times are CPU seconds, with start-up.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from filter_accuracy import format_rates
from filter_corpora import TEST_CORPORA, TUNING_CORPORA, Pairs, load_corpus, plant_misalignments, take_excerpt
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from qe_data.text.words import split_words


def run_command(directory: Path, *command: str | Path) -> float:
    """Return the CPU seconds of `command`."""
    start = os.times()
    subprocess.run(command, check=True, capture_output=True, cwd=directory)
    end = os.times()
    return end.children_user + end.children_system - start.children_user - start.children_system


def write_sides(directory: Path, prefix: str, languages: list[str], pairs: Pairs) -> list[str]:
    names = [f"{prefix}.{language}" for language in languages]
    for name, texts in zip(names, zip(*pairs, strict=True), strict=True):
        (directory / name).write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
    return names


def find_rejected(directory: Path, names: list[str], pairs: Pairs) -> np.ndarray:
    kept = set(zip(*((directory / name).read_text(encoding="utf-8").split("\n") for name in names), strict=True))
    return np.array([pair not in kept for pair in pairs])


def run_opusfilter(peers: Path, directory: Path, step_type: str, parameters: dict) -> float:
    (directory / "config.yaml").write_text(json.dumps({"steps": [{"type": step_type, "parameters": parameters}]}))
    return run_command(directory, peers / "opusfilter/bin/opusfilter", "config.yaml")


def list_rules(languages: list[str]) -> list[dict]:
    is_unspaced = not {"zh", "ja"}.isdisjoint(languages)
    return [
        {"LengthFilter": {"unit": "char", "max_length": 10_000}},
        {"LengthRatioFilter": {"unit": "char", "threshold": 6 if is_unspaced else 3}},
        {"NonZeroNumeralsFilter": {}},
        {"TerminalPunctuationFilter": {}},
        {"LangidFilter": {"languages": languages, "langid_languages": languages}},
    ]


def rank_by_fitted_scores(path: Path, is_misaligned: np.ndarray) -> np.ndarray:
    rows = [np.hstack(list(json.loads(line).values())) for line in path.read_text().splitlines()]
    features = StandardScaler().fit_transform(np.arcsinh(np.clip(rows, -1000, 1000)))
    return LogisticRegression(alpha=0.01, max_iter=1000).fit(features, is_misaligned).decision_function(features)


def compare_tools(original: Pairs, lp: str, peers: Path, directory: Path, with_alignment: bool) -> list[str]:
    generator, sound_pairs = random.Random(0), set(original)
    pairs = plant_misalignments(plant_misalignments(original, "swap", 0.05, generator)[0], "random", 0.05, generator)[0]
    is_misaligned = np.array([pair not in sound_pairs for pair in pairs])
    languages = [language.partition("_")[0] for language in lp.split("-")]
    inputs, outputs = write_sides(directory, "corpus", languages, pairs), [f"peer.{language}" for language in languages]

    seconds = run_command(directory, Path(sys.executable).with_name("qe"), "filter", *inputs, "-o", "kept")
    is_rejected = find_rejected(directory, [f"kept.{language}" for language in languages], pairs)
    cells = [f"{format_rates(is_rejected, is_misaligned)}, {seconds:.1f} s"]
    loss = max(is_rejected[~is_misaligned].mean(), 0.01)

    filters = list_rules(languages)
    seconds = run_opusfilter(peers, directory, "filter", {"inputs": inputs, "outputs": outputs, "filters": filters})
    cells.append(f"{format_rates(find_rejected(directory, outputs, pairs), is_misaligned)}, {seconds:.1f} s")
    if with_alignment:
        tokenised = [(" ".join(split_words(src)), " ".join(split_words(tgt))) for src, tgt in pairs]
        inputs, filters = write_sides(directory, "tokens", languages, tokenised), [*filters, {"WordAlignFilter": {}}]
        seconds = run_opusfilter(peers, directory, "score", {"inputs": inputs, "output": "scores", "filters": filters})
        ranks = rank_by_fitted_scores(directory / "scores", is_misaligned)
        is_rejected = ranks > np.quantile(ranks[~is_misaligned], 1 - loss)
        cells.append(f"{format_rates(is_rejected, is_misaligned)}, {seconds:.1f} s")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("data", "cache_directory", "peers_directory"):
        parser.add_argument(name, type=Path)
    parser.add_argument("excerpts", nargs="+", metavar="CORPUS:SIZE")
    parser.add_argument("--no_alignment", action="store_true", help="Skip OpusFilter's slow configuration.")
    arguments = parser.parse_args()
    print("| corpus | pairs | qe filter | OpusFilter, rules | OpusFilter, alignment |")
    for name, size in (excerpt.split(":") for excerpt in arguments.excerpts):
        pairs = take_excerpt(load_corpus(name, arguments.data, arguments.cache_directory), int(size), random.Random(0))
        with tempfile.TemporaryDirectory() as directory:
            lp, peers = (TUNING_CORPORA | TEST_CORPORA)[name][0], arguments.peers_directory.resolve()
            cells = compare_tools(pairs, lp, peers, Path(directory), not arguments.no_alignment)
        print(f"| {name} | {len(pairs):,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
