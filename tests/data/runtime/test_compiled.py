import importlib
import sys

import lightgbm
import numpy as np
import pytest

from qe_data.runtime.forest import Forest
from qe_data.runtime.loops import find_sorted_index, sort_distinct, summarise_values

from running import run_python

PROGRAM = """
import logging
logging.basicConfig(level=logging.INFO)
import numpy
from qe_data.memory.retrievers.tfidf import _count_document_frequency
print(_count_document_frequency(numpy.array([5, 6], "uint32"), numpy.array([0, 2]), 1))
"""


def train_booster(objective, rows=600, **settings):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(rows, 6))
    labels = (inputs[:, 0] * inputs[:, 1] + inputs[:, 2] > 0) * 1.0
    inputs[rng.random(rows) < 0.3, 2] = np.nan
    return lightgbm.train({"objective": objective, "verbosity": -1, **settings}, lightgbm.Dataset(inputs, labels), 20)


@pytest.mark.parametrize(
    ("objective", "settings"),
    [("regression", {}), ("binary", {}), ("cross_entropy", {"extra_trees": True}), ("regression", {"rows": 5})],
)
def test_forest_matches_lightgbm(objective, settings):
    booster, rng = train_booster(objective, **settings), np.random.default_rng(1)
    inputs = rng.normal(size=(203, 6)).astype(np.float32)
    inputs[rng.random(inputs.shape) < 0.2] = np.nan  # also in columns that had none in training
    forest = Forest(booster.model_to_string())
    assert forest(inputs) == pytest.approx(booster.predict(inputs), abs=1e-12)
    assert forest(np.hstack([inputs, inputs])) == pytest.approx(forest(inputs)) and not len(forest(inputs[:0]))
    with pytest.raises(ValueError, match="read 6 features"):
        forest(inputs[:, :5])


@pytest.mark.parametrize(
    ("old", "new"),
    [("split_feature=", "split_feature=9"), ("left_child=", "left_child=99"), ("threshold=", "threshold=1 ")],
)
def test_invalid_trees_raise_before_compiled_code_runs(old, new):
    with pytest.raises(ValueError):
        Forest(train_booster("regression").model_to_string().replace(f"\n{old}", f"\n{new}"))


def test_loops_match_numpy():
    rng = np.random.default_rng(0)
    for size in range(2, 40):
        values = rng.integers(15, size=size)
        distinct = np.unique(values)
        assert sort_distinct(values.copy()).tolist() == distinct.tolist()
        assert summarise_values(values) == (values.sum(), values.max(), np.sort(values)[-2], values.argmax())
        assert [find_sorted_index(value, distinct) for value in (*distinct, -1, 15)] == [*range(len(distinct)), -1, -1]


def test_compilation_is_logged_only_once(tmp_path):
    first, second = (run_python("-c", PROGRAM, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first.stderr.count("Compiling code") == 1 and "Compiling" not in second.stderr
    assert first.stdout == second.stdout == "[3]\n"


def test_compiled_code_runs_without_writable_cache():
    disable_cache = "from numba.core import caching; caching.CacheImpl._locator_classes = []"
    result = run_python("-c", disable_cache + PROGRAM)
    assert "NUMBA_CACHE_DIR" in result.stderr and result.stdout == "[3]\n"


def test_cache_that_names_a_renamed_class_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for class_name in ("Old", "Renamed"):
        (tmp_path / "upgraded_kernel.py").write_text(
            "from collections import namedtuple\n"
            "from qe_data.runtime.compiling import compile_kernel\n"
            f"{class_name} = namedtuple('{class_name}', 'value')\n"
            "@compile_kernel\n"
            "def get_value(record):\n"
            "    return record.value\n"
        )
        importlib.invalidate_caches()
        module = importlib.import_module("upgraded_kernel")
        assert module.get_value(getattr(module, class_name)(3)) == 3
        del sys.modules["upgraded_kernel"]
