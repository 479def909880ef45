import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from qe_data import read
from qe_models import Estimator

from running import ROOT, run_python

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]

DUAL = ["--architecture", "dual", "--layer_mix", "softmax", "--layer_mix_norm", "true"]


@pytest.mark.parametrize("flags", [["--tm"], ["--pooling", "first", "--word_loss", 0], DUAL, ["--precision", "fp16"]])
def test_a_gpu_trains_in_half_precision_and_scores_as_the_cpu_does(qe, tiny, sample, flags):
    flags = [*flags, sample.tm] if flags == ["--tm"] else flags
    qe("train", *tiny.flags[:-2], *sample.flags, "--num_train_epochs", 6, *flags, "--output_dir", "model")
    metadata, rows = json.loads(Path("model/precedent.json").read_text()), read(sample.test)[:]
    assert metadata["training"]["precision"] in ("bf16", "fp16") and metadata["metrics"]["dev"]["pearson"] > 0.4
    on_cpu = Estimator.from_pretrained("model", precision="fp32", device="cpu").score(rows["src"], rows["mt"])
    for precision, tolerance in (("auto", 0.01), ("fp16", 0.01), ("fp32", 1e-4)):
        on_gpu = Estimator.from_pretrained("model", precision=precision).score(rows["src"], rows["mt"])
        assert on_gpu == pytest.approx(on_cpu, abs=tolerance)


@pytest.mark.parametrize("flags", [[], ["--gradient_accumulation_steps", 3, "--frozen_epochs", 0.3]])
def test_cuda_graphs_learn_the_weights_that_plain_steps_do(qe, tiny, sample, flags):
    flags = [*tiny.flags, *sample.flags, *flags, "--optim", "sgd", "--learning_rate", 0.1, "--num_train_epochs", 1]
    for graphs in ("true", "false"):
        qe("train", *flags, "--cuda_graphs", graphs, "--output_dir", graphs)
    graphed, plain = (load_file(f"{graphs}/model.safetensors") for graphs in ("true", "false"))
    torch.testing.assert_close(graphed, plain, atol=1e-4, rtol=0)
    name = "encoder.layer.0.output.dense.weight"
    assert (
        graphed[f"encoder.{name}"] - load_file(tiny.xlmr / "model.safetensors")[f"roberta.{name}"]
    ).abs().max() > 1e-3


def test_fsdp_trains_and_saves_a_whole_model(tiny, sample, tmp_path):
    config = ["--config_file", ROOT / "accelerate_configs/fsdp.yaml", "--num_processes", torch.cuda.device_count()]
    flags = [*tiny.flags[:-2], *sample.flags, "--num_train_epochs", 4, "--output_dir", tmp_path / "model"]
    run_python("-m", "accelerate.commands.launch", *config, "-m", "qe_recipes.train_qe", *flags)
    assert Estimator.from_pretrained(tmp_path / "model").metadata.metrics["dev"]["pearson"] > 0.4
