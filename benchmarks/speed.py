"""Precedent beside its peers, in one run: `speed.py PART... --data DATA [--peers FOLDER] [--model FOLDER]...`.

DATA holds mlqe-pe and regs-en-fr. Models are ones trained on regs-en-fr. Nothing else should be running.
CTranslate2 is timed if it is installed. `avx2.sh python speed.py ...` holds the libraries to AVX2.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import stock
import torch
from peer_tools import run_peer, run_script
from stock import measure_seconds

from qe_data import Label, Match, Memory, read
from qe_data.io.writing import write
from qe_data.runtime import hardware
from qe_models import correlations
from qe_models.evaluation.tables import format_table

QE = [str(Path(sys.executable).with_name("qe"))]
BASE, CPU = "FacebookAI/xlm-roberta-base", torch.device("cpu")
Measurement = tuple[str, float]


def time_command(*arguments: Any) -> float:
    line = [*QE, *map(str, arguments)]
    return measure_seconds(lambda: subprocess.run(line, check=True, capture_output=True))


def measure_weights(options: argparse.Namespace) -> Iterator[Measurement]:
    """Rows a second, same weights: XLM-R base on MLQE-PE en-de test"""
    rows = read(options.data / "mlqe-pe/en-de/da/test20.ende.df.short.tsv.gz").take(options.rows)
    subset, imported = rows.take(min(300, len(rows))), options.out.with_name("transquest")
    stock.save_as_transquest(options.base, imported)
    yield "stock transformers, fp32, sorted by length", stock.measure_stock_scoring(imported, subset, 16, torch.float32)
    if find_spec("ctranslate2"):
        yield "CTranslate2, int8, the encoder alone", stock.measure_ctranslate2_scoring(imported, rows)
    for name, model in (("a `base` model", options.base), ("the same as TransQuest's checkpoint", imported)):
        precision, rate = stock.measure_precedent_scoring(model, rows)
        yield f"Precedent, {name}, {precision}", rate
    for peer in ("TransQuest", "COMET, unified") if options.peers else ():
        _, _, elapsed = run_peer(peer, options.peers, subset["src"][:], subset["mt"][:])
        yield peer, len(subset) / elapsed
    yield "the hardware's limit in int8", stock.measure_int8_rate() / stock.count_operations(BASE, rows)


def measure_training(options: argparse.Namespace) -> Iterator[Measurement]:
    """Rows a second, training XLM-R base on MLQE-PE en-de in batches of 16"""
    rows = read(options.data / "mlqe-pe/en-de/da/train.ende.df.short.tsv.gz").take(options.rows)
    theirs, ours = stock.measure_training_rates(BASE, rows, options.out.with_name("model"), 16, bf16=False)
    yield "stock Trainer, fp32", theirs
    yield "Precedent, `base`", ours
    precision = hardware.resolve_precision("auto", CPU)
    peak = hardware.measure_matmul_rate(CPU, hardware.HALF_DTYPES.get(precision, torch.float32), 50)
    yield f"the limit in {precision}", peak / (3 * stock.count_operations(BASE, rows))


def measure_race(options: argparse.Namespace) -> Iterator[Measurement]:
    """Seconds to train XLM-R base on 400 rows of MLQE-PE ro-en and score 300 of dev; Precedent until it is as good"""
    train, dev = (
        read(options.data / f"mlqe-pe/ro-en/da/{split}.roen.df.short.tsv.gz").shuffle(0).take(size)
        for split, size in (("train", 400), ("dev", 300))
    )
    plain = {
        name: rows.select_columns(["src", "mt", "label"]).to_list() for name, rows in (("train", train), ("dev", dev))
    }
    options.out.write_text(json.dumps(plain))
    scores, elapsed = run_script(options.peers / "transquest", "train_transquest.py", options.out, options.out.parent)
    goal = correlations(scores, dev["label"][:])["pearson"]
    yield f"TransQuest, 3 epochs: dev r {goal:.3f}", elapsed
    for epochs in range(3, 6):
        metadata = stock.train_precedent(
            BASE, train, dev, options.out.with_name("model"), num_train_epochs=epochs, eval_strategy="no"
        )
        reached = metadata.metrics["dev"]["pearson"]
        yield f"Precedent, {epochs} epochs, with loading and saving: dev r {reached:.3f}", metadata.training["seconds"]
        if reached >= goal:
            break


def measure_job(options: argparse.Namespace) -> Iterator[Measurement]:
    """Rows a second, same job: regs-en-fr test, with retrieval and evidence"""
    path = options.data / "regs-en-fr/test.tsv.gz"
    rows = read(path)[:]
    if options.peers:
        _, _, elapsed = run_peer("COMET, unified", options.peers, rows["src"][:300], rows["mt"][:300])
        yield "COMET, unified, XLM-R base (300 rows)", 300 / elapsed
    for model in options.model:
        yield f"{model.name}, Estimator.score", stock.measure_precedent_scoring(model, read(path))[1]
        yield (
            f"{model.name}, qe score with start-up",
            len(rows["src"]) / time_command("score", model, path, "-o", options.out),
        )


def measure_retrieval(options: argparse.Namespace) -> Iterator[Measurement]:
    """Queries a second, in the regs-en-fr memory"""
    import faiss

    path = options.data / "regs-en-fr/train.tsv.gz"
    rows, memory = read(path)[:], Memory.load(options.model[0] / "memory")
    flat = faiss.IndexFlatIP(700)
    flat.add(vectors := np.random.default_rng(0).random((len(memory), 700), np.float32))
    yield "flat FAISS, 700 dimensions, search alone", 2000 / measure_seconds(lambda: flat.search(vectors[:2000], 1))
    Match(memory)({"src": rows["mt"][:16]})
    yield "Match", len(rows["src"]) / measure_seconds(lambda: Match(memory)(rows))
    for copies in (1, 5):
        count, elapsed = (
            copies * len(rows["src"]),
            time_command("match", *[path] * copies, "--tm", memory.directory, "-o", options.out),
        )
        yield f"qe match with start-up, {count:,} rows", count / elapsed


def measure_labels(options: argparse.Namespace) -> Iterator[Measurement]:
    """Pairs a second: TER on regs-en-fr dev"""
    from sacrebleu.metrics import TER

    from qe_data.text.words import split_words

    rows, ter = read(options.data / "regs-en-fr/dev.tsv.gz")[:], TER()
    mts, refs = ([" ".join(split_words(text)) for text in rows[side]] for side in ("mt", "ref"))
    yield "sacreBLEU, on tokenised text", len(mts) / measure_seconds(lambda: ter.corpus_score(mts, [refs]))
    Label()({"mt": ["a"], "ref": ["b"]})
    yield "Label, on tokenised text", len(mts) / measure_seconds(lambda: Label("none")({"mt": mts, "ref": refs}))
    yield "Label, on raw text", len(mts) / measure_seconds(lambda: Label()(rows))


def measure_service(options: argparse.Namespace) -> Iterator[Measurement]:
    """Rows a second, over HTTP with 16 clients: regs-en-fr train, with the first model"""
    from service_load import measure_under_load, run_server

    path, model = options.data / "regs-en-fr/train.tsv.gz", options.model[0]
    rows = read(path)[:]
    yield (
        "qe score with start-up, 12,000 rows",
        len(rows["src"]) / time_command("score", model, path, "-o", options.out),
    )
    with run_server([*QE, "serve", str(model)]) as port:
        for size, count in ((1, 3000), (20, 12_000)):
            throughput, latencies = measure_under_load(port, rows["src"][:count], rows["mt"][:count], size)
            p50, p99 = np.percentile(latencies, [50, 99]) * 1000
            yield f"qe serve, {size} a request: p50 {p50:.0f} ms, p99 {p99:.0f} ms", throughput


def measure_start(options: argparse.Namespace) -> Iterator[Measurement]:
    """Seconds for a whole command, the median of three; of indexing and training, one run"""
    ten, thousand = options.out.with_name("ten.tsv"), options.out.with_name("thousand.jsonl")
    rows = read(options.data / "regs-en-fr/test.tsv.gz")
    write(rows.take(10), ten)
    write(rows.take(1000).add_column("qe_score", np.random.default_rng(0).random(1000)), thousand)
    commands = {"qe --help": ["--help"], "qe evaluate, 1,000 rows": ["evaluate", thousand]}
    commands |= {
        f"qe score, {model.name}, 10 rows": ["score", model, ten, "-o", options.out] for model in options.model
    }
    for name, arguments in commands.items():
        yield name, statistics.median(time_command(*arguments) for _ in range(3))
    yield (
        "qe index, 202,968 pairs",
        time_command("index", options.data / "regs-en-fr/tm.tsv.gz", "-o", options.out.with_name("index")),
    )
    flags = [
        flag for split in ("train", "dev", "tm") for flag in (f"--{split}", options.data / f"regs-en-fr/{split}.tsv.gz")
    ]
    yield (
        "qe train instant, 12,000 rows, with indexing",
        time_command("train", "instant", *flags, "--output_dir", options.out.with_name("model")),
    )


def main() -> None:
    parts = {
        part.__name__.removeprefix("measure_"): part
        for part in (
            measure_weights,
            measure_training,
            measure_race,
            measure_job,
            measure_retrieval,
            measure_labels,
            measure_service,
            measure_start,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["all", *parts])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--model", type=Path, action="append")
    parser.add_argument("--base", type=Path, help="a model trained with the base recipe and --word_loss 0")
    parser.add_argument("--rows", type=int, default=960, help="for the parts weights and training")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        options.out = Path(directory, "out.jsonl")
        for name in parts if "all" in options.parts else options.parts:
            lines = list(parts[name](options))
            cells = (
                [label, f"{value:.4g}", "" if name == "start" else f"{value / lines[0][1]:.2f}"]
                for label, value in lines
            )
            print(
                format_table([str(parts[name].__doc__), "figure", "ratio to the first"], cells), end="\n\n", flush=True
            )


if __name__ == "__main__":
    main()
