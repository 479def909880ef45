import pickle
import random

import pyarrow as pa
import pytest

from qe_data import Check, Checker, CheckOptions, CheckResult, Cost, Finding, InputError, Kind, Memory, TextEdit, check
from qe_data.checks.branches import split_branches
from qe_data.checks.findings import insert_codes
from qe_data.checks.job_review import find_differing_span
from qe_data.text.codes import InlineCode


class ShoutingCheck(Check):
    kinds = {"shouting": Kind("major", 0.5)}

    def check_segment(self, segment):
        if segment.mt.text.isupper() and not segment.src.text.isupper():
            yield Finding("shouting", "The translation is in capitals.", (0, len(segment.mt.text)))


class SecondOpinion(Check):
    """Clears earlier findings of a row with OK, and cannot judge a question."""

    revises = ("shouting",)
    cost = Cost.REMOTE

    def check_batch(self, batch):
        for segment in batch.segments:
            if "?" in segment.mt.text:
                yield CheckResult(not_judged="The request timed out.")
            else:
                revised = [] if "OK" in segment.mt.text else None
                yield CheckResult(features={"opinion_error_probability": 0.1}, revised_findings=revised)


class CrashingCheck(Check):
    kinds = {"crash": Kind()}

    def check_segment(self, segment):
        raise AssertionError("a check that is off must not run")


class UndeclaredCheck(ShoutingCheck):
    kinds = {"other": Kind()}


class LastRowCheck(Check):
    kinds = {"last_row": Kind("major", 0.5)}
    scope = "job"

    def check_job(self, rows, languages):
        yield len(rows) - 1, Finding("last_row", f"It is the last row in {languages[1]}.")


def get_flags(src, mt, lp="en-fr", **options):
    return check([src], [mt], lp, **options)[0]["qe_flags"]


def test_user_check_is_loaded_by_import_path_and_configured_like_any_other():
    pair, path = ("Open the lid.", "OUVREZ LE CAPOT."), f"{__name__}:ShoutingCheck"
    assert get_flags(*pair) == []
    assert get_flags(*pair, checks=path) == ["shouting"]
    assert get_flags(*pair, checks=f"shouting=minor,{path}") == []
    assert get_flags(*pair, checks=[f"{__name__}:CrashingCheck", "crash=off"]) == []


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("absent.module:Check", "cannot import"),
        ("json:JSONDecoder", "must be a subclass"),
        ("qe_data:Check", "declares no kinds"),
        (f"{__name__}:UndeclaredCheck", "declare it in `kinds`"),
        ("not_judged=off", "always blocks"),
    ],
)
def test_invalid_check_setting_is_refused(setting, expected):
    with pytest.raises(InputError, match=expected):
        get_flags("Open the lid.", "OUVREZ LE CAPOT.", checks=setting)


def test_costlier_check_runs_later_and_can_clear_findings_or_decline_to_judge():
    checker = Checker(CheckOptions(checks=[f"{__name__}:SecondOpinion", f"{__name__}:ShoutingCheck"]), lp="en-fr")
    batch = {
        "src": ["Open the lid.", "Open it, OK.", "Is it open?"],
        "mt": ["OUVREZ LE CAPOT.", "OUVREZ, OK.", "Ouvert ?"],
    }
    columns = checker(batch)
    assert columns["qe_flags"] == [["shouting"], [], ["not_judged"]]
    assert columns["qe_error"][:2] == pytest.approx([0.55, 0.1])
    assert pickle.loads(pickle.dumps(checker))(batch) == columns


def test_job_check_flags_rows():
    rows = check(["Open the lid."] * 2, ["Ouvrez le capot."] * 2, checks=f"{__name__}:LastRowCheck")
    assert [row["qe_flags"] for row in rows] == [[], ["last_row"]]
    assert 1 - rows[1]["qe_error"] == pytest.approx(0.5 * (1 - rows[0]["qe_error"]))


def test_ignored_checks_suppress_only_the_kinds_that_they_name():
    ignored = [None, "spacing", "Spacing, number_mismatch", "all", ["number_mismatch"]]
    batch = {"src": ["Pay 15 euros."] * 5, "mt": ["Payez 50 euros."] * 5, "ignored_checks": ignored}
    assert list(map(bool, Checker(lp="en-fr")(batch)["qe_flags"])) == [True, True, False, False, False]


def test_binding_to_a_job_leaves_the_checker_unchanged():
    checker = Checker()
    french = checker.bind_to_job(
        {"src": ["It is in the box and on the table."], "mt": ["Il est dans la boîte et sur la table."]}
    )
    german = checker.bind_to_job(
        {"src": ["It is in the box and on the table."], "mt": ["Es ist nicht in der Kiste und auf dem Tisch."]}
    )
    assert (checker.languages, french.languages, german.languages) == (("", ""), ("en", "fr"), ("en", "de"))


