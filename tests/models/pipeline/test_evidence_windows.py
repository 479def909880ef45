import numpy as np
import pytest

from qe_data import read
from qe_data.text.words import split_words
from qe_models import Estimator


def test_trees_score_a_long_row_by_all_its_sentences(instant, sample):
    estimator, rows = Estimator.from_pretrained(instant), read(sample.dev)[:60]
    sources, targets = rows["src"], rows["ref"]
    damaged = [
        *targets[:30],
        *(" ".join(target.split()[::-1]).replace(".", "").capitalize() + "." for target in targets[30:]),
    ]
    paragraphs = [" ".join(targets), " ".join(damaged)]
    clean, flawed = scores = estimator.score([" ".join(sources)] * 2, paragraphs)
    weights = [len(split_words(src)) + len(split_words(mt)) for src, mt in zip(sources, targets, strict=True)]
    assert clean == pytest.approx(np.average(estimator.score(sources, targets), weights=weights))
    assert flawed > clean + 0.02
    scored = estimator.score_batch({"src": [" ".join(sources)] * 2, "mt": paragraphs})
    assert scored["qe_score"] == pytest.approx(scores)
    assert "input_cut" not in scored["qe_flags"][0] + scored["qe_flags"][1]
    assert scored["qe_spans"][1][-1][0] > len(" ".join(targets[:50]))
