import json
import random
from importlib.resources import files

import numpy as np
import pytest
from datasets import Dataset

from qe_data import Evidence, Memory, read, read_memory
from qe_data.evidence.budget import FULL_BUDGET
from qe_data.evidence.names import FAST_ROW_FEATURES, FAST_WORD_FEATURES, ROW_FEATURES, WORD_FEATURES
from qe_data.evidence.overlap import find_endings
from qe_data.memory.concordance import Concordance, narrow_range
from qe_data.text.hashed_words import hash_words
from qe_models.predictors.trees import NEIGHBOUR_FEATURES, SHARED_ROW_FEATURES

from builders import build_memory


def generate_text(generator, max_length, letters="abcd"):
    return " ".join(generator.choices(letters, k=generator.randint(0, max_length)))


def test_concordance_and_overlaps_equal_naive_counts():
    generator = random.Random(1)
    texts = [generate_text(generator, 12, "abc") for _ in range(200)]
    side = Concordance.build(hash_words(texts))
    query = " ".join(generator.choices("abc", k=140))
    ids, tokens = hash_words([query]).ids, query.split()
    for start in range(20):
        low, high = 0, len(side.ids)
        for offset in range(4):
            low, high = narrow_range(side, low, high, offset, ids[start + offset])
            phrase = tokens[start : start + offset + 1]
            assert high - low == sum(
                text.split()[index : index + len(phrase)] == phrase for text in texts for index in range(12)
            )
    for text, result in zip(texts, find_endings(ids, side, np.arange(200)).T, strict=True):
        for end, length in enumerate(result, 1):
            assert length == sum(size <= end and " ".join(tokens[end - size : end]) in text for size in (1, 2, 3, 4))


def test_skipping_expectations_and_mt_samples_leaves_the_other_features_of_mt_words(sample):
    memory, rows = Memory.load(sample.tm), read(sample.train)[:20]
    budget = FULL_BUDGET._replace(mt_sample_size=0)
    fast = Evidence(memory, word_features=FAST_WORD_FEATURES, row_features=FAST_ROW_FEATURES, budget=budget)(rows)
    full_words = np.concatenate(Evidence(memory)(rows)["word_evidence"]).reshape(-1, len(WORD_FEATURES))
    fast_words = np.concatenate(fast["word_evidence"]).reshape(-1, len(FAST_WORD_FEATURES))
    is_mt, columns = full_words[:, 0] == 1, [WORD_FEATURES.index(name) for name in FAST_WORD_FEATURES]
    assert np.array_equal(fast_words[is_mt], full_words[is_mt][:, columns])
    assert not fast_words[~is_mt, FAST_WORD_FEATURES.index("association_word")].any()
    assert full_words[:, WORD_FEATURES.index("expects_present")].any()


def test_hidden_entry_does_not_affect_evidence(sample):
    entries = read_memory(sample.tm).to_list()[:150]
    rows = read(sample.train)[:12]
    before = Evidence(Memory.build(Dataset.from_list(entries)), hide="source")(rows)
    for row in range(12):
        changed = Memory.build(
            Dataset.from_list([*entries[:row], entries[row] | {"tgt": rows["mt"][row] + " x"}, *entries[row + 1 :]])
        )
        hidden, shown = (Evidence(changed, hide=hide)(rows) for hide in ("source", "nothing"))
        for column in ("word_evidence", "row_evidence"):
            assert np.array_equal(hidden[column][row], before[column][row])
            assert not np.array_equal(shown[column][row], before[column][row])


