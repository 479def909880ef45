import random
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from qe_data import Evidence, Match, Memory
from qe_data.memory import entries
from qe_data.memory.memory import Sketch
from qe_data.memory.retrievers.tfidf import TfidfRetriever

from builders import build_memory, build_tmx_unit, read_jsonl, write_rows, write_tmx
from running import ROOT


def generate_entries(count, seed, words=300):
    generator, vocabulary = random.Random(seed), [f"w{index}" for index in range(words)]
    return [
        {side: " ".join(generator.choices(vocabulary, k=generator.randint(1, 9))) for side in ("src", "tgt")}
        for _ in range(count)
    ]


def test_extended_index_embeds_only_new_sources_and_equals_rebuild(monkeypatch, tmp_path):
    old, new = generate_entries(900, 0), generate_entries(60, 1, words=400)
    new += [old[3], old[3] | {"tgt": "corrected"}, {"src": "wholly unheard words here", "tgt": "inouï"}]
    Memory.build(pa.Table.from_pylist(old)).save(tmp_path / "index")
    embed, embedded = TfidfRetriever.embed, []
    monkeypatch.setattr(
        TfidfRetriever, "embed", lambda self, sources: embedded.append(len(sources)) or embed(self, sources)
    )
    Memory.load([tmp_path / "index", write_rows(tmp_path / "new.jsonl", new)], ranked=False).save(tmp_path / "index")
    assert 40 < sum(embedded) < len(new)
    grown = Memory.load(tmp_path / "index")
    rebuilt = Memory.build(grown.texts)
    assert len(grown) == len(old) + len(new) - 1
    for part in ("entries", "src", "tgt"):
        actual, expected = (getattr(memory.pairs["any"], part) for memory in (grown, rebuilt))
        assert all(map(np.array_equal, actual, expected, strict=True))
    queries = {"src": [f"{row['src']} more" for row in (*old[:50], *new)]}
    assert Match(grown)(queries)["fm_score"] == Match(rebuilt)(queries)["fm_score"]
    assert Match(grown)({"src": ["wholly unheard words", old[3]["src"]]})["fm_tgt"] == ["inouï", "corrected"]


@pytest.mark.parametrize("scanned_up_to", [10**6, 0])
def test_a_compressed_index_grows(scanned_up_to, monkeypatch, tmp_path):
    monkeypatch.setattr("qe_data.memory.vector_index._SCANNED_UP_TO", scanned_up_to)
    monkeypatch.setattr("qe_data.memory.vector_index._EXACT_UP_TO", 100)
    rows = [row for row in generate_entries(16_000, 0, 3000) if row["src"].count(" ") > 1]
    Memory.build(pa.Table.from_pylist(rows[100:])).save(tmp_path / "index")
    grown = Memory.load(tmp_path / "index").add_newer_entries(entries.from_rows(rows[:100], "new"))
    assert grown.built_from == len(rows) - 100
    sources = [row["src"] for row in rows[:200] if row["src"].count(" ") > 5]
    assert Match(grown)({"src": [f"{src} w1" for src in sources]})["fm_src"] == sources


def test_an_index_of_format_1_grows_in_place(qe):
    shutil.copytree(ROOT / "tests/stored/format-1/memory", "index")
    before = Memory.load("index")
    first, size, name, sketch = before.texts.to_pylist()[0], len(before), before.name, Sketch.from_memory(before)
    qe("index", "index", write_rows("new.jsonl", [{"src": "A brand new line", "tgt": "Du neuf"}]), "-o", "index")
    after = Memory.load("index")
    matches = Match(after)({"src": [first["src"], "A brand new line ."]})
    assert (len(after), after.built_from) == (size + 1, size)
    assert (matches["fm_src"], matches["fm_memory"]) == ([first["src"], "A brand new line"], [name, "new.jsonl"])
    assert sketch.compare(after) == (1, pytest.approx(1, abs=0.05))
    assert sketch.compare(build_memory(("other", "autre")))[0] == 0


