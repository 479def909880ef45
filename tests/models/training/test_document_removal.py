"""`--remove_doc` in `qe index` and `qe update`."""

import shutil
from pathlib import Path

import pytest
from datasets import Dataset

from qe_data import Memory
from qe_models.artifacts import labelled_rows, past_edits
from qe_models.artifacts.metadata import ModelMetadata

from builders import write_rows
from running import ROOT

SECRET = {"src": "Check the Zorblat valve.", "mt": "Vérifiez la vanne Zorblat.", "pe": "Contrôlez la vanne Zorblat."}
OTHER_ROWS = [{"src": f"Check valve {n}.", "mt": f"Voir {n}.", "pe": f"Contrôlez la vanne {n}."} for n in range(8)]


def write_document(name, rows, doc=None):
    return write_rows(name, [row | ({"doc": doc} if doc else {}) for row in rows])


def contains_secret(directory):
    in_files = any(b"zorblat" in path.read_bytes().lower() for path in Path(directory).rglob("*") if path.is_file())
    return in_files or "Zorblat" in str(labelled_rows.load_labelled_rows(Path(directory)))


@pytest.mark.parametrize("order", [("a", "b"), ("b", "a")])
@pytest.mark.parametrize("is_incremental", [False, True])
def test_index_keeps_an_entry_until_its_last_document_is_removed(qe, order, is_incremental):
    files = [write_document("base.jsonl", OTHER_ROWS), *(write_document(f"{n}.jsonl", [SECRET], n) for n in "ab")]
    for inputs in [files[:1], ["index", files[1]], ["index", files[2]]] if is_incremental else [files]:
        qe("index", *inputs, "-o", "index")
    printed = qe("index", "index", "--remove_doc", order[0], "-o", "index")
    assert "Removed 0 entries" in printed and f"still held by {order[1]} (1 entry)" in printed
    assert Memory.load("index").texts.to_pylist()[-1]["memory"] == f"{order[1]}.jsonl"
    printed = qe("index", "index", "--remove_doc", order[1], "-o", "index")
    assert "Removed 1 entry" in printed and "No other document" in printed and not contains_secret("index")


def test_update_names_the_documents_that_still_hold_the_text(qe):
    write_document("memory.jsonl", [*OTHER_ROWS, SECRET])
    qe("update", "starter", write_document("a.jsonl", [SECRET]), "--tm", "memory.jsonl", "--output_dir", "model")
    assert "Saved" in qe("update", "model", write_document("b.jsonl", [SECRET]), "--output_dir", "model")
    printed = qe("update", "model", "--remove_doc", "a.jsonl", "--output_dir", "model")
    assert "still held by b.jsonl (1 entry, 1 labelled row), memory.jsonl (1 entry)" in printed
    printed = qe("update", "model", "--remove_doc", "b.jsonl", "--output_dir", "model")
    assert "Removed 0 entries and 1 labelled row" in printed and "still held by memory.jsonl (1 entry)." in printed
    qe("update", "model", write_document("c.jsonl", OTHER_ROWS[:1]), "--output_dir", "model")
    printed = qe("update", "model", "--remove_doc", "memory.jsonl", "--output_dir", "model")
    assert "Removed 8 entries" in printed and not contains_secret("model")


def test_labelled_row_without_a_document_goes_with_its_entry(qe):
    write_rows("memory.jsonl", [*OTHER_ROWS, SECRET | {"doc": "contract"}])
    qe("update", "starter", "--tm", "memory.jsonl", "--output_dir", "model")
    rows = [{"src": row["src"], "mt": row["mt"], "ref": row["pe"], "label": 0.2} for row in (SECRET, OTHER_ROWS[0])]
    labelled_rows.save_labelled_rows(Dataset.from_list(rows), Path("model"))
    ModelMetadata.read(Path("model")).write(Path("model"))
    assert "1 entry and 1 labelled row" in qe("update", "model", "--remove_doc", "contract", "--output_dir", "model")
    assert not contains_secret("model")


def test_habits_that_quote_a_removed_document_go_even_without_stored_rows(qe):
    shutil.copytree(ROOT / "tests/stored/format-2", "model", ignore=shutil.ignore_patterns("labelled"))
    replacement = next(iter(past_edits.load_habits(Path("model")).values()))[0].new
    entry = next(row for row in Memory.load("model/memory").texts.to_pylist() if replacement in row["tgt"])
    qe("update", "model", "--remove_doc", entry["doc"], "--output_dir", "model")
    assert past_edits.has_stored_edits(Path("model")) and f'"{replacement}"' not in Path(
        "model/edits/habits.json"
    ).read_text("utf-8")
