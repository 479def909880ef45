import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from qe_data import Match, Memory
from qe_data.memory import entries, spill

from builders import write_rows


@pytest.fixture
def forced_spill(monkeypatch):
    monkeypatch.setattr(spill, "_MAX_BYTES_IN_RAM", 16)
    monkeypatch.setattr(entries, "_BATCH_SIZE", 7)


def test_a_large_array_is_not_held_in_memory_and_leaves_no_file(tmp_path):
    tracemalloc.start()
    with spill.use_directory(tmp_path):
        spool = spill.Spool(np.int64)
        for start in range(0, 10_000_000, 100_000):
            spool.append(np.arange(start, start + 100_000))
        array = spool.finish()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 3
    spill.release_pages()
    assert np.array_equal(array, np.arange(10_000_000))
    del array
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("kept", [[True] * 20, [False] * 20, [True, False, True, True] * 5])
def test_spilled_concatenation_equals_arrow(kept, forced_spill, tmp_path):
    rows = [{"src": "é" * index, "tgt": f"t{index}", "doc": None if index % 3 else f"d{index}"} for index in range(15)]
    first, second = (entries.as_table(pa.Table.from_pylist(rows), name) for name in "ab")
    table = pa.concat_tables([first.slice(4), second.slice(0, 0), second.slice(2, 9)])
    with spill.use_directory(tmp_path):
        joined = entries.compact_table(table, np.array(kept))
    joined.validate(full=True)
    assert joined.schema == table.schema and joined["src"].num_chunks == 1
    assert joined.to_pylist() == table.filter(kept).to_pylist()


def test_spilled_index_equals_in_memory_index(qe, forced_spill):
    rows = [
        {
            "src": f"line {index % 70} of w{index % 9}",
            "tgt": f"t{index}" if index % 11 else " ",
            "lp": ("en-de", "en-fr")[index % 2],
        }
        for index in range(200)
    ]
    old, new = write_rows("old.jsonl", rows[:180]), write_rows("new.jsonl", rows[170:])

    def read_files(directory):
        return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*.*")}

    for on_disk, in_memory in (([old], [old]), (["index", new], ["expected", new])):
        qe("index", *on_disk, "-o", "index")
        Memory.load(in_memory, ranked=False).save(Path("expected"))
        assert read_files("index") == read_files("expected")
    assert Match(Memory.load("index"))({"src": [rows[199]["src"]], "lp": ["en-fr"]})["fm_tgt"] == ["t199"]
    assert not list(Path().glob(".qe-*"))
