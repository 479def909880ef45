import csv
import gzip
import io
import random
import zipfile

import pytest

from qe_data import InputError, LabelScale, ReadOptions, iter_rows, read, read_memory, write
from qe_data.io.reading import build_dataset

from builders import read_jsonl, write_rows

CLEAN = "src\tmt\tter\nGood day\tBonjour\t0.25\nNA\tnull\t1\nThe end\t\t0.5\n"
ROWS = [("Good day", "Bonjour", 0.25), ("NA", "null", 1.0), ("The end", "", 0.5)]


def write_file(tmp_path, content, name="rows.tsv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


def read_triples(path, **options):
    return [(row["src"], row["mt"], row["label"]) for row in iter_rows(path, options=ReadOptions(**options))]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", CLEAN),
        ("a.tsv", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.TSV", CLEAN.rstrip("\n")),
        ("a.tsv.gz", gzip.compress(CLEAN.encode())),
        ("a.txt", CLEAN),
        ("a.csv", CLEAN.replace("\t", ",")),
        ("a.csv", CLEAN.replace(".", ",").replace("\t", ";")),
        ("a.csv", CLEAN.replace("\t", ", ")),
        ("a.csv", "sep=;\n" + CLEAN.replace("\t", ";")),
        ("a.tsv", CLEAN.replace("src\tmt\tter", " Original \tTRANSLATION\tTer")),
        ("a.tsv", "Scores for March\n\n" + CLEAN.replace("\nNA", "\n\n\t\t\nNA") + "\n\n"),
        ("a.csv", CLEAN.replace("\t", ",").replace("\n", ",,\n")),
        ("a.tsv", "".join("\t".join(f'"{cell}"' for cell in line.split("\t")) + "\n" for line in CLEAN.splitlines())),
    ],
)
def test_files_as_people_save_them_give_the_same_rows(tmp_path, name, content):
    assert read_triples(write_file(tmp_path, content, name)) == ROWS


def test_quotes_are_text_unless_a_csv_writer_made_them(tmp_path):
    bare = 'src\tmt\tter\n"Open\tx\t0\nclosed"\t"whole"\t1\n'
    assert read_triples(write_file(tmp_path, bare)) == [('"Open', "x", 0), ('closed"', '"whole"', 1)]
    assert read_triples(write_file(tmp_path, 'src\tmt\tter\n"Hi"\t"Salut"\t0\n')) == [('"Hi"', '"Salut"', 0)]
    quoted = 'src\tmt\tter\n"say ""hi"""\t"two\nlines"\t0\n'
    assert read_triples(write_file(tmp_path, 'src\tmt\tter\n  \n"a ""b"""\tc\t0\n')) == [('a "b"', "c", 0)]
    assert read_triples(write_file(tmp_path, quoted)) == [('say "hi"', "two\nlines", 0)]


