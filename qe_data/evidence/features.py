"""A row's evidence as numbers: some for each word of the source and the MT, and some for the row."""

import numpy as np

from qe_data.evidence.budget import EvidenceBudget
from qe_data.evidence.context import describe_context, find_supporting_entries, weigh_entries
from qe_data.evidence.corpus import ORDER_COUNT, PhrasePredictions, predict_other_side, sample_phrases
from qe_data.evidence.expectations import find_expectations
from qe_data.evidence.names import ROW, WORD
from qe_data.evidence.overlap import find_endings, find_longest_around
from qe_data.memory.concordance import Concordance
from qe_data.memory.pair_index import Entries
from qe_data.memory.phrase_index import MonolingualIndex
from qe_data.memory.phrase_statistics import Phrases, find_phrases
from qe_data.runtime.compiling import compile_kernel, register_subroutine
from qe_data.runtime.intrinsics import borrow
from qe_data.runtime.loops import copy_into, strip_padding, summarise_values
from qe_data.text.hashed_words import Words
from qe_data.text.similarity import compute_similarities
from qe_data.text.words import MAX_SCORED_WORDS

_WORD_WIDTH, _OWN_ROW_WIDTH = len(WORD), len(ROW)
_SHARPNESS = (12.0, 4.0)  # how fast a match's weight falls with its similarity


@register_subroutine
def _describe_shape(out: np.ndarray, words: np.ndarray, other_words: np.ndarray, is_mt: bool) -> None:
    for index, word in enumerate(words):
        copies = repeats = 0
        for other in other_words:
            copies += other == word
        for other in words[:index]:
            repeats += other == word
        out[index, WORD.is_mt], out[index, WORD.position] = is_mt, (index + 1) / len(words)
        out[index, WORD.is_on_other_side], out[index, WORD.earlier_repeats] = copies > 0, min(repeats, 4)


