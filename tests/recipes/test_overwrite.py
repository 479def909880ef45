"""The overwrite rule: only what Precedent wrote and nobody has changed is replaced."""

import shutil
import zipfile
from pathlib import Path

import pytest

from qe_data import Memory
from qe_data.runtime.errors import InputError
from qe_data.storage.checksums import hash_files
from qe_data.storage.record import RECORD_NAME
from qe_models.artifacts import labelled_rows
from qe_models.artifacts.verification import check_training_output

from builders import write_rows, write_scored_copy, write_xliff


def write_job(path, target="good text", state="new"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_xliff(path, f'<trans-unit id="1"><source>Text</source><target state="{state}">{target}</target></trans-unit>')


def edit_file(path, old="good text", new="final text"):
    Path(path).write_text(Path(path).read_text("utf-8").replace(old, new), "utf-8")


def list_names(directory):
    return sorted(path.relative_to(directory).as_posix() for path in Path(directory).rglob("*"))


def write_entries(path, *numbers):
    return write_rows(path, [{"src": f"line {n}", "mt": f"file {n}", "pe": f"ligne {n}"} for n in numbers])


@pytest.mark.parametrize(("job", "output"), [("job", "post-edited"), ("job/a.xlf", "post-edited/a.xlf")])
def test_files_that_precedent_did_not_write_need_overwrite(qe, refused, job, output):
    write_job("job/a.xlf")
    write_job("post-edited/a.xlf", "final text", "final")
    assert "--overwrite" in refused("check", job, "-o", output)
    assert "final text" in Path("post-edited/a.xlf").read_text("utf-8")
    qe("check", job, "-o", output, "--overwrite")
    assert "final text" not in Path("post-edited/a.xlf").read_text("utf-8")


@pytest.mark.parametrize("change", [("good text", "final text"), ('state="new"', 'state="final"')])
@pytest.mark.parametrize(("job", "output"), [("job", "scored"), ("job/a.xlf", "scored/a.xlf")])
def test_result_is_replaced_until_somebody_changes_it(qe, job, output, change):
    for target in ("earlier text", "good text"):
        write_job("job/a.xlf", target)
        write_scored_copy(job, output)
    edit_file("scored/a.xlf", *change)
    expected = hash_files(Path("scored"))
    with pytest.raises(InputError, match="has been changed since Precedent wrote it"):
        write_scored_copy(job, output)
    assert hash_files(Path("scored")) == expected


def test_annotating_in_place_keeps_an_edited_file_protected(qe):
    write_job("job.xlf")
    write_scored_copy("job.xlf", "scored.xlf")
    write_scored_copy("scored.xlf", "scored.xlf", "confirm")
    write_scored_copy("job.xlf", "scored.xlf")
    edit_file("scored.xlf")
    write_scored_copy("scored.xlf", "scored.xlf")
    with pytest.raises(InputError, match="--overwrite"):
        write_scored_copy("job.xlf", "scored.xlf")


def test_changed_package_is_protected(qe):
    write_job("a.xlf")
    with zipfile.ZipFile("job.zip", "w") as archive:
        archive.write("a.xlf")
    for _ in range(2):
        write_scored_copy("job.zip", "scored.zip")
    with zipfile.ZipFile("scored.zip", "a") as archive:
        archive.writestr("comments.txt", "queries for the client")
    with pytest.raises(InputError, match="--overwrite"):
        write_scored_copy("job.zip", "scored.zip")


def test_changed_workbook_copy_is_protected_from_plain_tables_too(qe, refused):
    qe("convert", write_entries("a.jsonl", 1), "-o", "job.xlsx")
    write_scored_copy("job.xlsx", "scored.xlsx")
    shutil.copy("job.xlsx", "scored.xlsx")
    assert "has been changed" in refused("convert", "a.jsonl", "-o", "scored.xlsx")
    qe("convert", "a.jsonl", "-o", "scored.xlsx", "--overwrite")
    assert "Wrote 2 rows" in qe("convert", write_entries("b.jsonl", 1, 2), "-o", "scored.xlsx")


def test_directory_result_drops_stale_files_and_keeps_user_files(qe):
    for name in ("job/a.xlf", "job/old/b.xlf", "job/c.xlf"):
        write_job(name)
    write_scored_copy("job", "scored", "confirm")
    write_job("scored/mine/backup.xlf")
    shutil.rmtree("job/old")
    write_scored_copy("job", "scored", "confirm")
    assert list_names("scored") == ["a.xlf", "c.xlf", "mine", "mine/backup.xlf"]
    Path("job/c.xlf").unlink()
    edit_file("scored/c.xlf")
    with pytest.raises(InputError, match=r"c\.xlf has been changed"):
        write_scored_copy("job", "scored")


def test_result_without_a_record_needs_overwrite_and_then_drops_stale_files(qe, refused):
    for name in ("job/a.xlf", "job/b.xlf"):
        write_job(name)
    write_scored_copy("job", "scored", "confirm")
    Path("scored/notes.txt").write_text("mine")
    for name in (RECORD_NAME, "job/b.xlf"):
        Path(name).unlink()
    assert "no record" in refused("check", "job", "-o", "scored")
    assert "b.xlf" in qe("check", "job", "-o", "scored", "--overwrite")
    assert list_names("scored") == ["a.xlf", "notes.txt"]


def test_index_never_loses_entries_unasked(qe, refused):
    for numbers in ((1, 2), (1, 2), (1, 2, 3)):
        qe("index", write_entries("export.jsonl", *numbers), "-o", "index")
    message = refused("index", write_entries("new.jsonl", 3, 4), "-o", "index")
    assert "2 entries" in message and "`qe index index new.jsonl -o index`" in message and "--overwrite" in message
    assert len(Memory.load("index")) == 3
    qe("index", "new.jsonl", "-o", "index", "--overwrite")
    assert len(Memory.load("index")) == 2


def test_model_never_loses_labels_unasked(qe, refused):
    for _ in range(2):
        qe("update", "starter", write_entries("june.jsonl", 1, 2, 3), "--output_dir", "model")
    command = ["update", "starter", write_entries("july.jsonl", 4), "--output_dir", "model"]
    message = refused(*command)
    assert "3 labelled rows and 3 entries" in message and "`qe update model july.jsonl --output_dir model`" in message
    with pytest.raises(InputError, match="--overwrite"):
        check_training_output(Path("model"), overwrite=False)
    qe(*command, "--overwrite")
    assert len(labelled_rows.load_labelled_rows(Path("model"))) == 1


def test_rescoring_without_mark_reopens_a_segment_that_is_no_longer_accepted(qe):
    write_job("job.xlf")
    write_scored_copy("job.xlf", "scored.xlf", "confirm")
    assert "Reopened 1 segment" in write_scored_copy("scored.xlf", "scored.xlf", accepts=lambda row: False)
    assert 'state="new"' in Path("scored.xlf").read_text("utf-8")
