"""The accuracy of `qe filter` on corpora that it was not tuned on: `filter_accuracy.py DATA CACHE_DIRECTORY`.

Each cell is the percentage of planted misalignments that are rejected, then that of the other pairs. Those hold some
real errors, so the second figure is an upper bound on the loss of sound pairs.
"""

import argparse
import random
from pathlib import Path

import numpy as np
from filter_corpora import TEST_CORPORA, TUNING_CORPORA, Pairs, load_corpus, plant_misalignments, take_excerpt

from qe_data import filter_pairs

SCENARIOS = (("random", 0.04), ("swap", 0.04), ("copy", 0.04), ("run", 0.04), ("random", 0.3), ("run", 0.3))
EXCERPT_COUNTS = {300: 5, 3000: 1}  # by size


def format_rates(is_rejected: np.ndarray, is_misaligned: np.ndarray) -> str:
    return f"{100 * is_rejected[is_misaligned].mean():.0f} / {100 * is_rejected[~is_misaligned].mean():.1f}"


def measure_scenario(pairs: Pairs, lp: str, size: int, kind: str, rate: float) -> str:
    generator, outcomes = random.Random(0), []
    for _ in range(EXCERPT_COUNTS[size]):
        planted, is_misaligned = plant_misalignments(take_excerpt(pairs, size, generator), kind, rate, generator)
        is_rejected = (bool(row["qe_flags"]) for row in filter_pairs(*zip(*planted, strict=True), lp))
        outcomes += zip(is_rejected, is_misaligned, strict=True)
    return format_rates(*np.array(outcomes).T)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache_directory", type=Path)
    parser.add_argument("corpora", nargs="*")
    arguments = parser.parse_args()
    print("| corpus | pairs |", " | ".join(f"{kind} {rate:.0%}" for kind, rate in SCENARIOS), "|")
    for name in arguments.corpora or TEST_CORPORA:
        lp = (TUNING_CORPORA | TEST_CORPORA)[name][0]
        pairs = load_corpus(name, arguments.data, arguments.cache_directory)
        for size in (size for size in EXCERPT_COUNTS if size <= 3 * len(pairs)):
            cells = [measure_scenario(pairs, lp, size, *scenario) for scenario in SCENARIOS]
            print(f"| {name} | {min(size, len(pairs)):,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
