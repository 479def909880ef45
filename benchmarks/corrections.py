"""What `qe fix starter` does to real MT, human translations and planted errors: `corrections.py DATA dev|test`.

Post-edit sets report the mean change in TER with a paired bootstrap interval. Planted errors are synthetic.
"""

import argparse
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from held_out import split_libreoffice
from planting import INJECTORS, replace_pattern

from qe_data import Memory, iter_rows, plan_job, score_batch
from qe_data.augmentation.corruptions import inject_error
from qe_data.io.columns import Batch, Row
from qe_data.text.ter import compute_ter
from qe_data.text.words import compute_source_key, split_words
from qe_models import Estimator
from qe_models.corrections.corrector import Corrector

ONE_WORD_INJECTORS = {
    "numbers": replace_pattern(r"(?<![\w.,])([1-9])(\d*)\b", r"\g<1>7\2"),
    **{kind: injector for kind, injector in INJECTORS["fr"].items() if kind not in ("omissions", "additions")},
}


def run_pipeline(memory: Memory, rows: Sequence[Row], corrects: bool = True) -> Batch:
    estimator = Estimator.from_pretrained("starter", memory, allow_unfamiliar=True)
    batch = {name: [row[name] for row in rows] for name in ("src", "mt")}
    plan = plan_job(batch, estimator.checker, estimator)
    return score_batch(replace(plan, corrector=Corrector() if corrects else None), batch)


def report_edit_rates(name: str, memory: Memory, rows: Sequence[Row]) -> None:
    results = run_pipeline(memory, rows)
    before, after = (
        np.array(
            [compute_ter(split_words(text), split_words(row["ref"]))[0] for row, text in zip(rows, texts, strict=True)]
        )
        for texts in (
            [row["mt"] for row in rows],
            [text or row["mt"] for row, text in zip(rows, results["qe_suggestion"], strict=True)],
        )
    )
    changes, origins = after - before, np.array([origin or "" for origin in results["qe_suggestion_origin"]])
    low, high = np.quantile(np.random.default_rng(0).choice(changes, (1000, len(rows))).mean(1), [0.025, 0.975])
    changed_count = (origins != "").sum()
    print(
        f"{name}: {len(rows)} rows; TER {before.mean():.4f} -> {after.mean():.4f}, by {changes.mean():+.4f} "
        f"[{low:+.4f}, {high:+.4f}]; changed {changed_count} ({changed_count / len(rows):.1%}), "
        f"of which better {(changes < 0).sum()} and worse {(changes > 0).sum()}"
    )
    for origin, count in Counter(filter(None, origins.tolist())).items():
        print(f"  {origin}: {count}, worse {(changes[origins == origin] > 0).sum()}", flush=True)


def as_human_rows(rows: Sequence[Row], column: str) -> list[Row]:
    return [{"src": row["src"], "mt": row[column], "ref": row[column]} for row in rows]


def report_planted_errors(memory: Memory, rows: Sequence[Row], count: int) -> None:
    shares = []
    for kind, injector in ONE_WORD_INJECTORS.items():
        generator = random.Random(kind)
        planted = [
            row | {"mt": changed["mt"]} for row in rows if (changed := inject_error(injector, row, rows, generator))
        ][:count]
        suggestions = run_pipeline(memory, planted)["qe_suggestion"]
        shares.append(np.mean([text == row["ref"] for row, text in zip(planted, suggestions, strict=True)]))
        print(f"planted {kind}: {shares[-1]:.0%} of {len(planted)} undone exactly", flush=True)
    print(f"planted, mean of kinds: {np.mean(shares):.1%}")


def report_speed(memory: Memory, rows: Sequence[Row]) -> None:
    run_pipeline(memory, rows)  # warms the caches
    for name, corrects in (("score", False), ("fix", True)):
        start = time.process_time()
        run_pipeline(memory, rows, corrects)
        print(f"{name}: {len(rows) / (time.process_time() - start):.0f} rows a CPU-second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("split", choices=["dev", "test"])
    parser.add_argument("--regs_index", help="An index of the regulations' memory, to save building it.")
    parser.add_argument("--rows", type=int, default=10_000, help="The number of rows of each set, at most.")
    parser.add_argument("--sets", default="regs,human,planted,it,matos,libreoffice,speed")
    options = parser.parse_args()
    data, split, limit, sets = options.data, options.split, options.rows, options.sets.split(",")
    regs_memory = Memory.load(options.regs_index or data / "regs-en-fr/tm.tsv.gz")
    regs = list(iter_rows(data / f"regs-en-fr/{split}.tsv.gz"))
    if "regs" in sets:
        report_edit_rates("regs MT", regs_memory, regs[:limit])
    if "human" in sets:
        report_edit_rates("regs human", regs_memory, as_human_rows(regs[-limit:], "ref"))
    if "planted" in sets:
        report_planted_errors(regs_memory, as_human_rows(regs, "ref"), limit // 10)
    if "it" in sets:
        entries = [{"src": row["src"], "tgt": row["ref"]} for row in iter_rows(data / "wmt18-it-en-de/train/train")]
        rows = list(iter_rows(data / f"wmt18-it-en-de/{split}/{split}"))
        report_edit_rates("WMT18 IT", Memory.build(pa.Table.from_pylist(entries)), rows[:limit])
    if "matos" in sets:  # it has no splits, so its documents are halved
        rows = list(iter_rows(data / "matos-en-fr/post-edits.jsonl.gz"))
        rows = [row for row in rows if compute_source_key(row["doc"]) % 2 == (split == "test")]
        report_edit_rates("MaTOS", Memory.load(data / "matos-en-fr/tm.jsonl.gz"), rows[:limit])
    if "libreoffice" in sets:
        memory, held_out = split_libreoffice(data, "fr")
        report_edit_rates("LibreOffice French, human", memory, as_human_rows(held_out[split][:limit], "tgt"))
    if "speed" in sets:
        report_speed(regs_memory, regs[: limit // 2])
