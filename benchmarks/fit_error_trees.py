"""Fit the trees of the memory checks: `fit_error_trees.py DATA`, where DATA has regs-en-fr and libreoffice-help.

The examples are held-out entries of each memory, as they are and with a synthetic error. None comes from a dev or a
test set, and the injectors share no word list with those of `planting.py`.
"""

import random
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import lightgbm
import numpy as np
import pyarrow as pa
from held_out import split_libreoffice

from qe_data import Checker, Memory, iter_rows
from qe_data.augmentation.corruptions import inject_error
from qe_data.checks.lexicon import get_lexicon
from qe_data.checks.memory.lookup import MATCH_COUNT, TREES_PATH, measure_segments
from qe_data.checks.memory.support import FEATURES
from qe_data.io.columns import Row
from qe_data.memory.matches import search_memory
from qe_data.text.words import compute_source_key

PUNCTUATION = ",.;:"
ERRORS_PER_ENTRY, ERROR_PRIOR, MAX_ENTRY_CHARACTERS = 2, 0.2, 900
# Higher values of these can only make an error likelier, or the trees would take a very bad translation for a free one.
INCREASING = {
    "top_doubt",
    "total_doubt",
    "top_in_pairs",
    "top_in_matches",
    "top_capital",
    "run_score",
    "missing_collocate",
}
PARAMETERS = {
    **{"objective": "binary", "learning_rate": 0.09, "num_leaves": 40, "min_data_in_leaf": 80, "feature_fraction": 0.4},
    **{"lambda_l2": 10, "max_bin": 127, "verbosity": -1, "deterministic": True, "force_col_wise": True, "seed": 0},
}
ROUND_COUNT = 300

Examples = tuple[np.ndarray, np.ndarray]  # features and labels


def strip_punctuation(token: str) -> str:
    return token.strip(PUNCTUATION + "()")


