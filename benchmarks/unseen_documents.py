"""Accuracy on documents that neither memory nor training has: `unseen_documents.py DATA OUT FOLDS RECIPE [FLAG...]`.

The documents of DATA/regs-en-fr fall into five folds. For each of FOLDS, such as 01234, a model is trained without that
fold's documents, and scores their test rows. The figure is over all folds that OUT has.
"""

import sys
import zlib
from pathlib import Path

from qe_data import iter_rows, read, write
from qe_models import correlations
from qe_recipes.train_qe import main as train

data, out, folds, *flags = sys.argv[1:]
for fold in folds:
    files = []
    for split in ("tm", "train", "dev", "test"):
        rows = read(next(Path(data, "regs-en-fr").glob(f"{split}.tsv*")), ("src", "tgt" if split == "tm" else "mt"))
        is_held = [zlib.crc32(doc.encode()) % 5 == int(fold) for doc in rows["doc"][:]]
        path = Path(out, f"{split}-{fold}.parquet")
        write(rows.select([index for index, held in enumerate(is_held) if held == (split == "test")]), path)
        files += [f"--{split}", str(path)]
    train([*flags, *files, "--save_memory", "false", "--output_dir", str(Path(out, f"model-{fold}"))])

scored = [row for path in Path(out).glob("model-?/scores/test.jsonl") for row in iter_rows(path, ())]
r = correlations([row["qe_score"] for row in scored], [row["label"] for row in scored])["pearson"]
print(f"r on {len(scored)} test rows of unseen documents: {r:.4f}")
