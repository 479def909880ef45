"""`qe filter --cluster` as the corpus grows: `cluster.py DATA WORK WORKERS [PAIRS ...]`. It needs Linux.

Each synthetic pair is a paragraph of LibreOffice's French help with its own line number on both sides, so that no two
are equal. One in 50 has the next paragraph's translation. The sizes default to 0.2, 1 and 5 million pairs.
"""

import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from qe_data import iter_rows

MISALIGNED_PERIOD = 50


def write_corpus(pairs: list[list[str]], size: int, paths: list[Path]) -> None:
    with paths[0].open("w", encoding="utf-8") as sources, paths[1].open("w", encoding="utf-8") as targets:
        for index in range(size):
            target_index = index + (index % MISALIGNED_PERIOD == 0)
            sources.write(f"{index} {pairs[index % len(pairs)][0]}\n")
            targets.write(f"{index} {pairs[target_index % len(pairs)][1]}\n")


def measure_processes(arguments: list[object], work: Path) -> str:
    """Run a command, and sample the CPU time and the resident size of each of its processes, and the size of `work`."""
    start = time.perf_counter()
    command = psutil.Popen(list(map(str, arguments)))
    cpu_seconds, peak_bytes, disk_bytes = dict[int, float](), dict[int, int](), 0
    while command.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for process in (command, *command.children(recursive=True)):
                cpu_seconds[process.pid] = sum(process.cpu_times()[:2])
                peak_bytes[process.pid] = max(peak_bytes.get(process.pid, 0), process.memory_info().rss)
        with suppress(FileNotFoundError):
            disk_bytes = max(disk_bytes, sum(path.stat().st_size for path in work.rglob("*")))
        time.sleep(1)
    if command.returncode:
        sys.exit(command.returncode)
    return (
        f"{time.perf_counter() - start:.0f} s. Command: {cpu_seconds.pop(command.pid):.0f} CPU s, "
        f"{peak_bytes.pop(command.pid) / 1e6:.0f} MB. Workers: {sum(cpu_seconds.values()):.0f} CPU s in all, "
        f"{max(peak_bytes.values()) / 1e6:.0f} MB each. Disk: {disk_bytes / 1e6:.0f} MB."
    )


def main() -> None:
    data, work, worker_count = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
    work.mkdir(parents=True, exist_ok=True)
    rows = iter_rows(data / "libreoffice-help/en-fr.tsv.gz", ("src", "tgt"))
    pairs = [[" ".join(row[side].splitlines()) for side in ("src", "tgt")] for row in rows]
    corpus = [work / "corpus.en", work / "corpus.fr"]
    for size in map(int, sys.argv[4:] or (200_000, 1_000_000, 5_000_000)):
        write_corpus(pairs, size, corpus)
        for path in work.glob("clean.*"):
            path.unlink()
        flags = ["-o", work / "clean", "--cluster", worker_count]
        figures = measure_processes([Path(sys.executable).with_name("qe"), "filter", *corpus, *flags], work)
        print(f"{size:,} pairs, {sum(path.stat().st_size for path in corpus) / 1e6:.0f} MB: {figures}", flush=True)


if __name__ == "__main__":
    main()
