"""Runs in TransQuest's own environment: `train_transquest.py ROWS.json FOLDER` trains, scores dev, and prints JSON.

The settings are those of TransQuest's WMT20 examples, with XLM-R base, one fold and no evaluation on the way.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from transquest.algo.sentence_level.monotransquest.run_model import MonoTransQuestModel

rows, directory = json.loads(Path(sys.argv[1]).read_bytes()), sys.argv[2]
settings = {
    "max_seq_length": 80,
    "train_batch_size": 8,
    "num_train_epochs": 3,
    "learning_rate": 2e-5,
    "warmup_ratio": 0.1,
}
settings |= {"regression": True, "manual_seed": 777, "silent": True, "use_multiprocessing": False, "no_save": True}
settings |= dict.fromkeys(("output_dir", "cache_dir", "tensorboard_dir"), directory) | {"overwrite_output_dir": True}
model = MonoTransQuestModel("xlmroberta", "FacebookAI/xlm-roberta-base", num_labels=1, use_cuda=False, args=settings)
train = pd.DataFrame(rows["train"]).rename(columns={"src": "text_a", "mt": "text_b", "label": "labels"})
start = time.perf_counter()
model.train_model(train)
scores = model.predict([[row["src"], row["mt"]] for row in rows["dev"]])[0]
print(json.dumps({"scores": scores.tolist(), "seconds": time.perf_counter() - start}))
