"""Wall-clock speed against an earlier release: `release_speed.py DATA WORK RELEASE_QE [ITEM ...]`.

DATA holds regs-en-fr, and RELEASE_QE is the earlier release's `qe` command. Each side's index and `instant` model stay
in WORK, so an item can be run alone; `train` replaces the models. Nothing else should be running.
"""

import argparse
import json
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from service_load import measure_under_load, run_server

from qe_data import iter_rows

REQUEST_COUNT, WARM_UP_REQUEST_COUNT, START_UP_REPEATS = 2000, 1000, 5
# German given for French: the word lists leave doubt, so the language identifier loads.
FOREIGN_ROW = "Restart the application to apply these settings.\tStarten Sie die Anwendung neu, um das zu übernehmen.\n"

Timing = tuple[str, float]  # a title, and seconds


@dataclass(frozen=True)
class Version:
    command: list[str]
    directory: Path
    data: Path

    def time_command(self, *arguments: object) -> float:
        start = time.perf_counter()
        subprocess.run([*self.command, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    def time_job(self, *arguments: object) -> float:
        """Return the seconds that a command takes on 12,000 rows."""
        return self.time_command(*arguments, self.data / "train.tsv.gz", "-o", self.directory / "output.jsonl")

    def write_small_job(self, extra_line: str = "") -> str:
        rows = list(iter_rows(self.data / "dev.tsv.gz"))[:10]
        text = "".join(f"{row['src']}\t{row['mt']}\n" for row in rows)
        (path := self.directory / "small.tsv").write_text(f"src\tmt\n{text}{extra_line}", encoding="utf-8")
        return f"en-fr={path}"

    def prepare_index(self) -> Path:
        """Return the index, once the code that scoring needs is compiled."""
        if not (path := self.directory / "index").exists():
            self.time_command("index", self.data / "tm.tsv.gz", "-o", path)
        self.time_command(
            "score", "starter", self.write_small_job(), "--tm", path, "-o", self.directory / "output.jsonl"
        )
        return path

    def train_model(self) -> float:
        shutil.rmtree(path := self.directory / "model", ignore_errors=True)
        splits = (flag for split in ("train", "dev") for flag in (f"--{split}", self.data / f"{split}.tsv.gz"))
        return self.time_command("train", "instant", *splits, "--tm", self.directory / "index", "--output_dir", path)

    def prepare_model(self) -> Path:
        if not (path := self.directory / "model").exists():
            self.train_model()
        return path


def time_training(version: Version) -> Iterator[Timing]:
    yield "qe train instant", version.train_model()
    metrics = json.loads((version.directory / "model/precedent.json").read_bytes())["metrics"]
    print(f"({version.directory.name}: dev r {metrics['dev']['pearson']:.4f})")


def time_scoring(version: Version) -> Iterator[Timing]:
    yield "qe score instant, 12,000 rows", version.time_job("score", version.prepare_model())
    yield "qe score starter, 12,000 rows", version.time_job("score", "--tm", version.directory / "index", "starter")


def time_checking(version: Version) -> Iterator[Timing]:
    yield "qe check --tm, 12,000 rows", version.time_job("check", "--tm", version.directory / "index")


def time_rules(version: Version) -> Iterator[Timing]:
    yield "qe check, rules alone, 12,000 rows", version.time_job("check")
    for title, line in (("ten rows", ""), ("and one in another language", FOREIGN_ROW)):
        job = version.write_small_job(line)
        seconds = statistics.median(version.time_command("check", job) for _ in range(START_UP_REPEATS))
        yield f"qe check, rules alone, {title}", seconds


def time_service(version: Version) -> Iterator[Timing]:
    rows = list(iter_rows(version.data / "train.tsv.gz"))
    sources, mts = ([row[side] for row in rows] for side in ("src", "mt"))
    with run_server([*version.command, "serve", str(version.prepare_model())]) as port:
        measure_under_load(port, sources[-WARM_UP_REQUEST_COUNT:], mts[-WARM_UP_REQUEST_COUNT:], 1)
        rate, _ = measure_under_load(port, sources[:REQUEST_COUNT], mts[:REQUEST_COUNT], 1)
    yield f"qe serve, {REQUEST_COUNT:,} requests of one segment, 16 clients", REQUEST_COUNT / rate


ITEMS: dict[str, Callable[[Version], Iterator[Timing]]] = {
    "train": time_training,
    "score": time_scoring,
    "check": time_checking,
    "rules": time_rules,
    "serve": time_service,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("release_qe", type=shlex.split)
    parser.add_argument("items", nargs="*", choices=ITEMS, help="Unset, all.")
    arguments = parser.parse_args()
    commands = {"release": arguments.release_qe, "current": [str(Path(sys.executable).with_name("qe"))]}
    versions = [Version(line, arguments.work / name, arguments.data / "regs-en-fr") for name, line in commands.items()]
    for version in versions:
        version.directory.mkdir(parents=True, exist_ok=True)
        version.prepare_index()
    for item in arguments.items or ITEMS:
        for (title, before), (_, after) in zip(*(list(ITEMS[item](version)) for version in versions), strict=True):
            print(f"{title}: {before:.2f} s in the release, {after:.2f} s now, {before / after:.2f}x", flush=True)


if __name__ == "__main__":
    main()
