"""The checks on public data: `public_checks.py DATA [demetr] [terms]`.

DATA holds meaning-errors and termbases.
"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
from public_errors import build_batch, get_partition, read_jsonl

from qe_data import Checker, CheckOptions

data = Path(sys.argv[1])


def find_flagged(checker: Checker, batch: dict, kind: str | None = None) -> np.ndarray:
    return np.array([kind in flags if kind else bool(flags) for flags in checker(batch)["qe_flags"]])


def measure_demetr() -> None:
    """The rules were tuned on the other half."""
    rows = [row for row in read_jsonl(data / "meaning-errors/demetr.jsonl.gz") if get_partition(row, 2)]
    for kind in sorted({row["kind"] for row in rows}):
        subset = [row for row in rows if row["kind"] == kind]
        before, after = (find_flagged(Checker(), build_batch(subset, column)) for column in ("mt", "changed"))
        print(
            f"DEMETR {kind}, {len(subset)} rows: {before.mean():.1%} flagged as they were; of the others, "
            f"{after[~before].mean():.1%} once changed"
        )


def measure_terms() -> None:
    """Each row is checked against its own editor's choices, then against every choice in the set."""
    for language in ("de", "es"):
        rows = [row for row in read_jsonl(data / f"termbases/sap-en-{language}.jsonl.gz") if row["terms"]]
        for name, jobs in (("each row's terms", [[row] for row in rows]), ("all terms", [rows])):
            results = []
            for job in jobs:
                with tempfile.TemporaryDirectory() as directory:
                    path = Path(directory, "terms.csv")
                    with path.open("w", encoding="utf-8", newline="") as file:
                        csv.writer(file).writerows(
                            [("src", "tgt"), *((source, chosen) for row in job for source, _, chosen in row["terms"])]
                        )
                    checker = Checker(CheckOptions(terms=[str(path)]))
                    results.append(
                        [
                            find_flagged(checker, build_batch(job, column, f"en-{language}"), "term")
                            for column in ("mt", "pe")
                        ]
                    )
            in_mt, in_post_edit = np.hstack(results).mean(1)
            print(
                f"SAP en-{language}, {len(rows)} rows, {name}: {in_mt:.1%} of the MT flagged, "
                f"{in_post_edit:.1%} of the post-edits"
            )


for part in (measure_demetr, measure_terms):
    if part.__name__.removeprefix("measure_") in sys.argv[2:] or not sys.argv[2:]:
        part()
