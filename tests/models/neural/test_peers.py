import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
import yaml
from safetensors.torch import load_file

from qe_data import Evidence, InputError, iter_rows, read
from qe_models import Estimator

from builders import write_rows

SRC, MT = ["Check the air filter.", "Clean it", "a"], ["Contrôlez le filtre à air.", "", "le phoque de puits du tour"]


@pytest.fixture
def transquest(tiny, tmp_path):
    torch.manual_seed(1)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tiny.xlmr, num_labels=1).eval()
    model.save_pretrained(tmp_path / "theirs")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny.xlmr)
    tokenizer.save_pretrained(tmp_path / "theirs")
    return tmp_path / "theirs", [
        model(**tokenizer([src], [mt], return_tensors="pt")).logits.item() for src, mt in zip(SRC, MT, strict=True)
    ]


def write_comet_checkpoint(directory, encoder_directory, kind):
    """A checkpoint in COMET's layout, and its scores from a reference implementation. benchmarks/parity.py runs COMET itself."""
    torch.manual_seed(2)
    encoder, tokenizer = (
        transformers.AutoModel.from_pretrained(encoder_directory),
        transformers.AutoTokenizer.from_pretrained(encoder_directory),
    )
    is_unified, mix = kind == "unified_metric", torch.randn(3)
    head = torch.nn.Sequential(
        torch.nn.Linear(32 if is_unified else 128, 8), torch.nn.Tanh(), torch.nn.Identity(), torch.nn.Linear(8, 1)
    )
    head[-1].weight.data *= 0.2  # so that scores stay within the sample's labels
    head[-1].bias.data.fill_(0.5)
    weights = {f"layerwise_attention.scalar_parameters.{index}": mix[index : index + 1] for index in range(3)}
    weights |= encoder.state_dict(prefix="encoder.model.") | head.state_dict(prefix="estimator.ff.")
    (directory / "checkpoints").mkdir(parents=True)
    torch.save(
        {"state_dict": weights | {"layerwise_attention.gamma": torch.tensor([1.5])}},
        directory / "checkpoints/model.ckpt",
    )
    settings = {
        "class_identifier": kind,
        "pretrained_model": str(encoder_directory),
        "hidden_sizes": [8],
        "layer_transformation": "softmax",
    }
    (directory / "hparams.yaml").write_text(yaml.safe_dump(settings))

    def mix_layers(*texts):
        layers = encoder(
            **tokenizer(*([text] for text in texts), return_tensors="pt"), output_hidden_states=True
        ).hidden_states
        return 1.5 * sum(
            weight * (tensor[0] - tensor.mean()) / tensor.std(correction=0)
            for weight, tensor in zip(mix.softmax(0), layers, strict=True)
        )

    def compute_features(src, mt):
        u, v = mix_layers(src).mean(0), mix_layers(mt).mean(0)
        return mix_layers(mt, src)[0] if is_unified else torch.cat([v, u, u * v, (u - v).abs()])

    return directory, [head(compute_features(src, mt)).item() for src, mt in zip(SRC, MT, strict=True)]


@pytest.mark.parametrize("kind", ["transquest", "unified_metric", "referenceless_regression_metric"])
def test_peers_checkpoints_score_as_their_own_and_start_a_training(kind, request, qe, tiny, sample, tmp_path):
    directory, expected = (
        request.getfixturevalue(kind)
        if kind == "transquest"
        else write_comet_checkpoint(tmp_path / "theirs", tiny.xlmr, kind)
    )
    assert Estimator.from_pretrained(directory, precision="fp32").score(SRC, MT) == pytest.approx(expected, abs=1e-5)
    # The labels lie on both sides of zero, so that a head is on their scale whichever way round it is.
    rows = [{"src": row["src"], "mt": row["mt"], "label": 1 - 4 * row["label"]} for row in iter_rows(sample.dev)]
    data = ["--train", write_rows("train.jsonl", rows), "--tm", sample.tm, "--label_kind", "da"]
    no_training = shlex.split("--learning_rate 0 --max_steps 1 --standardise_labels false --trees_weight 0 --broken 0")
    qe("train", "small", "--model_name_or_path", directory, *data, *no_training, "--output_dir", "model")
    tuned = Estimator.from_pretrained("model", precision="fp32")
    scores = tuned.predictor(Evidence(tuned.memory)(rows := {"src": SRC, "mt": MT}) | rows).scores
    assert abs(scores) == pytest.approx(np.abs(expected), abs=1e-5)  # a random head may be negated


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_a_checkpoint_that_holds_code_or_no_head_is_refused(transquest, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    directory, _ = write_comet_checkpoint(tmp_path / "comet", tiny.xlmr, "unified_metric")
    torch.save({"state_dict": Payload()}, directory / "checkpoints/model.ckpt")
    with pytest.raises(InputError, match="holds more than weights"):
        Estimator.from_pretrained(directory)
    assert not Path("ran").exists()
    weights = transquest[0] / "model.safetensors"
    torch.save(
        {name: tensor for name, tensor in load_file(weights).items() if "classifier" not in name},
        transquest[0] / "pytorch_model.bin",
    )
    weights.unlink()
    with pytest.raises(InputError, match="no trained QE head"):
        Estimator.from_pretrained(transquest[0])


@pytest.mark.parametrize("sign", [1, -1])
def test_fine_tuning_starts_in_the_labels_direction_whichever_way_the_checkpoint_runs(qe, transquest, sample, sign):
    theirs, rows = Estimator.from_pretrained(transquest[0], precision="fp32"), read(sample.dev)[:]
    assert theirs.metadata.max_length == 128
    labelled = zip(rows["src"], rows["mt"], theirs.score(rows["src"], rows["mt"]), strict=True)
    write_rows("a.jsonl", [{"src": src, "mt": mt, "hter": sign * score} for src, mt, score in labelled])
    no_training = [
        "--learning_rate",
        0,
        "--max_steps",
        1,
        "--standardise_labels",
        "false",
        "--broken",
        0,
        "--precision",
        "fp32",
    ]
    qe(
        "train",
        "small",
        "--model_name_or_path",
        transquest[0],
        "--train",
        "a.jsonl",
        *no_training,
        "--output_dir",
        "model",
    )
    assert Estimator.from_pretrained("model").metadata.metrics["dev"]["pearson"] > 0.8
