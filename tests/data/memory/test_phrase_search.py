import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from qe_data import Match, Memory, edit_similarity
from qe_data.checks.memory.precedents import _sample_entries
from qe_data.memory import vector_index
from qe_data.memory.concordance import Concordance
from qe_data.memory.pair_index import Entries
from qe_data.memory.phrase_index import MonolingualIndex
from qe_data.text.hashed_words import hash_words


def generate_text(generator, max_length):
    weights = [1 / rank for rank in range(1, 301)]
    return " ".join(f"w{rank}" for rank in generator.choices(range(300), weights, k=generator.randint(1, max_length)))


@pytest.fixture(scope="module")
def memory():
    """A memory that is searched by phrases, in which one document has 300 variants of one source."""
    generator = random.Random(0)
    entries = [{"src": generate_text(generator, 20), "doc": f"doc{index % 9}"} for index in range(900)]
    entries += [{"src": f"open the red door now {index}", "doc": "doors"} for index in range(300)]
    entries += [{"src": "open the red gate", "doc": "gates"}, {"src": "w0", "doc": "short"}]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vector_index.VectorIndex, "is_exact", False)
        yield Memory.build(pa.Table.from_pylist([entry | {"tgt": entry["src"].upper()} for entry in entries]))


def test_phrase_counts_do_not_depend_on_the_cache():
    generator = random.Random(1)
    texts = [generator.choices("abc", k=generator.randint(0, 9)) for _ in range(100)]
    index, keys = (
        MonolingualIndex.build(Concordance.build(hash_words(map(" ".join, texts)))),
        np.arange(100, dtype="u8"),
    )
    entries = Entries.build(keys, keys, np.zeros(100, int))
    expected = Counter(tuple(text[start:end]) for text in texts for end in range(len(text) + 1) for start in range(end))
    for attempt in range(600):
        phrase = generator.choices("abcd", [5, 5, 5, 1], k=generator.randint(1, 4))
        if attempt % 50 == 0:  # as if another thread had written a part of each slot
            index.range_cache[attempt % 4 :: 5] += np.uint64(1)
        _, count = _sample_entries(hash_words([" ".join(phrase)]).ids, index, entries, np.zeros(3, np.uint64), 0)
        assert count == expected[tuple(phrase)]


def test_phrase_search_finds_the_best_close_match(memory):
    generator, sources = random.Random(2), memory.texts["src"].to_pylist()[:900]
    queries = [
        " ".join("new" if generator.random() < 0.15 else word for word in source.split()) for source in sources[:40]
    ]
    scores = Match(memory)({"src": queries})["fm_score"]
    for query, source, score in zip(queries, sources, scores, strict=False):
        assert score >= edit_similarity(query, source) or edit_similarity(query, source) < 0.7
    assert scores == [Match(memory, k=24)({"src": [query]})["fm_score"][0] for query in queries]


def test_phrase_search_looks_past_a_hidden_document(memory):
    rows = {"src": ["open the red door now 7"], "doc": ["doors"]}
    assert Match(memory, hide="document")(rows)["fm_src"] == ["open the red gate"]


def test_phrase_search_takes_unknown_empty_and_repetitive_sources(memory):
    matched = Match(memory)({"src": ["", "unheard of", "w0", "w0 " * 5000]})
    assert matched["fm_src"][:3] == ["", "", "w0"] and matched["fm_score"][3] > 0
    assert Match(memory, always_by_vectors=True)({"src": ["unheard of"]})["fm_src"] != [""]