class ContentErrorInjector:
    """An `Injector` that replaces, omits or adds content, with words from `rows`."""

    def __init__(self, rows: Sequence[Row], language: str) -> None:
        self.function_words = get_lexicon(language).common
        self.followers: dict[tuple[str, bool], list[str]] = defaultdict(list)
        for tokens in (row["mt"].split() for row in rows):
            for index in self.find_content_words(tokens):
                self.followers[self.get_context(tokens, index)].append(strip_punctuation(tokens[index]))

    def find_content_words(self, tokens: list[str]) -> list[int]:
        return [
            index
            for index, word in enumerate(map(strip_punctuation, tokens))
            if len(word) > 3 and word.isalpha() and word.lower() not in self.function_words
        ]

    def get_context(self, tokens: list[str], index: int) -> tuple[str, bool]:
        return tokens[index - 1] if index else "", strip_punctuation(tokens[index]).istitle()

    def choose_phrase(self, tokens: list[str], max_length: int, generator: random.Random) -> slice:
        """Return a random range, or one from a function word to a punctuation mark, whose removal is fluent."""
        ends = [index for index, token in enumerate(tokens, 1) if token[-1] in PUNCTUATION or index == len(tokens)]
        clauses = [
            slice(start, end)
            for end in ends
            for start in range(max(1, end - max_length), end - 2)
            if tokens[start] in self.function_words and tokens[start - 1] not in self.function_words
        ]
        if clauses and generator.random() < 0.6:
            return generator.choice(clauses)
        length = generator.randint(2, max(2, max_length))
        start = generator.randrange(max(0, len(tokens) - length) + 1)
        return slice(start, start + length)

    def replace_word(self, tokens: list[str], indices: list[int], generator: random.Random) -> None:
        """The new word follows the same word in another translation, so that the text stays fluent."""
        if indices:
            index = generator.choice(indices)
            old, followers = strip_punctuation(tokens[index]), self.followers[self.get_context(tokens, index)]
            candidates = [word for word in generator.choices(followers or [old], k=8) if word[:4] != old[:4]]
            tokens[index] = tokens[index].replace(old, next(iter(candidates), old))

    def __call__(self, row: Row, rows: Sequence[Row], generator: random.Random) -> str:
        body = row["mt"].rstrip(PUNCTUATION + " ")
        tokens = body.split()
        indices = self.find_content_words(tokens)
        match generator.choices(["term", "name", "omission", "addition"], [4, 2, 2.5, 2.5])[0]:
            case "term":
                self.replace_word(tokens, indices, generator)
            case "name":
                names = [index for index in indices if index and strip_punctuation(tokens[index]).istitle()]
                self.replace_word(tokens, names, generator)
            case "omission":
                phrase = self.choose_phrase(tokens, min(12, len(tokens) // 2), generator)
                if len(tokens) > len(tokens[phrase]) + 2 and self.find_content_words(tokens[phrase]):
                    del tokens[phrase]
            case "addition":
                donor = generator.choice(rows)["mt"].split()
                added = donor[self.choose_phrase(donor, 9, generator)]
                if len(added) > 2 and self.find_content_words(added):
                    index = generator.choice([self.choose_phrase(tokens, 12, generator).start, len(tokens)])
                    tokens[index:index] = [*added[:-1], added[-1].rstrip(PUNCTUATION)]
        return " ".join(tokens) + row["mt"][len(body) :]


def build_examples(memory: Memory, entries: list[Row], language: str, count: int, seed: int) -> Examples:
    """Return the examples that `count` of `entries` give, judged by `memory`."""
    generator, checker = random.Random(seed), Checker(lp=f"en-{language}")
    entries = [entry for entry in entries if len(entry["tgt"]) <= MAX_ENTRY_CHARACTERS]
    rows = [
        {"src": entry["src"], "mt": " ".join(entry["tgt"].split())}
        for entry in generator.sample(entries, min(count, len(entries)))
    ]
    sources, injector = [row["src"] for row in rows], ContentErrorInjector(rows, language)
    searches = list(search_memory({"src": sources}, memory, MATCH_COUNT, "nothing"))
    features, labels = [], []
    for label in [0, *[1] * ERRORS_PER_ENTRY]:
        variants = [inject_error(injector, row, rows, generator) if label else row for row in rows]
        segments = checker.build_segments({"src": sources, "mt": [row["mt"] if row else "" for row in variants]})
        supports = measure_segments(segments, searches).values()
        features += [support.features for support in supports]
        labels += [label] * len(supports)
    return np.array(features, np.float32), np.array(labels)


def split_entries(entries: list[Row], modulus: int) -> tuple[list[Row], list[Row]]:
    """Return the entries to index and those to hold out: one source in `modulus`, and a few whole documents."""
    parts: tuple[list[Row], list[Row]] = [], []
    for entry in entries:
        is_new_document = bool(entry.get("doc")) and compute_source_key(entry["doc"]) % (4 * modulus) == 0
        parts[is_new_document or compute_source_key(entry["src"]) // 20 % modulus == 0].append(entry)
    return parts


def build_memory(entries: list[Row]) -> Memory:
    return Memory.build(pa.Table.from_pylist(entries))


def iter_examples(data: Path) -> Iterator[Examples]:
    """Yield examples for large and small memories, and for a memory of another field."""
    regs, regs_held_out = split_entries(list(iter_rows(data / "regs-en-fr/tm.tsv.gz", ("src", "tgt"))), 8)
    (german, german_held_out), (french, french_held_out) = (
        split_entries(split_libreoffice(data, language)[0].texts.to_pylist(), 7) for language in ("de", "fr")
    )
    regs_memory, french_memory = build_memory(regs), build_memory(french)
    yield build_examples(regs_memory, regs_held_out, "fr", 30_000, 0)
    yield build_examples(build_memory(german), german_held_out, "de", 5000, 1)
    yield build_examples(french_memory, french_held_out, "fr", 4000, 2)
    yield build_examples(french_memory, regs_held_out, "fr", 1000, 3)
    yield build_examples(regs_memory, french_held_out, "fr", 1000, 4)
    small_memories = [
        *((regs, regs_held_out, "fr", size) for size in (1000, 12_000)),
        *((german, german_held_out, "de", size) for size in (1000, 6000)),
        (french, french_held_out, "fr", 3000),
    ]
    for seed, (entries, held_out, language, size) in enumerate(small_memories, 5):
        yield build_examples(build_memory(random.Random(seed).sample(entries, size)), held_out, language, 1500, seed)


def fit_trees(parts: Sequence[Examples]) -> str:
    """Return trees that give the probability of an error, where `ERROR_PRIOR` of all translations have one."""
    features, labels = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    weights = np.where(labels, ERROR_PRIOR / labels.mean(), (1 - ERROR_PRIOR) / (1 - labels.mean()))
    constraints = [int(name.partition("_")[2] in INCREASING) for name in FEATURES]
    dataset = lightgbm.Dataset(features, labels, weight=weights, feature_name=list(FEATURES))
    text = lightgbm.train(PARAMETERS | {"monotone_constraints": constraints}, dataset, ROUND_COUNT).model_to_string()
    return text[: text.index("feature_importances:")]


if __name__ == "__main__":
    examples = list(iter_examples(Path(sys.argv[1])))
    TREES_PATH.write_text(fit_trees(examples), encoding="utf-8")
    print(f"Fitted on {sum(len(labels) for _, labels in examples):,} examples; {TREES_PATH.stat().st_size:,} bytes.")
