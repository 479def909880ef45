"""How well the memory supports each word of a pair, and the features of the pair that the error trees read."""

import numpy as np

from qe_data.checks.memory.covers import (
    COVER_SIZE,
    CoverCache,
    Covers,
    compute_associations,
    compute_phrase_surprise,
    compute_surprise,
    find_covers,
)
from qe_data.evidence.names import index_columns
from qe_data.evidence.overlap import find_endings
from qe_data.memory.concordance import MAX_PHRASE_LENGTH, Concordance, narrow_range
from qe_data.memory.pair_index import Entries
from qe_data.memory.phrase_index import MonolingualIndex, find_word_range
from qe_data.memory.phrase_statistics import (
    Phrases,
    contains_any,
    contains_word,
    count_visible_occurrences,
    find_phrases,
    get_entry_words,
)
from qe_data.runtime.compiling import compile_kernel, register_subroutine
from qe_data.runtime.intrinsics import borrow
from qe_data.runtime.loops import strip_padding, summarise_values
from qe_data.text.hashed_words import Words
from qe_data.text.similarity import compute_similarities
from qe_data.text.words import MAX_SCORED_WORDS

WORD_COLUMNS = (
    "sample_count",  # as in `Covers`
    "expected",  # the first word of the cover
    "weight",  # the surprise if the word had no counterpart; 0 for a word without a cover
    "is_linked",  # whether the other side has a counterpart: the same word, or one that either cover links to it
    "link_rank",  # the rank of the best counterpart in the cover; COVER_SIZE if none is in it
    "is_unmatched_repeat",  # whether this occurrence of a linked word is one more than it has counterparts
    "frequency",  # the log count of the word
    "rarer_pair",  # the lower count of the two word pairs that contain the word
    "commoner_pair",
    "triple_count",  # the highest count of the triples that contain the word
    "match_similarity",  # of the best match that contains the word
    # The rest is 0 for a linked word.
    "surprise",
    "surprise_in_pairs",  # among the entries that share a word pair around it
    "surprise_in_triples",
    "surprise_in_matches",  # negative if the matches that contain the word lack its cover too
    "association",  # the highest one with an unlinked word of the other side
    "doubt",  # the mean of `surprise` and `surprise_in_pairs`, discounted by `association`
    # For the most doubtful source words: the MT word that is likeliest to stand where their translation should.
    "substitute_index",  # -1 for none
    "substitute_expected",  # the word of the cover that fits best there
    "substitute_gain",  # how much better it fits than the MT word
    "substitute_score",
)
SIDE_FEATURES = (
    *("length", "content_words", "unlinked_share", "unknown_words", "unlinked_capitals", "unmatched_repeats"),
    *("top_surprise", "second_surprise", "total_surprise", "top_in_pairs", "total_in_pairs", "top_in_triples"),
    *("total_in_triples", "top_in_matches", "total_in_matches", "top_doubt", "second_doubt", "total_doubt"),
    *("top_capital", "top_weak_link", "missing_collocate", "unseen_pairs"),
    *("new_to_matches", "new_and_unlinked", "lost_from_match"),
    # Of the word with the highest doubt.
    *("worst_association", "worst_rarer_pair", "worst_commoner_pair", "worst_triple_count", "worst_weight"),
    *("worst_sample_count", "worst_frequency", "worst_match_similarity"),
    # Of the least supported run of words, and of the gap between the linked words around it.
    *("run_score", "run_words", "run_start_pair", "run_end_pair", "weight_after_run"),
    *("gap_words", "gap_surplus", "gap_doubt_opposite"),
)
PAIR_FEATURES = (
    *("length_ratio", "length_surplus", "src_match", "mt_match", "match_gap", "least_match_gap", "disorder"),
    *("worst_distance", "substitute_score", "substitute_gain", "substitute_distance"),
    *("substitute_src_doubt", "substitute_mt_doubt", "substitute_mt_pair"),
)
FEATURES = (*(f"{side}_{name}" for side in ("src", "mt") for name in SIDE_FEATURES), *PAIR_FEATURES)
WORD, SIDE, PAIR = map(index_columns, (WORD_COLUMNS, SIDE_FEATURES, PAIR_FEATURES))
NON_ALPHABETIC, LOWER_CASE, CAPITALISED = range(3)  # word shapes. Numbers and punctuation are left to the rules
_SIDE_WIDTH = len(SIDE)
_MAX_UNLINKED_WORDS, _MAX_SUBSTITUTED_WORDS, _MAX_SUBSTITUTE_RANK, _WEAK_LINK_RANK = 24, 3, 3, 2


