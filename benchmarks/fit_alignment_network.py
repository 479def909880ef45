"""Fit the network of `qe filter` on planted misalignments: `fit_alignment_network.py DATA CACHE_DIRECTORY`.

It sees excerpts of the tuning corpora of every size, so that it learns how far to trust a small lexicon.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy
from filter_corpora import NOISE_KINDS, TUNING_CORPORA, Pairs, load_corpus, plant_misalignments, take_excerpt
from scipy.special import expit

from qe_data.corpus.alignment import NETWORK_PATH, TokenisedPairs
from qe_data.corpus.features import build_features, estimate_profile, measure_pairs
from qe_data.corpus.lexicon import build_lexicon

Examples = tuple[np.ndarray, np.ndarray]  # features, and whether each pair is sound
EXCERPT_COUNTS = {15: 20, 60: 24, 200: 24, 600: 12, 2000: 6, 8000: 3, 30_000: 1}  # by size
_MAX_CLASS_ROWS = 2500  # of one excerpt
_HIDDEN_WIDTH, _BATCH_SIZE, _STEP_COUNT, _LEARNING_RATE, _WEIGHT_DECAY = 32, 512, 6000, 5e-3, 0.1


def iter_examples(pairs: Pairs, generator: random.Random) -> Iterator[Examples]:
    """Yield as many sound as misaligned pairs from each excerpt. One in five is judged by a lexicon that lacks it."""
    for size in (size for size, count in EXCERPT_COUNTS.items() if size < 2 * len(pairs) for _ in range(count)):
        kind = "random" if generator.random() < 0.3 else generator.choice(NOISE_KINDS)
        rate = generator.choice((0.15, 0.25, 0.35))
        excerpt = take_excerpt(pairs, size, generator)
        if generator.random() < 0.25:  # a memory that is not in document order
            excerpt = generator.sample(pairs, len(excerpt))
        planted, is_misaligned = plant_misalignments(excerpt, kind, rate, generator)
        tokenised = TokenisedPairs.from_texts(*zip(*planted, strict=True))
        lexicon = build_lexicon(*tokenised)
        if generator.random() < 0.2 and (others := sorted(set(pairs) - set(excerpt))):
            others = generator.sample(others, min(size, len(others)))
            lexicon = build_lexicon(*TokenisedPairs.from_texts(*zip(*others, strict=True)))
        measures = measure_pairs(lexicon, *tokenised, tokenised.rows)
        features = build_features(measures, estimate_profile(measures), len(lexicon.keys))
        classes = [np.flatnonzero(np.equal(is_misaligned, value)).tolist() for value in (False, True)]
        count = min(_MAX_CLASS_ROWS, *map(len, classes))
        yield features[[row for rows in classes for row in generator.sample(rows, count)]], np.repeat([1, 0], count)


def fit_network(features: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Return a network with one hidden layer, fitted by AdamW. Its first layer includes the inputs' standardisation."""
    generator, mean, deviation = np.random.default_rng(0), features.mean(0), features.std(0) + 1e-3
    inputs, width = (features - mean) / deviation, features.shape[1]
    shapes = (width, _HIDDEN_WIDTH), (_HIDDEN_WIDTH,), (_HIDDEN_WIDTH,), (1,)
    parameters = [(0.1 * generator.normal(size=shape)).astype(np.float32) for shape in shapes]
    moments = [np.zeros((2, *shape), np.float32) for shape in shapes]
    hidden_weight, hidden_bias, output_weight, output_bias = parameters
    for step in range(_STEP_COUNT):
        rows = generator.integers(len(inputs), size=_BATCH_SIZE)
        hidden = np.maximum(inputs[rows] @ hidden_weight + hidden_bias, 0)
        errors = (expit(hidden @ output_weight + output_bias) - labels[rows]).astype(np.float32)
        hidden_errors = np.outer(errors, output_weight) * (hidden > 0)
        gradients = inputs[rows].T @ hidden_errors, hidden_errors.sum(0), errors @ hidden, errors.sum(keepdims=True)
        rate = _LEARNING_RATE * min(step / 100, 1 - step / _STEP_COUNT)
        for parameter, moment, gradient in zip(parameters, moments, gradients, strict=True):
            moment[:] = 0.9 * moment[0] + 0.1 * gradient, 0.99 * moment[1] + 0.01 * gradient**2
            parameter -= rate * (moment[0] / (np.sqrt(moment[1]) + 1e-6) + _WEIGHT_DECAY * parameter)
    return {
        "hidden.weight": hidden_weight / deviation[:, None],
        "hidden.bias": hidden_bias - (mean / deviation) @ hidden_weight,
        "output.weight": output_weight,
        "output.bias": output_bias,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache_directory", type=Path)
    arguments = parser.parse_args()
    corpora = (load_corpus(name, arguments.data, arguments.cache_directory) for name in TUNING_CORPORA)
    examples = [examples for pairs in corpora for examples in iter_examples(pairs, random.Random(0))]
    features, labels = map(np.concatenate, zip(*examples, strict=True))
    safetensors.numpy.save_file(fit_network(features, labels), NETWORK_PATH)
    print(f"Fitted {NETWORK_PATH.name} on {len(labels):,} pairs.")


if __name__ == "__main__":
    main()
