"""Stock transformers and Precedent at the same work, on whatever device there is. Rates are in rows a second.

`stock.py ENCODER TRAIN DEV RECIPE` gives the dev accuracy of stock `Trainer` with a recipe's schedule.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import transformers as tr
from datasets import Dataset

from qe_data import read
from qe_data.io.writing import write
from qe_data.runtime import hardware
from qe_models import Estimator, correlations
from qe_models.artifacts.locating import locate_model
from qe_models.artifacts.metadata import ModelMetadata
from qe_models.neural.fast.onednn import Int8Product
from qe_models.neural.network import load_network
from qe_models.training.recipe import Recipe
from qe_models.training.run import train
from qe_recipes.configuration import load_recipe


def measure_seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _load_classifier(encoder: str | Path, dtype: torch.dtype) -> tuple[Any, Any]:
    tr.set_seed(42)
    model = tr.AutoModelForSequenceClassification.from_pretrained(encoder, num_labels=1, dtype=dtype, use_kernels=False)
    return tr.AutoTokenizer.from_pretrained(encoder), model.to(hardware.choose_device())


def count_operations(encoder: str | Path, rows: Dataset) -> float:
    """Return the floating-point operations of the linear layers' forward pass, for an average one of `rows`."""
    config, tokenizer = tr.AutoConfig.from_pretrained(encoder), tr.AutoTokenizer.from_pretrained(encoder)
    weights = config.num_hidden_layers * config.hidden_size * (4 * config.hidden_size + 2 * config.intermediate_size)
    return 2 * weights * np.mean(list(map(len, tokenizer(rows["src"][:], rows["mt"][:]).input_ids)))


@torch.inference_mode()
def measure_stock_scoring(encoder: str | Path, rows: Dataset, batch_size: int, dtype: torch.dtype) -> float:
    """Return rows per second, from text to scores, in batches sorted by length."""
    tokenizer, model = _load_classifier(encoder, dtype)

    def score(src: list[str], mt: list[str]) -> list[float]:
        ids = sorted(tokenizer(src, mt).input_ids, key=len)
        batches = (ids[index : index + batch_size] for index in range(0, len(ids), batch_size))
        inputs = (tokenizer.pad({"input_ids": batch}, return_tensors="pt").to(model.device) for batch in batches)
        return torch.cat([model(**batch_inputs).logits for batch_inputs in inputs]).tolist()

    return _measure_warm_rate(score, rows)


def save_as_transquest(model: Path, directory: Path) -> None:
    """Save the weights of the `base` model `model` in the class that TransQuest and stock transformers use."""
    ours, tokenizer = load_network(locate_model(model))
    ours.encoder.config.num_labels = 1
    theirs = tr.XLMRobertaForSequenceClassification(ours.encoder.config)
    theirs.roberta, theirs.classifier.dense, theirs.classifier.out_proj = ours.encoder, ours.head[0], ours.head[-1]
    theirs.save_pretrained(directory)
    tokenizer.save_pretrained(directory)


