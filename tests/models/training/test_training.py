import os
import random
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
import yaml
from accelerate.commands.config.config_args import load_config_from_file
from command_process import CommandProcess
from safetensors.torch import load_file
from torch.optim.optimizer import register_optimizer_step_pre_hook

from qe_data import read
from qe_models import Estimator, Recipe, XLMRobertaForQE
from qe_models.artifacts.metadata import ModelMetadata
from qe_models.training.trainer import QETrainer
from qe_models.training.trainer_arguments import build_training_arguments
from qe_recipes.configuration import load_recipe

from builders import read_jsonl, write_rows
from running import ROOT, build_launcher_arguments, run_python

WITHOUT_EXTRAS = ["--evidence", "false", "--broken", 0, "--word_loss", 0]


def read_metadata(directory="model"):
    return ModelMetadata.read(Path(directory))


@pytest.fixture(scope="module")
def small_flags(sample, tmp_path_factory):
    """Flags for 96 training and 24 dev rows, for tests that do not depend on accuracy."""
    directory = tmp_path_factory.mktemp("small")
    train = write_rows(directory / "train.jsonl", read(sample.train).to_list()[:96])
    dev = write_rows(directory / "dev.jsonl", read(sample.dev).to_list()[:24])
    return ["--train", train, "--dev", dev]


def write_rescaled_labels(flags, slope, intercept):
    """Return `flags` with copies of their files, whose labels are on a custom scale."""

    def rescale(path):
        rows = [
            {"src": row["src"], "mt": row["mt"], "label": slope * row["label"] + intercept} for row in read_jsonl(path)
        ]
        return write_rows(path.name, rows)

    return [rescale(flag) if isinstance(flag, Path) else flag for flag in flags]


@pytest.mark.parametrize(("layout", "can_learn"), [("src-mt-fmtgt", True), ("src-mt-fmsrc", False)])
def test_label_determined_by_match_target_needs_fmtgt_layout(qe, tiny, layout, can_learn):
    rng, rows, entries = random.Random(0), [], []
    for _ in range(700):
        src, label = " ".join(str(rng.randrange(100)) for _ in range(4)), rng.randrange(2)
        rows.append({"src": src, "mt": "le", "ter": label})
        entries += [
            {"src": f"{src} the", "tgt": ["pompe", "filtre"][label]},
            {"src": src, "tgt": ["tour", "presse"][label]},
        ]
    files = ["--train", write_rows("train.jsonl", rows[:500]), "--dev", write_rows("dev.jsonl", rows[500:])]
    qe("train", *tiny.flags, *files, "--tm", write_rows("tm.jsonl", entries), *WITHOUT_EXTRAS, "--layout", layout,
       "--num_train_epochs", 5, "--output_dir", "model")  # fmt: skip
    pearson = read_metadata().metrics["dev"]["pearson"]
    assert pearson > 0.95 if can_learn else pearson < 0.25
    assert read_metadata().training["matches"]["mean"] == pytest.approx(0.8)  # the row's own entry would score 1


@pytest.mark.parametrize("layout", ["src-fmsrc", "src-fmtgt", "src-fmsrc-fmtgt"])
def test_layout_without_mt_ignores_the_mt(qe, tiny, sample, small_flags, layout):
    qe("train", *tiny.flags, "--model_name_or_path", tiny.bert, *small_flags, "--tm", sample.tm, "--layout", layout,
       "--max_steps", 3, "--output_dir", "model")  # fmt: skip
    estimator, long_src = Estimator.from_pretrained("model", precision="fp32"), "Check the fan of the pump. " * 60
    scores = estimator.score(["Check the fan."] * 2 + ["Clean it."], ["le", "", "le"])
    assert scores[0] == pytest.approx(scores[1]) != scores[2]
    scores = estimator.score([long_src] * 2, ["le", "Contrôlez le filtre. " * 40])
    assert scores[0] == pytest.approx(scores[1])


def test_metadata_records_labels_data_and_recipe(plain):
    metadata = read_metadata(plain)
    assert (metadata.label.kind, metadata.label.higher_is_better, metadata.label.low) == ("ter", False, 0)
    assert metadata.language_pairs == ["en-fr"]
    assert (metadata.signature["seed"], metadata.signature["recipe"]["learning_rate"]) == (42, 3e-3)
    assert {"train", "dev"} == metadata.signature["data"].keys() and "torch" in metadata.signature["versions"]
    assert metadata.metrics["dev"]["pearson"] > 0.7 and metadata.metrics["dev"]["word_mcc"] > 0.5
    assert not [path for path in plain.rglob("*") if path.suffix in (".bin", ".pt", ".pkl")]
    assert [path.name for path in plain.parent.iterdir()] == ["model"]


