"""The usual translations of each token in a sample of entries, and the evidence that they give about a pair of texts.

Every entry's links are stored, so any entry can be subtracted from the counts exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from qe_data.corpus.tokens import (
    CLASS_COUNT,
    DIGIT,
    SYMBOL,
    VOCABULARY_SIZE,
    TokenisedTexts,
    TokenSets,
    compute_pair_keys,
    select_texts,
)
from qe_data.corpus.word_alignment import UNALIGNED, align_tokens
from qe_data.runtime.compiling import compile_kernel, register_subroutine

NO_ENTRY = -1
_ABSENT = UNALIGNED - 1  # the link of a token that an entry does not have
# What `measure_support` returns. A token's ratio is the likelihood of the other text if it translates the token,
# divided by its likelihood if it does not.
SUPPORT_NAMES = (
    "token_count",
    "positive_evidence",  # the sum of the positive log ratios
    "negative_evidence",
    "supported_count",
    "contradicted_count",
    "worst_evidence",
    "unknown_count",  # tokens that no visible entry has
    "rare_supported_count",
    "rare_unsupported_count",
    "displacement",  # the sum, over supported tokens, of the distance to the translation, each text being 1 long
    "copied_count",
    "copied_number_count",
    "missing_number_count",
    "missing_symbol_evidence",
)
_SUPPORT_WIDTH = len(SUPPORT_NAMES)
_MAX_TRANSLATIONS, _MIN_LINK_SHARE = 10, 0.01  # of one token
_MAX_TOKEN_PAIRS = 30_000_000  # of all entries, which bounds the time and memory of word alignment
_MAX_ENTRY_TOKEN_PAIRS = 1_000_000
# Absolute discounting: these reserve probability for translations that the sample lacks.
_DISCOUNT, _UNSEEN_COUNT, _MIN_UNSEEN_SHARE = 0.3, 0.7, 0.02
_MAX_RARE_COUNT = 3
_MAX_EVIDENCE = 5.0  # of one token
_MIN_SUPPORTED_RATIO, _MAX_CONTRADICTED_RATIO = 2.0, 0.4


class SideLexicon(NamedTuple):
    """One language's tokens. Token n has the translations and counts at `starts[n]:starts[n + 1]`."""

    entry_counts: np.ndarray  # by token
    starts: np.ndarray
    translations: np.ndarray
    link_counts: np.ndarray
    copy_rates: np.ndarray  # by class: how often a rare token recurs in the other language
    entries: TokenSets
    links: np.ndarray  # the translation of each token of `entries`, or `UNALIGNED`


class Lexicon(NamedTuple):
    source: SideLexicon
    target: SideLexicon
    keys: np.ndarray  # of the entries, ascending

    def find_entries(self, sources: TokenisedTexts, targets: TokenisedTexts) -> np.ndarray:
        """Return the index of the entry that each pair duplicates, or `NO_ENTRY`."""
        keys = compute_pair_keys(sources, targets)
        if not len(self.keys):
            return np.full(len(keys), NO_ENTRY)
        indices = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[indices] == keys, indices, NO_ENTRY)


@compile_kernel
def mark_copied_tokens(tokens: TokenSets, others: TokenSets) -> np.ndarray:
    """Return whether each of `tokens` is also in the text of `others` that has the same index."""
    is_copied, last_texts = np.zeros(len(tokens.ids), np.bool_), np.full(VOCABULARY_SIZE, -1, np.int32)
    for text in range(len(tokens.starts) - 1):
        for index in range(others.starts[text], others.starts[text + 1]):
            last_texts[others.ids[index]] = text
        for index in range(tokens.starts[text], tokens.starts[text + 1]):
            is_copied[index] = last_texts[tokens.ids[index]] == text
    return is_copied