def test_edit_keeps_every_inline_code_in_order():
    codes = [InlineCode(6, "open", "b"), InlineCode(8, "close", "b"), InlineCode(14, "alone", "x")]
    edit = TextEdit((6, 8), "1500")
    assert edit.apply("Payez 50 euros") == "Payez 1500 euros"
    assert [offset for offset, _, _ in edit.shift_codes(codes)] == [6, 10, 16]
    assert insert_codes("Payez 50 euros", codes, ["<b>", "</b>", "<x/>"], (6, 8)) == (
        "Payez <b>50</b> euros<x/>",
        (9, 11),
    )
    generator = random.Random(0)
    for _ in range(300):
        roles = generator.choices(["open", "close", "alone"], k=4)
        codes = list(map(InlineCode, sorted(generator.choices(range(11), k=4)), roles, "abcd", strict=True))
        edit = TextEdit(tuple(sorted(generator.choices(range(11), k=2))), "x" * generator.randrange(4))
        offsets = [offset for offset, _, _ in edit.shift_codes(codes)]
        assert len(offsets) == 4 and offsets == sorted(offsets) and offsets[-1] <= len(edit.apply("0123456789"))


def test_inconsistent_finding_marks_only_the_words_that_differ():
    assert find_differing_span("Ouvrez le capot avant.", "Ouvrez le couvercle avant.") == (10, 15)
    assert find_differing_span("Ouvrez le capot.", "Ouvrez le petit capot.") is None


PLURAL_SOURCE = "{n, plural, one {Wait 15 days for # file.} other {Wait 15 days for # files.}}"


def test_prose_of_each_icu_branch_is_checked_and_spans_point_into_the_message():
    mt = "{n, plural, one {Attendez 15 jours pour # fichier.} other {Attendez 15 jours pour # fichiers.}}"
    assert get_flags(PLURAL_SOURCE, mt) == []
    mt = mt.replace("15 jours pour # fichiers", "50 jours pour # fichiers")
    (finding,) = check([PLURAL_SOURCE], [mt], "en-fr")[0]["qe_findings"]
    assert finding["kind"] == "number_mismatch" and mt[slice(*finding["span"])] == "50"
    assert finding["src_span"][0] == PLURAL_SOURCE.rindex("15")


def test_branches_pair_by_selector_through_nesting_and_quoting():
    src = "{g, select, f {She has {n, plural, =1 {a box} other {# boxes}}} other {They have {x}}} now"
    mt = "{g, select, f {Elle a {n, plural, one {l''une} many {# de '{'} other {# caisses}}} other {Ils ont {x}}} ici"
    assert [(branch.src.text, branch.mt.text) for branch in split_branches(src, mt)] == [
        ("She has {n} boxes now", "Elle a {n} caisses ici"),
        ("She has a box now", "Elle a l'une ici"),
        ("She has {n} boxes now", "Elle a {n} de '{' ici"),
        ("They have {x} now", "Ils ont {x} ici"),
    ]


def test_added_branch_for_zero_may_say_its_count_in_words():
    src = "{n, plural, one {# file in {{name}}} other {# files in {{name}}}}"
    mt = "{n, plural, =0 {Aucun fichier dans {{name}}} one {# fichier dans {{name}}} other {# fichiers dans {{name}}}}"
    assert not {"negation", "not_judged"} & set(get_flags(src, mt))


def test_malformed_icu_message_is_never_reported_clean():
    assert get_flags(PLURAL_SOURCE[:-1], "{n, plural, other {Attendez 50 jours pour # fichiers.}")


def build_memory(*pairs):
    return Memory.build(pa.Table.from_pylist([{"src": src, "tgt": tgt, "lp": "en-fr"} for src, tgt in pairs]))


def test_close_match_excuses_a_finding_only_where_the_wording_is_the_same():
    src = "The holder shall not sell the goods of the company to the public in Alberta."
    tgt = "Le titulaire se garde de vendre les marchandises de la société au public en Alberta."

    def has_negation_finding(mt, source=src, **options):
        return any(
            finding["kind"] == "negation" for finding in check([source], [mt], "en-fr", **options)[0]["qe_findings"]
        )

    memory = build_memory((src, tgt))
    assert has_negation_finding(tgt)
    assert has_negation_finding(tgt.replace("se garde de", "doit"), src.replace("the public", "a public"), tm=memory)
    assert not has_negation_finding(tgt, tm=memory)
    assert not has_negation_finding(tgt.replace("Alberta", "Ontario"), src.replace("Alberta", "Ontario"), tm=memory)
    assert has_negation_finding(tgt.replace("se garde de vendre", "vend"), tm=memory)
    assert has_negation_finding(
        tgt.replace("se garde de", "doit").replace("Alberta", "Ontario"), src.replace("Alberta", "Ontario"), tm=memory
    )
