"""`--encoder`: a tiny model trained here tests the mechanics, and the shipped ones the behaviour."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from qe_data import InputError, check, iter_rows
from qe_data.labels import synthetic
from qe_models import Estimator, export_model
from qe_models.artifacts.locating import SHIPPED_MODELS, locate_model
from qe_models.neural.fast import deberta, int8, onednn
from qe_models.predictors.encoder import EncoderPredictor
from qe_models.predictors.error_heads import predict_errors
from qe_models.training import meaning

from builders import write_rows

WRONG_WORD = "zzz"


def make_rows(count):
    """Half of the rows have one word replaced by WRONG_WORD, and marked as an addition."""
    generator, rows = random.Random(0), []
    for index, row in enumerate(synthetic.generate_rows(count)):
        tokens, spans = row["ref"].split(), []
        if index % 2:
            tokens[generator.randrange(len(tokens) - 1)] = WRONG_WORD
            start = " ".join(tokens).index(WRONG_WORD)
            spans = [[start, start + len(WRONG_WORD), "major", "accuracy/addition"]]
        labels = {"bad": bool(spans), "mqm": -5.0 * len(spans), "spans": spans, "src_spans": []}
        rows.append({"src": row["src"], "mt": " ".join(tokens), **labels})
    return rows


@pytest.fixture(scope="module")
def trained(tiny, tmp_path_factory):
    directory, rows = tmp_path_factory.mktemp("meaning"), make_rows(640)
    recipe = meaning.MeaningRecipe(str(tiny.xlmr), "main", 2, 1, 4, 5e-3, 1e-2, batch_size=8)
    network = meaning.train_meaning_model(recipe, rows, directory / "checkpoints").eval()
    meaning.save_meaning_model(recipe, meaning.get_adapter_weights(network), network.config, rows, directory / "model")
    return directory / "model", network


def check_rows(rows, model):
    texts = ([row[side] for row in rows] for side in ("src", "mt"))
    return check(*texts, "en-fr", encoder=str(model), checks="inconsistent=off")


def get_meaning_findings(row):
    return [finding for finding in row["qe_findings"] if finding["kind"] == "meaning"]


def test_training_order_keeps_groups_adjacent_and_batches_similar_lengths():
    rows = [{"group": f"pair {index % 200}"} for index in range(400)]
    lengths = [index % 200 for index in range(400)]
    batches = np.array(meaning.order_rows(rows, lengths, 8, seed=0)).reshape(-1, 8)
    assert sorted(batches.flat) == list(range(400))
    assert (batches[:, ::2] + 200 == batches[:, 1::2]).all() and np.ptp(batches % 200, axis=1).max() == 3
    assert batches[:, 0].tolist() != sorted(batches[:, 0])


def test_a_trained_model_marks_the_word_and_names_its_category(trained):
    rows = make_rows(660)[640:]
    for row, result in zip(rows, check_rows(rows, trained[0]), strict=True):
        findings = get_meaning_findings(result)
        assert bool(findings) == row["bad"] == (result["qe_error"] > 0.5)
        if row["bad"]:
            assert (
                WRONG_WORD in row["mt"][slice(*findings[0]["span"])] and "not in the source" in findings[0]["message"]
            )


def test_an_error_at_the_end_of_a_long_paragraph_is_marked(trained):
    rows = make_rows(200)
    paragraph = {side: " ".join(row[side] for row in [*rows[::2], rows[1]]) for side in ("src", "mt")}
    (result,) = check_rows([paragraph], trained[0])
    start, end = get_meaning_findings(result)[0]["span"]
    assert start <= paragraph["mt"].index(WRONG_WORD) < end and "not_judged" not in result["qe_flags"]


def test_a_word_beyond_the_token_limit_is_not_judged(trained):
    (result,) = check_rows([{"src": "Check the fan.", "mt": "xy" * 600}], trained[0])
    assert "not_judged" in result["qe_flags"]


def test_the_stored_adapter_and_its_export_score_as_the_trained_network(trained, tmp_path):
    (directory, network), rows = trained, make_rows(8)
    src, mt = ([row[side] for row in rows] for side in ("src", "mt"))
    export_model(directory, tmp_path / "exported")
    inputs = transformers.AutoTokenizer.from_pretrained(tmp_path / "exported")(
        src, mt, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        expected, exported = network(**inputs), transformers.AutoModel.from_pretrained(tmp_path / "exported")(**inputs)
    predictions = predict_errors(EncoderPredictor(locate_model(directory), False, "fp32", "cpu"), src, mt)
    assert [prediction.logit for prediction in predictions] == pytest.approx(exported.error_logits.tolist(), abs=1e-3)
    assert np.corrcoef(exported.error_logits, expected.error_logits)[0, 1] > 0.99  # training multiplied in int8
    scores = Estimator.from_pretrained(directory).score(src, mt)
    assert np.mean(scores[1::2]) < np.mean(scores[::2]) - 0.2


def test_a_meaning_model_is_fine_tuned_on_other_labels(trained, qe, sample):
    qe("train", "small", "--model_name_or_path", trained[0], *sample.flags, "--max_steps", 2, "--output_dir", "model")
    assert Estimator.from_pretrained("model").metadata.label.kind == "ter"


def test_a_model_without_error_heads_ranks_rows_by_its_score(plain, sample):
    rows = list(iter_rows(sample.test))[:40]
    results = [
        row for row in check_rows(rows, plain) if {finding["kind"] for finding in row["qe_findings"]} <= {"meaning"}
    ]
    scores = Estimator.from_pretrained(plain).score(*([row[side] for row in results] for side in ("src", "mt")))
    assert len(results) > 10 and np.all(
        np.diff(np.array([row["qe_error"] for row in results])[np.argsort(scores)]) > -1e-4
    )


def test_an_unknown_or_untrained_encoder_is_refused(tiny):
    for name, message in (("large", "base, small"), (str(tiny.xlmr), "no trained QE head")):
        with pytest.raises(InputError, match=message):
            check(["Open it."], ["Ouvrez-le."], encoder=name)


def test_a_backbone_that_cannot_be_downloaded_is_one_line(refused, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    job = write_rows("job.jsonl", [{"src": "Open it.", "mt": "Ouvrez-le."}])
    assert "not cached and could not be downloaded" in refused("check", job, "--encoder", "base")


@pytest.mark.parametrize("name", ["base", "small"])
def test_a_shipped_model_is_pinned_calibrated_and_under_10_mb(name):
    directory = SHIPPED_MODELS[name]
    assert sum(path.stat().st_size for path in directory.iterdir()) < 10_000_000
    assert len(json.loads(Path(directory, "adapter.json").read_bytes())["revision"]) == 40
    assert locate_model(name).metadata.error_calibration[2] != 0


@pytest.mark.parametrize(
    ("name", "wrong_mt", "wrong_word"),
    [
        ("base", "Der Arzt gab dem Hund ein Glas Wasser.", "Hund"),
        ("small", "Der Zug nach Berlin hat heute Verspätung.", "Zug"),
    ],
)
def test_a_shipped_model_marks_an_error_that_no_rule_finds(name, wrong_mt, wrong_word):
    src, mts = "The doctor gave the child a glass of water.", ["Der Arzt gab dem Kind ein Glas Wasser.", wrong_mt, ""]
    try:
        correct, wrong, empty = check([src] * 3, mts, "en-de", encoder=name, checks="inconsistent=off")
    except InputError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(str(error))
    assert (correct["qe_flags"], wrong["qe_flags"], empty["qe_flags"]) == ([], ["meaning"], ["empty"])
    assert wrong_word in wrong_mt[slice(*wrong["qe_findings"][0]["span"])]
    assert check([src], [wrong_mt], "en-de")[0]["qe_flags"] == []


@pytest.mark.parametrize("length", [1, 7, 40])
def test_cached_relative_positions_give_debertas_own_states(length):
    torch.manual_seed(0)
    config = transformers.DebertaV2Config(
        vocab_size=50, hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64,
        max_position_embeddings=40, relative_attention=True, position_buckets=8, share_att_key=True,
        pos_att_type=["p2c", "c2p"], norm_rel_ebd="layer_norm", position_biased_input=False, initializer_range=0.3,
    )  # fmt: skip
    encoder, ids = transformers.AutoModel.from_config(config).eval(), torch.randint(1, 50, (2, length))
    mask = torch.arange(length) < torch.tensor([[length], [(length + 1) // 2]])
    expected = encoder(ids, mask).last_hidden_state[mask]
    assert deberta.has_disentangled_attention(encoder)
    deberta.cache_relative_positions(encoder)
    torch.testing.assert_close(encoder(ids, mask).last_hidden_state[mask], expected, atol=1e-4, rtol=0)


@pytest.mark.skipif(not onednn.has_int8(), reason="needs a CPU that multiplies in int8")
def test_a_frozen_int8_layer_passes_on_the_gradient_of_the_exact_one():
    torch.manual_seed(0)
    exact, states = torch.nn.Sequential(torch.nn.Linear(64, 96)).requires_grad_(False), torch.randn(2, 30, 64)
    approximate = int8.quantise_linear_layers(exact, lambda: exact(states), int8.DifferentiableInt8Linear)["0"]
    states.requires_grad_()
    expected, actual = (torch.autograd.grad(layer(states).square().sum(), states)[0] for layer in (exact, approximate))
    assert (actual - expected).norm() < 0.03 * expected.norm()
