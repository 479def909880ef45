"""Files as other programs save them, and as other programs will open them."""

import csv
import random
import zipfile
from pathlib import Path

import openpyxl
import pytest

from qe_data import iter_rows, read

from builders import build_tmx_unit, build_trados_unit, read_jsonl, write_rows, write_tmx, write_xliff

PAIRS = [("Check the fan.", "Contrôlez l’hélice à 5 €."), ("Close it", "Fermez-la très vite")]
TABLE = "src;mt\n" + "".join(f"{src};{mt}\n" for src, mt in PAIRS)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("encoding", "named"), [("utf-8", None), ("utf-16", "UTF-16"), ("cp1252", "Windows-1252")])
def test_excels_encodings_and_line_ends_give_the_same_rows(qe, encoding, named, ending):
    Path("a.csv").write_bytes(TABLE.replace("\n", ending).encode(encoding))
    printed = qe("convert", "a.csv", "-o", "out.jsonl")
    assert [(row["src"], row["mt"]) for row in read_jsonl("out.jsonl")] == PAIRS
    assert printed.count(f"read as {named}") == printed.count("read as") == bool(named)


def test_an_accent_far_into_a_file_decides_its_encoding_and_a_flag_overrules_it(qe, refused):
    Path("a.csv").write_bytes(("src;mt\n" + "plain;plain\n" * 50_000 + "summer;un été\n").encode("cp1252"))
    assert read("a.csv")[-1]["mt"] == "un été"
    Path("a.csv").write_bytes("src;mt\nOpen the file;Откройте файл и проверьте\n".encode("cp1251"))
    assert "--encoding" in refused("convert", "a.csv", "-o", "out.jsonl")
    qe("convert", "a.csv", "-o", "out.jsonl", "--encoding", "cp1251")
    assert read_jsonl("out.jsonl")[0]["mt"] == "Откройте файл и проверьте"
    assert "unknown --encoding" in refused("convert", "a.csv", "-o", "out.jsonl", "--encoding", "excel")


def test_utf8_is_never_taken_for_another_encoding(tmp_path):
    generator = random.Random(0)
    alphabets = ["aé ", "Ã©Â§", "漢字かな", "😀→§¶", "яß֍ش", "a\u200b\x07\u0301", "ab charset=cp1252 é"]
    for _ in range(300):
        text = "".join(generator.choices("".join(generator.sample(alphabets, 2)), k=generator.choice([1, 3, 20, 400])))
        text += generator.choice(["", " charset=cp1252"])
        (tmp_path / "a.tsv").write_text(f"src\tmt\nx\t{text}\n", encoding="utf-8")
        assert next(iter_rows(tmp_path / "a.tsv"))["mt"] == text


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\r\n"), ("cp1252", "\r"), ("utf-16", "\n")])
def test_a_po_file_keeps_its_encoding_when_it_is_scored(qe, instant, encoding, ending):
    lines = ['msgid "Check the fan."', 'msgstr "Contrôlez le ventilateur."', ""]
    Path("a.po").write_bytes(ending.join(lines).encode(encoding))
    qe("score", instant, "a.po", "-o", "a.po")
    scored = Path("a.po").read_bytes().decode(encoding).split(ending)
    assert scored[0].startswith("# precedent: ") and scored[-3:] == lines


def test_csv_cells_stay_text_in_a_spreadsheet_and_read_back_unchanged(qe):
    texts = ["=1+1", "- a list", "+1 613", "@user", "\t=1", " =1", "'=quoted", "'tis", "-1+2"]
    rows = [{"src": text, "mt": text, "label": -0.5, "=name": "-7"} for text in texts]
    qe("convert", write_rows("a.jsonl", rows), "-o", "a.csv")
    with Path("a.csv").open(newline="") as file:
        header, *body = csv.reader(file)
    assert header[-1] == "'=name" and all(cells[0].startswith("'") and cells[2:] == ["-0.5", "-7"] for cells in body)
    assert read("a.csv").to_list() == rows
    qe("convert", "a.csv", "-o", "a.tsv")
    assert "\n=1+1\t" in Path("a.tsv").read_text().replace('"', "")


def test_a_users_own_columns_are_not_overwritten(qe):
    book = openpyxl.Workbook()
    book.active.append(["src", "mt", "position", "sheet", "workbook_row", "method"])
    book.active.append(["one two", "un deux", "left", "A4", "mine", "by hand"])
    book.save("a.xlsx")
    qe("augment", "a.xlsx", "--methods", "rs", "-o", "out.jsonl")
    row = read_jsonl("out.jsonl")[0]
    names = ("position", "sheet", "workbook_row_original", "method_original")
    assert [row[name] for name in names] == ["left", "A4", "mine", "by hand"]


def test_a_zip_files_memories_and_lock_files_are_no_part_of_the_job(qe, instant):
    with zipfile.ZipFile("job.zip", "w") as archive:
        archive.write(write_xliff("job.xlf", build_trados_unit(0, "T", 'conf="Draft"')))
        archive.write(write_tmx("memory.tmx", build_tmx_unit("a", "b")), "tm/memory.tmx")
        archive.writestr("tm/more.tsv", "src\ttgt\nc\td\n")
        archive.writestr("sheets/~$job.xlsx", "locked by Excel")
    printed = qe("score", instant, "job.zip", "-o", "out.jsonl")
    assert [row["src"] for row in read_jsonl("out.jsonl")] == ["S0"]
    assert "passed over memory.tmx" in printed and "passed over more.tsv" in printed


@pytest.mark.parametrize("cell", ['"x": {}', '"qe_flags": "{}"'])
@pytest.mark.parametrize("depth", [100, 5000])
def test_deep_nesting_is_one_line(refused, cell, depth):
    Path("a.jsonl").write_text('{"src": "a", "mt": "b", ' + cell.format("[" * depth + "]" * depth) + "}")
    assert "a.jsonl, line 1" in (line := refused("convert", "a.jsonl", "-o", "out.jsonl")) and "too deep" in line
