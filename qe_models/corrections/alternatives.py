"""The translations of a row's best matches as alternatives to its MT, with the features of each difference."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, groupby, pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel

from qe_data.evidence.budget import EvidenceBudget
from qe_data.evidence.extractor import Evidence
from qe_data.memory.matches import Search
from qe_data.memory.memory import Memory
from qe_data.memory.pair_index import SearchHits
from qe_models.corrections.hunks import Hunk, TokenizedText, find_hunks, merge_hunks, transfer_literals

MIN_MATCH_SCORE = 0.4
MAX_REPAIRED_WORDS = 200
_SEARCH_DEPTH, _MAX_ALTERNATIVES = 6, 3
_MAX_SCORE_GAP = 0.2  # between a row's best match and another that is worth describing
_BUDGET = EvidenceBudget(match_count=12, source_sample_size=8, mt_sample_size=0, context_sample_size=4)
_LEXICAL_BUDGET, _MAX_CHANGED_WORDS = _BUDGET._replace(match_count=0, context_sample_size=0), 12

# The evidence is averaged over the words of a hunk, over those with one word of context, and over its source words.
_CORE = (
    *("is_on_other_side", "earlier_repeats", "longest_in_all", "sharp_word", "broad_word", "aligned_word"),
    *("count_word", "association_word", "best_chance_word", "local_chance_word", "context_broad_word"),
    *("context_sharp_word", "context_nearness"),
)
_CONTEXT = (
    *("sharp_triple", "aligned_pair", "count_pair_before", "count_centred_triple", "count_four"),
    *("association_triple", "local_chance_triple", "context_broad_pair", "context_sharp_triple"),
)
_SOURCE = ("context_sharp_word",)
_WORD_EVIDENCE = (*_CORE, *_CONTEXT)
_ROW_EVIDENCE = (
    *("length_ratio", "mt_match_first", "match_gap_sharp_mean", "surplus_sharp_mean"),
    *("mt_mean_count_centred_triple", "mt_mean_count_four", "mt_mean_association_word", "mt_mean_context_sharp_pair"),
    *("mt_mean_local_chance_triple", "mt_mean_best_chance_word", "src_mean_context_sharp_word"),
)
_SHARED_EVIDENCE = ("src_length", "src_match_first", "match_agreement", "match_freedom", "src_mean_count_four")
# The shipped trees depend on these names, and on their order.
ALTERNATIVE_FEATURES = (
    *("match_score", "rank", "hunk_count", "shared_share", "src_added", "src_removed", "src_change_count"),
    *(f"{text}_{name}" for text in ("mt", "gain") for name in _ROW_EVIDENCE),
    *_SHARED_EVIDENCE,
)
_SHAPE_FEATURES = (
    *("old_length", "new_length", "growth", "position", "shared_before", "shared_after", "character_similarity"),
    *("old_moved", "new_moved", "old_in_added", "new_in_removed", "old_in_source", "new_in_source"),
    *("old_letters", "new_letters", "change_distance", "change_added", "change_removed", "growth_against_change"),
    *("same_hunk_count", "kept_count", "other_count"),  # among the row's other alternatives
)
# How well the words that the source adds to the match's source, or removes from it, predict a hunk's words.
_LEXICAL = ("association_word", "best_chance_word")
HUNK_FEATURES = (
    *_SHAPE_FEATURES,
    *(f"{change}_to_{side}_{name}" for change in ("added", "removed") for side in ("old", "new") for name in _LEXICAL),
    *(f"{side}_{name}" for side in ("old", "new", "difference") for name in _CORE),
    *(f"context_{side}_{name}" for side in ("old", "difference") for name in _CONTEXT),
    *(f"source_{side}_{name}" for side in ("old", "difference") for name in _SOURCE),
    *ALTERNATIVE_FEATURES,
)


class Alternative(NamedTuple):
    """A match's translation `tgt`, for the row at `row_index` of a batch."""

    row_index: int
    src: TokenizedText
    mt: TokenizedText
    tgt: TokenizedText
    hunks: list[Hunk]  # from `mt` to `tgt`
    match_src: list[str]
    source_changes: list[Hunk]  # from `match_src` to `src`
    match_score: float
    rank: int


