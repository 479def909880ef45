"""The meaning models beside COMET with an encoder of CometKiwi's size: `meaning_speed.py DATA PEERS [ROW_COUNT]`.

PEERS is the directory of `peers/install.sh`. All times exclude loading, and Precedent's include the rules. It also
gives each model's AUROC in int8 and in fp32, on the same rows.
"""

import sys
import time
from pathlib import Path

import numpy as np
from meaning_measure import sample_rows
from peer_tools import COMETKIWI_SIZE, run_peer
from public_errors import read_jsonl
from sklearn.metrics import roc_auc_score

from qe_data import Checker, CheckOptions
from qe_models.artifacts.locating import locate_model
from qe_models.predictors.encoder import EncoderPredictor
from qe_models.predictors.error_heads import predict_errors

rows = sample_rows(read_jsonl(Path(sys.argv[1], "mqm/wmt23.dev.jsonl.gz")), int(sys.argv[3]) if sys.argv[3:] else 128)
batch = {name: [row[name] for row in rows] for name in ("src", "mt", "lp")}
peer_seconds = run_peer(COMETKIWI_SIZE, Path(sys.argv[2]), batch["src"], batch["mt"])[2]
print(f"{COMETKIWI_SIZE}: {len(rows) / peer_seconds:.2f} rows a second", flush=True)
for name in ("base", "small"):
    checker = Checker(CheckOptions(encoder=name))
    start = time.perf_counter()
    checker(batch)
    seconds = time.perf_counter() - start
    print(f"{name}: {len(rows) / seconds:.1f} rows a second, {peer_seconds / seconds:.1f} times COMET", flush=True)
for name in ("base", "small"):
    encoders = (EncoderPredictor(locate_model(name), False, precision, "cpu") for precision in ("int8", "fp32"))
    logits = [
        [prediction.logit for prediction in predict_errors(encoder, batch["src"], batch["mt"])] for encoder in encoders
    ]
    int8_auroc, fp32_auroc = (roc_auc_score([row["bad"] for row in rows], values) for values in logits)
    print(f"{name}: AUROC {int8_auroc:.4f} in int8 and {fp32_auroc:.4f} in fp32; r {np.corrcoef(logits)[0, 1]:.4f}")
