"""A plain Python reference for the compiled `covers.py` and `support.py`, on lists of words."""

import math
from collections import defaultdict
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from qe_data.text.hashed_words import hash_word


class Corpus:
    """One side of a memory. Entries whose index is in `hidden` are neither sampled nor counted."""

    def __init__(self, entries, hidden=()):
        self.entries, self.hidden, self.owners = entries, set(hidden), defaultdict(list)
        suffixes = [
            (entry[start : start + 4], owner) for owner, entry in enumerate(entries) for start in range(len(entry))
        ]
        for suffix, owner in sorted(suffixes, key=lambda item: list(map(hash_word, item[0]))):
            for length in range(1, len(suffix) + 1):
                self.owners[tuple(suffix[:length])].append(owner)

    def get_frequency(self, word):
        return len(self.owners[word,])

    def count(self, phrase):
        owners = self.owners[tuple(phrase)]
        if len(owners) > 512:
            return 2 ** (round(4 * math.log2(len(owners))) / 4)
        return sum(owner not in self.hidden for owner in owners)

    def sample(self, phrase, size):
        """Return the first visible entry of each of `size` equal strata, without immediate repeats."""
        owners, sample = self.owners[tuple(phrase)], []
        if len(owners) <= 512:
            owners = [owner for owner in owners if owner not in self.hidden]
        size = min(size, len(owners))
        for stratum in range(size):
            part = owners[stratum * len(owners) // size : (stratum + 1) * len(owners) // size]
            sample += [owner for owner in part if owner not in self.hidden][:1]
        return [owner for index, owner in enumerate(sample) if sample[index - 1 : index] != [owner]]


class Cover(NamedTuple):
    words: list
    sample_count: int
    miss_count: int = 0
    association: float = 0
    collocate: str | None = None
    collocate_surprise: float = 0


def compute_surprise(sample_count, miss_count):
    return -math.log((miss_count + 2) / (sample_count + 3))


def compute_cover(word, side, other):
    entry_count, frequency = len(side.entries), side.get_frequency(word)
    max_frequency = max(0.12 * entry_count, 128)
    if frequency > max_frequency:
        return Cover([], -1)
    sample, holders = side.sample([word], 64), defaultdict(set)
    for index, entry in enumerate(sample):
        for candidate in other.entries[entry][:90]:
            holders[candidate].add(index)
    holders = {candidate: indices for candidate, indices in holders.items() if len(indices) > 1 or len(sample) < 4}
    frequency = len(sample) if frequency <= 64 else frequency
    cover, associations, uncovered = [], [], set(range(len(sample)))
    while len(cover) < 8:
        scores = {}
        for candidate, indices in holders.items():
            if (hit_count := len(indices & uncovered)) >= min(2, len(sample)):
                share, other_frequency = hit_count / len(uncovered), other.get_frequency(candidate)
                uncovered_frequency = frequency * len(uncovered) / len(sample)
                dice = 2 * share * uncovered_frequency / (uncovered_frequency + other_frequency)
                is_distinctive = share >= 0.3 and share > 6 * other_frequency / entry_count
                scores[candidate] = max(dice, 0.08 * (1 + share) * is_distinctive)
        if max(scores.values(), default=0) <= 0.08:
            break
        cover.append(max(scores, key=scores.get))
        associations.append(min(1, scores[cover[-1]]))
        uncovered -= holders[cover[-1]]
    association = associations[0] if cover else 0
    collocates = {
        candidate: surprise
        for candidate, indices in holders.items()
        if [candidate] != cover[:1]
        and other.get_frequency(candidate) < max_frequency
        and (share := len(indices) / len(sample)) > 0.6
        and 2 * share * frequency / (frequency + other.get_frequency(candidate)) > 0.3 * association
        and (surprise := compute_surprise(len(sample), len(sample) - len(indices))) > 0
    }
    collocate = max(collocates, key=collocates.get, default=None)
    return Cover(cover, len(sample), len(uncovered), association, collocate, collocates.get(collocate, 0))


def compute_association(word, other_word, side, other):
    sample, frequency, other_frequency = (
        side.sample([word], 48),
        side.get_frequency(word),
        other.get_frequency(other_word),
    )
    share = sum(other_word in other.entries[entry] for entry in sample) / len(sample)
    return math.sqrt(
        2 * max(0, share - 2 * other_frequency / len(side.entries)) * frequency / (frequency + other_frequency)
    )


def list_phrases_around(words, index, length):
    return [
        words[start : start + length]
        for start in range(max(0, index - length + 1), min(index, len(words) - length) + 1)
    ]


def describe_word(index, words, other_words, cover, counterparts, side, other, match_scores):
    word, row = words[index], defaultdict(float, substitute_index=-1)
    pair_counts = [
        side.count(words[start : start + 2]) if 0 <= start < len(words) - 1 else 1 for start in (index - 1, index)
    ]
    scores = {entry: score for entry, score in match_scores.items() if word in side.entries[entry]}
    ranks = [rank for rank, covering in enumerate(cover.words) if covering in other_words]
    row |= {
        "sample_count": cover.sample_count,
        "expected": hash_word(cover.words[0]) if cover.words else 0,
        "is_linked": bool(counterparts),
        "link_rank": 0 if word in other_words else min(ranks, default=8),
        "is_unmatched_repeat": 0 < len(counterparts) < words[: index + 1].count(word),
        "frequency": math.log1p(side.count([word])),
        "rarer_pair": min(pair_counts),
        "commoner_pair": max(pair_counts),
        "triple_count": max(map(side.count, list_phrases_around(words, index, 3)), default=0),
        "match_similarity": max([*scores.values(), 0.01]) if scores else 0,
    }
    if not (word[0].isalpha() and cover.words):
        return row
    confidence = min(1, 0.4 + 1.5 * cover.association)
    row["weight"] = weight = confidence * compute_surprise(cover.sample_count, cover.miss_count)
    if counterparts:
        return row
    row["surprise"], surprise = weight, 0.8 * weight
    for length, name in ((2, "surprise_in_pairs"), (3, "surprise_in_triples")):
        surprises = []
        for phrase in list_phrases_around(words, index, length):
            sample = side.sample(phrase, 24)
            miss_count = sum(set(cover.words).isdisjoint(other.entries[entry]) for entry in sample)
            if len(sample) >= 3 or miss_count:
                surprises.append(-math.log((miss_count + 0.5) / (len(sample) + 1)))
        row[name] = surprise = min(confidence * min(surprises), weight + 1) if surprises else surprise
    for entry, score in scores.items():
        sign = -1 if set(cover.words).isdisjoint(other.entries[entry]) else 1
        row["surprise_in_matches"] += sign * weight * score**2 / len(match_scores)
    return row


def find_worst_run(rows):
    values = [-0.6 * row["weight"] if row["is_linked"] else row["doubt"] for row in rows]
    runs = [
        (sum(values[start:end]), start, end) for start in range(len(rows)) for end in range(start + 1, len(rows) + 1)
    ]
    return max([(0, 0, 0), *runs], key=lambda run: (round(run[0], 9), -run[2], run[1]))


def summarise_side(rows, other_rows, words, other_words, covers, counterparts, capitals, match_words):
    def get_column(name):
        return [row[name] for row in rows]

    worst = max(rows, key=lambda row: row["doubt"])
    unlinked = [index for index, row in enumerate(rows) if words[index][0].isalpha() and not row["is_linked"]]
    names = [
        rows[index] for index in unlinked if index and words[index] in capitals and rows[index]["sample_count"] >= 0
    ]
    new = [index for index, row in enumerate(rows) if not row["match_similarity"]]
    features = defaultdict(
        float,
        length=len(rows),
        content_words=sum(weight > 0 for weight in get_column("weight")),
        unlinked_share=sum(get_column("surprise")) / (sum(get_column("weight")) + 1),
        unknown_words=sum(rows[index]["sample_count"] == 0 for index in unlinked),
        unlinked_capitals=len(names),
        top_capital=max([0, *(row["surprise_in_pairs"] for row in names)]),
        unmatched_repeats=sum(row["weight"] for row in rows if row["is_unmatched_repeat"]),
        top_weak_link=max([0, *(row["weight"] for row in rows if row["is_linked"] and row["link_rank"] >= 2)]),
        missing_collocate=max(
            cover.collocate_surprise
            if row["weight"] and cover.words[0] in other_words and cover.collocate not in other_words
            else 0
            for row, cover in zip(rows, covers, strict=True)
        ),
        unseen_pairs=sum(row["doubt"] > 0 and row["rarer_pair"] == 0 for row in rows),
        new_to_matches=len(new),
        new_and_unlinked=len({*new} & {*unlinked}),
        lost_from_match=sum(word not in words for word in match_words),
    )
    for column in ("surprise", "doubt", "surprise_in_pairs", "surprise_in_triples", "surprise_in_matches"):
        name, values = column.replace("surprise_", ""), sorted(get_column(column), reverse=True)
        features |= {f"top_{name}": values[0], f"second_{name}": [*values, 0][1], f"total_{name}": sum(values)}
    features["total_in_matches"] = sum(max(value, 0) for value in get_column("surprise_in_matches"))
    features |= {f"worst_{name}": value for name, value in worst.items()}
    features["run_score"], start, end = find_worst_run(rows)
    if start < end:
        anchors = {
            index: min(counterparts[index], key=lambda other: abs(other - index * len(other_rows) / len(rows)))
            for index, row in enumerate(rows)
            if row["is_linked"] and row["sample_count"] >= 0
        } | {-1: -1, len(rows): len(other_rows)}
        left, right = max(index for index in anchors if index < start), min(index for index in anchors if index >= end)
        low, high = sorted([anchors[left], anchors[right]])
        features |= {
            "run_words": end - start,
            "run_start_pair": rows[start]["rarer_pair"],
            "run_end_pair": rows[end - 1]["rarer_pair"],
            "weight_after_run": sum(get_column("weight")[end:]),
            "gap_words": right - left - 1,
            "gap_surplus": (right - left) - (high - low),
            "gap_doubt_opposite": sum(
                row["surprise"] + (row["sample_count"] == 0 and not row["is_linked"])
                for row in other_rows[max(0, low - 2) : high + 3]
            ),
        }
    return features


def measure_support(texts, capitals, corpora, matches):
    """Return the word tables and the features of `texts`, the words of a source and an MT, given some `matches`."""
    src, mt = texts
    covers = [[compute_cover(word, corpora[side], corpora[1 - side]) for word in texts[side]] for side in (0, 1)]
    links = [
        (src_index, mt_index)
        for src_index, src_word in enumerate(src)
        for mt_index, mt_word in enumerate(mt)
        if src_word == mt_word or mt_word in covers[0][src_index].words or src_word in covers[1][mt_index].words
    ]
    counterparts = [
        [[link[1 - side] for link in links if link[side] == index] for index in range(len(texts[side]))]
        for side in (0, 1)
    ]
    src_scores, mt_scores = (
        {entry: Levenshtein.normalized_similarity(texts[side], corpora[side].entries[entry]) for entry in matches}
        for side in (0, 1)
    )
    tables = [
        [
            describe_word(
                index,
                texts[side],
                texts[1 - side],
                cover,
                counterparts[side][index],
                corpora[side],
                corpora[1 - side],
                src_scores,
            )
            for index, cover in enumerate(covers[side])
        ]
        for side in (0, 1)
    ]
    unlinked = [
        [
            (word, row)
            for word, row in zip(texts[side], tables[side], strict=True)
            if not row["is_linked"] and row["sample_count"] > 0
        ][:24]
        for side in (0, 1)
    ]
    for src_word, src_row in unlinked[0]:
        for mt_word, mt_row in unlinked[1]:
            both_ways = (
                compute_association(src_word, mt_word, *corpora),
                compute_association(mt_word, src_word, *corpora[::-1]),
            )
            for row in (src_row, mt_row):
                row["association"] = max(row["association"], *both_ways)
    for row in tables[0] + tables[1]:
        row["doubt"] = (row["surprise"] + row["surprise_in_pairs"]) / 2 * math.exp(-4 * row["association"])

    def measure_distance(src_index, mt_index):
        anchors = [link for link in links if link[0] != src_index and tables[0][link[0]]["sample_count"] >= 0]
        distances = [abs(link[0] - src_index) + abs(link[1] - mt_index) for link in anchors]
        return min([abs(src_index / len(src) * len(mt) - mt_index) + 3, *distances])

    def measure_fit(word, index):
        changed = [*mt[:index], word, *mt[index + 1 :]]
        phrases = [phrase for length in (2, 3, 4) for phrase in list_phrases_around(changed, index, length)]
        return sum(math.log1p(corpora[1].count(phrase)) for phrase in phrases)

    features = defaultdict(float)
    doubts = [row["doubt"] + 0.5 * row["weight"] * row["is_unmatched_repeat"] for row in tables[0]]
    for src_index in sorted(
        (index for index, doubt in enumerate(doubts) if doubt >= 0.2), key=lambda index: -doubts[index]
    )[:3]:
        row = tables[0][src_index]
        candidates = [
            (mt_index, mt_row)
            for mt_index, mt_row in enumerate(tables[1])
            if mt[mt_index][0].isalpha()
            and mt_row["sample_count"] >= 0
            and (src_index, mt_index) not in links
            and not (mt_row["is_linked"] and mt_row["link_rank"] < 2)
        ]
        for mt_index, mt_row in candidates[:24]:
            for word in covers[0][src_index].words[:3]:
                gain, distance = (
                    measure_fit(word, mt_index) - measure_fit(mt[mt_index], mt_index),
                    measure_distance(src_index, mt_index),
                )
                score = doubts[src_index] + mt_row["doubt"] + 0.15 * gain - 0.2 * distance
                common = {"substitute_gain": gain, "substitute_score": score}
                if score > row["substitute_score"]:
                    row |= common | {"substitute_index": mt_index, "substitute_expected": hash_word(word)}
                if score > features["substitute_score"]:
                    features |= common | {"substitute_distance": distance, "substitute_src_doubt": doubts[src_index]}
                    features |= {"substitute_mt_doubt": mt_row["doubt"], "substitute_mt_pair": mt_row["rarer_pair"]}
    best_match = [corpus.entries[matches[0]] for corpus in corpora]
    for side, prefix in enumerate(("src", "mt")):
        summary = summarise_side(
            tables[side],
            tables[1 - side],
            texts[side],
            texts[1 - side],
            covers[side],
            counterparts[side],
            capitals[side],
            best_match[side],
        )
        features |= {f"{prefix}_{name}": value for name, value in summary.items()}
    offsets = [
        abs(index / len(src) - others[0] / len(mt))
        for index, others in enumerate(counterparts[0])
        if len(others) == 1 and tables[0][index]["weight"] > 0
    ]
    word_totals = [sum(map(len, corpus.entries)) for corpus in corpora]
    src_match, mt_match = src_scores[matches[0]], max(mt_scores.values())
    return tables, features | {
        "length_ratio": math.log((len(mt) + 2) / (word_totals[1] / word_totals[0] * len(src) + 2)),
        "length_surplus": math.log((len(mt) + 2) / (len(best_match[1]) / len(best_match[0]) * len(src) + 2)),
        "src_match": src_match,
        "mt_match": mt_match,
        "match_gap": src_match - mt_scores[matches[0]],
        "least_match_gap": src_match - mt_match,
        "disorder": sum(offsets) / (len(offsets) + 1),
        "worst_distance": measure_distance(
            *(table.index(max(table, key=lambda row: row["doubt"])) for table in tables)
        ),
    }
