import json
import random

import numpy as np
import pytest
from datasets import Dataset

from qe_data import InputError, Match, Memory, Retriever, edit_similarity

from builders import build_memory, read_jsonl


def test_matches_are_ranked_and_a_short_memory_is_not_padded():
    memory = build_memory(("open the red door", "A"), ("open the door", "B"), ("nothing alike here", "C"))
    matches = Match(memory, k=5)({"src": ["Open the  red door", "open the door now"]})
    assert (matches["fm_tgt"], matches["fm_score"], matches["fm_exact"]) == (
        ["A", "B"],
        [1, 0.75],
        [True, False],
    )
    assert [match["tgt"] for match in matches["fm_all"][0]] == ["A", "B", "C"]
    none = Match(memory, k=5, min_score=0.8)({"src": ["open the big door", ""]})
    assert (none["fm_tgt"], none["fm_score"], none["fm_all"]) == (["", ""], [0, 0], [[], []])


def test_the_leak_rule_hides_own_source_parent_and_document():
    copies = [(f"Open the DOOR{' ' * index}.", "own", "a") for index in range(300)]
    same_document = [(f"open the door {index} .", "near", "a") for index in range(300)]
    memory = build_memory(*copies, *same_document, ("shut the window", "far", "b"))
    rows = {"src": ["open the door.", "open the door"], "parent_src": [None, "open the door ."], "doc": ["a", "a"]}
    assert Match(memory)(rows)["fm_tgt"] == ["own", "own"]
    assert Match(memory, hide="source")(rows)["fm_tgt"] == ["near", "near"]
    assert Match(memory, hide="document")(rows)["fm_tgt"] == ["far", "far"]


def test_a_row_is_matched_only_in_its_own_language_pair():
    pairs = {"en_gb-de_de": "Tür", "en-pt_br": "porta BR", "en-pt_pt": "porta PT"}
    memory = build_memory(*(("door", tgt, None, lp) for lp, tgt in pairs.items()))
    assert Match(memory)({"src": ["door"] * 3, "lp": ["en-de", "en_us-pt_pt", "en-fr"]})["fm_tgt"] == [
        "Tür",
        "porta PT",
        "",
    ]
    for lp in (None, "en-pt"):
        with pytest.raises(InputError, match="does not say which"):
            Match(memory)({"src": ["door"], "lp": [lp]})


class Lengths(Retriever):
    embedded = 0

    def embed(self, sources):
        Lengths.embedded += len(sources)
        return np.array([[np.cos(len(text) / 9), np.sin(len(text) / 9)] for text in sources.texts])


def test_custom_retriever_ranks_by_cosine_and_is_not_rerun_on_load(tmp_path):
    build_memory(("abc", "three"), ("abcdefg", "seven"), retriever="test_memory:Lengths").save(tmp_path / "index")
    Lengths.embedded = 0
    matches = Match(Memory.load(tmp_path / "index"))({"src": ["uvwxyz"]})
    assert (matches["fm_tgt"], Lengths.embedded) == (["seven"], 1)
    assert matches["fm_score"] == pytest.approx([np.cos(1 / 9)])


@pytest.mark.parametrize("kind", ["sentence-transformers", "sent2vec"])
def test_other_retrievers_are_stored_with_their_index(kind, qe, sample, tiny, monkeypatch):
    monkeypatch.setattr("qe_data.memory.retrievers.sent2vec.Sent2VecRetriever.pieces_from", tiny.xlmr)
    retriever = kind if kind == "sent2vec" else tiny.bert
    qe("index", sample.tm, "-o", "index", "--retriever", retriever)
    qe("match", sample.test, "--tm", "index", "-o", "out.jsonl")
    rows = read_jsonl("out.jsonl")
    assert np.mean([edit_similarity(row["src"], row["fm_src"]) for row in rows]) > 0.7
    embedder = Memory.load("index").retriever
    from qe_data.text.hashed_words import Segments

    one, other = embedder.embed(Segments([rows[0]["src"], rows[0]["fm_src"]]))
    assert rows[0]["fm_score"] == pytest.approx(one @ other / np.linalg.norm(one) / np.linalg.norm(other), abs=1e-4)