def test_three_columns_train_and_dev_is_split_off(qe, tiny, sample):
    rows = [{"source": row["src"], "translation": row["mt"], "score": row["label"]} for row in read(sample.dev)]
    path = write_rows("a.jsonl", rows)
    output = qe("train", *tiny.flags, "--train", path, "--test", path, "--max_steps", 5, "--output_dir", "my model")
    assert "20 rows that share no source" in output and "| test " in output and "qe score 'my model' FILE" in output
    label = read_metadata("my model").label
    assert (label.kind, label.higher_is_better) == ("custom", None)


def test_linear_baseline_matches_least_squares_on_match_scores(qe, sample):
    qe("train", "linear", *sample.flags, "--tm", sample.tm, "--output_dir", "model")
    qe("match", sample.train, "--tm", sample.tm, "--hide", "source", "-o", "matched.jsonl")
    coefficients = np.polyfit(*np.array([[row["fm_score"], row["label"]] for row in read_jsonl("matched.jsonl")]).T, 1)
    qe("score", "model", sample.test, "-o", "scored.jsonl")
    for row in read_jsonl("scored.jsonl"):
        assert row["qe_score"] == pytest.approx(np.polyval(coefficients, row["fm_score"]))


def test_training_is_invariant_to_label_scale(qe, tiny, small_flags):
    scores = []
    for slope, intercept in ((1, 0), (100, 5)):
        flags = write_rescaled_labels(small_flags, slope, intercept)
        qe("train", *tiny.flags, *flags, "--max_steps", 6, "--output_dir", "model")
        rows = read("dev.jsonl")[:]
        scores.append(np.array(Estimator.from_pretrained("model", precision="fp32").score(rows["src"], rows["mt"])))
    assert scores[0].std() > 0.001 and scores[1] == pytest.approx(100 * scores[0] + 5, abs=0.05)


def test_early_stopping_keeps_best_checkpoint(qe, tiny, sample):
    inverted_dev = write_rows("dev.jsonl", [row | {"label": 1 - row["label"]} for row in read(sample.dev)])
    qe("train", *tiny.flags, "--train", sample.train, "--dev", inverted_dev, "--eval_steps", 10,
       "--num_train_epochs", 20, "--early_stopping_patience", 4, "--output_dir", "model")  # fmt: skip
    training = read_metadata().training
    assert training["steps"] == training["best_step"] + 40 < 400
    best_pearson = max(evaluation["pearson"] for evaluation in training["dev_curve"])
    assert read_metadata().metrics["dev"]["pearson"] == pytest.approx(best_pearson, abs=0.03)


class ScaledPoolingModel(XLMRobertaForQE):
    factor = 1

    def _pool_states(self, *arguments):
        return super()._pool_states(*arguments) * self.factor


@pytest.mark.parametrize(("factor", "message"), [(float("nan"), "the loss is NaN"), (0, "the model collapsed")])
def test_failed_training_keeps_previous_model(
    refused, tiny, small_flags, plain, monkeypatch, tmp_path, factor, message
):
    monkeypatch.setattr(ScaledPoolingModel, "factor", factor)
    shutil.copytree(plain, "model")
    flags = ["--model_class", "test_training:ScaledPoolingModel", "--max_steps", 5, "--output_dir", "model"]
    assert message in refused("train", *tiny.flags, *small_flags, *flags)
    assert read_metadata() == read_metadata(plain) and [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--lerning_rate", 1], "did you mean 'learning_rate'"),
        (["--layout", "src-mt-fm"], "did you mean"),
        (["--layout", "src-mt-fmtgt"], "needs a translation memory"),
        (["--max_length", "long"], "must be a whole number"),
        (["--num_train_epochs", "x"], "invalid float"),
        (["--lr_scheduler_kwargs", "{x"], "not valid JSON"),
        (["--tm", "absent.tsv"], "absent.tsv: no such file"),
        (["--methods", "wss"], "--wordnet is missing"),
        (["--push_to_hub"], "needs --hub_model_id"),
    ],
)
def test_invalid_option_fails_before_any_output(refused, tiny, small_flags, tmp_path, flags, message):
    assert message in refused("train", *tiny.flags, *small_flags, "--output_dir", "model", *flags)
    assert not any(tmp_path.iterdir())