@register_subroutine
def find_worst_run(table: np.ndarray) -> tuple[float, int, int]:
    """Return the score, start and end of the run of words with the most doubt. Linked words lower the score."""
    best_score, best_start, best_end, score, start = 0.0, 0, 0, 0.0, 0
    for index in range(len(table)):
        if score <= 0:
            score, start = 0.0, index
        score += -0.6 * table[index, WORD.weight] if table[index, WORD.is_linked] else table[index, WORD.doubt]
        if score > best_score:
            best_score, best_start, best_end = score, start, index + 1
    return best_score, best_start, best_end


@register_subroutine
def _link_words(
    src: np.ndarray, mt: np.ndarray, src_covers: Covers, mt_covers: Covers
) -> tuple[np.ndarray, np.ndarray]:
    """Return [source words, MT words] and its transpose: whether two words are equal or one covers the other."""
    links, transposed = np.zeros((len(src), len(mt)), np.bool_), np.zeros((len(mt), len(src)), np.bool_)
    for src_index in range(len(src)):
        for mt_index in range(len(mt)):
            is_linked = src[src_index] == mt[mt_index]
            for rank in range(COVER_SIZE):
                is_linked |= src_covers.words[src_index, rank] == mt[mt_index]
                is_linked |= mt_covers.words[mt_index, rank] == src[src_index]
            links[src_index, mt_index] = transposed[mt_index, src_index] = is_linked
    return links, transposed


@register_subroutine
def _find_counterparts(links: np.ndarray, index: int) -> tuple[int, int]:
    """Return how many counterparts the word at `index` has, and the one nearest to its relative position."""
    count, nearest, centre = 0, -1, index * links.shape[1] / len(links)
    for other_index in range(links.shape[1]):
        if links[index, other_index]:
            count += 1
            if nearest < 0 or abs(other_index - centre) < abs(nearest - centre):
                nearest = other_index
    return count, nearest


@register_subroutine
def _describe_words(
    table: np.ndarray, ids: np.ndarray, other_ids: np.ndarray, shapes: np.ndarray, covers: Covers, links: np.ndarray,
    counts: np.ndarray, side: Concordance, matches: np.ndarray, match_scores: np.ndarray,
) -> None:  # fmt: skip
    """Fill in the columns of `table` that linked words have too. `counts` is that of the side's `Phrases`."""
    match_endings = find_endings(ids, side, matches)
    for index in range(len(ids)):
        row, cover = table[index], covers.words[index]
        counterpart_count, _ = _find_counterparts(links, index)
        row[WORD.sample_count], row[WORD.expected] = covers.sample_counts[index], cover[0]
        row[WORD.is_linked], row[WORD.substitute_index] = counterpart_count > 0, -1
        if not contains_word(other_ids, ids[index]):
            rank = 0
            while rank < COVER_SIZE and not contains_word(other_ids, cover[rank]):
                rank = rank + 1 if cover[rank] else COVER_SIZE
            row[WORD.link_rank] = rank
        occurrence_number = 0
        for word in ids[: index + 1]:
            occurrence_number += word == ids[index]
        row[WORD.is_unmatched_repeat] = 0 < counterpart_count < occurrence_number
        before, after = counts[index - 1, 1] if index else 1.0, counts[index, 1] if index + 1 < len(ids) else 1.0
        row[WORD.rarer_pair], row[WORD.commoner_pair] = min(before, after), max(before, after)
        row[WORD.frequency] = np.log1p(counts[index, 0])
        for start in range(max(0, index - 2), index + 1):
            row[WORD.triple_count] = max(row[WORD.triple_count], counts[start, 2])
        for rank in range(len(matches)):
            if match_endings[index, rank]:
                row[WORD.match_similarity] = max(row[WORD.match_similarity], match_scores[rank], 0.01)
        if shapes[index] != NON_ALPHABETIC and cover[0]:
            surprise = compute_surprise(covers.sample_counts[index], covers.miss_counts[index])
            row[WORD.weight] = _get_confidence(covers, index) * surprise


