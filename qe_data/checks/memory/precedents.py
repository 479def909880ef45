"""The entries behind a finding: how often a word is translated one way, and the entries that contain a phrase."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qe_data.checks.memory.lookup import Support
from qe_data.io.results import Precedent
from qe_data.memory.concordance import Concordance
from qe_data.memory.pair_index import Entries, PairIndex, cache_per_index
from qe_data.memory.phrase_index import MonolingualIndex, find_phrase_ranges
from qe_data.memory.phrase_statistics import contains_word, get_entry_words, prefetch_entries, sample_visible_entries
from qe_data.runtime.compiling import compile_kernel
from qe_data.text.hashed_words import hash_word, hash_words
from qe_data.text.words import find_word_spans, split_words

_USAGE_SAMPLE_SIZE = 500
_IDEAL_PRECEDENT_WORDS = 12
_MAX_CACHED_USAGES = 20_000


class PhraseUsage(NamedTuple):
    """`hit_count` of the `entry_count` entries that contain a source word have `translation`, as `precedent` does."""

    translation: str
    hit_count: int
    entry_count: int
    precedent: Precedent

    @property
    def share(self) -> float:
        return self.hit_count / self.entry_count

    def __str__(self) -> str:
        sampled = " sampled" * (self.entry_count >= 0.9 * _USAGE_SAMPLE_SIZE)
        noun = "entries" if self.entry_count > 1 else "entry"
        return f"'{self.translation}' in {self.hit_count} of {self.entry_count}{sampled} {noun}"


@compile_kernel
def _sample_entries(
    phrase: np.ndarray, side: MonolingualIndex, entries: Entries, hidden: np.ndarray, sample_size: int
) -> tuple[np.ndarray, int]:
    lows, highs = find_phrase_ranges(phrase, side)
    owners, sample = (
        side.concordance.owners[lows[0, len(phrase) - 1] : highs[0, len(phrase) - 1]],
        np.empty(sample_size, np.int64),
    )
    return sample[: sample_visible_entries(owners, entries, hidden, sample)], len(owners)


@compile_kernel
def _count_translations(sample: np.ndarray, side: Concordance, translation_id: int) -> tuple[int, int]:
    """Return how many entries of `sample` contain the word `translation_id`, and the best one to show."""
    hit_count, best_entry, best_distance = 0, -1, 1 << 30
    prefetch_entries(side, sample)
    for entry in sample:
        target = get_entry_words(side, entry)
        if contains_word(target, translation_id):
            hit_count += 1
            if abs(len(target) - _IDEAL_PRECEDENT_WORDS) < best_distance:
                best_entry, best_distance = entry, abs(len(target) - _IDEAL_PRECEDENT_WORDS)
    return hit_count, best_entry


def sample_entries(phrase: Sequence[str], side: int, support: Support, sample_size: int) -> tuple[np.ndarray, int]:
    """Return visible entries with `phrase` in their source (`side` 0) or target (1), and its count in all entries.

    `phrase` has from 1 to `MAX_PHRASE_LENGTH` words.
    """
    ids = np.array(list(map(hash_word, phrase)), np.uint32)
    return _sample_entries(
        ids, support.pair_index.indexes[side], support.pair_index.entries, support.hidden, sample_size
    )


def count_word(word: str, side: int, support: Support) -> int:
    """Return how often `word` occurs in the memory's sources (`side` 0) or targets (1)."""
    return sample_entries([word], side, support, 0)[1]


def get_entry(entry: int, support: Support) -> Precedent:
    texts = support.pair_index.texts
    return {"src": texts["src"][entry].as_py(), "tgt": texts["tgt"][entry].as_py()}


def _find_written_form(word_id: int, text: str) -> str | None:
    """Return the first word of `text` whose hash is `word_id`, in the letter case that it has in mid-sentence."""
    if word_id not in (ids := hash_words([text]).ids.tolist()):
        return None
    index = ids.index(word_id)
    return text[slice(*find_word_spans(text)[index])] if index else split_words(text)[0]


@cache_per_index
def _get_usage_cache(pair_index: PairIndex) -> dict[tuple[str, int, bytes], PhraseUsage | None]:
    return {}


def _measure_usage(src_word: str, translation_id: int, support: Support) -> PhraseUsage | None:
    sample, _ = sample_entries([src_word], 0, support, _USAGE_SAMPLE_SIZE)
    hit_count, entry = _count_translations(sample, support.pair_index.tgt, np.uint32(translation_id))
    if not hit_count:
        return None
    precedent = get_entry(entry, support)
    return PhraseUsage(_find_written_form(translation_id, precedent["tgt"]) or "", hit_count, len(sample), precedent)


def count_usage(src_word: str, translation_id: float, support: Support) -> PhraseUsage | None:
    """Return how often `src_word` is translated with the word whose hash is `translation_id`; None for never."""
    cache, key = _get_usage_cache(support.pair_index), (src_word, int(translation_id), support.hidden.tobytes())
    try:
        return cache[key]
    except KeyError:
        if len(cache) > _MAX_CACHED_USAGES:
            cache.clear()
        cache[key] = usage = _measure_usage(src_word, int(translation_id), support)
        return usage


def find_usage(src_word: str, translation_id: float, support: Support) -> PhraseUsage | None:
    """Return `count_usage`, with the segment's best match as the precedent if it has both words."""
    usage, match = count_usage(src_word, translation_id, support), support.match
    if not usage:
        return None
    if (
        match
        and src_word in split_words(match["src"])
        and (written := _find_written_form(int(translation_id), match["tgt"]))
    ):
        return usage._replace(translation=written, precedent=match)
    return usage._replace(precedent=usage.precedent.copy())  # it becomes part of a result
