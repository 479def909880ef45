"""Key-value JSON as projects keep it, read through `qe convert`."""

from pathlib import Path

import pytest

from qe_data.io.formats import resources
from qe_data.io.rows import iter_rows

from builders import read_jsonl, write_rows

ENGLISH, FRENCH = '{"a": "Open"}', '{"a": "Ouvrir"}'


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")


def read_converted():
    return [(row["key"], row["src"], row["mt"]) for row in read_jsonl("out.jsonl")]


@pytest.mark.parametrize(
    ("source", "target", "named", "lp"),
    [
        ("EN.JSON", "FR.JSON", "FR.JSON", "en-fr"),
        ("app.en-us.json", "app.fr_FR.json", "app.fr_FR.json", "en_us-fr_fr"),
        ("l/en/log-in.json", "l/fr/log-in.json", "l", "en-fr"),
        ("l/en/pages/home.json", "l/fr/pages/home.json", "l", "en-fr"),
        ("l/en.json", "l/fil.json", "l", "en-fil"),
    ],
)
def test_files_are_paired_by_the_languages_in_their_paths(qe, source, target, named, lp):
    write_files({source: ENGLISH, target: FRENCH, "l/._fr.json": "\0"})
    qe("convert", named, "-o", "out.jsonl")
    assert read_converted() == [("a", "Open", "Ouvrir")] and read_jsonl("out.jsonl")[0]["lp"] == lp


def test_plain_english_is_the_source_of_its_variants(qe):
    write_files({"l/en.json": ENGLISH, "l/en-GB.json": ENGLISH, "l/fr.json": FRENCH})
    qe("convert", "l", "-o", "out.jsonl")
    assert [row["lp"] for row in read_jsonl("out.jsonl")] == ["en-en_gb", "en-fr"]


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ('{"en": {"a": "Open"}}', '\ufeff{"fr": {"a": "Ouvrir"}}'),
        ('{"a": {"defaultMessage": "Open", "description": "A button"}}', FRENCH),
        (
            '[{"id": "a", "translation": "Open"}]',
            '[{"id": "b", "translation": "X"}, {"id": "a", "translation": "Ouvrir"}]',
        ),
    ],
)
def test_every_shape_gives_the_same_row(qe, source, target):
    write_files({"en.json": source, "fr.json": target})
    qe("convert", "en.json", "fr.json", "-o", "out.jsonl")
    assert read_converted() == [("a", "Open", "Ouvrir")]


def test_a_repeated_key_is_named_and_moves_no_line(qe):
    write_files({"en.json": '{"a": "Open", "b": "Shut"}', "fr.json": '{"a": "Lire",\n"b": "Fermer",\n"a": "Ouvrir"}'})
    assert "1 repeated key, such as 'a'" in qe("convert", "fr.json", "-o", "out.jsonl")
    assert [(row["mt"], row["place"]) for row in iter_rows("fr.json", with_location=True)] == [
        ("Ouvrir", "fr.json:3"),
        ("Fermer", "fr.json:2"),
    ]


def test_files_that_are_left_out_are_named(qe, refused):
    write_files({"l/en/a.json": ENGLISH, "l/en/b.json": ENGLISH, "l/fr/a.json": FRENCH, "l/index.json": "{}"})
    printed = qe("convert", "l", "-o", "out.jsonl")
    assert "1 file with no translation" in printed and "index.json" in printed
    Path("l/en/a.json").unlink()
    assert "a.json: its source, in en, is not there" in refused("convert", "l", "-o", "out.jsonl")


def test_rows_in_other_formats_are_not_taken_for_keys(qe):
    Path("job").mkdir()
    write_files({"job/en.json": ENGLISH, "job/fr.json": FRENCH})
    for name in ("job/a.jsonl", "en-de.json", "en-fr.json"):
        write_rows(name, [{"src": "a", "mt": "b"}] * 2)
    assert "Wrote 3 rows" in qe("convert", "job", "-o", "out.jsonl")
    assert "Wrote 4 rows" in qe("convert", "en-de.json", "en-fr.json", "-o", "out.jsonl")


def test_a_file_past_the_limit_is_refused(refused):
    write_files({"en.json": ENGLISH, "fr.json": FRENCH + "\n"})
    with Path("fr.json").open("r+b") as file:
        file.truncate(resources.MAX_MEBIBYTES * 2**20 + 1)
    assert "fr.json is over the limit of 50 MiB" in refused("convert", "en.json", "fr.json", "-o", "out.jsonl")