@register_subroutine(forceinline=True)
def _get_confidence(covers: Covers, index: int) -> float:
    return min(1.0, 0.4 + 1.5 * covers.associations[index])


@register_subroutine
def _measure_surprises(
    table: np.ndarray, ids: np.ndarray, covers: Covers, phrases: Phrases, side: Concordance, other: MonolingualIndex,
    entries: Entries, hidden: np.ndarray, matches: np.ndarray, match_scores: np.ndarray,
) -> None:  # fmt: skip
    """Fill in the surprise columns of the unlinked words in `table`."""
    for index in range(len(ids)):
        row, cover = table[index], _strip_zeros(covers.words[index])
        if row[WORD.is_linked] or not row[WORD.weight]:
            continue
        row[WORD.surprise] = weight = row[WORD.weight]
        fallback = 0.8 * weight
        for offset, column in ((1, WORD.surprise_in_pairs), (2, WORD.surprise_in_triples)):
            least = np.inf
            for start in range(max(0, index - offset), index + 1):
                owners = side.owners[phrases.lows[start, offset] : phrases.highs[start, offset]]
                surprise = compute_phrase_surprise(owners, cover, other, entries, hidden)
                least = surprise if surprise < least else least  # false for NaN
            if least < np.inf:
                fallback = min(_get_confidence(covers, index) * least, weight + 1)
            row[column] = fallback
        for rank, entry in enumerate(matches):
            if contains_word(get_entry_words(side, entry), ids[index]):
                sign = 1 if contains_any(get_entry_words(other.concordance, entry), cover) else -1
                row[WORD.surprise_in_matches] += sign * weight * match_scores[rank] ** 2 / len(matches)


@register_subroutine(forceinline=True)
def _strip_zeros(cover: np.ndarray) -> np.ndarray:
    count = 0
    while count < len(cover) and cover[count]:
        count += 1
    return cover[:count]


