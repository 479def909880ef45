"""`--encoder` as an input of the trees, fine-tuning its error heads, and `--accept no_major_error`."""

import json
import random
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from conftest import build_once

from qe_data import CheckOptions, check, iter_rows
from qe_data.labels import synthetic
from qe_models import Estimator
from qe_models.artifacts.metadata import OUT_OF_FOLD, UNPUBLISHED, ModelMetadata
from qe_models.artifacts.publishing import _redact_metadata
from qe_models.checks import meaning as meaning_check
from qe_models.pipeline.acceptance import AcceptancePolicy
from qe_models.training import meaning

from builders import write_rows
from running import run_qe


def make_rows(start, end, wrong_word="zzz"):
    """Every third row has one word replaced by `wrong_word`, and a label that only that word explains."""
    generator, rows = random.Random(start), []
    for index, row in enumerate(list(synthetic.generate_rows(end))[start:]):
        tokens, spans = row["ref"].split(), []
        if index % 3 == 0:
            tokens[generator.randrange(len(tokens) - 1)] = wrong_word
            offset = " ".join(tokens).index(wrong_word)
            spans = [[offset, offset + len(wrong_word), "major", "accuracy/addition"]]
        labels = {"bad": bool(spans), "spans": spans, "hter": 0.5 * len(spans) + generator.random() / 10}
        rows.append({"src": row["src"], "mt": " ".join(tokens), "ref": row["ref"], "lp": "en-fr", **labels})
    return rows


def select_columns(rows, *names):
    return [{name: row[name] for name in ("src", "mt", "lp", *names)} for row in rows]


def get_texts(rows):
    return [[row[side] for row in rows] for side in ("src", "mt")]


@pytest.fixture(scope="module")
def encoder(tiny, tmp_path_factory):
    def build(directory):
        rows = [row | {"mqm": -5.0 * row["bad"]} for row in make_rows(0, 480)]
        recipe = meaning.MeaningRecipe(str(tiny.xlmr), "main", 2, 1, 4, 5e-3, 1e-2, batch_size=8)
        network = meaning.train_meaning_model(recipe, rows, directory / "checkpoints")
        weights = meaning.get_adapter_weights(network)
        meaning.save_meaning_model(recipe, weights, network.config, rows, directory / "model")

    return build_once(tmp_path_factory, "meaning-encoder", build) / "model"


def count_encoded_pairs(monkeypatch):
    counts, predict_errors = Counter(), meaning_check.predict_errors

    def predict_and_count(predictor, src, mt):
        counts.update(zip(src, mt, strict=True))
        return predict_errors(predictor, src, mt)

    monkeypatch.setattr(meaning_check, "predict_errors", predict_and_count)
    return counts


@pytest.fixture(scope="module")
def trained(encoder, sample, tmp_path_factory):
    """Trees that read `encoder`, and how often their training encoded each pair."""
    directory = tmp_path_factory.mktemp("trees")
    rows = write_rows(directory / "train.jsonl", make_rows(500, 700))
    with pytest.MonkeyPatch.context() as monkeypatch:
        counts = count_encoded_pairs(monkeypatch)
        flags = ["--train", rows, "--tm", sample.tm, "--encoder", encoder, "--output_dir", directory / "model"]
        run_qe("train", "instant", *flags)
    return directory / "model", counts


def test_training_encodes_each_pair_once(trained):
    assert len(trained[1]) > 200 and set(trained[1].values()) == {1}


def test_scoring_uses_the_recorded_encoder(trained):
    estimator, rows = Estimator.from_pretrained(trained[0]), make_rows(700, 730)
    src, mt = get_texts(rows)
    scored, is_bad = estimator.score_batch({"src": src, "mt": mt}), np.array([row["bad"] for row in rows])
    assert ["meaning" in flags for flags in scored["qe_flags"]] == is_bad.tolist()
    assert estimator.score(src, mt) == pytest.approx(scored["qe_score"])
    without_outputs = replace(estimator, checker=Estimator.from_pretrained("starter", estimator.memory).checker)
    gaps = [
        np.mean(scores, where=is_bad) - np.mean(scores, where=~is_bad)
        for scores in (scored["qe_score"], without_outputs.score(src, mt))
    ]
    assert gaps[0] > gaps[1] + 0.1
    assert np.isfinite(estimator.score(["Check the fan.", " ".join(src * 4)], ["", " ".join(mt * 4)])).all()


def test_calibration_has_the_flags_of_the_encoder(trained):
    rows = list(iter_rows(trained[0] / OUT_OF_FOLD, ()))
    assert np.mean([("meaning" in row["qe_flags"]) == row["bad"] for row in rows]) > 0.95


def test_only_a_copy_of_the_recorded_encoder_is_accepted(trained, encoder, refused):
    job = write_rows("job.jsonl", select_columns(make_rows(700, 703)))
    command = ["score", trained[0], job, "-o", "scored.jsonl"]
    assert "was trained with --encoder" in refused(*command, "--encoder", "base")
    assert "needs its encoder" in refused(*command, "--checks", "meaning=off")
    assert Estimator.from_pretrained(trained[0], checking=CheckOptions(encoder=shutil.copytree(encoder, "copy")))
    assert str(encoder) not in json.dumps(
        vars(published := _redact_metadata(ModelMetadata.read(trained[0]))), default=str
    )
    assert published.encoder == UNPUBLISHED


def test_encoder_needs_trees_and_must_not_read_the_memory(sample, refused):
    flags = [*sample.flags, "--tm", sample.tm, "--output_dir", "model"]
    assert "fits none" in refused("train", "linear", *flags, "--encoder", "base")
    assert "reads the memory" in refused("train", "instant", *flags, "--encoder", "starter")


