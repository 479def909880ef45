import random
from types import SimpleNamespace

import faiss
import numpy as np
import pyarrow as pa
import pytest

from qe_data import Match, Memory
from qe_data.memory import vector_index
from qe_data.memory.vector_index import VectorIndex


@pytest.fixture
def gpu_copies(monkeypatch):
    """Stands in for faiss-gpu with four GPUs, and lists the indexes that were put on them."""
    copies = []

    def create_flat_index(resources, dimensions, config):
        index = faiss.IndexFlatIP(dimensions)
        copies.append((config.device, config.useFloat16, index))
        return index

    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 4)
    stand_ins = {
        "GpuIndexFlatConfig": SimpleNamespace,
        "StandardGpuResources": object,
        "GpuIndexFlatIP": create_flat_index,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(faiss, name, stand_in, raising=False)
    return copies


@pytest.mark.parametrize(("rank", "exact", "gpu"), [(None, True, 0), ("-1", True, 0), ("2", False, 2), ("5", False, 1)])
def test_index_is_copied_once_to_local_rank_gpu(rank, exact, gpu, gpu_copies, monkeypatch):
    monkeypatch.delenv("LOCAL_RANK", raising=False)
    if rank:
        monkeypatch.setenv("LOCAL_RANK", rank)
    monkeypatch.setattr(vector_index, "_CHUNK_SIZE", 8_000)
    vectors = np.random.default_rng(0).normal(size=(21_000, 32))
    index = VectorIndex.build(len(vectors), lambda rows: vectors[rows], exact)
    for rows in (np.arange(20), np.arange(20_980, 21_000)):
        assert np.array_equal(index.search(vectors[rows], 5)[1][:, 0], rows)
    assert [(device, is_half, copy.ntotal) for device, is_half, copy in gpu_copies] == [(gpu, not exact, 21_000)]


@pytest.fixture(scope="module")
def memory():
    """One with inverted lists, in which each entry is a document of its own."""
    generator, vocabulary = random.Random(0), [f"w{index}" for index in range(3000)]
    sources = [" ".join(generator.choices(vocabulary, k=10)) for _ in range(12_000)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vector_index, "_EXACT_UP_TO", 0)
        patch.setattr(vector_index, "_SCANNED_UP_TO", 0)
        return Memory.build(pa.table({"src": sources, "tgt": sources, "doc": sources}))


def test_search_depth_is_bounded_for_empty_source(memory, monkeypatch):
    search, depths = VectorIndex.search, []
    monkeypatch.setattr(VectorIndex, "search", lambda self, vectors, k: depths.append(k) or search(self, vectors, k))
    for always_by_vectors in (False, True):
        assert Match(memory, always_by_vectors=always_by_vectors)({"src": [""]})["fm_score"] == [0]
    assert len(depths) == 1


def test_rare_phrases_find_visible_match_outside_probed_lists(memory):
    sources = memory.texts["src"][:300].to_pylist()
    queries = [
        " ".join([*tokens[:3], "w1", *tokens[4:6], "w2", *tokens[7:9], "w3"]) for tokens in map(str.split, sources)
    ]
    actual = Match(memory, k=5)({"src": queries})
    assert actual["fm_src"] == sources
    assert all(len({match["src"] for match in matches}) == 5 for matches in actual["fm_all"])
    hidden = Match(memory, hide="document")({"src": queries, "doc": sources})
    assert max(hidden["fm_score"]) < 0.7