def test_input_order_sets_entry_priority(qe):
    write_rows("client.jsonl", [{"src": "Open the door", "tgt": "Ouvrez la porte"}, {"src": "a b c", "tgt": "1"}])
    write_rows("general.jsonl", [{"src": "Open the door", "tgt": "Ouvre le battant"}, {"src": "a b d", "tgt": "2"}])
    write_rows("job.jsonl", [{"src": "Open the door"}, {"src": "a b e"}, {"src": "a b d"}])

    def match_memory_names(*tms):
        qe("match", "job.jsonl", *(flag for tm in tms for flag in ("--tm", tm)), "-k", 2, "-o", "out.jsonl")
        rows = read_jsonl("out.jsonl")
        assert {match["memory"] for match in rows[0]["fm_all"]} == {"client.jsonl", "general.jsonl"}
        return [row["fm_memory"].removesuffix(".jsonl") for row in rows]

    assert match_memory_names("client.jsonl", "general.jsonl") == ["client", "client", "general"]
    assert match_memory_names("general.jsonl", "client.jsonl") == ["general"] * 3
    qe("index", "client.jsonl", "general.jsonl", "-o", "newer")
    qe("index", "client.jsonl", "general.jsonl", "-o", "ranked", "--ranked")
    assert (match_memory_names("newer")[0], match_memory_names("ranked")[0]) == ("general", "client")


@pytest.mark.parametrize("small_first", [True, False])
def test_priority_is_kept_when_index_is_extended(small_first, tmp_path):
    rows = generate_entries(200, 0)
    Memory.build(pa.Table.from_pylist(rows), name="large").save(tmp_path / "index")
    tms = [write_rows(tmp_path / "small.jsonl", [rows[7] | {"tgt": "other"}, rows[8]]), tmp_path / "index"]
    memory = Memory.load(tms if small_first else tms[::-1])
    assert (len(memory), memory.built_from) == (201, 200)
    matches = Match(memory)({"src": [rows[7]["src"], rows[8]["src"]]})
    assert matches["fm_memory"] == ["small.jsonl" if small_first else "large"] * 2


def test_later_date_has_higher_priority(tmp_path):
    rows = [
        {"src": "Save", "tgt": tgt, "date": date} for tgt, date in (("neu", "2025-03-01"), ("alt", "20240101T1200Z"))
    ]
    memory = Memory.load(write_rows(tmp_path / "dated.jsonl", rows))
    matches = Evidence(memory)({"src": ["Save"] * 2, "mt": ["neu", "alt"]})
    assert (matches["fm_tgt"][0], matches["is_in_memory"], matches["outranked_by"]) == (
        "neu",
        [True, False],
        ["", "neu"],
    )


def test_entries_are_removed_by_document(qe, refused):
    write_rows(
        "tm.jsonl",
        [{"src": f"line {index}", "tgt": f"secret {index}", "doc": f"job-{index % 3}"} for index in range(9)],
    )
    qe("index", "tm.jsonl", "-o", "index")
    assert "Removed 3 entries" in qe("index", "index", "--remove_doc", "job-1", "-o", "index")
    assert set(Memory.load("index").texts["doc"].to_pylist()) == {"job-0", "job-2"}
    assert not any(b"secret 4" in path.read_bytes() for path in Path("index").rglob("*.*"))
    assert "unknown document 'job-1'" in refused("index", "index", "--remove_doc", "job-1", "-o", "index")
    assert "empty" in refused("index", "index", "--remove_doc", "job-0", "--remove_doc", "job-2", "-o", "index")


def test_one_command_indexes_every_language_of_a_tmx(qe, refused):
    german = '<tuv xml:lang="de-DE"><seg>{}</seg></tuv>'.format
    write_tmx("all.tmx", build_tmx_unit("door", "porte", others=german("Tür")) + build_tmx_unit("wall", "mur"))
    assert "1 en-de, 2 en-fr" in qe("index", "all.tmx", "-o", "index")
    assert Match(Memory.load("index"))({"src": ["door"] * 2, "lp": ["en-de", "en-fr"]})["fm_tgt"] == ["Tür", "porte"]
    assert "with 1 entry" in qe("index", "all.tmx", "-o", "one", "--src_lang", "en", "--tgt_lang", "de")
    Path("all.tmx").write_text(Path("all.tmx").read_text("utf-8").replace('srclang="en"', 'srclang="*all*"'), "utf-8")
    assert "set srclang" in refused("index", "all.tmx", "-o", "index")


def test_unreviewed_accepted_row_is_not_indexed_or_labelled(qe):
    cases = [("same", True), ("edited", True), ("same", False)]
    write_rows(
        "job.jsonl",
        [
            {"src": f"S{index}", "mt": "same", "pe": pe, "qe_accept": is_accepted}
            for index, (pe, is_accepted) in enumerate(cases)
        ],
    )
    assert "1 accepted and never reviewed" in qe("index", "job.jsonl", "-o", "index")
    qe("label", "job.jsonl", "-o", "out.jsonl")
    assert (
        Memory.load("index").texts["src"].to_pylist() == [row["src"] for row in read_jsonl("out.jsonl")] == ["S1", "S2"]
    )
