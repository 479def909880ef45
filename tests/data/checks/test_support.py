import random

import pyarrow as pa
import pytest
from support_reference import Corpus, measure_support

from qe_data import Checker, Memory
from qe_data.checks.memory.lookup import MATCH_COUNT, TREES_PATH, measure_segments
from qe_data.checks.memory.support import FEATURES, WORD_COLUMNS
from qe_data.memory.matches import search_memory
from qe_data.text.words import compute_source_key, split_words

from running import run_python


def generate_pair(generator, length):
    """Return words with Zipf frequencies and a noisy translation, with synonyms, collocates, gaps and names."""
    ranks = generator.choices(range(150), [1 / (rank + 1) for rank in range(150)], k=length)
    translations = (
        generator.choices(
            [f"t{rank}", f"t{rank} c{rank}", f"u{rank}", f"t{rank + 1}", ""], [14, 90 * (rank % 7 == 3), 4, 1, 1]
        )[0]
        for rank in ranks
    )
    src, tgt = " ".join(f"s{rank}" + f" k{rank}" * (rank % 11 == 9) for rank in ranks), " ".join(translations)
    return f"{src} .".replace("s12", "S12"), f"{tgt} .".replace("t12", "T12")


@pytest.fixture(scope="module")
def memory():
    generator = random.Random(0)
    pairs = [generate_pair(generator, generator.randint(1, 12)) for _ in range(600)] + [generate_pair(generator, 120)]
    return Memory.build(pa.Table.from_pylist([{"src": src, "tgt": tgt, "lp": "en-fr"} for src, tgt in pairs]))


def generate_rows(memory):
    generator = random.Random(1)
    pairs = [(entry["src"], entry["tgt"]) for entry in memory.texts.to_pylist()[:12]]
    pairs += [generate_pair(generator, length) for length in range(1, 13)]
    pairs += [("s40", "t41"), ("s1 new 7", "7 t1 nouveau"), ("s5 s5 S12 s30 s0 s2", "t5 t50 T120 t30 t0 t2")]
    pairs.append((" ".join(f"s{rank}" for rank in range(20, 55)), " ".join(f"t{rank}" for rank in range(90, 125))))
    mts = [
        " ".join(f"t{generator.randrange(150)}" if generator.random() < 0.2 else word for word in mt.split())
        for _, mt in pairs
    ]
    # Repeats on one side only, and missing collocates.
    return {"src": [*(src for src, _ in pairs), "s18 s18 s25 s20 s38"], "mt": [*mts, "t18 t25 t25 t20 t38"]}


@pytest.mark.parametrize("hide", ["nothing", "source"])
def test_compiled_support_equals_the_plain_reference(memory, hide):
    batch = generate_rows(memory)
    segments, (result,) = Checker(lp="en-fr").build_segments(batch), search_memory(batch, memory, MATCH_COUNT, hide)
    measure_segments(segments, [result])  # it fills the cover cache, which the next call reads
    supports, entries = measure_segments(segments, [result]), result.pair_index.texts.to_pylist()
    corpora = [Corpus([split_words(entry[side]) for entry in entries]) for side in ("src", "tgt")]
    used_names = set()
    for segment, matches in zip(segments, result.hits.entries.tolist(), strict=True):
        sides, key = (segment.src, segment.mt), compute_source_key(segment.src.text)
        for corpus in corpora if hide == "source" else ():
            corpus.hidden = {index for index, entry in enumerate(entries) if compute_source_key(entry["src"]) == key}
        capitals = [{word.lower() for word in side.text.split() if not word.islower()} for side in sides]
        capitals = [
            names if len(names) < 0.6 * len(side.words) else () for names, side in zip(capitals, sides, strict=True)
        ]
        tables, features = measure_support([side.words for side in sides], capitals, corpora, matches)
        support = supports[segment.index]
        for actual_table, table in zip(support.tables, tables, strict=True):
            for actual, row in zip(actual_table.tolist(), table, strict=True):
                expected = {name: float(row[name]) for name in WORD_COLUMNS}
                assert dict(zip(WORD_COLUMNS, actual, strict=True)) == pytest.approx(expected, rel=1e-11, abs=1e-9)
        expected = {name: float(features[name]) for name in FEATURES}
        assert dict(zip(FEATURES, support.features.tolist(), strict=True)) == pytest.approx(expected)
        used_names |= {name for name, value in expected.items() if value}
    assert used_names == set(FEATURES)


def test_kernels_stay_within_array_bounds(memory, tmp_path):
    """Without compilation, NumPy checks every index."""
    memory.save(tmp_path / "index")
    program = f"""
import pathlib, qe_data
from qe_data.memory.phrase_search import find_candidates
from qe_data.memory.matches import Retrieval
memory, rows = qe_data.Memory.open(pathlib.Path({str(tmp_path / "index")!r})), {generate_rows(memory)!r}
rows = {{name: values[:2] + values[-5:] for name, values in rows.items()}}
retrieval = Retrieval.from_batch(rows, memory, "source")
qe_data.Checker(memory=memory).check_batch(rows, "source", retrieval)
qe_data.Evidence(memory).describe(rows, retrieval.searches)
pair_index, indices, sources, *_ = retrieval.searches[0]
find_candidates(sources.words, indices, pair_index.indexes[0], 8)
"""
    result = run_python("-W", "ignore", "-c", program, NUMBA_DISABLE_JIT="1")
    assert result.returncode == 0, result.stderr


def test_shipped_error_trees_read_the_features_in_their_order():
    header = TREES_PATH.read_text(encoding="utf-8").partition("\nTree=")[0]
    assert f"\nfeature_names={' '.join(FEATURES)}\n" in header
