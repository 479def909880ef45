import numpy as np
import pytest

from qe_data import Checker
from qe_data.checks.habits import Habits, mine_habits
from qe_data.evidence.edits import ROW_FEATURES, WORD_FEATURES, Edits, build_unknown_edits


def build_post_edits(changed, kept=0, lp="en-fr"):
    count = changed + kept
    return {
        "src": [f"Sign order {index}" for index in range(count)],
        "mt": [f"Signez cette commande {index}" for index in range(count)],
        "ref": [f"Signez cette {'ordonnance' if index < changed else 'commande'} {index}" for index in range(count)],
        "lp": [lp] * count,
    }


def get_feature(edits, name, mt, lp="en-fr"):
    words = edits({"src": ["Sign"], "mt": [mt], "lp": [lp]})["word_edits"][0].reshape(-1, len(WORD_FEATURES))
    return words[:, WORD_FEATURES.index(name)]


def get_messages(rows, mt, language="", lp="en-fr"):
    habits = Habits(mine_habits(zip([language] * len(rows["src"]), rows["src"], rows["mt"], rows["ref"], strict=True)))
    findings = Checker(habits=habits)({"src": ["An order"], "mt": [mt], "lp": [lp]})["qe_findings"][0]
    return [(finding["message"], mt[slice(*finding["span"])], finding["expected"]) for finding in findings]


def test_edits_count_changed_and_inserted_phrases():
    edits = Edits.from_rows(build_post_edits(14, 1))
    assert np.expm1(get_feature(edits, "edits_seen_word", "signez commande ordonnance")) == pytest.approx([15, 15, 0])
    assert np.expm1(get_feature(edits, "edits_brought_in_word", "commande ordonnance")) == pytest.approx([0, 14])
    assert np.expm1(get_feature(edits, "edits_seen_pair_before", "Signez commande")) == pytest.approx([15, 0])
    kept, changed, unknown = get_feature(edits, "edits_changed_word", "Signez COMMANDE chat")
    assert kept < 0.1 < unknown == pytest.approx(14 / 60) and changed > 0.75


def test_edits_are_separated_by_target_language():
    edits = Edits.from_rows(build_post_edits(5), has_several_languages=True)
    assert get_feature(edits, "edits_seen_word", "commande", "en-fr_CA") > 0
    assert get_feature(edits, "edits_seen_word", "commande", "en-it") == 0
    assert get_messages(build_post_edits(5), "Une commande", "fr", "en-fr_CA")
    assert not get_messages(build_post_edits(5), "Una commande", "fr", "en-it")


@pytest.mark.parametrize("known", [0, 5])
def test_edit_features_do_not_depend_on_the_batch(known):
    edits, mts = (
        Edits.from_rows(build_post_edits(known)),
        ["", "cette commande", "mot " * 400, "", "commande cette", ""],
    )
    batch = {"src": ["Sign", "", "order", "", "Sign order", "x"], "mt": mts}
    whole, unknown = edits(batch), build_unknown_edits(batch)
    for row in range(len(mts)):
        for name, (alone,) in edits({side: batch[side][row : row + 1] for side in batch}).items():
            assert whole[name][row] == pytest.approx(alone) and unknown[name][row].shape == alone.shape
        assert len(whole["row_edits"][row]) == len(ROW_FEATURES)


def test_habit_gives_one_finding_with_counts():
    assert get_messages(build_post_edits(14, 1), "Voici cette Commande") == [
        ("Editors changed 'Commande' to 'ordonnance' 14 of 15 times.", "Commande", "ordonnance")
    ]
    assert not get_messages(build_post_edits(14, 1), "Une ordonnance")


def test_rare_or_inconsistent_change_is_not_a_habit():
    assert not get_messages(build_post_edits(3), "Une commande") and not get_messages(
        build_post_edits(8, 8), "Une commande"
    )
    one_source_again = {name: values * 9 for name, values in build_post_edits(1).items()}
    assert not get_messages(one_source_again, "Une commande")


def test_edits_are_counted_to_the_end_of_a_long_segment():
    prefix = " ".join(f"mot{index}" for index in range(400))
    edits = Edits.from_rows({"src": ["Order"], "mt": [f"{prefix} commande"], "ref": [f"{prefix} ordonnance"]})
    assert np.expm1(get_feature(edits, "edits_brought_in_word", "commande ordonnance")) == pytest.approx([0, 1])
