"""Scoring and training on one GPU, beside stock transformers in bf16: `gpu.py DATA [TOKENIZER]`.

The rows are MLQE-PE's. The encoder has XLM-R base's shape and tokenizer, and random weights. With a folder that holds
the tokenizer, it needs no network.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import stock
import torch
import transformers as tr
from datasets import Dataset, disable_progress_bars

from qe_data import read
from qe_data.runtime import hardware
from qe_models.evaluation.tables import format_table

PEERS_BATCH_SIZES = {"TransQuest": 8, "COMET": 16}
LARGE_BATCH_SIZES = (128, 256, 512, 1024)
TRAINING_STEPS, REPEATS = 600, 3


def make_encoder(directory: Path, tokenizer_name: str) -> None:
    tokenizer = tr.AutoTokenizer.from_pretrained(tokenizer_name)
    tokenizer.save_pretrained(directory)
    config = tr.XLMRobertaConfig(vocab_size=len(tokenizer), max_position_embeddings=514, type_vocab_size=1)
    with hardware.choose_device():
        tr.XLMRobertaModel(config).save_pretrained(directory)


def read_mlqe_rows(data: Path) -> Dataset:
    rows = read(sorted(data.glob("mlqe-pe/*/da/*.tsv.gz")))
    return rows.select_columns(["src", "mt", "label"]).shuffle(0).flatten_indices()


def print_comparison(title: str, pairs: dict[str, tuple[float, float]], limit: float) -> None:
    cells = (
        [name, f"{theirs:,.0f}", f"{ours:,.0f}", f"{ours / theirs:.1f}", f"{ours / limit:.1%}"]
        for name, (theirs, ours) in pairs.items()
    )
    print(format_table([title, "stock", "Precedent", "ratio", "share of peak"], cells), end="\n\n", flush=True)


def main(data: str, tokenizer_name: str = "FacebookAI/xlm-roberta-base") -> None:
    disable_progress_bars()
    tr.logging.set_verbosity_error()
    tr.logging.disable_progress_bar()
    rows, device = read_mlqe_rows(Path(data)), hardware.choose_device()
    peak = hardware.measure_matmul_rate(device, torch.bfloat16, 50)
    name = torch.cuda.get_device_name() if device.type == "cuda" else "CPU"
    print(f"{name}, torch {torch.__version__}: {peak / 1e12:.0f} TFLOP/s in bf16; {len(rows):,} rows", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        encoder, model = Path(directory, "encoder"), Path(directory, "model")
        make_encoder(encoder, tokenizer_name)
        limit = peak / stock.count_operations(encoder, rows)
        training = {
            f"batch {size}, {peer}'s": stock.measure_training_rates(
                encoder, rows.take(TRAINING_STEPS * size), model, size, True
            )
            for peer, size in PEERS_BATCH_SIZES.items()
        }
        print_comparison("Training, rows a second", training, limit / 3)
        ours = statistics.median(stock.measure_precedent_scoring(model, rows)[1] for _ in range(REPEATS))
        scoring = {
            f"batch {size}, {peer}'s": (
                stock.measure_stock_scoring(encoder, rows.take(500 * size), size, torch.bfloat16),
                ours,
            )
            for peer, size in PEERS_BATCH_SIZES.items()
        }
        for size in LARGE_BATCH_SIZES:
            theirs = statistics.median(
                stock.measure_stock_scoring(encoder, rows, size, torch.bfloat16) for _ in range(REPEATS)
            )
            scoring[f"batch {size}"] = (theirs, ours)
        print_comparison("Scoring, rows a second", scoring, limit)


if __name__ == "__main__":
    main(*sys.argv[1:])
