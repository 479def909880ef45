"""Planted errors that the checks find, and false alarms: `planted_errors.py DATA dev|test [REGS_INDEX] [MODEL]`.

An error counts as found if its row gets a flag, and the same row had none before. With MODEL, errors are also planted
in the segments that it accepts.
"""

import random
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
from held_out import split_libreoffice
from planting import INJECTORS

from qe_data import Memory, iter_rows, score_batch
from qe_data.augmentation.corruptions import inject_error
from qe_data.checks.checker import Checker
from qe_data.io.columns import Batch
from qe_models.evaluation.tables import format_table
from qe_models.pipeline.score_options import ScoreOptions
from qe_models.pipeline.scorer import Scorer

data, split = Path(sys.argv[1]), sys.argv[2]


def build_batch(rows: list[dict], column: str) -> Batch:
    return {"src": [row["src"] for row in rows], "mt": [row[column] for row in rows]}


def plant_errors(batch: Batch, language: str, kind: str) -> Batch:
    generator = random.Random(kind)
    rows = [{"src": src, "mt": mt} for src, mt in zip(batch["src"], batch["mt"], strict=True)]
    injected = (inject_error(INJECTORS[language][kind], row, rows, generator) for row in rows)
    return build_batch([row for row in injected if row][:400], "mt")


def select_rows(batch: Batch, mask: list[bool]) -> Batch:
    return {
        name: [value for value, is_chosen in zip(values, mask, strict=True) if is_chosen]
        for name, values in batch.items()
    }


def report_false_alarms(name: str, checker: Checker, batch: Batch) -> Batch:
    """Print the share of rows that are flagged, and return the others."""
    flags = checker(batch)["qe_flags"]
    kinds = Counter(kind for row_flags in flags for kind in row_flags).most_common(7)
    print(
        f"{name}: {np.mean(list(map(bool, flags))):.1%} of {len(flags)} flagged;",
        ", ".join(f"{kind} {count}" for kind, count in kinds),
    )
    return select_rows(batch, [not row_flags for row_flags in flags])


regs = list(iter_rows(data / f"regs-en-fr/{split}.tsv.gz"))
checker = Checker(memory=Memory.load(sys.argv[3] if len(sys.argv) > 3 else data / "regs-en-fr/tm.tsv.gz"))
good = [row for row in regs if row["label"] <= 0.25]
sets = {
    "regs references": ("fr", checker, build_batch(regs, "ref")),
    "regs MT, TER to 0.25": ("fr", checker, build_batch(good, "mt")),
}
for language in ("fr", "de"):
    memory, held_out = split_libreoffice(data, language)
    sets[f"LibreOffice {language}"] = (language, Checker(memory=memory), build_batch(held_out[split], "tgt"))
recalls: dict[str, dict[str, tuple[float, int]]] = {}
for name, (language, set_checker, batch) in sets.items():
    clean = report_false_alarms(name, set_checker, batch)
    flags = {kind: set_checker(plant_errors(clean, language, kind))["qe_flags"] for kind in INJECTORS[language]}
    recalls[name] = {kind: (np.mean(list(map(bool, values))), len(values)) for kind, values in flags.items()}
for language in ("de", "fr"):  # its documents in two halves, each the other's memory
    rows = list({row["src"]: row for row in iter_rows(f"en-{language}={data}/dgt-sample", ("src", "tgt"))}.values())
    docs = sorted({row["doc"] for row in rows})[split == "test" :: 2]
    memory = Memory.build(pa.Table.from_pylist([row for row in rows if row["doc"] not in docs]))
    report_false_alarms(
        f"DGT {language}", Checker(memory=memory), build_batch([row for row in rows if row["doc"] in docs], "tgt")
    )
cells = [
    [kind, *(f"{values[kind][0]:.0%} of {values[kind][1]}" for values in recalls.values())] for kind in INJECTORS["fr"]
]
means = [f"{np.mean([share for share, _ in values.values()]):.0%}" for values in recalls.values()]
print(format_table(["found", *recalls], [*cells, ["mean", *means]]))

if len(sys.argv) > 4:
    scorer, batch = Scorer.load(ScoreOptions(sys.argv[4], accept=0.3)), build_batch(regs, "mt")
    plan = scorer.plan_job(batch)
    scored = score_batch(plan, batch)
    assert scorer.policy
    by_score = scorer.policy(scored | {"qe_flags": [[]] * len(regs)})
    accepted = select_rows(batch, scored["qe_accept"])
    passed = {kind: score_batch(plan, plant_errors(accepted, "fr", kind))["qe_accept"] for kind in INJECTORS["fr"]}
    print(f"Accepted: {len(accepted['src'])} of the {sum(by_score)} that the score alone accepts.")
    print(
        f"Planted and still accepted: {sum(map(sum, passed.values()))} of {sum(map(len, passed.values()))};",
        {kind: sum(values) for kind, values in passed.items()},
    )
