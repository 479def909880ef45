"""Do COMET's and TransQuest's checkpoints give their own tool's scores here? `parity.py PEERS_FOLDER FILE [ROWS]`."""

import sys
from pathlib import Path

import numpy as np
from peer_tools import PEERS, run_peer

from qe_data import read
from qe_models import Estimator
from qe_models.evaluation.tables import format_table

TOLERANCE = 1e-4

rows = read(sys.argv[2])[: int(sys.argv[3]) if len(sys.argv) > 3 else 100]
results = []
for name in PEERS:
    checkpoint, theirs, _ = run_peer(name, Path(sys.argv[1]), rows["src"], rows["mt"])
    ours = Estimator.from_pretrained(checkpoint, precision="fp32").score_batch(rows)
    difference = np.abs(np.subtract(ours["qe_score"], theirs)).max()
    cut = sum("input_cut" in flags for flags in ours["qe_flags"])
    results.append([name, len(theirs), cut, f"{np.std(theirs):.1e}", f"{difference:.1e}"])
print(format_table(["checkpoint", "rows", "rows cut", "spread of its scores", "largest difference"], results))
sys.exit(any(float(row[-1]) > TOLERANCE for row in results))
