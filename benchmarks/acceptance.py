"""Whether the promise of `--accept` holds: `acceptance.py MODEL [--accept X] [--risk R] [--replay LABELLED]`.

By default it splits the model's out-of-fold scores by document. Half of them calibrate, and jobs of each kind come from
the other half. The promise is about the long run, so a split fails if it breaks it on all rows of the job's kind.

`--replay` instead removes some documents of a labelled file from the model's memory, and sends their rows through the
pipeline as jobs of 1, 10 and 1,000 rows, and through the service.
"""

import argparse
import random
import shutil
import tempfile
from collections import Counter
from itertools import batched
from pathlib import Path

import numpy as np
from fastapi.testclient import TestClient

from qe_data import Memory, iter_rows
from qe_data.io.columns import Row
from qe_data.io.tables import RowTable
from qe_models.artifacts.metadata import MEMORY, OUT_OF_FOLD, ModelMetadata
from qe_models.pipeline.acceptance import MATCH_BAND_EDGES, AcceptancePolicy, Calibration
from qe_models.pipeline.reloading import ReloadingScorer
from qe_models.pipeline.score_options import ScoreOptions
from qe_models.pipeline.scorer import Scorer
from qe_models.workflow.server import Limits, create_app

JOB_SIZES = (1000, 10, 1)
MAX_REMOVED_SHARE = 0.04  # of the memory's entries; the calibration applies only while most of them remain
POOR_MATCH = 0.7


def measure_policy(policy: AcceptancePolicy, rows: Calibration) -> tuple[float, float]:
    """Return the share of `rows` that `policy` accepts, and the share of those that are bad."""
    is_accepted = ~rows.is_flagged & policy.is_within_threshold(rows.scores, rows.match_scores)
    return is_accepted.mean(), np.mean(rows.labels[is_accepted] > policy.accept) if is_accepted.any() else 0.0


def report_splits(model: Path, accept: float, risk: float, split_count: int) -> None:
    rows = list(iter_rows(model / OUT_OF_FOLD, ()))
    known, new = (
        Calibration.from_rows([row for row in rows if row["hidden"] == hidden] or rows)
        for hidden in ("source", "document")
    )
    jobs = {
        "Documents partly in the memory": known,
        "New documents": new,
        "New documents, matches under 50%": new.select(new.match_scores < 0.5),
        "New documents, matches under 70%": new.select(new.match_scores < POOR_MATCH),
        "New documents, matches from 70%": new.select(new.match_scores >= POOR_MATCH),
    }
    scale, groups = ModelMetadata.read(model).label, np.unique(new.groups)
    splits = [groups[np.random.default_rng(seed).random(len(groups)) < 0.5] for seed in range(split_count)]
    print("| thresholds | job | accepted | of those, bad | splits that fail |\n|---|---|---|---|---|")
    for title, band_edges in (("One", ()), ("By band", MATCH_BAND_EDGES)):
        unfitted = AcceptancePolicy(scale, accept, risk, band_edges=band_edges)
        policies = [unfitted.fit_thresholds(new.select(np.isin(new.groups, split))) for split in splits]
        for name, job in jobs.items():
            held_out = [job.select(~np.isin(job.groups, split)) for split in splits]
            accepted_shares, risks = np.array(list(map(measure_policy, policies, held_out, strict=True))).T
            mean_risk = accepted_shares @ risks / max(accepted_shares.sum(), 1e-12)
            failure_rate = np.mean([measure_policy(policy, job)[1] > risk for policy in policies])
            print(f"| {title} | {name} | {accepted_shares.mean():.1%} | {mean_risk:.1%} | {failure_rate:.1%} |")


def remove_documents(memory: Memory, rows: list[Row], row_count: int) -> tuple[Memory, list[Row]]:
    """Return `memory` without some of the documents of `rows`, and up to `row_count` rows of those documents."""
    entry_counts, row_counts = Counter(memory.texts["doc"].to_pylist()), Counter(row["doc"] for row in rows)
    known_docs = set(entry_counts)
    removed_docs, remaining_entries = set(), MAX_REMOVED_SHARE * len(memory)
    for doc in sorted(row_counts, key=lambda doc: entry_counts[doc] / row_counts[doc]):
        if entry_counts[doc] <= remaining_entries:
            removed_docs.add(doc)
            remaining_entries -= entry_counts[doc]
    new_rows = [row for row in rows if row["doc"] in removed_docs]
    random.Random(0).shuffle(new_rows)
    return memory.remove_documents(removed_docs & known_docs)[0], new_rows[:row_count]


def score_in_jobs(scorer: Scorer, rows: list[Row], job_size: int) -> list[Row]:
    jobs = (RowTable(job) for job in batched(rows, job_size, strict=False))
    return [row for job in jobs for row in scorer.score_job(job)[1].table.to_pylist()]


def print_replay_row(name: str, scored: list[Row], is_bad: np.ndarray) -> None:
    is_accepted = np.array([row["qe_accept"] for row in scored])
    is_poor = np.array([row["fm_score"] < POOR_MATCH for row in scored])
    cells = (f"{mask.sum()} | {is_bad[mask].sum()}" for mask in (is_accepted, is_accepted & is_poor))
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def replay_rows(options: ScoreOptions, rows: list[Row]) -> None:
    reloading_scorer = ReloadingScorer(options)
    if not (policy := reloading_scorer.current[0].policy).has_threshold:
        raise SystemExit(f"nothing can be accepted: {policy.reason}")
    is_bad = np.array([row["label"] > options.accept for row in rows])
    print(f"| {len(rows):,} rows of new documents | accepted | bad | matches under 70%: accepted | bad |")
    print("|---|---|---|---|---|")
    for size in JOB_SIZES:
        print_replay_row(f"Jobs of {size:,}", score_in_jobs(reloading_scorer.current[0], rows, size), is_bad)
    with TestClient(create_app(reloading_scorer, Limits(2**20, 1, 1), None), "http://localhost") as client:
        responses = (client.post("/score", json={"src": [row["src"]], "mt": [row["mt"]]}) for row in rows)
        segments = [response.json()["segments"][0] for response in responses]
    print_replay_row("The service, one row a request", segments, is_bad)


def report_replay(model: Path, labelled: str, accept: float, risk: float) -> None:
    memory, rows = remove_documents(Memory.open(model / MEMORY), list(iter_rows(labelled)), max(JOB_SIZES))
    with tempfile.TemporaryDirectory() as directory:
        model_copy = shutil.copytree(model, Path(directory, "model"), ignore=shutil.ignore_patterns(MEMORY))
        memory.save(index := Path(directory, "index"))
        options = ScoreOptions(str(model_copy), tm=[str(index)], accept=accept, risk=risk, allow_unfamiliar=True)
        replay_rows(options, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--accept", type=float, default=0.3)
    parser.add_argument("--risk", type=float, default=0.2)
    parser.add_argument("--splits", type=int, default=400)
    parser.add_argument("--replay", metavar="LABELLED", help="rows with doc and a label that the model never saw")
    arguments = parser.parse_args()
    if arguments.replay:
        report_replay(arguments.model, arguments.replay, arguments.accept, arguments.risk)
    else:
        report_splits(arguments.model, arguments.accept, arguments.risk, arguments.splits)


if __name__ == "__main__":
    main()
