"""What a job's confirmed segments add: `job_so_far.py DATA MODEL`, with a model that was trained on regs-en-fr.

A fifth of dev's documents are taken out of the memory. A share of their entries then comes back, as if editors
had confirmed those.
"""

import sys
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa

from qe_data import Memory, read
from qe_models import Estimator, correlations

FOLDS, SHARES = 5, (0, 0.1, 0.5, 1)
data, model = sys.argv[1:]
rows, entries = read(Path(data, "regs-en-fr/dev.tsv.gz")), Memory.open(Path(model, "memory")).texts


def mark_held_out(docs: list[str]) -> np.ndarray:
    return np.array([zlib.crc32(doc.encode()) % FOLDS == 0 for doc in docs])


job, is_of_job = (
    rows.select(np.flatnonzero(mark_held_out(rows["doc"][:])))[:],
    mark_held_out(entries["doc"].to_pylist()),
)
draws = np.random.default_rng(0).random(len(entries))
for share in SHARES:
    memory = Memory.build(entries.filter(pa.array(~is_of_job | (draws < share))))
    scores = Estimator.from_pretrained(model, tm=memory).score(job["src"], job["mt"])
    print(f"{share:.0%} confirmed: r {correlations(scores, job['label'])['pearson']:.3f} on {len(scores)} rows")
