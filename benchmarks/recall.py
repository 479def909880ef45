"""How often the search finds as good a match as trying every entry does: `recall.py INDEX FILE [ROWS]`."""

import sys

import numpy as np

from qe_data import Match, Memory, read
from qe_data.memory.concordance import Concordance, narrow_range
from qe_data.text.hashed_words import hash_words
from qe_data.text.similarity import compiled_similarities

MIN_SIMILARITY = 0.7 - 1e-9


def find_best_similarity(query: np.ndarray, side: Concordance, min_similarity: float) -> float:
    """Return the highest similarity of any entry to `query`, if it is at least `min_similarity`.

    Such an entry lacks at most `1 - min_similarity` of the query's words, so it contains one of any larger subset.
    """
    spans = [narrow_range(side, 0, len(side.ids), 0, word) for word in query]
    rarest = sorted(spans, key=lambda span: span[1] - span[0])[: int((1 - min_similarity) * len(query)) + 1]
    holds_one = np.zeros(len(side.starts) - 1, bool)
    for low, high in set(rarest):
        holds_one[side.owners[low:high]] = True
    entries = np.flatnonzero(holds_one)
    lengths = side.starts[entries + 1] - side.starts[entries]
    entries = entries[(lengths >= min_similarity * len(query)) & (min_similarity * lengths <= len(query))]
    return compiled_similarities(query, side.ids, side.starts, entries).max(initial=0)


memory, sources = Memory.load(sys.argv[1]), read(sys.argv[2], ("src",))["src"][: int([*sys.argv, 2500][3])]
(pair_index,) = memory.pairs.values()
ids, starts = hash_words(sources)
match_scores = np.array(Match(memory)({"src": sources})["fm_score"])
best = np.array([find_best_similarity(query, pair_index.src, MIN_SIMILARITY) for query in np.split(ids, starts[1:-1])])
shortfalls = (best - match_scores)[best >= MIN_SIMILARITY]
print(
    f"Of {len(shortfalls)} sources with a match of 0.7 or more, {np.mean(shortfalls <= 0.02):.2%} get one within 0.02."
)
