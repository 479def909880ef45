import random

import pytest

from qe_data.checks.checker import Checker
from qe_data.checks.rules.completeness import may_be_broken


@pytest.mark.parametrize(
    ("src", "mt", "expected"),
    [
        ("Pay 1,000.5 now", "Payez 1 000,50 maintenant", []),
        ("Pay 1,00,000 now", "૧૦૦૦૦૦ હમણાં ચૂકવો", []),
        ("On 12/03/2020 at two", "Le 3.12.2020 à 2 h", []),
        ("Add 1.5 litres", "Ajoutez 15 litres", ["number_mismatch"]),
        ("Add 250 grams", "Ajoutez des grammes", ["number_mismatch"]),
        ("%s has {count} <b>files</b>", "<b>{count} fichiers</b> à %1$s", []),
        ("%s has {count} files", "%s a {compte} fichiers", ["placeholder_mismatch"]),
        ("50% of sales", "50 % des ventes", []),
        ("Check the air filter of the pump before each shift.", "Contrôlez le", ["too_short"]),
        ("Check the air filter of the pump before each shift.", "每班前检查泵的空气滤清器。", []),
        (
            "Check the air filter.",
            "Contrôlez le filtre à air, le filtre à air, le filtre à air, le filtre à air,",
            ["loops"],
        ),
        ("Check the air filter.", "检查滤清器滤清器滤清器滤清器。", ["loops"]),
        ("Ha ha ha ha, he said.", "Ha ha ha ha ha, dit-il.", []),
        ("Name ........ 0 0 0", "Nom . . . . . . . . 0 0 0 0 0 0", []),
        ("3.1", "3.1", []),
        ("Open file", "open  file.", ["untranslated"]),
    ],
)
def test_flags_without_named_languages(src, mt, expected):
    assert Checker()({"src": [src], "mt": [mt]})["qe_flags"][0] == expected


def test_may_be_broken_keeps_every_row_whose_finding_changes_the_score():
    generator, pieces = random.Random(0), ["Check the fan", "Stop", "ja", " ", " ", ".", "<b>", "%s", "风扇。", " ja ,"]
    src, mt = (["".join(generator.choices(pieces, k=generator.randrange(14))) for _ in range(3000)] for _ in range(2))
    kinds = [
        {finding.kind for finding in verdict.findings} for verdict in Checker().check_batch({"src": src, "mt": mt})
    ]
    for kind in ("empty", "loops", "sentence_dropped"):
        rows = [row for row, row_kinds in enumerate(kinds) if kind in row_kinds]
        assert rows and all(may_be_broken(src[row], mt[row]) for row in rows)
    assert not may_be_broken("Check the fan: see No. 4.", "Contrôlez le ventilateur : voir le no 4.")


@pytest.mark.parametrize(
    ("src", "mt", "expected"),
    [
        ("the crate bears a label.", "la caisse ne porte une étiquette.", []),  # an item after "à moins que"
        ("The driver may open the crate.", "Le conducteur ne peut ouvrir la caisse.", ["negation"]),
        ("The crate bears a label.", "La caisse ne porte pas une étiquette.", ["negation"]),
    ],
)
def test_lone_french_ne_is_a_flag_only_before_a_verb_that_it_can_negate(src, mt, expected):
    assert Checker(lp="en-fr")({"src": [src], "mt": [mt]})["qe_flags"][0] == expected
