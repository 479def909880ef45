"""Input past the limits, at them, and at random. QE_FUZZ sets how many damaged files each format gets."""

import gzip
import json
import os
import random
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from command_process import CommandProcess

from qe_data import InputError, Memory, iter_rows, read, write
from qe_data.io.cells import MAX_SEGMENT_CHARACTERS
from qe_data.io.reading import build_dataset
from qe_models import Estimator

from builders import (
    build_tmx_unit,
    build_trados_unit,
    read_jsonl,
    write_rows,
    write_scored_copy,
    write_tmx,
    write_xliff,
)

CAPS = {"DATA": 1500 * 2**20, "CPU": 90}
FUZZ = int(os.environ.get("QE_FUZZ", 300))


def build_oversized_input():
    """Each file past a limit, and a word of its refusal."""
    write_rows("long.jsonl", [{"src": "a" * (MAX_SEGMENT_CHARACTERS + 1), "mt": "b"}])
    Path("line.tsv").write_text("src\tmt\n" + "a" * 2**24)
    Path("deep.jsonl").write_text("[" * 10**6)
    write_tmx("deep.tmx", build_tmx_unit("<hi>" * 10**5 + "a" + "</hi>" * 10**5, "b"))
    entities = "".join(f'<!ENTITY e{index + 1} "{f"&e{index};" * 10}">' for index in range(10))
    text = Path(write_tmx("laughs.tmx", build_tmx_unit("&e10;", "b"))).read_text("utf-8")
    Path("laughs.tmx").write_text(f'<!DOCTYPE tmx [<!ENTITY e0 "ha">{entities}]>' + text[text.index("<tmx") :], "utf-8")
    Path("blank.tsv.gz").write_bytes(gzip.compress(b"src\tmt\n") + gzip.compress(b"\n" * 2**24) * 300)
    for name in ("bomb.zip", "bomb.xlsx"):
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.tsv", b"\n" * 2**26)
    by_limit = ["long.jsonl", "line.tsv", "deep.tmx", "blank.tsv.gz", "bomb.zip", "bomb.xlsx"]
    return dict.fromkeys(by_limit, "limit") | {"deep.jsonl": "not a JSON object", "laughs.tmx": "entity"}


def test_input_past_a_limit_is_refused_under_caps_on_memory_and_time(qe):
    for name, word in build_oversized_input().items():
        printed = CommandProcess("convert", name, "-o", "out.tsv", **CAPS).wait(status=1)
        assert printed.startswith(f"error: {name}") and word in printed and len(printed) < 400
        assert not Path("out.tsv").exists()


def test_a_lexicon_and_an_engines_output_have_the_same_limit(refused, sample):
    Path("blank.txt.gz").write_bytes(gzip.compress(b"\n" * 2**24) * 5)
    assert "limit" in refused("label", sample.tm, "--mt", "blank.txt.gz", "-o", "out.tsv")
    assert "limit" in refused("augment", sample.dev, "--methods", "gss", "--glove", "blank.txt.gz", "-o", "out.tsv")


