import numpy as np
import pytest
import torch

from qe_data import read
from qe_models import Estimator
from qe_models.artifacts.locating import locate_model
from qe_models.neural import network
from qe_models.neural.fast import onednn
from qe_models.neural.fast.unpadded import skip_unread_tokens
from qe_models.predictors.interface import BatchConfig, Predictor

from running import run_python

needs_int8 = pytest.mark.skipif(not onednn.has_int8(), reason="needs a CPU that multiplies in int8")
DUAL = ["--architecture", "dual", "--layer_mix", "softmax", "--layer_mix_norm", "true"]


def compute_scores(model, rows, precision):
    return np.array(Estimator.from_pretrained(model, precision=precision, device="cpu").score(rows["src"], rows["mt"]))


@pytest.mark.parametrize(
    ("encoder", "flags"), [("xlmr", ["--pooling", "first", "--word_loss", 0]), ("bert", []), ("xlmr", DUAL)]
)
def test_scoring_without_padding_gives_the_plain_networks_scores(qe, tiny, sample, encoder, flags):
    flags = [*flags, "--model_name_or_path", getattr(tiny, encoder), "--max_steps", 5]
    qe("train", *tiny.flags, *sample.flags, *flags, "--output_dir", "model")
    rows, trained = read(sample.test)[:], locate_model("model")
    plain, tokenizer = network.load_network(trained)
    encode = network.create_encode_step(plain, tokenizer, trained.metadata)
    inputs = encode.collate([{"input_ids": ids} for ids in encode(rows)["input_ids"]])
    expected = plain(**inputs).logits.detach()
    assert skip_unread_tokens(plain) == ("first" in flags)
    torch.testing.assert_close(plain(**inputs).logits, expected)
    assert compute_scores("model", rows, "fp32") == pytest.approx(
        trained.metadata.label.clip(expected.numpy()), abs=1e-5
    )


@needs_int8
def test_int8_agrees_with_fp32_and_does_not_depend_on_the_batch(plain, sample):
    rows = read(sample.test)[:]
    exact, quantised_scores = compute_scores(plain, rows, "fp32"), compute_scores(plain, rows, "int8")
    assert np.corrcoef(exact, quantised_scores)[0, 1] > 0.995 and np.abs(exact - quantised_scores).max() > 1e-5
    estimator = Estimator.from_pretrained(plain, precision="int8", device="cpu")
    alone = [estimator.score([src], [mt])[0] for src, mt in zip(rows["src"][:20], rows["mt"], strict=False)]
    assert alone == pytest.approx(quantised_scores[:20], abs=1e-5)


@needs_int8
def test_an_int8_layer_tolerates_outlier_channels():
    from qe_models.neural.fast.int8 import quantise_linear_layers

    torch.manual_seed(0)
    layer = torch.nn.Sequential(torch.nn.Linear(256, 64)).requires_grad_(False)
    layer[0].weight[:, :2] /= 20
    probe, states = torch.randn(2, 1, 200, 256) * torch.tensor([20.0] * 2 + [1] * 254) + torch.eye(256)[0] * 300
    error = quantise_linear_layers(layer, lambda: layer(probe))["0"](states) - layer(states)
    assert error.std() < 0.015 * layer(states).std(1).mean()


@needs_int8
def test_a_model_with_large_int8_error_stays_in_floating_point(qe, plain, sample, monkeypatch):
    from qe_models.neural.fast import int8

    assert Estimator.from_pretrained(plain, device="cpu").predictor.precision == "int8"
    exact = int8._quantise_states

    def quantise_to_two_bits(*inputs):
        codes, ranges = exact(*inputs)
        return codes & 0b1100_0000, ranges

    monkeypatch.setattr(int8, "_quantise_states", quantise_to_two_bits)
    rows = read(sample.test)[:]
    assert Estimator.from_pretrained(plain, device="cpu").predictor.precision != "int8"
    assert compute_scores(plain, rows, "auto") == pytest.approx(compute_scores(plain, rows, "fp32"), abs=0.01)


def test_a_repeated_row_is_worked_out_once(instant, sample, monkeypatch):
    estimator, rows = Estimator.from_pretrained(instant), read(sample.test)[:5]
    once, sizes, predict_rows = estimator.score_batch(rows), [], Estimator.predict_rows

    def count_rows(self, plan, batch, *arguments):
        sizes.append(len(batch["src"]))
        return predict_rows(self, plan, batch, *arguments)

    monkeypatch.setattr(Estimator, "predict_rows", count_rows)
    thrice = estimator.score_batch({name: rows[name] * 3 for name in rows})
    assert thrice == {name: once[name] * 3 for name in once} and sizes == [5]


def test_parts_worked_on_at_once_come_back_in_order(instant, sample, monkeypatch):
    estimator, rows = Estimator.from_pretrained(instant), read(sample.test)[:]
    whole = estimator.score_batch(rows)
    monkeypatch.setattr(Predictor, "batch_config", BatchConfig(7, 3))
    parted = estimator.score_batch(rows)
    assert parted["fm_tgt"] == whole["fm_tgt"] and parted["qe_score"] == pytest.approx(whole["qe_score"], abs=1e-5)


@needs_int8
def test_int8_does_not_saturate_on_avx2():
    program = """
import torch
from qe_models.neural.fast import onednn
torch.manual_seed(0)
for rows, width in ((16, 32), (48, 255), (640, 384), (16, 3072), (640, 3072)):
    weights = torch.randn(768, width) ** 3
    weights = (weights / onednn.compute_quantisation_steps(weights)[:, None]).round()
    codes = torch.randint(250, 256, (rows, width), dtype=torch.uint8)
    products = onednn.Int8Product(weights.to(torch.int8), torch.ones(768))(codes)
    assert weights.max() == 127 and products.double().equal(codes.double() @ weights.double().T)
print("exact")
"""
    assert run_python("-c", program, ONEDNN_MAX_CPU_ISA="AVX2").stdout == "exact\n"