def test_evidence_is_finite_for_odd_rows_and_pairs_that_the_memory_lacks():
    memory = build_memory(("a b", "c d", None, "en-fr"))
    rows = {"src": ["", "a", "a " * 2000, "a b"], "mt": ["c", "", "c d " * 900, "c d"], "lp": ["en-fr"] * 3 + ["en-de"]}
    result = Evidence(memory)(rows)
    assert [len(values) // len(WORD_FEATURES) for values in result["word_evidence"]] == [1, 1, 600, 4]
    assert np.isfinite(np.concatenate([*result["word_evidence"], *result["row_evidence"]])).all()
    assert (result["evidence_cut"], result["fm_tgt"][3]) == ([False, False, True, False], "")


def test_named_features_have_expected_values():
    memory = build_memory(
        ("open the door", "ouvre la porte"), ("shut the door", "ferme la porte"), ("a cat", "un chat")
    )
    result = Evidence(memory)({"src": ["open the red door"], "mt": ["ouvre la porte red la"]})
    row = dict(zip(ROW_FEATURES, result["row_evidence"][0], strict=True))
    by_word = dict(zip(WORD_FEATURES, result["word_evidence"][0].reshape(9, -1).T, strict=True))
    expected_by_word = {
        "is_mt": [0, 0, 0, 0, 1, 1, 1, 1, 1],
        "is_on_other_side": [0, 0, 1, 0, 0, 0, 0, 1, 0],
        "earlier_repeats": [0, 0, 0, 0, 0, 0, 0, 0, 1],
        "longest_in_best": [2, 2, 0, 1, 3, 3, 3, 0, 1],
        "count_word": np.log1p([1, 2, 0, 2, 1, 2, 2, 0, 2]),
    }
    for name, expected in expected_by_word.items():
        assert by_word[name] == pytest.approx(expected), name
    expected_by_row = {
        "src_match_first": 3 / 4,
        "src_match_second": 2 / 4,
        "mt_match_first": 3 / 5,
        "length_ratio": np.log(6 / 5),
        "length_against_best": np.log(5 / 4),
        "mt_mean_is_on_other_side": 1 / 5,
    }
    assert {name: row[name] for name in expected_by_row} == pytest.approx(expected_by_row)


def test_evidence_selects_the_features_that_a_model_names(instant):
    memory, rows = build_memory(("a b", "c d")), {"src": ["a"], "mt": ["c d"]}
    result = Evidence(memory, word_features=("position", "is_mt"), row_features=("mt_match_first",))(rows)
    assert (result["word_evidence"][0].tolist(), result["row_evidence"][0].tolist()) == ([1, 0, 0.5, 1, 1, 1], [1])
    assert "feature_names=src_length mt_length length_ratio " in (instant / "row_trees.txt").read_text()


def test_starter_trees_read_the_features_that_its_metadata_names():
    directory = files("qe_models.artifacts") / "starter"
    metadata = json.loads((directory / "precedent.json").read_text(encoding="utf-8"))
    word_features, row_features = metadata["word_features"], metadata["row_features"]
    word_names, row_names = (
        (directory / name).read_text(encoding="utf-8").partition("feature_names=")[2].partition("\n")[0].split()
        for name in ("word_trees.txt", "row_trees.txt")
    )
    neighbour_names = [f"{neighbour}_{name}" for neighbour in ("previous", "next") for name in NEIGHBOUR_FEATURES]
    assert word_names == [*word_features, *neighbour_names, *SHARED_ROW_FEATURES]
    assert row_names == [*row_features, "bad_mean", "bad_mean_square", "bad_share", "bad_most", "bad_least"]
    assert {*word_features} <= {*WORD_FEATURES} and {*row_features} <= {*ROW_FEATURES}


def test_windows_of_a_long_row_have_the_evidence_of_its_sentences(sample):
    memory, rows = Memory.load(sample.tm), read(sample.train)[:30]
    paragraph = {side: [" ".join(rows[side]), rows[side][0]] for side in ("src", "mt")}
    windows, no_windows = Evidence(memory, hide="source")(paragraph)["evidence_windows"]
    sentences = Evidence(memory, hide="source")({side: rows[side] for side in paragraph})
    assert no_windows == [] and [window["mt"] for window in windows] == rows["mt"]
    for name in ("word_evidence", "row_evidence"):
        assert np.array_equal(np.concatenate([window[name] for window in windows]), np.concatenate(sentences[name]))