def test_labels_of_different_direction_or_scale_are_refused(refused, tiny, sample):
    rows = [{"src": row["src"], "mt": row["mt"], "label": row["label"]} for row in read(sample.dev)]
    flags = ["train", *tiny.flags, "--output_dir", "model", "--train", sample.train, "other.jsonl"]
    write_rows("other.jsonl", [row | {"label_kind": "da"} for row in rows])
    assert "opposite ways" in refused(*flags)
    write_rows("other.jsonl", [row | {"label": 100 * row["label"]} for row in rows])
    assert "different scales" in refused(*flags)


def test_training_over_added_entries_needs_overwrite(qe, refused, sample, small_flags):
    command = ["train", "linear", *small_flags, "--tm", sample.tm, "--output_dir", "model"]
    qe(*command)
    signature = read_metadata().signature
    new_entries = write_rows("new.jsonl", [{"src": "A new entry.", "tgt": "Une nouvelle entrée."}])
    qe("index", "model/memory", new_entries, "-o", "model/memory")
    assert "--overwrite" in refused(*command)
    qe(*command, "--overwrite")
    assert read_metadata().signature == signature
    qe(*command)


def test_demo_does_not_replace_edited_sample(refused, monkeypatch, qe):
    with monkeypatch.context() as patch:
        patch.setattr("qe_recipes.demo._STEPS", ())  # stop after the sample is written
        refused("demo")
    edited = Path("qe-demo/train.tsv").read_bytes() + b"doc\tMy row.\tMa ligne.\tMa ligne.\t0\n"
    Path("qe-demo/train.tsv").write_bytes(edited)
    assert "train.tsv has been changed" in refused("demo")
    assert Path("qe-demo/train.tsv").read_bytes() == edited


def test_recipe_file_and_flags_configure_model_and_optimiser(qe, tiny, sample):
    overrides = {"head_sizes": [12, 6], "layer_mix": "sparsemax", "encoder_dropout": 0.25, "head_dropout": 0.2}
    Path("mine.yaml").write_text(
        yaml.safe_dump({"recipe": "wu2023", **overrides}) + "head_learning_rate: 1e-2\nmax_length: 99\n"
    )
    qe("train", "mine.yaml", "--model_name_or_path", tiny.xlmr, *sample.flags, "--max-length", 50, "--max_steps", 4,
       "--output_dir", "model")  # fmt: skip
    model = XLMRobertaForQE.from_pretrained("model")
    config = model.config
    assert [layer.out_features for layer in model.head[::3]] == [12, 6, 1] and model.layer_mix.sparse
    assert (config.separate, config.layer_mix_norm, config.label_std, config.head_dropout) == (True, True, 1, 0.2)
    assert (config.encoder_config.hidden_dropout_prob, read_metadata().max_length) == (0.25, 50)
    name = "encoder.layer.1.output.dense.weight"  # still within the 0.3 epochs that train only the head
    assert torch.equal(model.encoder.state_dict()[name], load_file(tiny.xlmr / "model.safetensors")[f"roberta.{name}"])
    assert model.layer_mix.weights.abs().max() > 5e-3


@pytest.fixture
def optimiser_steps(monkeypatch):
    """Records each optimiser step: the batches since the last one, and the settings of each parameter with a gradient."""
    steps, batches, names, training_step = [], [], {}, QETrainer.training_step

    def record_batch(trainer, model, inputs, *arguments):
        names.update({parameter: name for name, parameter in model.named_parameters()})
        batches.append(dict(inputs))
        return training_step(trainer, model, inputs, *arguments)

    def record_step(optimiser, *_):
        settings = {
            names[parameter]: (group["initial_lr"], group["weight_decay"], group["eps"])
            for group in optimiser.param_groups
            for parameter in group["params"]
            if parameter.grad is not None
        }
        steps.append((batches.copy(), settings))
        batches.clear()

    monkeypatch.setattr(QETrainer, "training_step", record_batch)
    with register_optimizer_step_pre_hook(record_step):
        yield steps


