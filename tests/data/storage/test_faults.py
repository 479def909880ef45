"""Kills, full disks and runs that meet. QE_KILLS sets how often each command is killed."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from command_process import CommandProcess

from qe_data.storage.scratch import open_scratch_directory

from running import run_python

KILLS = int(os.environ.get("QE_KILLS", 2))
TIMED = ("precedent.json", ".log")  # these differ from run to run


@pytest.fixture
def jobs(sample, tiny, instant, tmp_path, monkeypatch):
    """Each command as a function of its input. All write into `out`."""
    monkeypatch.chdir(tmp_path)
    Path("plan.yaml").write_text("recipe: linear")
    Path("dev.tsv").write_text("".join(sample.test.read_text("utf-8").splitlines(keepends=True)[:31]), "utf-8")
    training = ["--dev", "dev.tsv", "--train_share", 0.2, "--tm", sample.tm, "--output_dir", "out/result"]
    return {
        "train": lambda rows: ["train", "instant", "--train", rows, *training],
        "encoder": lambda rows: [
            "train",
            *tiny.flags,
            "--train",
            rows,
            *training,
            "--eval_steps",
            10,
            "--calibration_share",
            0,
        ],
        "study": lambda rows: ["study", "plan.yaml", "--train", rows, *training],
        "index": lambda rows: ["index", rows, "-o", "out/result", "--overwrite"],
        "label": lambda rows: ["label", rows, "--dev_size", 40, "-o", "out/result.jsonl"],
        "augment": lambda rows: ["augment", rows, "--methods", "rs,rd,sms", "-o", "out/result.parquet"],
        "score": lambda rows: ["score", instant, rows, "-o", "out/result.tsv"],
    }


def read_files():
    """All that lies in `out`, working files too."""
    paths = [path for path in Path("out").rglob("*") if path.is_file() and not path.name.endswith(TIMED)]
    return {path.relative_to("out"): content for path in paths if (content := path.read_bytes())}


def read_results():
    """What a user would take for a result. A study's own are its tables."""
    contents = {
        path: content for path, content in read_files().items() if ".qe-" not in str(path) and ".work" not in str(path)
    }
    return {path: content for path, content in contents.items() if path.name == "results.md"} or contents


@pytest.mark.parametrize(
    "name",
    ["train", "index", "label", "augment", "score"]
    + [pytest.param(name, marks=pytest.mark.slow) for name in ("encoder", "study")],
)
def test_output_is_atomic_under_sigkill(jobs, sample, name):
    CommandProcess(*jobs[name](sample.dev)).wait()
    earlier = read_results()
    Path("out").rename("earlier")
    start = time.perf_counter()
    CommandProcess(*jobs[name](sample.train)).wait()
    seconds, new, expected_files = time.perf_counter() - start, read_results(), read_files()
    assert new != earlier
    generator, killed = random.Random(name), 0
    for attempt in range(KILLS if name != "study" else -(-KILLS // 2)):
        subprocess.run("rm -r out && cp -r earlier out", shell=True, check=True)
        delay = seconds * generator.random() if attempt else seconds / 20
        killed += CommandProcess(*jobs[name](sample.train)).kill_after(delay)
        with open_scratch_directory(Path("out/result")):  # as any later command does, it puts back what was set aside
            left = read_results()
        assert left in (earlier, new) or (
            name == "label" and any(left.items() < result.items() for result in (earlier, new))
        )
        CommandProcess(*jobs[name](sample.train)).wait()
        assert read_files() == expected_files
    print(f"{name}: killed {killed} times")
    assert killed


@pytest.mark.parametrize("name", ["train", "encoder", "index", "label", "augment", "score"])
def test_full_disk_reports_one_error_and_keeps_previous_result(jobs, sample, name):
    CommandProcess(*jobs[name](sample.dev)).wait()
    earlier = read_results()
    largest = max(map(len, earlier.values()))
    for cap in (4000, largest - 1):
        printed = CommandProcess(*jobs[name](sample.train), FSIZE=cap).wait(status=1)
        assert printed.count("error:") == 1 and "free some space" in printed and read_results() == earlier


def test_backup_is_restored_after_kill_between_renames(qe, sample):
    qe("index", sample.dev, "-o", "out/index")
    earlier = read_files()
    code = (
        "import os, pathlib, sys, qe_recipes.cli as cli; rename = pathlib.Path.rename;"
        "pathlib.Path.rename = lambda *paths: (rename(*paths), os.kill(os.getpid(), 9)); cli.main(sys.argv[1:])"
    )
    done = run_python("-c", code, "index", sample.train, "-o", "out/index", "--overwrite", check=False)
    assert done.returncode == -signal.SIGKILL and not Path("out/index").exists()
    qe("match", sample.test, "--tm", "out/index", "-o", "out/matched.tsv")
    Path("out/matched.tsv").unlink()
    assert read_files() == earlier


def test_concurrent_runs_equal_sequential_runs(jobs, sample):
    commands = [jobs[name](sample.train) for name in ("train", "label", "augment", "score", "score")]
    for command in commands:
        CommandProcess(*command).wait()
    alone = read_files()
    Path("out").rename("alone")
    for running in [CommandProcess(*command) for command in commands]:
        running.wait()
    assert read_files() == alone