def _build_side_lexicon(entries: TokenSets, classes: np.ndarray, others: TokenSets) -> SideLexicon:
    entry_counts = np.bincount(entries.ids, minlength=VOCABULARY_SIZE).astype(np.int32)
    is_copied, is_rare = mark_copied_tokens(entries, others), entry_counts[entries.ids] <= _MAX_RARE_COUNT
    copy_counts, rare_counts = (
        np.bincount(classes[mask], None, CLASS_COUNT) for mask in (is_rare & is_copied, is_rare)
    )
    prior_rates = np.where(np.arange(CLASS_COUNT) == DIGIT, 0.8, 0.1)
    copy_rates = (copy_counts + 5 * prior_rates) / (rare_counts + 5)

    links = np.append(others.ids, np.int32(UNALIGNED))[align_tokens(others, entries)]
    links = np.where(is_copied & (is_rare | (classes == DIGIT)), entries.ids, links)
    cells = (entries.ids.astype(np.int64) * VOCABULARY_SIZE + links)[links != UNALIGNED]
    cells, link_counts = np.unique(cells, return_counts=True)
    order = np.lexsort((-link_counts, cells // VOCABULARY_SIZE))
    ids, translations = np.divmod(cells[order], VOCABULARY_SIZE)
    is_kept = np.arange(len(ids)) - ids.searchsorted(ids) < _MAX_TRANSLATIONS
    is_kept &= link_counts[order] >= _MIN_LINK_SHARE * entry_counts[ids]
    starts = np.append(0, np.bincount(ids[is_kept], minlength=VOCABULARY_SIZE).cumsum())
    translations, link_counts = translations[is_kept].astype(np.int32), link_counts[order][is_kept].astype(np.int32)
    return SideLexicon(entry_counts, starts.astype(np.int32), translations, link_counts, copy_rates, entries, links)


def build_lexicon(sources: TokenisedTexts, targets: TokenisedTexts) -> Lexicon:
    """Return the lexicon of the distinct translated pairs, or of a sample of them if they are many or long."""
    keys, indices = np.unique(compute_pair_keys(sources, targets), return_index=True)  # sorted by hash, so shuffled
    sizes = (np.diff(sources.tokens.starts) * np.diff(targets.tokens.starts))[indices]
    is_used = (sizes > 0) & (sizes <= _MAX_ENTRY_TOKEN_PAIRS) & (sources.keys != targets.keys)[indices]
    is_used &= (sizes * is_used).cumsum() <= _MAX_TOKEN_PAIRS
    source_tokens, source_indices = select_texts(sources.tokens, indices[is_used])
    target_tokens, target_indices = select_texts(targets.tokens, indices[is_used])
    return Lexicon(
        _build_side_lexicon(source_tokens, sources.classes[source_indices], target_tokens),
        _build_side_lexicon(target_tokens, targets.classes[target_indices], source_tokens),
        keys[is_used],
    )


@register_subroutine
def _mark_tokens(scratch: np.ndarray, lexicon: SideLexicon, entries: np.ndarray, ids: np.ndarray, factor: int) -> None:
    """Set the columns of `scratch`, by token: its link in each of two `entries`, and its index in `ids`, from 1.

    A `factor` of 0 clears them again.
    """
    for slot in range(2):
        entry = entries[slot]
        if entry != NO_ENTRY:
            for index in range(lexicon.entries.starts[entry], lexicon.entries.starts[entry + 1]):
                scratch[lexicon.entries.ids[index], slot] = factor * (lexicon.links[index] - _ABSENT)
    for index in range(len(ids)):
        scratch[ids[index], 2] = factor * (index + 1)


@compile_kernel
def measure_support(
    lexicon: SideLexicon,
    other_lexicon: SideLexicon,
    tokens: TokenSets,
    classes: np.ndarray,
    others: TokenSets,
    pairs: np.ndarray,
    hidden_entries: np.ndarray,
) -> np.ndarray:
    """Return the values in `SUPPORT_NAMES` for each pair: how well a text of `others` translates a text of `tokens`.

    Args:
        lexicon: The language of `tokens`.
        other_lexicon: The language of `others`.
        tokens: The texts whose tokens are looked up.
        classes: The class of each of `tokens`.
        others: The texts in which translations are searched for.
        pairs: [pairs, 2]: an index in `tokens` and one in `others`.
        hidden_entries: [pairs, 2]: two different entries to subtract from `lexicon`, each of which may be `NO_ENTRY`.
    """
    support, scratch = np.zeros((len(pairs), _SUPPORT_WIDTH), np.float32), np.zeros((VOCABULARY_SIZE, 3), np.int32)
    other_counts, total_count = other_lexicon.entry_counts, len(other_lexicon.links) + 200
    for pair in range(len(pairs)):
        start, end = tokens.starts[pairs[pair, 0]], tokens.starts[pairs[pair, 0] + 1]
        other_start, other_end = others.starts[pairs[pair, 1]], others.starts[pairs[pair, 1] + 1]
        _mark_tokens(scratch, lexicon, hidden_entries[pair], others.ids[other_start:other_end], 1)
        draw_share, new_count = (other_end - other_start) / total_count, hidden_entries[pair, 0] == NO_ENTRY
        row = support[pair]
        row[0] = end - start
        for index in range(start, end):
            token, token_class = tokens.ids[index], classes[index]
            first_link, second_link = scratch[token, 0] + _ABSENT, scratch[token, 1] + _ABSENT
            count = lexicon.entry_counts[token] - (first_link != _ABSENT) - (second_link != _ABSENT)
            seen_count = ratio = best_ratio = 0.0
            best_index = scratch[token, 2]
            for cell in range(lexicon.starts[token], lexicon.starts[token + 1]):
                translation = lexicon.translations[cell]
                link_count = lexicon.link_counts[cell] - (translation == first_link) - (translation == second_link)
                weight = max(link_count - _DISCOUNT, 0.0)
                seen_count += weight
                if scratch[translation, 2]:
                    # 1 + 1 / (expected occurrences) is close to the inverse of the probability of at least one.
                    weight *= 1 + 1 / ((other_counts[translation] + new_count) * draw_share)
                    ratio += weight
                    if weight > best_ratio:
                        best_ratio, best_index = weight, scratch[translation, 2]
            unseen_share = max(1 - seen_count / (count + _UNSEEN_COUNT), _MIN_UNSEEN_SHARE)
            copy_rate, is_copied = lexicon.copy_rates[token_class], scratch[token, 2] > 0
            unseen_ratio = 1 - copy_rate
            if is_copied:
                unseen_ratio += copy_rate * (1 + 1 / ((other_counts[token] + 1) * draw_share))
            ratio = ratio / (count + _UNSEEN_COUNT) + unseen_share * unseen_ratio
            evidence, is_supported = min(math.log(ratio), _MAX_EVIDENCE), ratio >= _MIN_SUPPORTED_RATIO

            row[1] += max(evidence, 0.0)
            row[2] += max(-evidence, 0.0)
            row[3] += is_supported
            row[4] += ratio <= _MAX_CONTRADICTED_RATIO
            row[5] = max(row[5], -evidence)
            row[6] += count <= 0 and not is_copied
            if 0 < count <= _MAX_RARE_COUNT:
                row[8 - is_supported] += 1
            if is_supported:
                row[9] += abs((index - start + 0.5) / (end - start) - (best_index - 0.5) / (other_end - other_start))
            if token_class == DIGIT:
                row[12 - is_copied] += 1
            elif token_class == SYMBOL:
                row[13] += max(-evidence, 0.0)
            else:
                row[10] += is_copied and is_supported
        _mark_tokens(scratch, lexicon, hidden_entries[pair], others.ids[other_start:other_end], 0)
    return support
