"""Runs in TransQuest's own environment: `run_transquest.py KIND FOLDER ROWS.json` scores the rows and prints JSON.

The checkpoint in FOLDER is made on first use, by TransQuest itself, from xlm-roberta-base with a random head.
"""

import json
import sys
import time
from pathlib import Path

from transquest.algo.sentence_level.monotransquest.run_model import MonoTransQuestModel

directory, rows = Path(sys.argv[2]), json.loads(Path(sys.argv[3]).read_bytes())
if not (directory / "model_args.json").exists():
    settings = {"regression": True, "manual_seed": 0, "silent": True, "use_multiprocessing": False}
    model = MonoTransQuestModel(
        "xlmroberta", "FacebookAI/xlm-roberta-base", num_labels=1, use_cuda=False, args=settings
    )
    model.save_model(str(directory), model=model.model)
model = MonoTransQuestModel("xlmroberta", str(directory), num_labels=1, use_cuda=False)
start = time.perf_counter()
scores = model.predict([[row["src"], row["mt"]] for row in rows])[0]
print(json.dumps({"scores": scores.tolist(), "seconds": time.perf_counter() - start}))
