"""Time and memory as the input grows: `scale.py DATA FOLDER index|score|others`. The large inputs are synthetic.

`index [PAIRS ...]` builds memories of these sizes, or of 1 and 10 million pairs, and then adds 2,000 pairs to each.
They hold regs-en-fr's entries, and then halves of two entries joined. 10 million need 40 GB of disk.
`score` scores 100,000 and a million short rows with a model of the demo's sample.
`others` gives the remaining commands 100 and 200,000 rows spliced from LibreOffice's help. It needs Linux.
"""

import random
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import psutil

from qe_data import iter_rows, write
from qe_data.io.reading import build_dataset
from qe_data.labels import synthetic

data, directory, part = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
directory.mkdir(parents=True, exist_ok=True)
random.seed(0)


def get_child_cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure_command(title: str, *arguments: Any) -> None:
    """Pages of mapped files count as resident, though the system takes them back at will, so both peaks are given."""
    start, cpu_start, resident, private = time.perf_counter(), get_child_cpu_seconds(), 0, 0
    child = psutil.Popen([Path(sys.executable).with_name("qe"), *map(str, arguments)], stdout=subprocess.DEVNULL)
    while child.poll() is None:
        memory_info = child.memory_info()
        resident, private = max(resident, memory_info.rss), max(private, memory_info.rss - memory_info.shared)
        time.sleep(0.05)
    if child.returncode:
        sys.exit(child.returncode)
    print(
        f"{title}: {time.perf_counter() - start:.1f} s, {get_child_cpu_seconds() - cpu_start:.1f} CPU s, "
        f"{resident / 1e9:.2f} GB, {private / 1e9:.2f} GB without mapped files",
        flush=True,
    )


def splice_texts(one: str, other: str) -> str:
    first, second = one.split(), other.split()
    return " ".join(first[: len(first) // 2 + 1] + second[len(second) // 2 + 1 :])


if part == "index":
    pairs = list(iter_rows(data / "regs-en-fr/tm.tsv.gz", ("src", "tgt")))
    for size in map(int, sys.argv[4:] or (1_000_000, 10_000_000)):
        with (path := directory / f"tm-{size}.tsv").open("w", encoding="utf-8") as file:
            print("src\ttgt", file=file)
            for pair in pairs[:size]:
                print(pair["src"], pair["tgt"], sep="\t", file=file)
            for _ in range(size - len(pairs)):
                one, other = random.choices(pairs, k=2)
                print(*(splice_texts(one[side], other[side]) for side in ("src", "tgt")), sep="\t", file=file)
        measure_command(f"qe index, {size:,} pairs", "index", path, "-o", index := directory / f"index-{size}")
        print(f"{sum(path.stat().st_size for path in index.rglob('*')) / 1e9:.2f} GB on disk")
        rows = data / "regs-en-fr/train.tsv.gz"
        measure_command("qe match, 12,000 rows", "match", rows, "--tm", index, "-o", directory / "out.jsonl")
        dev = iter_rows(data / "regs-en-fr/dev.tsv.gz", ("src", "ref"))
        write(build_dataset({"src": row["src"], "tgt": row["ref"]} for row in dev), new := directory / "new.tsv")
        measure_command("qe index, adding 2,000 pairs", "index", index, new, "-o", grown := directory / "grown")
        shutil.rmtree(grown)
elif part == "others":
    pairs = list(iter_rows(data / "libreoffice-help/en-fr.tsv.gz", ("src", "tgt")))
    for size in (100, 200_000):
        rows = []
        for one, other in zip(random.choices(pairs, k=size), random.choices(pairs, k=size), strict=True):
            src, ref, label = (
                splice_texts(one["src"], other["src"]),
                splice_texts(one["tgt"], other["tgt"]),
                random.random(),
            )
            rows.append({"src": src, "mt": one["tgt"], "ref": ref, "ter": label, "qe_score": random.gauss(label, 0.3)})
        write(build_dataset(rows), path := directory / "rows.tsv")
        for title, *arguments in (
            ["convert, TSV to JSONL", path, "-o", directory / "rows.jsonl"],
            ["convert, TSV to xlsx", path, "-o", directory / "rows.xlsx"],
            ["convert, xlsx to Parquet", directory / "rows.xlsx", "-o", directory / "rows.parquet"],
            ["label", path, "-o", directory / "out.jsonl"],
            ["augment, rs, rd and sms", path, "--methods", "rs,rd,sms", "-o", directory / "out.jsonl"],
            ["evaluate", path],
            ["report", path, "--higher_is_better", "false", "-o", directory / "out.html"],
        ):
            measure_command(f"qe {title}, {size:,} rows", title.split(",")[0], *arguments)
else:
    synthetic.write_sample(directory)
    files = [flag for name in ("train", "tm") for flag in (f"--{name}", directory / f"{name}.tsv")]
    measure_command("qe train", "train", "instant", *files, "--output_dir", directory / "model")
    rows = synthetic.generate_rows(1000)
    for size in (100_000, 1_000_000):
        with (path := directory / "rows.tsv").open("w", encoding="utf-8") as file:
            print("src\tmt", file=file)
            for number, row in enumerate(random.choices(rows, k=size)):
                print(f"{number} {row['src']}\t{number} {row['mt']}", file=file)
        measure_command(f"qe score, {size:,} rows", "score", directory / "model", path, "-o", directory / "out.jsonl")
