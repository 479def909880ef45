"""Fit the trees of fuzzy match repair: `fit_chooser.py DATA [REGS_INDEX]`. DATA has regs-en-fr and libreoffice-help.

The examples are the regulations' training MT, where taking a match's wording often helps, and human translations,
where it never does. A row sees no entry with its own source. No example comes from a dev or a test set.
"""

import random
import sys
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import pyarrow as pa
from held_out import split_libreoffice
from rapidfuzz.distance import Levenshtein

from qe_data import Memory, iter_rows
from qe_data.io.columns import Row
from qe_data.memory.matches import EVIDENCE_MATCH_COUNT, search_memory
from qe_data.text.ter import compute_ter
from qe_data.text.words import split_words
from qe_models.corrections.alternatives import HUNK_FEATURES, Alternative, DescribedAlternatives, describe_alternatives
from qe_models.corrections.repair import CANDIDATE_FEATURES, CHOOSER_TREES_PATH, HUNK_TREES_PATH, build_repairs

PARAMETERS = {"objective": "l2", "feature_fraction": 0.3, "max_bin": 63, "deterministic": True, "verbose": -1}
HUNK_PARAMETERS = PARAMETERS | {"learning_rate": 0.09, "num_leaves": 48, "min_data_in_leaf": 60, "num_iterations": 200}
CHOOSER_PARAMETERS = PARAMETERS | {"learning_rate": 0.06, "num_leaves": 20, "min_data_in_leaf": 100}
WORSENING_PENALTY = 0.05  # in TER, for a candidate that is worse than the MT by any amount
HUMAN_WEIGHT = 1.0


class Examples(NamedTuple):
    """One batch of rows, and the number of edits that each of its hunks saves for each of its words."""

    rows: Sequence[Row]
    described: DescribedAlternatives
    gain_rates: np.ndarray
    weights: np.ndarray


def iter_hunk_gains(alternative: Alternative, ref: list[str]) -> Iterator[float]:
    """Yield the mean of what each hunk saves when it is taken first, and when it is taken last."""
    mt, tgt = alternative.mt.words, alternative.tgt.words
    mt_distance, tgt_distance = Levenshtein.distance(mt, ref), Levenshtein.distance(tgt, ref)
    for start, end, new_start, new_end in alternative.hunks:
        first = mt_distance - Levenshtein.distance(mt[:start] + tgt[new_start:new_end] + mt[end:], ref)
        last = Levenshtein.distance(tgt[:new_start] + mt[start:end] + tgt[new_end:], ref) - tgt_distance
        yield (first + last) / 2


def iter_examples(memory: Memory, all_rows: Sequence[Row]) -> Iterator[Examples]:
    for rows in batched(all_rows, 750, strict=False):
        (search,) = search_memory({"src": [row["src"] for row in rows]}, memory, EVIDENCE_MATCH_COUNT, "source")
        if described := describe_alternatives(memory, search, [row["mt"] for row in rows]):
            alternatives, refs = described.alternatives, [split_words(row["ref"]) for row in rows]
            gains = [gain for option in alternatives for gain in iter_hunk_gains(option, refs[option.row_index])]
            sizes = np.array([hunk.size for option in alternatives for hunk in option.hunks])
            weights = [
                hunk.size / (len(option.mt.words) + 10) * get_weight(rows[option.row_index])
                for option in alternatives
                for hunk in option.hunks
            ]
            yield Examples(rows, described, np.array(gains) / sizes, np.array(weights))


def get_weight(row: Row) -> float:
    return HUMAN_WEIGHT if row["mt"] == row["ref"] else 1.0


def as_human_rows(entries: Sequence[Row], column: str) -> list[Row]:
    return [{"src": entry["src"], "mt": entry[column], "ref": entry[column]} for entry in entries]


def build_examples(data: Path, regs_memory: Memory) -> Iterator[Examples]:
    train = list(iter_rows(data / "regs-en-fr/train.tsv.gz"))
    for start in range(0, len(train), 500):
        rows = train[start : start + 500]
        yield from iter_examples(regs_memory, rows + as_human_rows(rows[350:], "ref"))
    german = random.Random(0).sample(split_libreoffice(data, "de")[0].texts.to_pylist(), 12_000)
    yield from iter_examples(Memory.build(pa.Table.from_pylist(german)), as_human_rows(german[:4500], "tgt"))


def fit_hunk_trees(parts: Sequence[Examples]) -> lightgbm.Booster:
    features = np.concatenate([part.described.hunk_features for part in parts])
    labels, weights = (np.concatenate(arrays) for arrays in zip(*(part[2:] for part in parts), strict=True))
    return lightgbm.train(
        HUNK_PARAMETERS, lightgbm.Dataset(features, labels, weight=weights, feature_name=[*HUNK_FEATURES])
    )


def label_candidates(part: Examples, hunk_trees: lightgbm.Booster) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the features of the candidates of `part`, the TER that each saves, and the index of its row."""
    repairs, features = build_repairs(part.described, hunk_trees.predict(part.described.hunk_features))
    refs = [split_words(row["ref"]) for row in part.rows]
    rates = [compute_ter(split_words(row["mt"]), ref)[0] for row, ref in zip(part.rows, refs, strict=True)]
    gains = [
        rates[repair.row_index] - compute_ter(split_words(repair.build_text()), refs[repair.row_index])[0]
        for repair in repairs
    ]
    return features, np.array(gains), np.array([repair.row_index for repair in repairs], int)


def label_out_of_fold(parts: Sequence[Examples]) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return `label_candidates` of each of `parts`, with hunk trees that were not fitted on it."""
    hunk_trees = [fit_hunk_trees(parts[1::2]), fit_hunk_trees(parts[::2])]
    return [label_candidates(part, hunk_trees[index % 2]) for index, part in enumerate(parts)]


def fit_chooser(parts: Sequence[Examples], labelled: Sequence[tuple[np.ndarray, ...]]) -> lightgbm.Booster:
    features, gains, _ = (np.concatenate(arrays) for arrays in zip(*labelled, strict=True))
    weights = [get_weight(part.rows[index]) for part, (*_, rows) in zip(parts, labelled, strict=True) for index in rows]
    labels = gains - WORSENING_PENALTY * (gains < 0)
    dataset = lightgbm.Dataset(features, labels, weight=weights, feature_name=[*CANDIDATE_FEATURES])
    return lightgbm.train(CHOOSER_PARAMETERS, dataset, 150)


def save_trees(trees: lightgbm.Booster, path: Path) -> None:
    """Write `trees` without the statistics that prediction does not read."""
    unused = ("split_gain", "leaf_weight", "leaf_count", "internal_", "tree_sizes", "feature_infos")
    lines = trees.model_to_string().partition("feature_importances:")[0].splitlines(keepends=True)
    path.write_text("".join(line for line in lines if not line.startswith(unused)).rstrip() + "\n", encoding="utf-8")


if __name__ == "__main__":
    data = Path(sys.argv[1])
    examples = list(
        build_examples(data, Memory.load(sys.argv[2] if len(sys.argv) > 2 else data / "regs-en-fr/tm.tsv.gz"))
    )
    save_trees(fit_chooser(examples, label_out_of_fold(examples)), CHOOSER_TREES_PATH)
    save_trees(fit_hunk_trees(examples), HUNK_TREES_PATH)
    print(f"Fitted on {sum(len(part.weights) for part in examples):,} hunks.")
