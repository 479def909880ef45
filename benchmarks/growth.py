"""A memory that grows: `growth.py REGS_FOLDER WORK [time|promise]`.

`time` adds 1,000 entries to the rest of the memory, against a rebuild, and leaves both indexes in WORK for recall.py.
`promise` calibrates with a quarter of the memory's documents, and keeps that threshold as more of them arrive.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from qe_data import Memory, iter_rows, read, read_memory, write
from qe_data.io.reading import build_dataset
from qe_models import Estimator
from qe_models.artifacts.metadata import OUT_OF_FOLD
from qe_models.pipeline.acceptance import AcceptancePolicy

data, work = map(Path, sys.argv[1:3])
work.mkdir(parents=True, exist_ok=True)
entries = read_memory(data / "tm.tsv.gz").to_list()
ADDED, ACCEPT, RISK = 1000, 0.4, 0.2


def time_command(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("qe"), *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def time_indexing_in_process(*inputs: Path) -> float:
    start = time.perf_counter()
    Memory.load(inputs, ranked=False).save(work / "timed")
    return time.perf_counter() - start


def measure_indexing_time() -> None:
    old, new, queries = work / "old.tsv", work / "new.tsv", work / "added-sources.jsonl"
    is_new = np.random.default_rng(0).permutation(len(entries)) < ADDED
    write(build_dataset(row for row, chosen in zip(entries, is_new, strict=True) if not chosen), old)
    write(added := build_dataset(row for row, chosen in zip(entries, is_new, strict=True) if chosen), new)
    write(build_dataset({"src": f"{src} hereafter"} for src in added["src"]), queries)
    time_command("index", old, "-o", work / "old")
    time_indexing_in_process(work / "old", new)  # compiles
    rebuild = time_command("index", data / "tm.tsv.gz", "-o", work / "rebuilt")
    growth = min(time_command("index", work / "old", new, "-o", work / "grown") for _ in range(3))
    print(f"As commands: {growth:.2f} s against {rebuild:.2f} s, or {growth / rebuild:.0%}.")
    rebuild, growth = time_indexing_in_process(data / "tm.tsv.gz"), time_indexing_in_process(work / "old", new)
    print(f"Without starting Python: {growth:.2f} s against {rebuild:.2f} s, or {growth / rebuild:.0%}.")


def measure_actual_risk() -> None:
    table = pa.Table.from_pylist(entries)
    docs = np.unique(table["doc"].to_pylist(), return_inverse=True)[1]
    arrival = np.argsort(np.random.default_rng(0).permutation(docs.max() + 1)[docs], kind="stable")
    model, size = work / "model", len(table) // 4
    Memory.build(table.take(arrival[:size])).save(work / "quarter")
    rows = ["--train", data / "train.tsv.gz", "--train_share", 0.5]
    time_command("train", "instant", *rows, "--tm", work / "quarter", "--output_dir", model)
    job = read([data / "dev.tsv.gz", data / "test.tsv.gz"])[:]
    for growth in (0.9, 1, 1.5, 2, 4):
        estimator = Estimator.from_pretrained(model, Memory.build(table.take(arrival[: int(growth * size)])))
        decision = AcceptancePolicy.calibrate(
            iter_rows(model / OUT_OF_FOLD, ()), estimator.metadata.label, ACCEPT, RISK
        )
        accepted = np.array(decision(estimator.score_batch(job, "document")))
        bad = np.array(job["label"])[accepted] > ACCEPT
        print(
            f"x{growth}: {accepted.mean():.1%} accepted; {bad.sum()} of {len(bad)} are bad, {bad.mean():.1%}",
            flush=True,
        )


if "promise" not in sys.argv[3:]:
    measure_indexing_time()
if "time" not in sys.argv[3:]:
    measure_actual_risk()