@pytest.mark.parametrize(("scanned_up_to", "kind"), [(10**6, "IndexPQFastScan"), (0, "IndexIVFPQFastScan")])
def test_a_compressed_index_finds_the_near_copies(scanned_up_to, kind, monkeypatch, tmp_path):
    monkeypatch.setattr("qe_data.memory.vector_index._SCANNED_UP_TO", scanned_up_to)
    generator = random.Random(2)
    vocabulary = [f"w{index}" for index in range(3000)]
    sources = [" ".join(generator.choices(vocabulary, k=10)) for _ in range(21_000)]
    built = Memory.build(Dataset.from_dict({"src": sources, "tgt": sources}))
    built.save(tmp_path / "mémoire")
    memory = Memory.load(tmp_path / "mémoire")
    before, after = (
        next(version.pairs["any"].index.iter_decoded_vectors()) for version in (built, memory)
    )  # as for a GPU
    assert np.array_equal(before, after) and before.std() > 0.01
    assert type(memory.pairs["any"].index.index).__name__ == kind
    assert Match(memory)({"src": [f"new {source} words" for source in sources[:200]]})["fm_src"] == sources[:200]


def test_changed_index_invalidates_map_cache(tmp_path):
    Dataset.from_dict({"src": ["a b c"] * 4}).save_to_disk(tmp_path / "rows")
    for tgt in ("old", "new"):
        build_memory(("a b", tgt)).save(tmp_path / "index")
        rows = Dataset.load_from_disk(tmp_path / "rows").map(Match(Memory.load(tmp_path / "index")), batched=True)
        assert rows["fm_tgt"][:] == [tgt] * 4
    assert rows.map(Match(Memory.load(tmp_path / "index")), batched=True, num_proc=2)["fm_tgt"][:] == ["new"] * 4


def test_merging_indexes_keeps_user_files(qe, refused, tmp_path):
    (tmp_path / "a.tsv").write_text("src\ttgt\none\tun\n")
    (tmp_path / "b.tsv").write_text("src\ttgt\ntwo\tdeux\n")
    qe("index", "a.tsv", "-o", "index")
    (tmp_path / "index/mine.txt").write_text("kept")
    assert "2 entries" in qe("index", "index", "b.tsv", "-o", "index")
    assert (tmp_path / "index/mine.txt").read_text() == "kept"
    assert "holds something else" in refused("index", "a.tsv", "-o", tmp_path)
    (tmp_path / "a.tsv").write_text("src\ttgt\none\t\n")
    assert "a.tsv: the memory is empty" in refused("index", "a.tsv", "-o", "index")
    description = tmp_path / "index/memory.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"format_version": 99}))
    assert "format version 99" in refused("match", "b.tsv", "--tm", "index", "-o", "out.jsonl")


@pytest.mark.gpu
def test_gpu_search_equals_cpu_search():
    import faiss

    from qe_data.memory.vector_index import VectorIndex

    if not faiss.get_num_gpus():
        pytest.skip("needs faiss-gpu and a GPU")
    vectors = np.random.default_rng(0).normal(size=(30_000, 256))
    index = VectorIndex.build(len(vectors), lambda rows: vectors[rows], exact=False)
    assert index.search(vectors[:100], 5)[1][:, 0].tolist() == list(range(100))


def test_appending_keeps_the_retriever_and_adds_nothing_twice(qe, refused, tmp_path):
    (tmp_path / "a.tsv").write_text("src\ttgt\none\tun\n")
    (tmp_path / "b.tsv").write_text("src\ttgt\ntwo\tdeux\none\tun\none\tune\n")
    qe("index", "a.tsv", "-o", "index", "--retriever", "test_memory:Lengths")
    for _ in range(2):
        assert "a.tsv + b.tsv, with 3 entries" in qe("index", "index", "b.tsv", "-o", "index")
    assert Memory.load("index").retriever.name == "test_memory:Lengths"
    qe("index", "b.tsv", "-o", "other")
    assert "different retrievers" in refused("index", "index", "other", "-o", "both")