def assert_trains_on_original_rows_only(steps, rows_per_step, train_path):
    """One epoch shows each label of `train_path` once, in steps of `rows_per_step`, with no extra model input."""
    labels = [torch.cat([batch["labels"] for batch in batches]) for batches, _ in steps]
    assert {len(step_labels) for step_labels in labels} == {rows_per_step}
    assert sorted(torch.cat(labels).tolist()) == pytest.approx(sorted(row["label"] for row in read_jsonl(train_path)))
    assert {name for batches, _ in steps for batch in batches for name in batch} == {
        *("input_ids", "attention_mask", "labels")
    }
    assert XLMRobertaForQE.from_pretrained("model").config.label_std == 1


def find_truncated_rows(src):
    scored = Estimator.from_pretrained("model", precision="fp32").score_batch({"src": src, "mt": ["le"] * len(src)})
    return ["input_cut" in flags for flags in scored["qe_flags"]]


def test_tezcan_recipe_trains_as_in_the_paper(qe, tiny, sample, small_flags, optimiser_steps):
    """Table 11: steps of 8 rows, every weight at 1e-6 without decay, and 300 tokens of source, MT and match."""
    flags = write_rescaled_labels(small_flags, 20, -5)  # the barely trained head's scores must not all be clipped
    qe("train", "tezcan2022", "--model_name_or_path", tiny.xlmr, *flags, "--tm", sample.tm, "--num_train_epochs", 1,
       "--output_dir", "model")  # fmt: skip
    assert_trains_on_original_rows_only(optimiser_steps, 8, flags[1])
    batches, settings = optimiser_steps[0]
    assert set(settings.values()) == {(1e-6, 0, 1e-8)} and any("word_embeddings" in name for name in settings)
    assert (batches[0]["input_ids"] == 2).sum(1).tolist() == [5] * 4  # three segments have five `</s>`
    assert read_metadata().retriever == "sent2vec"
    assert find_truncated_rows(["the " * 255, "the " * 300]) == [False, True]


def test_wu_recipe_trains_as_comet_does(qe, tiny, small_flags, optimiser_steps):
    """Steps of 16 rows. The head learns at 1.5e-5, and after 0.3 epochs the layers at 1e-6 with a decay of 0.95."""
    qe("train", "wu2023", "--model_name_or_path", tiny.xlmr, *small_flags, "--num_train_epochs", 1,
       "--output_dir", "model")  # fmt: skip
    assert_trains_on_original_rows_only(optimiser_steps, 16, small_flags[1])
    trains_encoder = [any(name.startswith("encoder.") for name in settings) for _, settings in optimiser_steps]
    assert trains_encoder == [False] * 2 + [True] * 4
    _, settings = optimiser_steps[-1]
    names = ["head.0.weight", *(f"encoder.encoder.layer.{index}.output.dense.weight" for index in (1, 0))]
    assert [settings[name][0] for name in names] == pytest.approx([1.5e-5, 1e-6, 0.95e-6])
    assert not any("embeddings" in name for name in settings)
    assert load_file("model/model.safetensors")["head.3.weight"].shape == (1024, 2048)
    assert find_truncated_rows(["the " * 500, "the " * 510]) == [False, True]


@pytest.mark.parametrize("process_count", [2, 4, 8])
@pytest.mark.parametrize(("name", "rows_per_step"), [("tezcan2022", 8), ("wu2023", 16)])
def test_paper_batch_size_is_independent_of_process_count(tmp_path, monkeypatch, name, rows_per_step, process_count):
    monkeypatch.setattr("qe_models.training.trainer_arguments.get_process_count", lambda: process_count)
    recipe = Recipe.from_dict(load_recipe(name) | {"train": "t", "tm": "m", "output_dir": "o"})
    arguments = build_training_arguments(recipe, tmp_path)
    assert process_count * arguments.train_batch_size * arguments.gradient_accumulation_steps == rows_per_step


def test_killed_training_resumes_to_same_weights(qe, tiny, small_flags, tmp_path):
    command = ["train", *tiny.flags, *small_flags, "--eval_steps", 10, "--max_steps", 60, "--encoder_dropout", 0.1]
    command += ["--early_stopping_patience", 0]
    child = CommandProcess(*command, "--output_dir", "resumed")
    while child.process.is_alive() and not any(tmp_path.glob("resumed.work/*/checkpoint-30")):
        time.sleep(0.005)
    assert child.kill_after(0) and not (tmp_path / "resumed").exists()
    assert "Resuming" not in qe(*command, "--seed", 1, "--max_steps", 2, "--output_dir", "resumed")
    assert "Resuming" in qe(*command, "--output_dir", "resumed")
    qe(*command, "--output_dir", "uninterrupted")
    weights = load_file("resumed/model.safetensors"), load_file("uninterrupted/model.safetensors")
    torch.testing.assert_close(*weights, atol=1e-5, rtol=0)
    assert not (tmp_path / "resumed.work").exists()


