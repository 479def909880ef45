import random
from types import SimpleNamespace

import pyarrow as pa
import pytest

from qe_data import Checker, Memory, check
from qe_data.checks.findings import Finding
from qe_data.checks.memory import MemoryCheck
from qe_data.checks.memory.content import find_match_difference
from qe_data.checks.memory.lookup import look_up
from qe_data.checks.memory.rephrasing import FindingReviewer
from qe_data.memory.matches import search_memory

SUBJECTS = {
    "holder": "titulaire",
    "inspector": "inspecteur",
    "operator": "exploitant",
    "applicant": "demandeur",
    "owner": "propriétaire",
}
VERBS = {
    "keeps": "conserve",
    "signs": "signe",
    "sends": "envoie",
    "renews": "renouvelle",
    "reads": "lit",
    "checks": "vérifie",
}
OBJECTS = {
    "licence": "permis",
    "contract": "contrat",
    "report": "rapport",
    "register": "registre",
    "certificate": "certificat",
    "schedule": "calendrier",
}
PROVINCES = {"Alberta": "Alberta", "Newfoundland": "Terre-Neuve", "Saskatchewan": "Saskatchewan", "Ontario": "Ontario"}


@pytest.fixture(scope="module")
def memory():
    """Sentences of one pattern, among enough filler sentences that none of their words counts as a function word."""
    generator, rows = random.Random(0), []
    filler_words = {
        "".join(generator.choices("bdgkmt", k=7)): "".join(generator.choices("aeiouvz", k=7)) for _ in range(600)
    }
    for index in range(4000):
        tables = (SUBJECTS, VERBS, OBJECTS, PROVINCES) if index % 8 == 0 else (filler_words,) * 4
        src, tgt = zip(*(generator.choice(list(table.items())) for table in tables), strict=True)
        if src[:3] != ("holder", "keeps", "licence"):
            rows.append(
                {
                    "src": "The {} {} the {} in {}.".format(*src),
                    "tgt": "Le {} {} le {} en {}.".format(*tgt),
                    "lp": "en-fr",
                }
            )
    for subject, sujet in SUBJECTS.items():
        rows.append({"src": f"The {subject} is not at ease.", "tgt": f"Le {sujet} est tourmenté.", "lp": "en-fr"})
    return Memory.build(pa.Table.from_pylist(rows))


def check_translation(memory, mt):
    return check(["The holder keeps the licence in Alberta."], [mt], "en-fr", memory)[0]


def test_correct_translation_absent_from_memory_has_no_finding(memory):
    row = check_translation(memory, "Le titulaire conserve le permis en Alberta.")
    assert row["qe_findings"] == [] and row["qe_error"] < 0.1


def test_terminology_finding_has_expected_term_and_precedent(memory):
    mt = "Le titulaire conserve le contrat en Alberta."
    row = check_translation(memory, mt)
    (finding,) = row["qe_findings"]
    assert (finding["kind"], finding["expected"], mt[slice(*finding["span"])]) == ("terminology", "permis", "contrat")
    assert finding["message"].startswith("'licence' is 'permis' in ") and finding["message"].endswith(
        "this has 'contrat'."
    )
    assert "licence" in finding["precedent"]["src"] and "permis" in finding["precedent"]["tgt"]
    assert row["qe_error"] > 0.5


@pytest.mark.parametrize(
    ("kind", "mt"),
    [
        ("name", "Le titulaire conserve le permis en Saskatchewan."),
        ("omission", "Le titulaire conserve le permis."),
        ("addition", "Le titulaire conserve le permis en Alberta, signe le rapport."),
        ("left_untranslated", "Le holder conserve le permis en Alberta."),
        ("spelling", "Le titluaire conserve le permis en Alberta."),
    ],
)
def test_memory_check_reports_expected_kind(memory, kind, mt):
    assert kind in [finding["kind"] for finding in check_translation(memory, mt)["qe_findings"]]


@pytest.mark.parametrize("mention", ["« holder »", "“le holder du permis”", "co-holder"])
def test_quoted_or_hyphenated_source_word_is_not_left_untranslated(memory, mention):
    assert (
        "left_untranslated" not in check_translation(memory, f"Le {mention} conserve le permis en Alberta.")["qe_flags"]
    )


def test_findings_do_not_depend_on_the_rest_of_the_batch(memory):
    mts = ["Le titulaire conserve le contrat en Alberta.", "", "Le titulaire conserve le permis.", "…"]
    together = check(["The holder keeps the licence in Alberta."] * 4, mts, "en-fr", memory, checks="inconsistent=off")
    assert together == [check_translation(memory, mt) for mt in mts]


