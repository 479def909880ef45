"""Time and accuracy of a small update: `update.py REGS_DIRECTORY WORK MODEL [QE [FLAG ...]]`.

MODEL is `instant`, trained on regs-en-fr. It is updated with 500 test rows, and then scores the other 2,000. QE is the
command to measure, such as an earlier release's, and each FLAG is passed to its `update`. It needs Linux.
"""

import gzip
import json
import random
import shutil
import statistics
import sys
from pathlib import Path

from commands import measure_process

DELIVERED_ROWS, ACCEPT, RISK = 500, 0.3, 0.2

data, work, model = map(Path, sys.argv[1:4])
qe, *flags = sys.argv[4:] or [Path(sys.executable).with_name("qe")]
work.mkdir(parents=True, exist_ok=True)
header, *lines = gzip.decompress((data / "test.tsv.gz").read_bytes()).decode().splitlines(keepends=True)
random.Random(0).shuffle(lines)
delivered, job, updated, scored = (work / name for name in ("delivered.tsv", "job.tsv", "updated", "scored.jsonl"))
delivered.write_text(header + "".join(lines[:DELIVERED_ROWS]), "utf-8")
job.write_text(header + "".join(lines[DELIVERED_ROWS:]), "utf-8")

shutil.rmtree(updated, ignore_errors=True)
usage = measure_process([qe, "update", model, delivered, "--output_dir", updated, *flags], work / "update.log")
print(f"qe update: {usage.wall_seconds:.1f} s, {usage.cpu_seconds:.1f} CPU s, {usage.megabytes:.0f} MB")
measure_process([qe, "score", updated, job, "-o", scored, "--accept", ACCEPT, "--risk", RISK], work / "score.log")
rows = list(map(json.loads, scored.read_text("utf-8").splitlines()))
pearson = statistics.correlation([row["qe_score"] for row in rows], [row["label"] for row in rows])
are_bad = [row["label"] > ACCEPT for row in rows if row["qe_accept"]]
print(f"r = {pearson:.4f}; {len(are_bad)} of {len(rows)} rows accepted, of which {sum(are_bad)} are over {ACCEPT}")