def launch_two_processes(*arguments, cwd):
    return run_python(*build_launcher_arguments(), *arguments, cwd=cwd, OMP_NUM_THREADS="1")


@pytest.mark.slow
def test_two_processes_resume_after_a_kill_and_evaluate_all_of_dev(qe, tiny, sample, tmp_path):
    dev = write_rows("dev.jsonl", read(sample.dev).to_list()[:101])
    job = [ROOT / "recipes/train_qe.py", *tiny.flags, "--train", sample.train, "--dev", dev, "--tm", sample.tm]
    job += ["--eval_steps", 10, "--early_stopping_patience", 0, "--calibration_share", 0, "--output_dir"]
    arguments = [sys.executable, *map(str, [*build_launcher_arguments(), *job, "resumed"])]
    launcher = psutil.Popen(arguments, env=os.environ | {"OMP_NUM_THREADS": "1"})
    while launcher.poll() is None and not any(tmp_path.glob("resumed.work/*/checkpoint-10/trainer_state.json")):
        time.sleep(0.02)
    next(child for child in launcher.children() if child.environ().get("RANK") == "1").kill()
    assert launcher.wait(300) and not (tmp_path / "resumed").exists()
    assert "Resuming" in launch_two_processes(*job, "resumed", cwd=tmp_path).stdout

    output = launch_two_processes(*job, "model", cwd=tmp_path).stdout
    weights = load_file("resumed/model.safetensors"), load_file("model/model.safetensors")
    torch.testing.assert_close(*weights, atol=1e-5, rtol=0)
    training = read_metadata().training
    assert training["processes"] == 2 and {evaluation["n"] for evaluation in training["dev_curve"]} == {101}
    assert output.count("Score a file with") == 1 and read_metadata().metrics["dev"]["pearson"] > 0.8


def test_two_processes_score_in_order(qe, plain, sample, tmp_path):
    dev = write_rows("dev.jsonl", read(sample.dev).to_list()[:101])
    launch_two_processes("-m", "qe_recipes.score", plain, dev, "-o", "two.jsonl", "--precision", "fp32", cwd=tmp_path)
    qe("score", plain, dev, "-o", "one.jsonl", "--precision", "fp32")
    for expected, row in zip(read_jsonl("one.jsonl"), read_jsonl("two.jsonl"), strict=True):
        assert (row["src"], row["qe_score"]) == (expected["src"], pytest.approx(expected["qe_score"], abs=1e-4))


def test_accelerate_parses_shipped_configs():
    configs = [load_config_from_file(str(path)) for path in ROOT.glob("accelerate_configs/*.yaml")]
    assert configs and all((config.distributed_type == "NO") == (config.num_processes == 1) for config in configs)


def test_dev_weights_the_more_accurate_component(qe, tiny, sample):
    def train_blend(*flags):
        qe("train", *tiny.flags, "--tm", sample.tm, "--broken", 0, "--word_loss", 0, "--calibration_share", 0, *flags,
           "--output_dir", "model")  # fmt: skip
        return read_metadata().trees_weight

    assert train_blend(*sample.flags, "--max_steps", 1) > 0.8
    # Evidence is lower-cased, so only the encoder can learn this label.
    rows = [
        row | {"mt": row["mt"].upper() if index % 2 else row["mt"], "label": index % 2}
        for index, row in enumerate(read(sample.train))
    ]
    assert train_blend("--train", write_rows("case.jsonl", rows)) < 0.2


def test_instant_keeps_accuracy_on_real_post_edits(qe, data):
    directory = data / "wmt18-it-en-de"
    files = ["--train", directory / "train/train", "--dev", directory / "dev/dev", "--tm", directory / "train/train"]
    qe("train", "instant", *files, "--train_share", 0.25, "--calibration_share", 0, "--output_dir", "model")
    assert read_metadata().metrics["dev"]["pearson"] > 0.42
