from dataclasses import replace

import numpy as np
import pytest
import torch

from qe_data import read
from qe_data.text.words import count_scored_words
from qe_models import Estimator
from qe_models.artifacts.locating import locate_model
from qe_models.pipeline.resources import build_retrieval_step
from qe_models.predictors.interface import Predictions
from qe_models.predictors.loading import load_predictor
from qe_models.predictors.long_rows import WindowedRows

from running import ROOT


@pytest.fixture(scope="module")
def sentences(sample):
    return read(sample.test).to_list()


@pytest.fixture(scope="module")
def encoder(plain):
    return load_predictor(locate_model(plain), True, "fp32", None)


def join_rows(rows, mt_column="mt"):
    return {"src": [" ".join(row["src"] for row in rows)], "mt": [" ".join(row[mt_column] for row in rows)]}


def test_error_at_end_of_long_row_changes_score(encoder, sentences):
    correct = [row | {"mt": row["ref"]} for row in sentences[:30]]
    worst = sorted(sentences, key=lambda row: row["label"])[-8:]
    with_errors = encoder(join_rows(correct + worst))
    without_errors = encoder(join_rows(correct + worst, "ref"))
    assert with_errors.scores[0] > without_errors.scores[0] + 0.02
    assert not with_errors.is_truncated[0] and not without_errors.is_truncated[0]


def test_long_row_scores_as_weighted_mean_of_sentences(encoder, sentences):
    rows = [row | {"mt": row["ref"]} for row in sentences[:14]]
    paragraph = join_rows(rows)
    assert encoder.encode(paragraph)["input_cut"] == [True]
    whole, separate = encoder(paragraph), encoder({name: [row[name] for row in rows] for name in ("src", "mt")})
    weights = [count_scored_words(row["src"]) + count_scored_words(row["mt"]) for row in rows]
    assert whole.scores[0] == pytest.approx(np.average(separate.scores, weights=weights), abs=1e-5)
    assert whole.word_error_probabilities[0] == pytest.approx(
        np.concatenate(separate.word_error_probabilities), abs=1e-5
    )


def test_short_row_score_is_independent_of_long_rows_in_batch(encoder, sentences):
    short, long = join_rows(sentences[:2]), join_rows(sentences[:40])
    together = encoder({name: long[name] + short[name] + long[name] for name in short})
    assert together.scores == pytest.approx([encoder(rows).scores[0] for rows in (long, short, long)], abs=1e-5)


@pytest.mark.parametrize(
    ("src", "mt", "is_truncated"),
    [
        ("the pump " * 400, "la pompe " * 500, False),
        ("the pump " * 400, "", False),
        ("", "泵" * 900, False),
        ("Open the file. " * 30, "Ouvrez " + "xq" * 400 + " le fichier.", True),
    ],
    ids=["no-sentence-ends", "empty-mt", "unspaced-script", "word-over-limit"],
)
def test_only_word_over_token_limit_is_truncated(encoder, src, mt, is_truncated):
    predictions = encoder({"src": [src], "mt": [mt]})
    assert predictions.is_truncated.tolist() == [is_truncated] and np.isfinite(predictions.scores).all()
    assert len(predictions.word_error_probabilities[0]) == count_scored_words(mt)


def test_windows_get_their_part_of_evidence_and_match():
    rows = {"src": ["a b c d"], "mt": ["w x y z"], "fm_tgt": ["1 2 3 4 5 6"], "row_evidence": [np.ones(3)]}
    rows["word_evidence"] = [np.arange(16.0)]
    windows = WindowedRows(rows, ("src", "mt", "fm_tgt"), lambda texts: [len(src.split()) > 2 for src in texts["src"]])
    batch = windows.build_batch(evidence_width=2)
    assert [text.strip() for text in batch["mt"]] == ["w x", "y z"] and batch["fm_tgt"] == ["1 2 3", "4 5 6"]
    assert np.stack(batch["word_evidence"]).tolist() == [[0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]]
    merged = windows.merge_predictions(Predictions(np.array([0.2, 0.4]), None, np.array([False, True])))
    assert merged.scores == pytest.approx([0.3]) and merged.is_truncated.tolist() == [True]


def test_blend_scores_long_row_whole(full, sentences):
    estimator, rows = Estimator.from_pretrained(full, precision="fp32"), join_rows(sentences[:14])
    rows |= build_retrieval_step(estimator.metadata, estimator.memory, "nothing")(rows)
    assert estimator.predictor.encoder.encode(rows)["input_cut"] == [True]
    predictions = estimator.predictor(rows)
    assert not predictions.is_truncated[0] and len(predictions.word_error_probabilities[0]) == count_scored_words(
        rows["mt"][0]
    )


@pytest.mark.parametrize(("recipe", "is_truncated"), [({}, False), ({"standardise_labels": False, "broken": 0}, True)])
def test_model_without_long_rows_option_truncates_only_with_paper_recipe(plain, sentences, recipe, is_truncated):
    model = locate_model(plain)
    model = replace(model, metadata=replace(model.metadata, signature={"recipe": recipe}))
    assert load_predictor(model, True, "fp32", None)(join_rows(sentences[:40])).is_truncated.tolist() == [is_truncated]


def test_scores_are_independent_of_thread_count(encoder, sample):
    rows, thread_count, scores = read(sample.test)[:], torch.get_num_threads(), []
    try:
        for count in (1, 2):
            torch.set_num_threads(count)
            scores.append(encoder(rows).scores)
            assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(thread_count)
    assert scores[0] == pytest.approx(scores[1], abs=1e-5)


@pytest.mark.parametrize("name", ["starter", ROOT / "tests/stored/format-2"], ids=["trees", "blend"])
def test_capabilities_describe_predictions(name, sample):
    estimator = Estimator.from_pretrained(name, sample.tm, precision="fp32")
    rows, predictor = read(sample.test)[:5], estimator.predictor
    rows |= build_retrieval_step(estimator.metadata, estimator.memory, "nothing")(rows)
    predictions = predictor(rows)
    assert predictor.capabilities.has_evidence_scores == (predictions.evidence_scores is not None)
    assert predictor.predicts_word_errors == (predictions.word_error_probabilities is not None)
    expected = predictions.scores if predictions.evidence_scores is None else predictions.evidence_scores
    assert predictor.evidence_predictor(rows).scores == pytest.approx(expected)
