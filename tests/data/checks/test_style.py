import pickle

import pytest

from qe_data import Checker, CheckOptions, InputError, check
from qe_data.checks.style import parse_style

STYLE = r"""
all:
  forbidden:
    - {pattern: '\.\.\.', replacement: '…', message: Use an ellipsis., severity: minor}
de:
  address: informal
  quotation_marks: „“»«
  max_length: 60
  forbidden:
    - {pattern: '(\d)%', replacement: '\1 %'}
  required:
    - {source: '\bAcme\b', pattern: 'Acme®', replacement: Acme®}
de-CH:
  quotation_marks: «»
no:
  max_length_ratio: 1.2
"""


@pytest.fixture
def style_path(tmp_path):
    path = tmp_path / "style.yaml"
    path.write_text(STYLE, "utf-8")
    return path


def find_style_findings(checker, lp, src, mt):
    (verdict,) = checker.check_batch({"src": [src], "mt": [mt], "lp": [lp]})
    return [finding for finding in verdict.findings if finding.kind in ("style", "too_long", "formality", "not_judged")]


@pytest.mark.parametrize(
    ("lp", "src", "mt", "corrected"),
    [
        ("en-fr", "Wait...", "Patientez...", "Patientez…"),
        ("en-de", "It is 5% off.", "Es kostet 5% weniger.", "Es kostet 5 % weniger."),
        ("en-de", 'Press "Start".', "Drücke “Start”.", "Drücke „Start“."),
        ("en-de_CH", 'Press "Start".', "Drücke „Start“.", "Drücke «Start»."),
        ("en-de", '<a href="x">"Go"</a>, 3"', '<a href="x">"Los"</a>, 3"', '<a href="x">„Los“</a>, 3"'),
    ],
)
def test_edit_of_a_style_finding_corrects_the_translation(style_path, lp, src, mt, corrected):
    checker = Checker(CheckOptions(style=str(style_path)))
    (finding,) = find_style_findings(checker, lp, src, mt)
    assert finding.edit.apply(mt) == corrected
    assert find_style_findings(checker, lp, src, corrected) == []


@pytest.mark.parametrize(
    ("lp", "src", "mt", "expected"),
    [
        ("en-de", "Start Acme now.", "Starte Acme jetzt.", ["style"]),
        ("en-de", "Start Acme now.", "Starte Acme® jetzt.", []),
        ("en-de", "Save your work.", "Speichern Sie Ihre Arbeit.", ["formality"]),
        ("en-de", "Save it.", "Speichere " + "x" * 60, ["too_long"]),
        ("en-no", "Save the file", "Lagre denne filen nå", ["too_long"]),
        ("en-fr", "It is 5% off.", "C’est 5% de moins.", []),
        (None, "Xyzzy", "Plugh", ["not_judged"]),
    ],
)
def test_rules_apply_to_their_language(style_path, lp, src, mt, expected):
    findings = find_style_findings(Checker(CheckOptions(style=str(style_path))), lp, src, mt)
    assert [finding.kind for finding in findings] == expected


def test_style_guide_overrules_the_form_of_address_of_the_job(style_path):
    sources = [f"Save your file {number}." for number in range(30)]
    translations = [f"Speichern Sie Ihre Datei {number}." for number in range(29)] + ["Speichere deine Datei 29."]
    rows = check(sources, translations, "en-de", style=style_path)
    assert ["formality" in row["qe_flags"] for row in rows] == [True] * 29 + [False]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ([], "mapping of languages"),
        ({"address": "formal"}, "not a language code"),
        ({"de": {"adress": "formal"}}, "did you mean 'address'"),
        ({"de": {"address": "du"}}, "formal or informal"),
        ({"de": {"max_length": "long"}}, "positive number"),
        ({"de": {"quotation_marks": "«"}}, "pairs"),
        ({"de": {"forbidden": ["("]}}, r"de.forbidden\[0\].pattern is not a valid"),
        ({"de": {"forbidden": ["(a{999}){999}"]}}, "repeats more"),
        ({"de": {"forbidden": [{"pattern": "a", "replacement": r"\1"}]}}, "replacement is invalid"),
    ],
)
def test_invalid_style_is_refused_with_its_location(content, expected):
    with pytest.raises(InputError, match=expected):
        parse_style(content, "style.yaml")


def test_pattern_that_times_out_leaves_the_row_not_judged(monkeypatch):
    monkeypatch.setattr("qe_data.checks.conventions._PATTERN_TIMEOUT_SECONDS", 0.01)
    checker = Checker().extend([], parse_style({"all": {"forbidden": ["(a|aa)+$"]}}, "style"))
    findings = find_style_findings(pickle.loads(pickle.dumps(checker)), "en-de", "Go.", "a" * 80 + "!")
    assert [finding.kind for finding in findings] == ["not_judged"]
