"""Packages and Trados memories as other programs, and people, save them."""

import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from qe_data import iter_rows
from qe_data.io.formats.cat import sdltm

from builders import build_trados_unit, read_jsonl, write_scored_copy, write_xliff


def pack(name, members):
    with zipfile.ZipFile(name, "w") as archive:
        for member, text in members.items():
            archive.writestr(member, text)
    return name


def build_document(target):
    return Path(write_xliff("document.xlf", build_trados_unit(1, target, 'conf="Draft"'))).read_text(encoding="utf-8")


@pytest.mark.parametrize("directory", ["", "job\\"])
def test_a_package_with_backslashes_gives_only_its_target_files(qe, directory):
    members = {
        f"{directory}a.sdlproj": "<Project><SourceLanguageCode> en-US </SourceLanguageCode></Project>",
        f"{directory}en-US\\a.sdlxliff": build_document(""),
        f"{directory}fr-FR\\a.sdlxliff": build_document("good"),
    }
    write_scored_copy(pack("job.sdlppx", members), "scored.sdlppx", "confirm")
    assert [(row["mt"], row["segment_marked"]) for row in iter_rows("scored.sdlppx")] == [("good", "confirm")]


def test_a_memoq_export_that_was_packed_again_gives_its_current_version(qe):
    pack("a.mqxlz", {"a/document.mqxliff": build_document("new"), "a/1/document.mqxliff": build_document("old")})
    assert [row["mt"] for row in iter_rows("a.mqxlz")] == ["new"]


def test_a_package_inside_a_zip_file_is_named(qe, refused):
    assert "job.sdlppx is an archive inside another" in refused(
        "convert", pack("a.zip", {"job.sdlppx": ""}), "-o", "o.tsv"
    )
    pack("b.zip", {"job.sdlppx": "", "a.xlf": build_document("good")})
    assert "passed over 1 archive inside it, such as job.sdlppx" in qe("convert", "b.zip", "-o", "o.tsv")


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le"])
def test_a_bad_unit_of_a_trados_memory_is_counted_and_the_others_are_read(qe, refused, monkeypatch, encoding):
    text = "<Segment><Elements><Text><Value>clé</Value></Text></Elements></Segment>"
    with closing(sqlite3.connect("a.sdltm")) as database, database:
        database.executescript(
            f"""PRAGMA encoding = '{encoding}';
            CREATE TABLE translation_memories AS SELECT 1 id, 'en' source_language, 'fr' target_language;
            CREATE TABLE translation_units(id, translation_memory_id, source_segment, target_segment, change_date);"""
        )
        units = [(1, 1, text, text), (2, 7, text, text), (3, 1, text, text.encode("latin-1"))]
        database.executemany("INSERT INTO translation_units VALUES (?, ?, ?, ?, NULL)", units)
    printed = qe("convert", "a.sdltm", "-o", "out.jsonl")
    assert "1 of no language pair" in printed and "1 with a missing or damaged segment" in printed
    assert [(row["tgt"], row["changedate"]) for row in read_jsonl("out.jsonl")] == [("clé", "")]
    monkeypatch.setattr(sdltm, "MAX_PACKED_MEBIBYTES", 0)
    pack("a.zip", {"a.sdltm": Path("a.sdltm").read_bytes()})
    assert "for a packed Trados memory; unpack it" in refused("convert", "a.zip", "-o", "out.jsonl")