def measure_ctranslate2_scoring(encoder: Path, rows: Dataset) -> float:
    """Return rows per second with the faster of one worker on all cores and one worker per core."""
    import ctranslate2

    converted, cores = str(encoder.with_name("ctranslate2")), torch.get_num_threads()
    ctranslate2.converters.TransformersConverter(str(encoder)).convert(converted, quantization="int8", force=True)
    tokenizer = tr.AutoTokenizer.from_pretrained(encoder)

    def measure_rate(worker_count: int) -> float:
        model = ctranslate2.Encoder(converted, inter_threads=worker_count, intra_threads=cores // worker_count)

        def score(src: list[str], mt: list[str]) -> None:
            ids = sorted(tokenizer(src, mt).input_ids, key=len)
            with ThreadPoolExecutor(worker_count) as threads:
                list(threads.map(model.forward_batch, (ids[index : index + 16] for index in range(0, len(ids), 16))))

        return _measure_warm_rate(score, rows)

    best = max(map(measure_rate, {1, cores}))
    torch.set_num_threads(cores)  # CTranslate2 has set OpenMP's count for the whole process
    return best


def measure_int8_rate() -> float:
    """Return the operations per second of an int8 product with the shape of an encoder layer's."""
    weights, codes = torch.ones(3072, 768, dtype=torch.int8), torch.ones(1024, 768, dtype=torch.uint8)
    product = Int8Product(weights, torch.ones(len(weights)))
    return 2 * len(codes) * weights.numel() / min(measure_seconds(lambda: product(codes)) for _ in range(50))


def measure_precedent_scoring(model: str | Path, rows: Dataset, precision: str = "auto") -> tuple[str, float]:
    """Return the precision that `model` ran in, and its rows per second."""
    estimator = Estimator.from_pretrained(model, precision=precision)
    return getattr(estimator.predictor, "precision", ""), _measure_warm_rate(estimator.score, rows)


def _measure_warm_rate(score: Callable[[list[str], list[str]], Any], rows: Dataset) -> float:
    src, mt = rows["src"][:], rows["mt"][:]
    score(src[: len(src) // 10], mt[: len(mt) // 10])
    return len(src) / measure_seconds(lambda: score(src, mt))


class _TimingCallback(tr.TrainerCallback):
    """Times the second half of a training run, which excludes warm-up."""

    def __init__(self) -> None:
        self.marks: list[tuple[int, float]] = []

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step in (state.max_steps // 2, state.max_steps):
            torch.zeros(1, device=args.device).item()  # waits for the device
            self.marks.append((state.global_step * args.train_batch_size, time.perf_counter()))


def measure_training_rate(training: Callable[[], Any]) -> float:
    clock = _TimingCallback()
    with patch("transformers.trainer.DEFAULT_CALLBACKS", [tr.DefaultFlowCallback, clock]):
        training()
    rows, elapsed = np.diff(clock.marks, axis=0)[0]
    return rows / elapsed


def _encode_rows(rows: Dataset, tokenizer: Any) -> Dataset:
    return Dataset.from_dict({**tokenizer(rows["src"][:], rows["mt"][:], truncation=True), "label": rows["label"][:]})


def train_stock(encoder: str | Path, rows: Dataset, **settings: Any) -> tr.Trainer:
    """Train with `Trainer`'s defaults, overridden by `settings`."""
    tokenizer, model = _load_classifier(encoder, torch.float32)
    with tempfile.TemporaryDirectory() as directory:
        fixed = {"use_cpu": model.device.type == "cpu", "save_strategy": "no", "disable_tqdm": True}
        arguments = tr.TrainingArguments(directory, **fixed, **settings)
        trainer = tr.Trainer(model, arguments, train_dataset=_encode_rows(rows, tokenizer), processing_class=tokenizer)
        trainer.remove_callback(tr.PrinterCallback)
        trainer.train()
    return trainer


def train_precedent(encoder: str | Path, rows: Dataset, dev: Dataset, output: Path, **settings: Any) -> ModelMetadata:
    """Train with the `base` recipe, overridden by `settings`."""
    files = {split: str(output.with_name(f"{split}.jsonl")) for split in ("train", "dev")}
    write(rows, files["train"])
    write(dev, files["dev"])
    fixed = {"model_name_or_path": str(encoder), "broken": 0, "save_strategy": "no", "disable_tqdm": True}
    return train(Recipe.from_dict(load_recipe("base") | files | fixed | settings | {"output_dir": output}))


def measure_training_rates(
    encoder: str | Path, rows: Dataset, output: Path, batch_size: int, bf16: bool
) -> tuple[float, float]:
    """Return rows per second of stock `Trainer`, on a third of `rows`, and of Precedent, which saves to `output`."""
    settings = {"per_device_train_batch_size": batch_size, "num_train_epochs": 1}
    return (
        measure_training_rate(lambda: train_stock(encoder, rows.take(len(rows) // 3), bf16=bf16, **settings)),
        measure_training_rate(
            lambda: train_precedent(encoder, rows, rows.take(20), output, eval_strategy="no", **settings)
        ),
    )


if __name__ == "__main__":
    name, train_file, dev_file, recipe = sys.argv[1:]
    schedule_keys = ("learning_rate", "num_train_epochs", "per_device_train_batch_size", "warmup_steps", "weight_decay")
    values, dev_rows = load_recipe(recipe), read(dev_file)
    trainer = train_stock(name, read(train_file), bf16=True, **{key: values[key] for key in schedule_keys})
    scores = trainer.predict(_encode_rows(dev_rows, trainer.processing_class)).predictions.ravel()
    print(f"Stock Trainer's dev r: {correlations(scores, dev_rows['label'][:])['pearson']:.4f}")
