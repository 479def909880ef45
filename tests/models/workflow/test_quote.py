import json
from pathlib import Path

import openpyxl
import pytest

from qe_data import InputError
from qe_models.workflow.rates import read_rates

from builders import build_trados_unit, write_rows, write_scored_copy, write_xliff

# Each band's row gets a distinct word count.
ROWS = {
    "done": {"segment_status": "confirmed", "qe_accept": True},
    "accepted": {"qe_accept": True, "fm_exact": True},
    "exact": {"fm_exact": True, "fm_score": 1.0},
    "fuzzy_95": {"fm_score": 0.95},
    "fuzzy_85": {"fm_score": 0.949},
    "fuzzy_75": {"fm_score": 0.75, "segment_status": "untranslated"},
    "untranslated": {"fm_score": 0.749, "segment_status": "untranslated"},
    "light": {"qe_score": 0.3},
    "full": {"qe_score": 0.1, "qe_flags": ["negation"]},
}


@pytest.fixture
def job(qe):
    shared = {"mt": "x", "qe_score": 0.5, "qe_scale": "hter", "qe_higher_is_better": False, "file": "a.xlf"}
    rows = [shared | {"src": "word, " * count} | row for count, row in enumerate(ROWS.values(), 1)]
    return write_rows("a.jsonl", [*rows, rows[-1] | {"file": "b.xlf"}])


def test_each_segment_falls_in_one_band_and_is_weighted_by_its_rate(qe, refused, job):
    Path("rates.csv").write_text(
        "band,rate\naccepted,0.01\nRepetitions,0.02\n100%,0.03\nfuzzy,0.04\nfuzzy_95,0.035\nnew,0.1\nlight,0.05\n"
    )
    assert "none for full" in refused("quote", job, "--rates", "rates.csv")
    Path("rates.csv").write_text(Path("rates.csv").read_text() + "Full post-edit,0.08\n")
    quoted = json.loads(qe("quote", job, "--rates", "rates.csv", "--json", "-o", "quote.xlsx"))
    words = {band: count for count, band in enumerate(ROWS, 1)} | {"repetition": 9}
    assert {band: totals["words"] for band, totals in quoted["bands"].items()} == words
    assert (quoted["segments"], quoted["words"], quoted["files"]["b.xlf"]["weighted"]) == (10, 54, 0.18)
    assert quoted["weighted"] == pytest.approx(0.02 + 0.18 + 0.09 + 0.14 + 0.2 + 0.24 + 0.7 + 0.4 + 0.72)
    assert list(openpyxl.load_workbook("quote.xlsx").active.values)[-1] == ("all files", "total", 10, 54, None, 2.69)
    assert "example weights" in qe("quote", job) and "destroy the input" in refused(
        "quote", job, "--rates", "rates.csv", "-o", "rates.csv"
    )


def test_marked_segments_count_as_accepted_and_other_scales_require_light(qe, refused):
    units = (
        build_trados_unit(0, "good", 'conf="Draft"')
        + build_trados_unit(1, "bad", 'conf="Draft"')
        + build_trados_unit(2, "good", 'locked="true"')
    )
    assert "score the job" in refused("quote", write_xliff("a.xlf", units))
    write_scored_copy("a.xlf", "b.xlf", "lock")
    bands = json.loads(qe("quote", "b.xlf", "--json"))["bands"]
    assert [band for band, totals in bands.items() if totals["segments"]] == ["done", "accepted", "fuzzy_75"]
    write_rows("da.jsonl", [{"src": "a", "mt": "b", "qe_score": 80, "qe_scale": "da", "qe_higher_is_better": True}])
    assert "--light" in refused("quote", "da.jsonl")
    assert json.loads(qe("quote", "da.jsonl", "--light", 70, "--json"))["bands"]["light"]["words"] == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "light: 25%\nfull: 0.5\n"),
        ("a.json", '{\n\t"light": 0.25,\n\t"full": 5e-1\n}'),
        ("a.csv", "Rates, 2027;\n\nBand;Price\nLight;0,25 €\nFull;0,50 €\n"),
        ("a.tsv", "light\t0.25\nfull\t.5\n"),
        ("a.csv", "light;0,25\nfull;0,5\n"),
        ("a.csv", "Rates, 2027\n\nlight,0.25,a word\nfull,0.5\n"),
        ("a.csv", "Our rates\nCategory;Words;Price per word\nlight;120;0,25 EUR\nfull;80;CHF 0,5\n"),
        ("a.csv", "No,Rate,Band\n1,０．２５,LIGHT\n2,0.5,Full\n"),
    ],
)
def test_rates_are_read_from_varied_layouts(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8-sig")
    assert read_rates(tmp_path / name) == {"light": 0.25, "full": 0.5}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("ligt: 1", "line 1: unknown band 'ligt': did you mean 'light'"),
        ("full: 1\nfull: 2", "line 2: full has two rates"),
        ("full: -1", "negative"),
        ("full: 1,000", "decimal comma"),
        ("full: [1]", "one number for each band"),
        ("{", "not YAML"),
        pytest.param("#" * 2**21, "limit", id="large"),
    ],
)
def test_bad_rates_are_refused_with_their_line(tmp_path, text, expected_message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        read_rates(tmp_path / "a.yaml")


def test_bands_are_named_as_cat_tools_name_them(tmp_path):
    (tmp_path / "a.csv").write_text("100 %,10%\n95% - 99%,30%\nFuzzy 85–94%,50%\nNew,100%\n", encoding="utf-8")
    assert read_rates(tmp_path / "a.csv") == {"exact": 0.1, "fuzzy_95": 0.3, "fuzzy_85": 0.5, "untranslated": 1}


@pytest.mark.parametrize(
    ("name", "text", "expected_message"),
    [
        ("a.csv", "band,weight,price\nfull,80%,0.09\n", "line 2: 2 columns could hold the rate"),
        ("a.csv", "light,1\nfull,0,09\n", "line 2: 3 fields"),
        ("a.csv", "ligt,0.25\nfull,0.5\n", "line 1: unknown band 'ligt'"),
        ("a.csv", "light,full\n0.25,0.5\n", "line 1: several bands on one line"),
        ("a.csv", "band,rate\nfull,TBD\n", "line 2: the rate 'TBD' is not a number"),
        ("a.csv.gz", "full,1\n", "compressed data is damaged"),
    ],
)
def test_an_unclear_table_of_rates_is_refused(tmp_path, name, text, expected_message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=expected_message):
        read_rates(tmp_path / name)