@pytest.mark.parametrize("word", ["contrat", "licence", "pemris"])
def test_edit_restores_the_expected_word(memory, word):
    mt = f"Le titulaire conserve le {word} en Alberta."
    (verdict,) = Checker(memory=memory).check_batch({"src": ["The holder keeps the licence in Alberta."], "mt": [mt]})
    assert {finding.edit.apply(mt) for finding in verdict.findings} == {"Le titulaire conserve le permis en Alberta."}


@pytest.mark.parametrize("sentence_count", [20, 200])
def test_every_error_in_a_long_segment_is_found_at_its_position(memory, sentence_count):
    generator, sources, targets = random.Random(1), [], []
    for index in range(sentence_count):
        src, tgt = zip(
            *(generator.choice(list(table.items())) for table in (SUBJECTS, VERBS, OBJECTS, PROVINCES)), strict=True
        )
        if (index + 1) % (sentence_count // 10) == 0:
            src, tgt = ("holder", "keeps", "licence", src[3]), ("titulaire", "conserve", "contrat", tgt[3])
        sources.append("The {} {} the {} in {}.".format(*src))
        targets.append("Le {} {} le {} en {}.".format(*tgt))
    src, mt = " ".join(sources), " ".join(targets)
    (verdict,) = Checker(memory=memory).check_batch({"src": [src], "mt": [mt]})
    assert [
        (src[slice(*finding.src_span)], mt[slice(*finding.span)], mt.count(".", 0, finding.edit.span[0]) + 1)
        for finding in verdict.findings
    ] == [("licence", "contrat", sentence_count // 10 * number) for number in range(1, 11)]


@pytest.mark.parametrize(
    ("mt", "is_flagged"),
    [
        ("Le permis du titulaire en Alberta est tourmenté.", False),
        ("Le permis du titulaire en Alberta est calme.", True),
    ],
)
def test_negation_finding_is_cleared_only_by_the_memorys_rephrasing(memory, mt, is_flagged):
    src = "The licence of the holder in Alberta is not at ease."
    assert "negation" in [finding["kind"] for finding in check([src], [mt], "en-fr")[0]["qe_findings"]]
    assert (
        "negation" in [finding["kind"] for finding in check([src], [mt], "en-fr", memory)[0]["qe_findings"]]
    ) == is_flagged


@pytest.mark.parametrize(
    ("mt", "match_score", "expected"),
    [
        ("Ce titulaire signe le rapport en Ontario.", 0.9, ("Ce", "Le", "Le titulaire signe le rapport en Ontario.")),
        ("Le titulaire signe donc le rapport en Ontario.", 0.9, ("donc", None, None)),
        ("Le titulaire signe rapport en Ontario.", 0.9, (None, "le", None)),
        ("Le titulaire signe le rapport en Ontario.", 0.9, None),
        ("Ce titulaire signe le rapport en Ontario.", 0.6, None),
    ],
)
def test_match_difference_reports_the_change_that_the_source_does_not_explain(mt, match_score, expected):
    match = {"src": "The holder signs the report in Alberta.", "tgt": "Le titulaire signe le rapport en Alberta."}
    (segment,) = Checker(lp="en-fr").build_segments({"src": ["The holder signs the report in Ontario."], "mt": [mt]})
    finding = find_match_difference(segment, SimpleNamespace(match=match, match_score=match_score))
    actual = finding and (
        finding.span and mt[slice(*finding.span)],
        finding.expected,
        finding.edit and finding.edit.apply(mt),
    )
    assert actual == expected
    assert not finding or (finding.kind, finding.precedent) == ("match_difference", match)


def test_termbase_that_allows_a_wording_overrules_the_memory(memory, tmp_path):
    def get_flags(allowed_term):
        (tmp_path / "terms.tsv").write_text(f"src\ttgt\nlicence\t{allowed_term}\n", "utf-8")
        src, mt = "The holder keeps the licence in Alberta.", "Le titulaire conserve le contrat en Alberta."
        return check([src], [mt], "en-fr", memory, terms=tmp_path / "terms.tsv")[0]["qe_flags"]

    assert get_flags("contrat") == []
    assert sorted(get_flags("permis")) == ["term", "terminology"]


@pytest.mark.parametrize(
    ("src", "severity"), [("The holder keeps the licence.", "critical"), ("A dog barks.", "minor")]
)
def test_unconfirmed_finding_is_confirmed_only_by_entries_with_its_phrase(memory, src, severity):
    checker, batch = Checker(memory=memory), {"src": [src], "mt": ["Le titulaire conserve le permis."]}
    (segment,) = checker.build_segments(batch)
    segment.findings = [Finding("opposite", "", src_span=(4, 6), severity="minor", needs_confirmation=True)]
    (support,) = look_up([segment], list(search_memory(batch, memory, 5, "nothing"))).values()
    reviewer = FindingReviewer(segment, support, MemoryCheck(checker.context).rule_checks)
    assert reviewer.review_finding(segment.findings[0]).severity == severity