@register_subroutine
def _describe_matches(
    out: np.ndarray,
    endings: np.ndarray,
    longest: np.ndarray,
    other_longest: np.ndarray,
    aligned: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Fill in the match features of `out`. `endings`, `longest` and `other_longest` are [words, entries]."""
    for index in range(len(out)):
        row, support = out[index], 0.02
        for rank in range(weights.shape[1]):  # the matches are the first entries
            length, sharp, broad = longest[index, rank], weights[0, rank], weights[1, rank]
            for column, rank_limit in enumerate((1, 5, rank + 1), WORD.longest_in_best):
                if rank < rank_limit:
                    row[column] = max(row[column], length)
            row[WORD.sharp_word] += sharp * (length >= 1)
            row[WORD.sharp_pair_before] += sharp * (endings[index, rank] >= 2)
            row[WORD.sharp_pair_after] += sharp * (index + 1 < len(out) and endings[index + 1, rank] >= 2)
            row[WORD.sharp_triple] += sharp * (length >= 3)
            row[WORD.broad_word] += broad * (length >= 1)
            row[WORD.broad_longest] += broad * length
            if aligned[index] >= 0:  # among the matches that share this word's counterpart, those that share the word
                weight = broad * other_longest[aligned[index], rank] ** 2
                support += weight
                row[WORD.aligned_word] += weight * (length >= 1)
                row[WORD.aligned_pair] += weight * (length >= 2)
        row[WORD.aligned_word] /= support
        row[WORD.aligned_pair] /= support
        row[WORD.aligned_weight] = np.log(support)


@register_subroutine
def _find_maximum(values: np.ndarray, start: int, end: int, column: int) -> float:
    """Return the maximum of a non-negative `column` over the existing rows from `start` to `end`."""
    maximum = 0.0
    for index in range(max(0, start), min(end, len(values))):
        maximum = max(maximum, values[index, column])
    return maximum


@register_subroutine
def _describe_corpus(out: np.ndarray, phrases: Phrases, received: PhrasePredictions, entry_count: int) -> None:
    """Fill in the corpus features of `out`: phrase counts, and the predictions from the other side."""
    counts, measures, last = phrases.counts, received.measures, len(out) - 1
    for index in range(len(out)):
        row = out[index]
        row[WORD.count_word] = counts[index, 0]
        row[WORD.count_pair_before] = counts[index - 1, 1] if index else counts[index, 0]
        row[WORD.count_pair_after] = counts[index, 1] if index < last else counts[index, 0]
        row[WORD.count_triple] = _find_maximum(counts, index - 2, index + 1, 2)
        row[WORD.count_centred_triple] = counts[max(0, min(index - 1, last - 2)), min(2, last)]
        row[WORD.count_four] = _find_maximum(counts, index - 3, index + 1, 3)
        for column in range(WORD.count_word, WORD.count_four + 1):
            row[column] = np.log1p(np.float64(row[column]))
        row[WORD.rate] = np.log1p(counts[index, 0]) - np.log1p(entry_count)
        column = WORD.association_word
        for measure in range(len(measures)):
            row[column], row[column + 1] = measures[measure, 0, index], measures[measure, min(index, 1), index]
            row[column + 2] = measures[measure, 1, index + 1] if index < last else measures[measure, 0, index]
            for end in range(index, min(index + ORDER_COUNT, len(out))):
                row[column + 3] = max(row[column + 3], measures[measure, 2, end])
            column += 4


@register_subroutine
def _describe_expectations(out: np.ndarray, sent: np.ndarray, received: np.ndarray, aligned: np.ndarray) -> None:
    """Fill in the expectation features of `out`, from the `strengths` of this side and of the other."""
    for index, counterpart in enumerate(aligned):
        copy_into(out[index, WORD.expects_present :], sent[index])
        if counterpart >= 0:  # what the counterpart predicts instead of this word
            out[index, WORD.counterpart_expects_missing] = received[counterpart, 1]
            out[index, WORD.counterpart_phrase_expects_missing] = received[counterpart, 3]


@register_subroutine
def _get_entry_length(side: Concordance, entry: int) -> int:
    return side.starts[entry + 1] - side.starts[entry]


@register_subroutine
def _describe_row(
    out: np.ndarray, src: np.ndarray, mt: np.ndarray, sides: tuple[Concordance, Concordance], matches: np.ndarray,
    src_similarity: np.ndarray, weights: np.ndarray,
) -> None:  # fmt: skip
    src_side, tgt_side = sides
    out[ROW.src_length], out[ROW.mt_length] = np.log1p(len(src)), np.log1p(len(mt))
    out[ROW.length_ratio] = np.log((len(mt) + 1) / (len(src) + 1))
    if not len(matches):
        return
    mt_similarity = compute_similarities(mt, tgt_side.ids, tgt_side.starts, matches)
    gaps, surplus = np.empty(len(matches)), np.empty(len(matches))  # over the length that each match suggests
    for rank, entry in enumerate(matches):
        gaps[rank] = mt_similarity[rank] - src_similarity[rank]
        surplus[rank] = out[ROW.length_ratio] - np.log(
            (_get_entry_length(tgt_side, entry) + 1) / (_get_entry_length(src_side, entry) + 1)
        )
    column, last = ROW.src_match_first, len(matches) - 1
    for values in (src_similarity, mt_similarity, gaps, surplus):
        sharp_mean = broad_mean = 0.0
        for rank, value in enumerate(values):
            sharp_mean, broad_mean = sharp_mean + value * weights[0, rank], broad_mean + value * weights[1, rank]
        for value in (values[0], values[min(1, last)], values[min(2, last)], sharp_mean, broad_mean):
            out[column], column = value, column + 1
    best = tgt_side.ids[tgt_side.starts[matches[0]] : tgt_side.starts[matches[0] + 1]][:MAX_SCORED_WORDS]
    _, out[ROW.best_mt_match], _, best_rank = summarise_values(mt_similarity)
    out[ROW.src_match_of_best_mt_match] = src_similarity[best_rank]
    out[ROW.length_against_best] = np.log((len(src) + 1) / (_get_entry_length(src_side, matches[0]) + 1))
    # How alike the memory's own translations of like sources are: the freer they are, the less a match promises.
    next_matches = matches[1:6]
    if len(next_matches):
        best_src = src_side.ids[src_side.starts[matches[0]] : src_side.starts[matches[0] + 1]][:MAX_SCORED_WORDS]
        agreement, _, _, _ = summarise_values(compute_similarities(best, tgt_side.ids, tgt_side.starts, next_matches))
        src_agreement, _, _, _ = summarise_values(
            compute_similarities(best_src, src_side.ids, src_side.starts, next_matches)
        )
        out[ROW.match_agreement], out[ROW.match_freedom] = (
            agreement / len(next_matches),
            (agreement - src_agreement) / len(next_matches),
        )


@register_subroutine
def _weigh_matches(src_similarity: np.ndarray) -> np.ndarray:
    weights = np.empty((len(_SHARPNESS), len(src_similarity)))
    for kind, sharpness in enumerate(_SHARPNESS):
        total = 0.0
        for rank, similarity in enumerate(src_similarity):
            weights[kind, rank] = np.exp(sharpness * similarity)
            total += weights[kind, rank]
        for rank in range(len(src_similarity)):
            weights[kind, rank] /= max(total, 1.0)
    return weights


@register_subroutine
def _summarise_side(row_out: np.ndarray, out: np.ndarray, side: int, strength_totals: np.ndarray) -> None:
    first = ROW.mt_missing if side else ROW.src_missing
    row_out[first], row_out[first + 1] = strength_totals[0] / (len(out) + 1), strength_totals[1] / (len(out) + 1)
    means, known_pairs = row_out[_OWN_ROW_WIDTH + side * _WORD_WIDTH :], 0.0
    for index in range(len(out)):
        known_pairs += min(out[index, WORD.count_pair_before] / 2, 1)  # a pair is known well from seven times on
        for feature in range(_WORD_WIDTH):
            means[feature] += out[index, feature] / len(out)
    if not side:  # a few words say little, so two known pairs are added as a prior
        row_out[ROW.familiarity] = (known_pairs + 2) / (len(out) + 2)


@compile_kernel
def describe_rows(
    rows: np.ndarray, sources: Words, mts: Words, best_matches: np.ndarray, hidden_by_row: np.ndarray, entries: Entries,
    indexes: tuple[MonolingualIndex, MonolingualIndex], budget: EvidenceBudget, has_expectations: bool,
    averages_local_chance: bool,
    word_starts: np.ndarray, word_out: np.ndarray, row_out: np.ndarray,
) -> None:  # fmt: skip
    """Fill in the evidence of `rows`. A row's words in `word_out` are its source's, then its MT's."""
    sources, mts, hidden_by_row, entries, indexes, word_out = borrow(
        (sources, mts, hidden_by_row, entries, indexes, word_out)
    )
    src_side, tgt_side = sides = indexes[0].concordance, indexes[1].concordance
    for row in rows:
        src = sources.ids[sources.starts[row] : sources.starts[row + 1]][:MAX_SCORED_WORDS]
        mt = mts.ids[mts.starts[row] : mts.starts[row + 1]][:MAX_SCORED_WORDS]
        matches, hidden = strip_padding(best_matches[row, : budget.match_count]), hidden_by_row[row]
        src_similarity = compute_similarities(src, src_side.ids, src_side.starts, matches)
        weights, words = _weigh_matches(src_similarity), (src, mt)
        phrases = find_phrases(src, indexes[0], entries, hidden), find_phrases(mt, indexes[1], entries, hidden)
        samples = (
            sample_phrases(phrases[0], src_side, entries, hidden, budget.source_sample_size),
            sample_phrases(phrases[1], tgt_side, entries, hidden, budget.mt_sample_size),
        )
        expectations = (
            find_expectations(samples[0], len(src), mt, tgt_side, has_expectations),
            find_expectations(samples[1], len(mt), src, src_side, has_expectations),
        )
        supporting_entries = find_supporting_entries(
            matches, phrases[0], src_side, entries, hidden, budget.context_sample_size
        )
        endings = find_endings(src, src_side, supporting_entries), find_endings(mt, tgt_side, supporting_entries)
        longest = find_longest_around(endings[0]), find_longest_around(endings[1])
        entry_weights = weigh_entries(longest[0], phrases[0], src_side, supporting_entries)
        for side in range(2):
            other, first = 1 - side, word_starts[row] + side * len(src)
            out = word_out[first : first + len(words[side])]
            received = predict_other_side(
                samples[other],
                phrases[other].counts,
                words[side],
                phrases[side].counts,
                sides[side],
                averages_local_chance,
            )
            _describe_shape(out, words[side], words[other], side == 1)
            _describe_matches(out, endings[side], longest[side], longest[other], received.aligned, weights)
            describe_context(out, longest[side], longest[other], received.aligned, entry_weights)
            _describe_corpus(out, phrases[side], received, len(entries.keys))
            _describe_expectations(out, expectations[side].strengths, expectations[other].strengths, received.aligned)
            _summarise_side(row_out[row], out, side, expectations[side].totals)
        _describe_row(row_out[row], src, mt, sides, matches, src_similarity, weights)