@pytest.mark.slow
def test_segments_at_the_limit_go_through_under_the_same_caps(qe, instant, full):
    generator = random.Random(0)
    varied = " ".join(generator.choices(["la", "le", "de", "et", "un"], k=MAX_SEGMENT_CHARACTERS // 3))
    texts = [varied, *(piece * (MAX_SEGMENT_CHARACTERS // len(piece)) for piece in ("a", "a ", "{", "<a ", "1,", "字"))]
    write_rows("rows.jsonl", [{"src": text, "mt": text[::-1], "ref": text} for text in texts])
    for command in (["label"], ["augment", "--methods", "rs,rd,sms"], ["score", instant, "--tm", "rows.jsonl"]):
        CommandProcess(*command, "rows.jsonl", "-o", "out.jsonl", **CAPS).wait()
        assert {row["src"] for row in read_jsonl("out.jsonl")} >= set(texts)
    write_rows("one.jsonl", [{"src": varied, "mt": varied[::-1]}])  # an encoder reads every window, which is slow
    CommandProcess("score", full, "one.jsonl", "--tm", "rows.jsonl", "-o", "out.jsonl", **CAPS).wait()
    assert read_jsonl("out.jsonl")[0]["src"] == varied


PIECES = [b'"', b"\t", b"\n", b"\r", b"[", b"{", b"\\ud800", b"&#0;", b"\0", b'<cp hex="D800"/>', b"<mrk/>", b"null"]


def clean_file(extension, sample):
    name = f"clean{extension}"
    if extension == ".tmx":
        return write_tmx(name, build_tmx_unit('a <ph x="1">b</ph> <hi>c</hi>', "d") * 3)
    if extension == ".sdlxliff":
        return write_xliff(
            name, "".join(build_trados_unit(index, "b", 'conf="Draft" origin="mt" percent="80"') for index in range(3))
        )
    if extension == ".po":
        header = 'msgid ""\nmsgstr "Language: fr\\n"\n\n#, fuzzy\nmsgctxt "c"\nmsgid "a"\nmsgstr "b"\n\n'
        Path(name).write_text(header + 'msgid "d"\nmsgid_plural "e"\nmsgstr[0] "f"\nmsgstr[1] "g"\n')
    else:
        rows = read(sample.dev).take(4)
        write(rows.add_column("lp", ["en-fr"] * 4).add_column("qe_flags", [["empty"]] * 4), name)
    return name


def damage_bytes(content, generator):
    content = bytearray(content)
    for _ in range(generator.randint(1, 3)):
        index, other = (generator.randrange(len(content) + 1) for _ in range(2))
        new = generator.choice([generator.randbytes(1), b"", content[other : other + 40], generator.choice(PIECES)])
        content[index : index + generator.choice([0, len(new), generator.randint(1, 40)])] = new
    return content


@pytest.mark.parametrize("extension", [".tsv", ".csv.gz", ".jsonl", ".parquet", ".xlsx", ".tmx", ".sdlxliff", ".po"])
def test_a_damaged_file_gives_rows_or_a_message_that_names_it(qe, sample, extension):
    clean, path = Path(clean_file(extension, sample)), Path(f"fuzzed{extension}")
    generator, refused = random.Random(extension), 0
    for number in range(FUZZ):
        if extension == ".xlsx" and number % 2:  # past the zip file's checksums
            with zipfile.ZipFile(clean) as source, zipfile.ZipFile(path, "w") as target:
                chosen = generator.choice(source.namelist())
                for name in source.namelist():
                    target.writestr(
                        name, damage_bytes(source.read(name), generator) if name == chosen else source.read(name)
                    )
        else:
            path.write_bytes(damage_bytes(clean.read_bytes(), generator))
        try:
            assert build_dataset(iter_rows(path))
        except InputError as error:
            assert path.name in str(error)
            refused += 1
    assert refused


def test_code_inside_a_model_or_an_index_is_never_run(qe, full, monkeypatch):
    shutil.copytree(full, "downloaded")
    monkeypatch.syspath_prepend(".")  # as it is for a script beside the model
    for name, key, load in (
        ("downloaded/precedent.json", "model_class", lambda: Estimator.from_pretrained("downloaded")),
        ("downloaded/memory/memory.json", "retriever", lambda: Memory.load("downloaded/memory")),
    ):
        path = Path(name)
        path.with_name("payload.py").write_text("open('ran', 'w')")
        path.write_text(
            json.dumps(json.loads(path.read_text()) | {key: f"{'.'.join(path.parent.parts)}.payload:Class"})
        )
        with pytest.raises(InputError, match="never run"):
            load()
    assert not Path("ran").exists() and "downloaded.payload" not in sys.modules


@pytest.mark.parametrize("extension", [".sdlxliff", ".po"])
def test_a_damaged_scored_file_is_handed_back_again_or_refused_by_name(qe, sample, extension):
    write_scored_copy(
        clean_file(extension, sample),
        scored := Path(f"scored{extension}"),
        "lock",
        lambda row: row["src"] in ("a", "S0"),
    )
    generator, path, written = random.Random(extension), Path(f"fuzzed{extension}"), 0
    for _ in range(FUZZ // 3):
        path.write_bytes(damage_bytes(scored.read_bytes(), generator))
        try:
            texts = [row["mt"] for row in iter_rows(path)]
            write_scored_copy(path, f"again{extension}", "lock", lambda row: True)
        except InputError as error:
            assert path.name in str(error)
        else:
            assert [row["mt"] for row in iter_rows(f"again{extension}")] == texts
            written += 1
    assert written
