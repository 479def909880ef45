import datetime
import pickle
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from qe_data import InputError, ReadOptions, write
from qe_data.execution import executor, spool
from qe_data.execution.executor import Executor
from qe_data.io.rows import find_corpus_files, iter_job_rows
from qe_data.io.tables import RowTable, iter_table_rows

ROWS = [
    {"id": index} | ({"late": [index, "x", datetime.date(2020, 1, 1)][index % 3]} if index > 7 else {})
    for index in range(23)
]


@pytest.fixture
def spooled(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "CHUNK_ROWS", 5)
    monkeypatch.setattr(executor, "_MAX_BATCH_SIZE", 4)
    return Executor(tmp_path).spool_rows(iter(ROWS))


def test_spooled_table_equals_table_in_memory(spooled, tmp_path):
    expected = list(iter_table_rows(RowTable(ROWS)))
    for start in range(0, 25, 3):
        for stop in range(start, 27, 2):
            rows = pickle.loads(pickle.dumps(spooled.slice_rows(start, stop)))
            assert len(rows) == len(expected[start:stop]) and list(iter_table_rows(rows)) == expected[start:stop]
    assert list(iter_table_rows(spooled.filter_rows(index % 7 == 0 for index in range(23)))) == expected[::7]
    assert spooled.sample_rows(["id", "absent"], 3) == {"id": [0, 8, 16], "absent": [None] * 3}
    write(spooled, tmp_path / "rows.parquet")
    assert pq.read_table(tmp_path / "rows.parquet") == RowTable(ROWS).table


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_step_gets_even_batches_in_order(spooled, tmp_path, is_on_disk):
    def list_batch(batch):
        return {"batch": [batch["id"]] * len(batch["id"])}

    map_batches, types = Executor(tmp_path if is_on_disk else None).map_batches, {"batch": pa.list_(pa.int64())}
    expected = [list(range(23))[index // 4 * 4 :][:4] for index in range(23)]
    assert list(map_batches(list_batch, spooled, types, "").iter_column("batch")) == expected
    assert not len(map_batches(list_batch, spooled.slice_rows(0, 0), types, ""))
    with pytest.raises(ValueError, match="results for"):
        map_batches(lambda batch: {"batch": [[1]]}, spooled, types, "")


def test_two_corpus_files_are_one_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {
        "c.en": "one\ntwo\n",
        "c.de.txt": "eins\nzwei\n",
        "c.src": "a\nb\n",
        "c.tgt": "x\ny\n",
        "c.fr": "un\n",
    }.items():
        Path(name).write_text(text)

    def read_first_row(*names, **options):
        first_row, _ = iter_job_rows(names, ("src", "mt"), ReadOptions(**options))
        return first_row

    assert read_first_row("c.en", "c.de.txt") == {"src": "one", "mt": "eins", "lp": "en-de"}
    assert read_first_row("c.en", "c.de.txt", src_lang="de", tgt_lang="en") == {
        "src": "eins",
        "mt": "one",
        "lp": "de-en",
    }
    assert read_first_row("c.tgt", "c.src") == {"src": "a", "mt": "x"}
    with pytest.raises(InputError, match="differ in length at line 2"):
        read_first_row("c.en", "c.fr")
    for names in (["job.fr.txt", "job.de.txt"], ["notes.md", "main.py"]):
        for name in names:
            Path(name).write_text("src\tmt\none\tun\n")
        assert find_corpus_files(names, ReadOptions()) is None