def test_the_trees_of_a_blend_read_the_encoder(encoder, tiny, sample, qe):
    rows = write_rows("train.jsonl", select_columns(make_rows(500, 600), "hter"))
    qe(
        "train",
        *tiny.flags,
        "--train",
        rows,
        "--dev",
        write_rows("dev.jsonl", make_rows(600, 620)),
        "--tm",
        sample.tm,
        "--encoder",
        encoder,
        "--max_steps",
        2,
        "--calibration_share",
        0,
        "--output_dir",
        "model",
    )
    estimator, job = Estimator.from_pretrained("model"), make_rows(3000, 3012)
    assert estimator.predictor.capabilities.components == ("encoder", "trees")
    assert np.corrcoef(estimator.score(*get_texts(job)), [row["hter"] for row in job])[0, 1] > 0.8


def test_update_does_not_encode_stored_rows_again(trained, qe, monkeypatch):
    counts, rows = count_encoded_pairs(monkeypatch), make_rows(700, 760)
    qe("update", trained[0], write_rows("delivered.jsonl", select_columns(rows, "ref")), "--output_dir", "updated")
    assert counts and set(counts.values()) == {1} and not counts.keys() & trained[1].keys()
    before, after = (
        ModelMetadata.read(directory) for directory in (trained[0], Estimator.from_pretrained("updated").directory)
    )
    assert after.encoder == before.encoder and after.encoder_term != before.encoder_term


def test_update_adds_an_encoder_to_the_starter(encoder, sample, qe, refused):
    rows, flags = select_columns(make_rows(500, 600), "ref"), ["--tm", sample.tm, "--encoder", encoder]
    command = ["update", "starter", "delivered.jsonl", *flags, "--output_dir", "model"]
    write_rows("delivered.jsonl", rows[:10])
    assert "--encoder needs new trees" in refused(*command)
    write_rows("delivered.jsonl", rows)
    qe(*command)
    assert Estimator.from_pretrained("model").metadata.encoder == str(encoder)


@pytest.mark.parametrize("uses_stored_rows", [True, False])
def test_accept_promises_no_major_error(trained, encoder, sample, qe, uses_stored_rows):
    job = make_rows(3000, 3030)
    labelled = write_rows("labelled.jsonl", select_columns(make_rows(500, 700), "bad"))
    model = (
        [trained[0]]
        if uses_stored_rows
        else ["starter", "--tm", sample.tm, "--encoder", encoder, "--calibration", labelled]
    )
    job_file = write_rows("job.jsonl", select_columns(job))
    qe("score", *model[:1], job_file, *model[1:], "-o", "scored.jsonl", "--accept", "no_major_error", "--risk", 0.1)
    scored = list(iter_rows("scored.jsonl"))
    accepted = [row for row, result in zip(job, scored, strict=True) if result["qe_accept"]]
    assert len(accepted) >= 5 and not any(row["bad"] for row in accepted)
    assert "at most 10% of accepted segments have a major error" in scored[0]["qe_summary"]
    assert (scored[0].get("qe_limit"), scored[0]["qe_risk"]) == (None, 0.1)


def test_error_promise_holds_on_new_rows():
    generator = np.random.default_rng(0)
    risks = generator.random(4000) * 0.4
    rows = [{"qe_error": risk, "qe_flags": [], "bad": generator.random() < risk} for risk in risks]
    (threshold,) = AcceptancePolicy.calibrate_errors(rows, 0.1).thresholds
    assert 0.12 < threshold <= 0.2  # the rows below a threshold have half of it as their mean risk


def test_error_promise_needs_rows_labelled_bad(instant, sample, refused):
    command = ["score", instant, sample.test, "-o", "scored.jsonl", "--accept"]
    assert "the model stores none" in refused(*command, "no_major_error")
    assert "row 1: no value for 'bad'" in refused(*command, "no_major_error", "--calibration", sample.test)
    invalid = write_rows("invalid.jsonl", [{"src": "Open it.", "mt": "Ouvrez-le.", "bad": "perhaps"}])
    assert "not a binary label" in refused(*command, "no_major_error", "--calibration", invalid)
    assert "a number or no_major_error" in refused(*command, "no_errors")


def test_stored_error_calibration_does_not_hold_with_other_checks(trained, qe):
    job = write_rows("job.jsonl", select_columns(make_rows(700, 710)))
    qe("score", trained[0], job, "-o", "scored.jsonl", "--accept", "no_major_error", "--checks", "spacing=off")
    scored = list(iter_rows("scored.jsonl"))
    assert not any(row["qe_accept"] for row in scored) and "other checks (spacing)" in scored[0]["qe_summary"]


@pytest.mark.parametrize("columns", [("bad",), ("bad", "spans", "hter")])
def test_fine_tuning_trains_the_error_heads(encoder, sample, qe, refused, columns):
    rows, job = select_columns(make_rows(500, 800, "qqq"), *columns), make_rows(800, 830, "qqq")
    flags = ["--train", write_rows("train.jsonl", rows), "--learning_rate", "3e-3", "--precision", "fp32"]
    qe("train", "small", "--model_name_or_path", encoder, *flags, "--output_dir", "model")
    results = check(*get_texts(job), "en-fr", encoder="model", checks="inconsistent=off")
    assert (
        np.mean([("meaning" in result["qe_flags"]) == row["bad"] for row, result in zip(job, results, strict=True)])
        > 0.9
    )
    finding = next(finding for finding in results[0]["qe_findings"] if finding["kind"] == "meaning")
    assert "spans" not in columns or "qqq" in job[0]["mt"][slice(*finding["span"])]
    assert finding["span"] or finding["src_span"]
    flags = ["--train", "train.jsonl", "--tm", sample.tm, "--encoder", "model", "--output_dir", "trees"]
    assert "the trees would overrate it" in refused("train", "instant", *flags)