@pytest.mark.parametrize("extension", ["tsv", "csv", "jsonl", "jsonl.gz", "parquet", "xlsx"])
def test_what_is_written_is_read_back(tmp_path, extension):
    generator = random.Random(extension)
    alphabet = [
        '"',
        '"',
        ",",
        ";",
        "\t",
        "\n",
        "\r",
        "\u2028",
        "\x85",
        "\x0c",
        "=",
        " ",
        "é",
        "e\u0301",
        "漢",
        "NA",
        "\\",
        "a",
    ]
    for _ in range(40):
        letters = generator.sample(alphabet, 3)
        rows = [
            {side: "".join(generator.choices(letters, k=generator.randint(0, 4))) for side in ("src", "mt")}
            | {"label": 0.5}
            for _ in range(generator.randint(1, 4))
        ]
        write(build_dataset(rows), tmp_path / f"rows.{extension}")
        assert read_triples(tmp_path / f"rows.{extension}") == [tuple(row.values()) for row in rows]


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.tsv", "src\tter\nx\t1\n", "a.tsv: no 'mt' column.*--mt_column"),
        ("a.tsv", CLEAN + "short\trow\n", "a.tsv, line 5: 2 field"),
        ("a.tsv", CLEAN + "one\ttoo\t1\tmany\n", "line 5: 4 field"),
        ("a.tsv", CLEAN + "a\tb\tgood\n", "line 5: label 'good' is not a number"),
        ("a.tsv", CLEAN + "a\tb\tnan\n", "line 5: label 'nan' is not a number"),
        ("a.tsv", CLEAN + "Total\t\t1.75\n", "line 5: .*row of totals"),
        ("a.tsv", CLEAN + "a\tb\t\n", "line 5: the label is empty"),
        ("a.tsv", "src\tmt\tscore\na\tb\t1,234\n", "line 2: .*decimal comma or a thousands"),
        ("a.tsv", "src\tmt\tter\n", "no rows"),
        ("a.tsv", "src\tmt\tmt\tter\na\tb\tc\t1\n", "two columns are named 'mt'"),
        ("a.tsv", CLEAN + "x" * 100_001 + "\tb\t1\n", "line 5: src has 100,001 characters"),
        ("a.tsv", "src\tmt\tter\ttags\na\tb c\t1\tOK BAD OK\n", "line 2: 3 tags for 2 words"),
        ("a.csv", 'src,mt,ter\n"open,b,1\nc,d,1\n', "line 2: broken quoting"),
        ("a.jsonl", '{"src": "a", "mt": "b", "ter": 1}\n{"src": "a", "ter": 1}\n', "line 2: no 'mt'"),
        ("a.jsonl", '{"src": "a", \n', "line 1: not JSON"),
        ("a.tsv.gz", gzip.compress(CLEAN.encode())[:-9], "damaged"),
        ("a.parquet", CLEAN, "not a whole Parquet"),
        ("a.xlsx", CLEAN, "not a whole zip or xlsx"),
        ("a.docx", CLEAN, "unknown format"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_bad_input_names_its_location_and_cause(tmp_path, name, content, says):
    with pytest.raises(InputError, match=says):
        read(write_file(tmp_path, content, name), need=("src", "mt", "label"))


def test_parallel_files_are_read_by_prefix_and_must_agree_in_length(tmp_path):
    for suffix, text in {"src": "a\nb\n", "mt": "x y\n\n", "hter": "0.5\n1\n", "tags": "OK BAD OK OK OK\nOK\n"}.items():
        write_file(tmp_path, text, f"dev.{suffix}")
    assert read_triples(tmp_path / "dev") == [("a", "x y", 0.5), ("b", "", 1)]
    assert read(tmp_path / "dev")[0]["word_tags"] == "BAD OK"
    write_file(tmp_path, "a\nb\nc\n", "dev.src")
    with pytest.raises(InputError, match=r"line 3.*dev.mt has 2.*dev.src has 3"):
        read(tmp_path / "dev")


def test_a_standardised_label_wins_and_its_kind_survives_conversion(qe, tmp_path):
    write_file(tmp_path, "id\toriginal\ttranslation\tmean\tz_mean\n007\ta\tb\t80\t0.5\n008\tc\td\t20\t-1\n")
    assert "column 'z_mean'" in qe("convert", "rows.tsv", "-o", "out.jsonl")
    assert read_jsonl("out.jsonl")[0] == {
        "id": "007",
        "src": "a",
        "mt": "b",
        "mean": "80",
        "label": 0.5,
        "label_kind": "da",
    }
    assert LabelScale.from_rows(read("out.jsonl")) == LabelScale("da", True, -1, 0.5, -0.25, 0.75)
    assert read_triples("rows.tsv", label_column="mean") == [("a", "b", 80), ("c", "d", 20)]


def test_files_of_several_pairs_and_shapes_mix(tmp_path):
    first = write_file(tmp_path, CLEAN)
    second = write_rows(
        tmp_path / "b.jsonl", [{"src": "a", "mt": "b", "id": 1, "lp": "et_en"}, {"src": "c", "mt": "d", "id": "x"}]
    )
    rows = read([f"ro-en={first}", second], cache_dir=tmp_path / "cache")
    assert rows["lp"][:] == ["ro-en"] * 3 + ["et-en", None]
    assert rows["id"][:] == [None] * 3 + ["1", "x"]


def test_a_column_may_first_appear_or_change_type_far_into_a_file(tmp_path):
    rows = [{"src": "a", "mt": "b", "id": index} for index in range(20_000)] + [
        {"src": "a", "mt": "b", "id": "last", "late": [1]}
    ]
    whole = read(write_rows(tmp_path / "a.jsonl", rows), cache_dir=tmp_path / "cache")
    assert (whole[5], whole[-1]) == (rows[5] | {"id": "5", "late": None}, rows[-1])


def test_a_memory_takes_post_edits_and_two_bare_columns_but_never_mt(tmp_path):
    assert read_memory(write_file(tmp_path, "src\tmt\tpe\na\tbad\tgood\n"))[0]["tgt"] == "good"
    assert read_memory(write_file(tmp_path, "Open\tÖffnen\nClose\tSchließen\n"))["tgt"][:] == ["Öffnen", "Schließen"]
    with pytest.raises(InputError, match="no 'tgt' column"):
        read_memory(write_file(tmp_path, CLEAN))


def test_directories_and_zip_files_are_read_and_a_zip_bomb_is_not(tmp_path):
    write_file(tmp_path, CLEAN, "b.tsv")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("inner/a.csv", CLEAN.replace("\t", ","))
    assert read(tmp_path)["doc"][:] == ["a.csv"] * 3 + ["b.tsv"] * 3
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.tsv", b"\n" * 60_000_000)
    with pytest.raises(InputError, match="expands more than"):
        read(tmp_path / "a.zip")


def test_a_failed_command_leaves_the_earlier_output_and_nothing_else(refused, tmp_path):
    write_file(tmp_path, CLEAN + "short\n")
    write_file(tmp_path, "earlier", "out.jsonl")
    refused("convert", "rows.tsv", "-o", "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {"rows.tsv", "out.jsonl"}


def test_every_public_table_comes_out_exact(data):
    def read_gzip_text(path):
        return gzip.decompress(path.read_bytes()).decode()

    unquoted = sorted(data.glob("mlqe-pe/*/da/*.gz"))
    quoted = [*data.glob("wmt23/*/*.tsv.gz"), *data.glob("wmt22/**/*.csv.gz")]
    assert (len(unquoted), len(quoted)) == (9, 8)
    for path in (*unquoted, *quoted):
        settings = {
            "delimiter": "," if ".csv" in path.name else "\t",
            "quoting": csv.QUOTE_NONE if path in unquoted else 0,
        }
        expected = list(csv.DictReader(io.StringIO(read_gzip_text(path), newline="\n"), **settings))
        assert len(expected) in (1000, 7000, 1005, 6851, 7878)
        pairs = [(row.get("original", row.get("src")), row.get("translation", row.get("mt"))) for row in expected]
        assert [row[:2] for row in read_triples(path)] == pairs
    sources = [
        path
        for directory in ("mlqe-pe", "wmt22", "wmt23", "wmt18-it-en-de")
        for path in data.glob(f"{directory}/**/*.src.gz")
    ]
    assert len(sources) == 18
    for path in sources:
        rows = read(str(path).removesuffix(".src.gz"))
        assert rows["src"][:] == read_gzip_text(path).replace("\r\n", "\n").removesuffix("\n").split("\n")
    gold = list(iter_rows(data / "wmt23/hallucinations_gold_T1s_header.tsv.gz", ()))
    assert sum(row["lp"] == "en-gu" for row in gold) == 1075
    assert all((row["label"] is None) == ("hallucination" in row) for row in gold)


def test_a_row_can_name_its_file_and_line(tmp_path):
    (tmp_path / "job/part").mkdir(parents=True)
    (tmp_path / "job/part/a.tsv").write_text("src\tmt\tplace\n\nOne\tUn\tParis\n")
    (row,) = iter_rows(tmp_path / "job", with_location=True)
    assert (row["place"], row["place_original"]) == (f"{tmp_path}/job/part/a.tsv:3", "Paris")
