"""The starter on domains that it never saw: `measure.py DATA WORK [domains|curve]`, with the WORK of build.py."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from corpora import CORPORA, load_labelled_rows
from datasets import Dataset
from evidence import METADATA

from qe_data import Memory, read
from qe_data.memory.familiarity import detect_domain_mismatches
from qe_models import Estimator
from qe_models.artifacts.locating import STARTER_DIRECTORY
from qe_models.artifacts.metadata import ModelMetadata
from qe_models.predictors.trees import TreePredictor
from qe_models.training import fit_trees
from qe_models.training.data import read_training_data
from qe_models.training.preparation import TrainingRows, format_evidence_as_arrays, look_up_rows
from qe_models.training.recipe import Recipe

data, work = map(Path, sys.argv[1:3])
REGS, WMT18 = data / "regs-en-fr", data / "wmt18-it-en-de"
ROWS, SIZES, SEEDS = 1000, (100, 300, 1000), (1, 2, 3)


def build_starter_without(domain: str) -> Path:
    if not (directory := work / f"without-{domain}").exists():
        subprocess.run(
            [sys.executable, Path(__file__).with_name("build.py"), data, work, directory, domain], check=True
        )
    return directory


def build_index(path: Path) -> Path:
    if not (directory := work / f"{path.parent.name}-{path.name}.index").exists():
        Memory.load(path).save(directory)
    return directory


def report(name: str, model: Path, rows: Dataset, memory: Memory) -> None:
    batch = rows.select_columns(["src", "mt"])[:]
    scores = Estimator.from_pretrained(model, memory).score_batch(batch, "source")["qe_score"]
    labels, unfamiliar = rows["label"][:], np.mean([bool(cause) for cause in detect_domain_mismatches(batch, memory)])
    print(
        f"| {name} | {len(memory):,} | {len(rows):,} | {np.corrcoef(scores, labels)[0, 1]:.3f} "
        f"| {np.mean(scores):.2f} | {np.mean(labels):.2f} | {unfamiliar:.0%} |",
        flush=True,
    )


def measure_domains() -> None:
    print("| rows | memory | n | r | mean score | mean label | unfamiliar |")
    test, full_memory = read(REGS / "test.tsv.gz"), Memory.load(build_index(REGS / "tm.tsv.gz"))
    report("regs-en-fr test", build_starter_without("law"), test, full_memory)
    for size in (10_000, 1000):
        part = full_memory.texts.take(np.random.default_rng(0).choice(len(full_memory), size, False))
        report("regs-en-fr test", build_starter_without("law"), test, Memory.build(part))
    report(
        "WMT18 IT test", STARTER_DIRECTORY, read(WMT18 / "test/test"), Memory.load(build_index(WMT18 / "train/train"))
    )
    report("WMT18 IT dev", STARTER_DIRECTORY, read(WMT18 / "dev/dev"), Memory.load(build_index(WMT18 / "train/train")))
    for name, corpus in CORPORA.items():
        if corpus.domain != "law":
            rows = load_labelled_rows(name, data, work).shuffle(1).take(ROWS)
            report(name, build_starter_without(corpus.domain), rows, Memory.load(data / corpus.memory))


def measure_learning_curve(name: str, starter: Path, train: Path, dev: Path, test: Path, memory: Path) -> None:
    """As `qe train instant --calibration_share 0 --past_edits false`, but the test rows are looked up only once."""
    test_rows = format_evidence_as_arrays(look_up_rows(read(test), METADATA, Memory.load(build_index(memory))))[:]

    def compute_pearson(trees: TreePredictor) -> float:
        return np.corrcoef(trees(test_rows).scores.clip(0, 1), test_rows["label"])[0, 1]

    def train_trees(size: int, seed: int, base: TreePredictor | None) -> TreePredictor:
        with tempfile.TemporaryDirectory() as directory:
            files = {"train": train, "dev": dev, "tm": build_index(memory), "output_dir": directory}
            settings = {"architecture": "trees", "train_share": size / total, "seed": seed, "calibration_share": 0}
            settings["past_edits"] = False
            recipe = Recipe.from_dict({key: str(value) for key, value in files.items()} | settings)
            rows = TrainingRows(recipe, read_training_data(recipe, Path(directory)), Path(directory))
            return TreePredictor.load(Path(directory), fit_trees.fit(rows, METADATA, Path(directory), base))

    base, total = TreePredictor.load(starter, ModelMetadata.read(starter)), len(read(train))
    print(f"{name}: the starter has r = {compute_pearson(base):.3f}")
    for size in SIZES:
        for title, start in (("rows from nothing", None), ("rows on the starter", base)):
            correlations = [compute_pearson(train_trees(size, seed, start)) for seed in SEEDS]
            print(
                f"{size} {title}: {np.mean(correlations):.3f} ({min(correlations):.3f} to {max(correlations):.3f})",
                flush=True,
            )


if "curve" not in sys.argv[3:]:
    measure_domains()
if "domains" not in sys.argv[3:]:
    measure_learning_curve(
        "regs-en-fr",
        build_starter_without("law"),
        *(REGS / f"{name}.tsv.gz" for name in ("train", "dev", "test", "tm")),
    )
    measure_learning_curve(
        "WMT18 IT", STARTER_DIRECTORY, *(WMT18 / name / name for name in ("train", "dev", "test", "train"))
    )
