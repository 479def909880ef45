"""Whether a memory knows enough of a row to judge it, and if not, the likely cause.

A memory is measured against itself: the share of its words, and of its word pairs, that occur more than once is how
much it can expect to know of new text from the same field (Good and Turing's estimate). So its size does not matter.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np
lazy from datasets import Dataset

from qe_data.io.columns import Batch
from qe_data.io.tables import RowTable, get_column
from qe_data.memory.entries import ANY_PAIR
from qe_data.memory.memory import Memory
from qe_data.memory.pair_index import PairIndex, cache_per_index
from qe_data.memory.phrase_index import MonolingualIndex, find_phrase_ranges
from qe_data.runtime.compiling import compile_kernel
from qe_data.runtime.errors import InputError
from qe_data.runtime.iteration import sample_evenly
from qe_data.text import languages
from qe_data.text.hashed_words import Words, hash_words

MismatchCause = Literal["pair", "swapped", "source language", "target language", "field"]
EXPLANATIONS: dict[MismatchCause, str] = {
    "pair": "it has no entries for their language pair; give a memory of that pair with --tm",
    "swapped": "source and MT seem to be swapped; check the columns, or name the direction as in en-fr=FILE",
    "source language": "their sources seem to be in another language; check the source column and --tm",
    "target language": "their MT seems to be in another language, or untranslated; check the MT column and --tm",
    "field": "it seems to be from another field; give this job's own memory with --tm, or use a model with an encoder",
}
WRONG_LANGUAGE: tuple[MismatchCause, ...] = ("swapped", "source language", "target language")
_MIN_WORD_FAMILIARITY, _MIN_PAIR_FAMILIARITY = 0.55, 0.6  # of what the memory can expect to know
_MIN_EXPECTED_SHARE = 0.25  # a memory of a few entries expects to know nothing
_ENTRY_SAMPLE_SIZE, _ROW_SAMPLE_SIZE, _MIN_ROWS_TO_REFUSE = 500, 2000, 20


@compile_kernel
def _count_known(words: Words, rows: np.ndarray, side: MonolingualIndex, min_count: int) -> np.ndarray:
    """Return [rows, words or pairs, known or all]: how many of each occur on this side at least `min_count` times."""
    counts = np.zeros((len(rows), 2, 2))
    for index, row in enumerate(rows):
        segment = words.ids[words.starts[row] : words.starts[row + 1]]
        lows, highs = find_phrase_ranges(segment, side)
        for offset in range(2):
            for start in range(len(segment) - offset):
                counts[index, offset, 0] += highs[start, offset] - lows[start, offset] >= min_count
                counts[index, offset, 1] += 1
    return counts


@cache_per_index
def _estimate_expected_shares(pair_index: PairIndex) -> list[np.ndarray]:
    """Return, for each side, the shares of words and of word pairs in sampled entries that occur more than once."""
    entries, shares = np.unique(np.linspace(0, len(pair_index.texts) - 1, _ENTRY_SAMPLE_SIZE).astype(np.int64)), []
    for side in pair_index.indexes:
        known, total = _count_known(Words(*side.concordance[:2]), entries, side, 2).sum(0).T
        shares.append(np.maximum(known / np.maximum(total, 1), _MIN_EXPECTED_SHARE))
    return shares


def _measure_familiarity(texts: Words, side: MonolingualIndex, expected: np.ndarray) -> np.ndarray:
    """Return [words or pairs, rows]: the known share divided by `expected`, smoothed towards 1 for short rows."""
    known, total = _count_known(texts, np.arange(len(texts.starts) - 1), side, 1).T
    return (known / expected[:, None] + 2) / (total + 2)


def count_unknown_word_pairs(texts: Sequence[str], pair_index: PairIndex) -> list[int]:
    """Return, for each of `texts`, how many pairs of adjacent words occur in no translation of `pair_index`."""
    known, total = _count_known(hash_words(texts), np.arange(len(texts)), pair_index.indexes[1], 1)[:, 1].T
    return (total - known).astype(int).tolist()


def detect_domain_mismatches(rows: Batch, memory: Memory) -> list[MismatchCause | None]:
    """Return the likely cause for each row that `memory` cannot judge, and None for the others."""
    causes: list[MismatchCause | None] = ["pair"] * len(rows["src"])
    for pair_index, _, row_indices in memory.iter_pair_indexes(rows.get("lp") or [None] * len(causes)):
        src, mt = (hash_words(rows[side][row] for row in row_indices) for side in ("src", "mt"))
        (src_side, tgt_side), (src_expected, tgt_expected) = pair_index.indexes, _estimate_expected_shares(pair_index)
        src_words, src_pairs = _measure_familiarity(src, src_side, src_expected)
        mt_words, _ = _measure_familiarity(mt, tgt_side, tgt_expected)
        is_known = (src_pairs >= _MIN_PAIR_FAMILIARITY) & (mt_words >= _MIN_WORD_FAMILIARITY)
        swapped_pairs = src_pairs if is_known.all() else _measure_familiarity(src, tgt_side, tgt_expected)[1]
        for index, row in enumerate(row_indices):
            if is_known[index]:
                causes[row] = None
            elif swapped_pairs[index] > max(src_pairs[index], _MIN_PAIR_FAMILIARITY):
                causes[row] = "swapped"
            elif min(src_words[index], mt_words[index]) < _MIN_WORD_FAMILIARITY:
                causes[row] = "source language" if src_words[index] < _MIN_WORD_FAMILIARITY else "target language"
            else:
                causes[row] = "field"
    return causes


def sample_job_rows(rows: Dataset | RowTable) -> Batch:
    """Return enough of `rows`, evenly spread, to tell whether a job fits a memory."""
    indices, names = (
        sample_evenly(range(len(rows)), _ROW_SAMPLE_SIZE),
        [name for name in ("src", "mt", "lp") if name in rows.column_names],
    )
    columns = {name: get_column(rows, name) for name in names}
    return {name: [column[index].as_py() for index in indices] for name, column in columns.items()}


def require_familiar_rows(rows: Batch, memory: Memory, causes: Collection[MismatchCause]) -> None:
    """Raise `InputError` if most of `rows` do not fit `memory` for one of `causes`."""
    cause_counts = Counter(cause for cause in detect_domain_mismatches(rows, memory) if cause and cause in causes)
    if len(rows["src"]) >= _MIN_ROWS_TO_REFUSE and (share := cause_counts.total() / len(rows["src"])) > 0.5:
        raise InputError(
            f"the memory {memory.name} cannot judge {share:.0%} of these rows: "
            f"{EXPLANATIONS[cause_counts.most_common(1)[0][0]]}. To go on all the same, pass --allow_unfamiliar"
        )


def orient_to_rows(memory: Memory, rows: Batch) -> Memory:
    """Return `memory`, reversed if it has one named pair and most of `rows` run in the opposite direction."""
    name, *others = memory.pairs
    if (
        not others
        and name != ANY_PAIR
        and detect_domain_mismatches(rows, memory).count("swapped") > len(rows["src"]) / 2
    ):
        return memory.orient_to_language_pairs([languages.reverse_pair(name)])
    return memory
