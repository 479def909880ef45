"""Train a shipped meaning model: `meaning_train.py NAME DATA OUTPUT [ROW_COUNT]`, then run meaning_measure.py.

DATA holds mqm, meaning-errors, mlqe-pe, regs-en-fr and dgt-sample. WORDNET names WordNet's dict directory, for
antonyms. Each stage has about ROW_COUNT rows; `small` has one. An interrupted run resumes from OUTPUT.work.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

from meaning_corpora import build_paired_rows, build_training_rows

from qe_models.training.meaning import MeaningRecipe, get_adapter_weights, save_meaning_model, train_meaning_model

RECIPES = {
    "base": MeaningRecipe("MoritzLaurer/mDeBERTa-v3-base-mnli-xnli", "8adb042d524ecd5c26d3e3ba0e3fbcf7e2d0864c", 10, 6),
    "small": MeaningRecipe(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        layer_count=12, adapted_layer_count=3, learning_rate=6e-4, separate=True,
    ),
    "xlm-roberta": MeaningRecipe("FacebookAI/xlm-roberta-base", "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089", 10, 6),
}  # fmt: skip
ROW_COUNT = 24_000
# The weights of both stages are averaged (Wortsman et al., 2022): the first ranks real errors better, and the second
# flags fewer human translations.
SECOND_STAGE_SHARE = 0.6
WORDNET = Path(os.environ.get("WORDNET", "/usr/share/wordnet"))

if __name__ == "__main__":
    recipe, data, output = RECIPES[sys.argv[1]], Path(sys.argv[2]), Path(sys.argv[3])
    row_count = int(sys.argv[4]) if sys.argv[4:] else ROW_COUNT
    rows = build_training_rows(data, WORDNET, row_count, recipe.seed)
    network = train_meaning_model(recipe, rows, Path(f"{output}.work/1"))
    weights = {name: tensor.clone() for name, tensor in get_adapter_weights(network).items()}
    if sys.argv[1] != "small":
        paired_rows = build_paired_rows(data, WORDNET, row_count, recipe.seed)
        second_stage = replace(recipe, learning_rate=3e-4, head_learning_rate=5e-4)
        network = train_meaning_model(second_stage, paired_rows, Path(f"{output}.work/2"), network)
        for name, tensor in get_adapter_weights(network).items():
            weights[name].lerp_(tensor, SECOND_STAGE_SHARE)
        rows += paired_rows
    save_meaning_model(recipe, weights, network.config, rows, output)