class DescribedAlternatives(NamedTuple):
    alternatives: list[Alternative]  # those of one row are adjacent
    features: np.ndarray  # [alternatives, ALTERNATIVE_FEATURES]
    hunk_features: np.ndarray  # [hunks of all alternatives, HUNK_FEATURES]


def select_search_rows(search: Search, positions: np.ndarray, rows: np.ndarray) -> Search:
    """Return the hits at `positions` of `search`, as those of the `rows` of another batch."""
    hits = SearchHits(search.hits.entries[positions], search.hits.scores[positions])
    return Search(search.pair_index, rows, search.sources.take(positions), search.hidden[positions], hits)


def _iter_alternatives(search: Search, mts: Sequence[str | None]) -> Iterator[Alternative]:
    entries, scores = search.hits.entries[:, :_SEARCH_DEPTH], search.hits.scores[:, :_SEARCH_DEPTH]
    is_close = (entries >= 0) & (scores >= np.maximum(MIN_MATCH_SCORE, scores[:, :1] - _MAX_SCORE_GAP))
    matches = search.pair_index.texts.select(["src", "tgt"]).take(entries[is_close]).to_pylist()
    match_ends = is_close.sum(1).cumsum().tolist()
    for position, (row_index, start, end) in enumerate(zip(search.rows.tolist(), [0, *match_ends], match_ends)):  # noqa: B905
        if start == end or not (mt_text := mts[row_index]):
            continue
        src, mt = TokenizedText(search.sources.texts[position]), TokenizedText(mt_text)
        if not (_is_repairable(src) and _is_repairable(mt)):
            continue
        seen_words = [mt.words]
        for rank, (match, score) in enumerate(zip(matches[start:end], scores[position, is_close[position]].tolist())):  # noqa: B905
            if not (match_src := TokenizedText(match["src"])).is_aligned:
                continue
            changes = find_hunks(match_src.words, src.words)
            tgt = transfer_literals(TokenizedText(match["tgt"]), match_src, src, changes)
            if _is_repairable(tgt) and tgt.words not in seen_words:
                seen_words.append(tgt.words)
                hunks = merge_hunks(find_hunks(mt.words, tgt.words), mt.words)
                yield Alternative(row_index, src, mt, tgt, hunks, match_src.words, changes, score, rank)
            if len(seen_words) > _MAX_ALTERNATIVES:
                break


def _is_repairable(text: TokenizedText) -> bool:
    return text.is_aligned and len(text.words) <= MAX_REPAIRED_WORDS


def _iter_shape_features(alternative: Alternative, others: Sequence[Alternative]) -> Iterator[tuple[float, ...]]:
    """Yield the `_SHAPE_FEATURES` of each hunk. `others` are the row's other alternatives."""
    src, mt, tgt, hunks = alternative.src.words, alternative.mt.words, alternative.tgt.words, alternative.hunks
    changes, match_src = alternative.source_changes, alternative.match_src
    src_words, match_words = set(src), set(match_src)
    added, removed = src_words - match_words, match_words - src_words
    old_words = [mt[hunk.start : hunk.end] for hunk in hunks]
    new_words = [tgt[hunk.new_start : hunk.new_end] for hunk in hunks]
    all_old, all_new = ({word for words in side for word in words if len(word) > 3} for side in (old_words, new_words))
    scale = len(match_src) / len(tgt)
    other_edits = [
        (start, end, other.tgt.words[new_start:new_end])
        for other in others
        for start, end, new_start, new_end in other.hunks
    ]
    for index, (hunk, old, new) in enumerate(zip(hunks, old_words, new_words, strict=True)):
        low, high = hunk.new_start * scale, hunk.new_end * scale  # its expected range in the match's source
        distances = [max(change.start - high, low - change.end) for change in changes]
        near_changes = [change for change, distance in zip(changes, distances, strict=True) if distance < 2]
        added_count = sum(change.new_end - change.new_start for change in near_changes)
        removed_count = sum(change.end - change.start for change in near_changes)
        old_text, new_text, old_set, new_set = "".join(old), "".join(new), set(old), set(new)
        yield (
            *(len(old), len(new), len(new) - len(old), hunk.start / len(mt)),
            hunk.start - (hunks[index - 1].end if index else 0),
            (hunks[index + 1].start if index + 1 < len(hunks) else len(mt)) - hunk.end,
            Indel.normalized_similarity(old_text, new_text),
            *(len(old_set & all_new - new_set), len(new_set & all_old - old_set)),
            *(len(old_set & added), len(new_set & removed), len(old_set & src_words), len(new_set & src_words)),
            *(len(old_text), len(new_text), min(distances, default=50), added_count, removed_count),
            len(new) - len(old) + added_count - removed_count,
            other_edits.count((hunk.start, hunk.end, new)),
            sum(all(hunk.start > end or hunk.end < start for start, end, _, _ in other.hunks) for other in others),
            len(others),
        )


