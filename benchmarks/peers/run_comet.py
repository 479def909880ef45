"""Runs in COMET's own environment: `run_comet.py KIND FOLDER ROWS.json` scores the rows and prints JSON.

The checkpoint in FOLDER is made on first use, by COMET itself, from xlm-roberta-base with a head of random weights.
The kind `large` is CometKiwi's architecture: the unified model on xlm-roberta-large.
"""

import json
import sys
import time
from pathlib import Path

import pytorch_lightning as lightning
import torch
from comet import load_from_checkpoint
from comet.models import ReferencelessRegression, UnifiedMetric
from pytorch_lightning.core.saving import save_hparams_to_yaml

ENCODER = "FacebookAI/xlm-roberta-base"

kind, directory, rows = sys.argv[1], Path(sys.argv[2]), json.loads(Path(sys.argv[3]).read_bytes())
checkpoint = directory / "checkpoints" / "model.ckpt"
if not checkpoint.exists():
    torch.manual_seed(0)
    if kind == "unified":
        model = UnifiedMetric(pretrained_model=ENCODER, input_segments=["mt", "src"], word_layer=12)
    elif kind == "large":
        model = UnifiedMetric(pretrained_model="FacebookAI/xlm-roberta-large", input_segments=["mt", "src"])
    else:
        model = ReferencelessRegression(pretrained_model=ENCODER)
    for weight in model.layerwise_attention.scalar_parameters:  # equal weights would hide a wrong mix
        weight.data.normal_(std=0.3)
    trainer = lightning.Trainer(logger=False, accelerator="cpu")
    trainer.strategy.connect(model)
    trainer.save_checkpoint(checkpoint)
    save_hparams_to_yaml(directory / "hparams.yaml", model.hparams)
model = load_from_checkpoint(str(checkpoint))
start = time.perf_counter()
scores = model.predict(rows, gpus=0, progress_bar=False).scores
print(json.dumps({"scores": scores, "seconds": time.perf_counter() - start}))