@register_subroutine
def _list_unlinked(table: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and ids of the first known words that have no counterpart."""
    indices, words, count = np.empty(_MAX_UNLINKED_WORDS, np.int64), np.empty(_MAX_UNLINKED_WORDS, np.uint32), 0
    for index in range(len(table)):
        if count < _MAX_UNLINKED_WORDS and not table[index, WORD.is_linked] and table[index, WORD.sample_count] > 0:
            indices[count], words[count] = index, ids[index]
            count += 1
    return indices[:count], words[:count]


@register_subroutine
def _measure_doubts(
    tables: tuple[np.ndarray, np.ndarray], ids: tuple[np.ndarray, np.ndarray],
    indexes: tuple[MonolingualIndex, MonolingualIndex], entries: Entries, hidden: np.ndarray,
) -> None:  # fmt: skip
    """Fill in `association` and `doubt` for both sides."""
    unlinked = (_list_unlinked(tables[0], ids[0]), _list_unlinked(tables[1], ids[1]))
    for side in range(2):
        table, other_table, (other_indices, other_words) = tables[side], tables[1 - side], unlinked[1 - side]
        for index in unlinked[side][0]:
            if len(other_words):
                associations = compute_associations(
                    ids[side][index], other_words, indexes[side], indexes[1 - side], entries, hidden
                )
                for rank, other_index in enumerate(other_indices):
                    for row in (table[index], other_table[other_index]):
                        row[WORD.association] = max(row[WORD.association], associations[rank])
    for table in tables:
        for row in table:
            row[WORD.doubt] = (
                (row[WORD.surprise_in_pairs] + row[WORD.surprise]) / 2 * np.exp(-4 * row[WORD.association])
            )


@register_subroutine
def _measure_distance(src_table: np.ndarray, links: np.ndarray, src_index: int, mt_index: int) -> float:
    """Return how far, in words, a source word and an MT word are from the nearest link between content words."""
    distance = abs(src_index / len(links) * links.shape[1] - mt_index) + 3
    for row in range(len(links)):
        if src_table[row, WORD.sample_count] >= 0 and abs(row - src_index) < distance:
            for column in range(links.shape[1]):
                if links[row, column] and row != src_index:
                    distance = min(distance, float(abs(row - src_index) + abs(column - mt_index)))
    return distance


@register_subroutine
def _measure_fit(
    word: int,
    index: int,
    ids: np.ndarray,
    phrases: Phrases,
    side: MonolingualIndex,
    entries: Entries,
    hidden: np.ndarray,
) -> float:
    """Return the summed log counts of the phrases of two words or more that `word` would be in at `index` of `ids`."""
    fit, concordance = 0.0, side.concordance
    for start in range(index, max(-1, index - MAX_PHRASE_LENGTH), -1):
        low, high = find_word_range(side, word)
        if start < index:
            low, high = phrases.lows[start, index - start - 1], phrases.highs[start, index - start - 1]
            low, high = narrow_range(concordance, low, high, index - start, word)
            fit += np.log1p(count_visible_occurrences(concordance.owners, low, high, entries, hidden))
        if low == high:  # so every phrase that starts earlier is unknown too
            break
        for position in range(index + 1, min(start + MAX_PHRASE_LENGTH, len(ids))):
            low, high = narrow_range(concordance, low, high, position - start, ids[position])
            fit += np.log1p(count_visible_occurrences(concordance.owners, low, high, entries, hidden))
    return fit


@register_subroutine
def _find_substitutes(
    features: np.ndarray, tables: tuple[np.ndarray, np.ndarray], mt: np.ndarray, mt_shapes: np.ndarray,
    src_covers: Covers, links: np.ndarray, phrases: Phrases, side: MonolingualIndex, entries: Entries,
    hidden: np.ndarray,
) -> None:  # fmt: skip
    """Fill in the `substitute_` columns and features, by trying the covers of doubtful source words in the MT."""
    src_table, mt_table = tables
    doubts = np.empty(len(src_table))
    for index, row in enumerate(src_table):
        doubts[index] = row[WORD.doubt] + 0.5 * row[WORD.weight] * row[WORD.is_unmatched_repeat]
    for _ in range(_MAX_SUBSTITUTED_WORDS):
        _, src_doubt, _, src_index = summarise_values(doubts)
        if src_doubt < 0.2:
            break
        doubts[src_index], row, candidate_count = 0, src_table[src_index], 0
        for mt_index, mt_row in enumerate(mt_table):
            is_content_word = mt_shapes[mt_index] != NON_ALPHABETIC and mt_row[WORD.sample_count] >= 0
            is_supported = mt_row[WORD.is_linked] and mt_row[WORD.link_rank] < _WEAK_LINK_RANK
            if not is_content_word or is_supported or links[src_index, mt_index]:
                continue
            if candidate_count == _MAX_UNLINKED_WORDS:
                break
            candidate_count += 1
            distance = _measure_distance(src_table, links, src_index, mt_index)
            actual_fit = 0.0
            for start in range(max(0, mt_index - MAX_PHRASE_LENGTH + 1), mt_index + 1):
                for offset in range(max(1, mt_index - start), MAX_PHRASE_LENGTH):
                    actual_fit += np.log1p(phrases.counts[start, offset])
            for word in _strip_zeros(src_covers.words[src_index, :_MAX_SUBSTITUTE_RANK]):
                gain = _measure_fit(word, mt_index, mt, phrases, side, entries, hidden) - actual_fit
                score = src_doubt + mt_row[WORD.doubt] + 0.15 * gain - 0.2 * distance
                if score > row[WORD.substitute_score]:
                    row[WORD.substitute_index], row[WORD.substitute_expected] = mt_index, word
                    row[WORD.substitute_gain], row[WORD.substitute_score] = gain, score
                if score > features[PAIR.substitute_score]:
                    features[PAIR.substitute_score], features[PAIR.substitute_gain] = score, gain
                    features[PAIR.substitute_distance], features[PAIR.substitute_src_doubt] = distance, src_doubt
                    features[PAIR.substitute_mt_doubt] = mt_row[WORD.doubt]
                    features[PAIR.substitute_mt_pair] = mt_row[WORD.rarer_pair]


@register_subroutine
def _summarise_words(
    features: np.ndarray,
    table: np.ndarray,
    other_ids: np.ndarray,
    shapes: np.ndarray,
    covers: Covers,
    has_matches: bool,
) -> None:
    """Fill in the `SIDE` features that are sums or maxima over the words of `table`."""
    features[SIDE.length] = len(table)
    total_surprise, features[SIDE.top_surprise], features[SIDE.second_surprise], _ = summarise_values(
        table[:, WORD.surprise]
    )
    total_weight, _, _, _ = summarise_values(table[:, WORD.weight])
    features[SIDE.total_surprise], features[SIDE.unlinked_share] = total_surprise, total_surprise / (total_weight + 1)
    features[SIDE.total_in_pairs], features[SIDE.top_in_pairs], _, _ = summarise_values(
        table[:, WORD.surprise_in_pairs]
    )
    features[SIDE.total_in_triples], features[SIDE.top_in_triples], _, _ = summarise_values(
        table[:, WORD.surprise_in_triples]
    )
    _, features[SIDE.top_in_matches], _, _ = summarise_values(table[:, WORD.surprise_in_matches])
    total_doubt, features[SIDE.top_doubt], features[SIDE.second_doubt], worst_index = summarise_values(
        table[:, WORD.doubt]
    )
    features[SIDE.total_doubt] = total_doubt
    for feature, column in (
        (SIDE.worst_association, WORD.association), (SIDE.worst_rarer_pair, WORD.rarer_pair),
        (SIDE.worst_commoner_pair, WORD.commoner_pair), (SIDE.worst_triple_count, WORD.triple_count),
        (SIDE.worst_weight, WORD.weight), (SIDE.worst_sample_count, WORD.sample_count),
        (SIDE.worst_frequency, WORD.frequency), (SIDE.worst_match_similarity, WORD.match_similarity),
    ):  # fmt: skip
        features[feature] = table[worst_index, column]
    for index, row in enumerate(table):
        weight, is_unlinked = row[WORD.weight], shapes[index] != NON_ALPHABETIC and not row[WORD.is_linked]
        is_new = has_matches and not row[WORD.match_similarity]
        features[SIDE.content_words] += weight > 0
        features[SIDE.total_in_matches] += max(row[WORD.surprise_in_matches], 0)
        features[SIDE.unseen_pairs] += row[WORD.doubt] > 0 and row[WORD.rarer_pair] == 0
        features[SIDE.unknown_words] += is_unlinked and row[WORD.sample_count] == 0
        features[SIDE.unmatched_repeats] += weight * row[WORD.is_unmatched_repeat]
        features[SIDE.new_to_matches] += is_new
        features[SIDE.new_and_unlinked] += is_new and is_unlinked
        if is_unlinked and index and shapes[index] == CAPITALISED and row[WORD.sample_count] >= 0:
            features[SIDE.unlinked_capitals] += 1
            features[SIDE.top_capital] = max(features[SIDE.top_capital], row[WORD.surprise_in_pairs])
        if row[WORD.is_linked] and row[WORD.link_rank] >= _WEAK_LINK_RANK:
            features[SIDE.top_weak_link] = max(features[SIDE.top_weak_link], weight)
        if (
            weight
            and contains_word(other_ids, covers.words[index, 0])
            and not contains_word(other_ids, covers.collocates[index])
        ):
            features[SIDE.missing_collocate] = max(features[SIDE.missing_collocate], covers.collocate_surprises[index])


@register_subroutine
def _summarise_run(features: np.ndarray, table: np.ndarray, other_table: np.ndarray, links: np.ndarray) -> None:
    """Fill in the `SIDE` features of the worst run. The other side has a gap for a paraphrase, not for an addition."""
    features[SIDE.run_score], start, end = find_worst_run(table)
    if start == end:
        return
    features[SIDE.run_words] = end - start
    features[SIDE.run_start_pair] = table[start, WORD.rarer_pair]
    features[SIDE.run_end_pair] = table[end - 1, WORD.rarer_pair]
    for row in table[end:]:
        features[SIDE.weight_after_run] += row[WORD.weight]
    left, right = start - 1, end
    while left >= 0 and not (table[left, WORD.is_linked] and table[left, WORD.sample_count] >= 0):
        left -= 1
    while right < len(table) and not (table[right, WORD.is_linked] and table[right, WORD.sample_count] >= 0):
        right += 1
    other_left = _find_counterparts(links, left)[1] if left >= 0 else -1
    other_right = _find_counterparts(links, right)[1] if right < len(table) else len(other_table)
    features[SIDE.gap_words] = right - left - 1
    features[SIDE.gap_surplus] = right - left - abs(other_right - other_left)
    for row in other_table[max(0, min(other_left, other_right) - 2) : max(other_left, other_right) + 3]:
        is_unknown = row[WORD.sample_count] == 0 and not row[WORD.is_linked]
        features[SIDE.gap_doubt_opposite] += row[WORD.surprise] + is_unknown


@register_subroutine
def _measure_disorder(links: np.ndarray, weights: np.ndarray) -> float:
    """Return the mean difference in relative position between content words and their only counterpart."""
    total, count = 0.0, 1.0
    for index in range(len(links)):
        counterpart_count, other_index = _find_counterparts(links, index)
        if weights[index] > 0 and counterpart_count == 1:
            total, count = total + abs(index / len(links) - other_index / links.shape[1]), count + 1
    return total / count


@register_subroutine
def _compare_with_matches(
    row_features: np.ndarray, ids: tuple[np.ndarray, np.ndarray], sides: tuple[Concordance, Concordance],
    matches: np.ndarray, src_scores: np.ndarray,
) -> None:  # fmt: skip
    """Fill in the features that compare the pair with its best matches, of which there is at least one."""
    best_match = get_entry_words(sides[0], matches[0]), get_entry_words(sides[1], matches[0])
    for side in range(2):
        for index in range(min(len(best_match[side]), MAX_SCORED_WORDS)):
            is_lost = not contains_word(ids[side], best_match[side][index])
            row_features[side * _SIDE_WIDTH + SIDE.lost_from_match] += is_lost
    features, ratio = row_features[2 * _SIDE_WIDTH :], len(best_match[1]) / max(len(best_match[0]), 1)
    mt_scores = compute_similarities(ids[1], sides[1].ids, sides[1].starts, matches)
    _, best_mt_score, _, _ = summarise_values(mt_scores)
    features[PAIR.length_surplus] = np.log((len(ids[1]) + 2) / (ratio * len(ids[0]) + 2))
    features[PAIR.src_match], features[PAIR.mt_match] = src_scores[0], best_mt_score
    features[PAIR.match_gap] = src_scores[0] - mt_scores[0]
    features[PAIR.least_match_gap] = src_scores[0] - best_mt_score


@compile_kernel
def measure_support(
    texts: tuple[Words, Words], all_shapes: tuple[np.ndarray, np.ndarray],
    indexes: tuple[MonolingualIndex, MonolingualIndex], caches: tuple[CoverCache, CoverCache], entries: Entries,
    hidden_by_row: np.ndarray, matches_by_row: np.ndarray, all_tables: tuple[np.ndarray, np.ndarray],
    features_by_row: np.ndarray,
) -> None:  # fmt: skip
    """Fill in the zeroed `all_tables` [words, WORD] and `features_by_row` [rows, FEATURES].

    Each pair of arguments is for the source and the MT. Neither side of a row may be empty.
    """
    (sources, mts), indexes, caches, entries = borrow((texts, indexes, caches, entries))
    hidden_by_row, all_tables, features_by_row = borrow((hidden_by_row, all_tables, features_by_row))
    sides = indexes[0].concordance, indexes[1].concordance
    for row in range(len(features_by_row)):
        matches, hidden = strip_padding(matches_by_row[row]), hidden_by_row[row]
        src_range, mt_range = (
            slice(sources.starts[row], sources.starts[row + 1]),
            slice(mts.starts[row], mts.starts[row + 1]),
        )
        src, mt = ids = sources.ids[src_range], mts.ids[mt_range]
        tables, shapes = (
            (all_tables[0][src_range], all_tables[1][mt_range]),
            (all_shapes[0][src_range], all_shapes[1][mt_range]),
        )
        covers = (
            find_covers(src, indexes[0], indexes[1], entries, hidden, caches[0]),
            find_covers(mt, indexes[1], indexes[0], entries, hidden, caches[1]),
        )
        phrases = find_phrases(src, indexes[0], entries, hidden), find_phrases(mt, indexes[1], entries, hidden)
        links = _link_words(src, mt, covers[0], covers[1])
        scores = compute_similarities(src, sides[0].ids, sides[0].starts, matches)
        for side in range(2):
            _describe_words(
                tables[side], ids[side], ids[1 - side], shapes[side], covers[side], links[side], phrases[side].counts,
                sides[side], matches, scores,
            )  # fmt: skip
            _measure_surprises(
                tables[side], ids[side], covers[side], phrases[side], sides[side], indexes[1 - side], entries, hidden,
                matches, scores,
            )  # fmt: skip
        _measure_doubts(tables, ids, indexes, entries, hidden)
        for side in range(2):
            features = features_by_row[row, side * _SIDE_WIDTH :]
            _summarise_words(features, tables[side], ids[1 - side], shapes[side], covers[side], len(matches) > 0)
            _summarise_run(features, tables[side], tables[1 - side], links[side])
        features = features_by_row[row, 2 * _SIDE_WIDTH :]
        _find_substitutes(features, tables, mt, shapes[1], covers[0], links[0], phrases[1], indexes[1], entries, hidden)
        usual_ratio = len(sides[1].ids) / len(sides[0].ids)
        features[PAIR.length_ratio] = np.log((len(mt) + 2) / (usual_ratio * len(src) + 2))
        features[PAIR.disorder] = _measure_disorder(links[0], tables[0][:, WORD.weight])
        src_worst, mt_worst = (
            summarise_values(tables[0][:, WORD.doubt])[3],
            summarise_values(tables[1][:, WORD.doubt])[3],
        )
        features[PAIR.worst_distance] = _measure_distance(tables[0], links[0], src_worst, mt_worst)
        if len(matches):
            _compare_with_matches(features_by_row[row], ids, sides, matches, scores)