def _accumulate_columns(word_evidence: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Return the cumulative sums of the columns `names`, for `_average_ranges`."""
    columns = np.nan_to_num(word_evidence[:, [*map(_WORD_EVIDENCE.index, names)]])
    return np.vstack([np.zeros(len(names)), columns.cumsum(0, dtype=np.float64)])


def _average_ranges(sums: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the means between `starts` and `ends`; NaN for an empty range. Rounding hides the rest of the batch."""
    return ((sums[ends] - sums[starts]) / np.where(ends > starts, ends - starts, np.nan)[:, None]).round(5)


def _describe_source_changes(memory: Memory, search: Search, alternatives: Sequence[Alternative]) -> np.ndarray:
    """Return the highest `_LEXICAL` evidence among each hunk's old words and new words, by the changes of the source.

    A hunk is harmful if its new words translate what only the match's source says, or its old words what that lacks.
    """
    sides = [
        [
            words
            for start, end, new_start, new_end in hunks
            for words in (mt.words[start:end], tgt.words[new_start:new_end])
        ]
        for _, _, mt, tgt, hunks, *_ in alternatives
    ]
    pairs = [(alternative.src.words, alternative.match_src) for alternative in alternatives]
    changes = [
        [word for word in words if word not in other_words][:_MAX_CHANGED_WORDS]
        for words, other_words in (*pairs, *(pair[::-1] for pair in pairs))
    ]
    batch = {"src": list(map(" ".join, changes)), "mt": [" ".join(chain.from_iterable(side)) for side in sides] * 2}
    hidden = search.hidden[np.searchsorted(search.rows, [alternative.row_index for alternative in alternatives] * 2)]
    empty = Search.create_empty(batch["src"], np.arange(len(changes)))
    evidence = Evidence(memory, word_features=_LEXICAL, row_features=(), budget=_LEXICAL_BUDGET).describe(
        batch, [empty._replace(pair_index=search.pair_index, hidden=hidden)]
    )
    features = []
    for values, source_words, row_sides in zip(evidence["word_evidence"], changes, sides * 2, strict=True):
        columns = [
            values[len(source_words) * len(_LEXICAL) + offset :: len(_LEXICAL)].tolist()
            for offset in range(len(_LEXICAL))
        ]
        bounds = pairwise(accumulate(map(len, row_sides), initial=0))
        features += [max(column[start:end], default=0) for start, end in bounds for column in columns]
    return np.hstack(list(np.reshape(features, (2, -1, 2 * len(_LEXICAL)))))


def describe_alternatives(memory: Memory, search: Search, mts: Sequence[str | None]) -> DescribedAlternatives | None:
    """Return the alternatives of the rows of `search`, or None if there are none. A row with no MT is skipped."""
    if not (alternatives := list(_iter_alternatives(search, mts))):
        return None
    # The evidence is computed for each row's MT, and then for each alternative against the row's own source.
    row_indices, first_indices, mt_indices = np.unique(
        [alternative.row_index for alternative in alternatives], return_index=True, return_inverse=True
    )
    described = [(alternatives[index].src, alternatives[index].mt) for index in first_indices]
    described += [(alternative.src, alternative.tgt) for alternative in alternatives]
    positions = np.searchsorted(search.rows, np.concatenate([row_indices, row_indices[mt_indices]]))
    batch = {"src": [src.text for src, _ in described], "mt": [text.text for _, text in described]}
    evidence = Evidence(
        memory, word_features=_WORD_EVIDENCE, row_features=_ROW_EVIDENCE + _SHARED_EVIDENCE, budget=_BUDGET
    ).describe(batch, [select_search_rows(search, positions, np.arange(len(positions)))])
    tgt_indices = len(row_indices) + np.arange(len(alternatives))
    by_row, width = np.array(evidence["row_evidence"]), len(_ROW_EVIDENCE)
    summaries = [
        (
            *(alternative.match_score, alternative.rank, len(alternative.hunks)),
            1 - sum(hunk.end - hunk.start for hunk in alternative.hunks) / len(alternative.mt.words),
            sum(change.new_end - change.new_start for change in alternative.source_changes),
            sum(change.end - change.start for change in alternative.source_changes),
            len(alternative.source_changes),
        )
        for alternative in alternatives
    ]
    mt_rows, tgt_rows = by_row[mt_indices], by_row[tgt_indices]
    features = np.hstack([summaries, mt_rows[:, :width], (tgt_rows - mt_rows)[:, :width], mt_rows[:, width:]])

    owners = np.repeat(np.arange(len(alternatives)), [len(alternative.hunks) for alternative in alternatives])
    hunks = np.array([hunk for alternative in alternatives for hunk in alternative.hunks])
    groups = [list(group) for _, group in groupby(alternatives, lambda alternative: alternative.row_index)]
    shapes = [
        shape
        for group in groups
        for index, alternative in enumerate(group)
        for shape in _iter_shape_features(alternative, group[:index] + group[index + 1 :])
    ]
    src_lengths = np.array([len(src.words) for src, _ in described])
    words = _describe_hunk_words(evidence["word_evidence"], src_lengths, hunks, mt_indices[owners], tgt_indices[owners])
    parts = [np.array(shapes), _describe_source_changes(memory, search, alternatives), words, features[owners]]
    return DescribedAlternatives(alternatives, features, np.hstack(parts, dtype=np.float32))


def _describe_hunk_words(
    word_evidence: list[np.ndarray], src_lengths: np.ndarray, hunks: np.ndarray, old: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """Return the evidence features of `hunks`, whose two texts have the indices `old` and `new` in `word_evidence`."""
    by_word = np.concatenate(word_evidence).reshape(-1, len(_WORD_EVIDENCE))
    counts = np.array(list(map(len, word_evidence))) // len(_WORD_EVIDENCE)
    ends = counts.cumsum()
    src_starts = ends - counts
    starts = np.minimum(src_starts + src_lengths, ends)

    def average_sides(names: Sequence[str], margin: int) -> list[np.ndarray]:
        sums = _accumulate_columns(by_word, names)
        return [
            _average_ranges(sums, *((starts[text] + bound).clip(starts[text], ends[text]) for bound in bounds))
            for text, bounds in (
                (old, (hunks[:, 0] - margin, hunks[:, 1] + margin)),
                (new, (hunks[:, 2] - margin, hunks[:, 3] + margin)),
            )
        ]

    (old_core, new_core), (old_context, new_context) = average_sides(_CORE, 0), average_sides(_CONTEXT, 1)
    scale, source_sums = src_lengths[old] / (ends - starts).clip(min=1)[old], _accumulate_columns(by_word, _SOURCE)
    source_bounds = [(hunks[:, 0] * scale).astype(int) - 2, (hunks[:, 1] * scale).astype(int) + 3]
    old_source, new_source = (
        _average_ranges(
            source_sums, *((src_starts[text] + bound.clip(0)).clip(max=starts[text]) for bound in source_bounds)
        )
        for text in (old, new)
    )
    differences = new_core - old_core, new_context - old_context, new_source - old_source
    return np.hstack([old_core, new_core, differences[0], old_context, differences[1], old_source, differences[2]])
