import random
from pathlib import Path

import pytest

from qe_data import InputError, Match, Memory, read, read_memory
from qe_models import Estimator

from builders import build_tmx_unit, read_jsonl, write_rows, write_tmx


def write_reversed_tmx(sample):
    write_tmx("backwards.tmx", "".join(build_tmx_unit(row["src"], row["tgt"]) for row in read_memory(sample.tm)))
    Path("backwards.tmx").write_text(
        Path("backwards.tmx").read_text("utf-8").replace('srclang="en"', 'srclang="fr"'), "utf-8"
    )
    return "backwards.tmx"


def test_a_job_that_the_memory_cannot_judge_is_refused_with_its_likely_cause(qe, refused, instant, full, sample):
    rows, generator = read(sample.test).to_list()[:40], random.Random(0)
    jobs = {
        "swapped": [{"src": row["mt"], "mt": row["src"]} for row in rows],
        "sources seem to be in another language": [row | {"src": row["src"][::-1]} for row in rows],
        "MT seems to be in another language": [row | {"mt": row["mt"][::-1]} for row in rows],
        "another field": [row | {"src": " ".join(generator.sample(row["src"].split()[:-1], 8))} for row in rows],
    }
    for cause, job in jobs.items():
        assert cause in refused("score", instant, write_rows("job.jsonl", job), "-o", "out.jsonl")
    german = write_rows("job.jsonl", [row | {"lp": "en-de"} for row in rows])
    assert "no entries for their" in refused("score", instant, german, "-o", "out.jsonl", "--tm", f"en-fr={sample.tm}")
    assert "swapped" in refused("score", full, write_rows("job.jsonl", jobs["swapped"]), "-o", "out.jsonl")
    with pytest.raises(InputError, match="swapped"):
        Estimator.from_pretrained(instant).score(*zip(*(row.values() for row in jobs["swapped"]), strict=True))
    training = write_rows("train.jsonl", [row | {"ter": index / 40} for index, row in enumerate(jobs["swapped"])])
    assert "swapped" in refused("train", "instant", "--train", training, "--tm", sample.tm, "--output_dir", "model")
    qe("score", instant, "job.jsonl", "-o", "out.jsonl", "--allow_unfamiliar")
    assert all("unfamiliar" in row["qe_flags"] for row in read_jsonl("out.jsonl"))
    qe("score", instant, write_rows("job.jsonl", [*rows, jobs["swapped"][0]]), "-o", "out.jsonl")
    assert [index for index, row in enumerate(read_jsonl("out.jsonl")) if "unfamiliar" in row["qe_flags"]][-1:] == [40]


def test_real_memories_of_the_same_field_fit_and_others_do_not(instant, data):
    estimator = Estimator.from_pretrained(instant, data / "matos-en-fr/tm.jsonl.gz")
    same, other = (read(data / name)[:300] for name in ("matos-en-fr/post-edits.jsonl.gz", "regs-en-fr/dev.tsv.gz"))
    assert len(estimator.score(same["src"], same["mt"])) == 300
    with pytest.raises(InputError, match="another field"):
        Estimator.from_pretrained(instant, data / "libreoffice-help/en-fr.tsv.gz").score(other["src"], other["mt"])


def test_memory_in_the_opposite_direction_is_reversed(qe, instant, sample):
    rows, backwards = read(sample.test)[:], write_reversed_tmx(sample)
    expected = Estimator.from_pretrained(instant).score(rows["src"], rows["mt"])
    assert Estimator.from_pretrained(instant, backwards).score(rows["src"], rows["mt"]) == pytest.approx(expected)
    entry = read_memory(sample.tm)[0]
    assert Match(Memory.load(backwards))({"src": [entry["src"]], "lp": ["en-fr"]})["fm_tgt"] == [entry["tgt"]]
    for train in (f"en-fr={sample.dev}", sample.dev):
        assert "turned round" in qe("train", "linear", "--train", train, "--tm", backwards, "--output_dir", "model")
        assert Memory.load("model/memory").texts["src"][0].as_py() == entry["src"]


def test_another_variant_of_a_language_is_named(qe, sample):
    qe("train", "linear", "--train", f"en-fr_fr={sample.dev}", "--tm", sample.tm, "--output_dir", "model")
    assert "The job is en-fr_ca, and the model was trained on en-fr_fr" in qe(
        "score", "model", f"en-fr_ca={sample.test}", "-o", "a.jsonl"
    )
    assert "The job is" not in qe("score", "model", f"en-fr={sample.test}", "-o", "a.jsonl")


def test_best_score_requires_the_exact_memory_text(instant, sample):
    entry = next(row for row in read_memory(sample.tm) if "cycles" in row["src"])
    memory = Memory.build(
        read_memory(sample.tm).map(lambda row: {side: row[side].replace("cycles", "mW") for side in ("src", "tgt")})
    )
    src, tgt = (entry[side].replace("cycles", "mW") for side in ("src", "tgt"))
    sources, mts = (
        [src, src, src, src.replace("mW", "MW")],
        [tgt, tgt.replace(" ", "\u00a0"), tgt.replace("mW", "MW"), tgt],
    )
    scores = Estimator.from_pretrained(instant, memory).score(sources, mts)
    assert scores[:2] == [0, 0] and min(scores[2:]) > 0.05


@pytest.mark.parametrize("model", ["instant", "full"])
def test_scores_are_independent_of_k(model, request, sample):
    estimator, rows = Estimator.from_pretrained(request.getfixturevalue(model)), read(sample.test)[:60]
    plain, deep = estimator.score_batch(rows), estimator.score_batch(rows, k=300)
    assert plain.items() <= deep.items() and {len(matches) for matches in deep["fm_all"]} == {300}
