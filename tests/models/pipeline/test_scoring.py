import json
import shutil

import numpy as np
import pytest

from qe_data import InputError, read, read_memory
from qe_models import Estimator

from builders import read_jsonl, write_rows
from running import QE, run_python


@pytest.fixture(params=["instant", "plain", "full"])
def model(request):
    return request.getfixturevalue(request.param)


def test_output_keeps_rows_and_columns_and_matches_python_scores(qe, model, instant, sample):
    qe("score", model, sample.test, "-o", "scored.jsonl")
    given, scored = read(sample.test), read_jsonl("scored.jsonl")
    assert [{name: row[name] for name in given.column_names} for row in scored] == given.to_list()
    assert Estimator.from_pretrained(model).score(given["src"], given["mt"]) == [row["qe_score"] for row in scored]
    assert json.loads(qe("evaluate", "scored.jsonl", "--json", "--resamples", 0))["pearson"] > (
        0.98 if model == instant else 0.85
    )


def test_score_is_independent_of_the_batch(model, sample):
    estimator, rows = Estimator.from_pretrained(model), read(sample.test)[:40]
    together = estimator.score([*rows["src"], "the fan " * 300], [*rows["mt"], "le"])[:-1]
    alone = [estimator.score([src], [mt])[0] for src, mt in zip(rows["src"], rows["mt"], strict=True)]
    assert together == pytest.approx(alone, abs=0.01)
    assert estimator.score([], []) == []
    with pytest.raises(InputError, match="2 sources and 1 translations"):
        estimator.score(["a", "b"], ["c"])


def test_broken_rows_are_flagged_and_counted(qe, model):
    src = "Check the air filter of the pump every 100 hours."
    mts = {"empty": " ", "untranslated": src, "loops": "Contrôlez le filtre 100 " * 4}
    rows = [{"src": src, "mt": mt} for mt in mts.values()] + [{"src": "a", "mt": "b", "lp": "en-de"}] * 2
    printed = qe("score", model, write_rows("a.jsonl", rows), "-o", "out.jsonl")
    scored = read_jsonl("out.jsonl")
    assert all(flag in row["qe_flags"] for row, flag in zip(scored, (*mts, "unseen_pair", "unseen_pair"), strict=True))
    assert scored[0]["qe_score"] == 1 and "1 loops" in printed
    assert printed.count("trained on en-fr, not on en-de") == 1


def test_spans_mark_the_wrong_words(instant):
    mt = "Contrôlez le phoque de puits de la pompe avant chaque poste."
    scored = Estimator.from_pretrained(instant).score_batch(
        {"src": ["Check the shaft seal of the pump before a shift."], "mt": [mt]}
    )
    marked = " ".join(mt[start:end] for start, end in scored["qe_spans"][0])
    assert "phoque" in marked and "pompe" not in marked


def test_memory_translation_scores_best_and_tm_option_replaces_the_memory(qe, instant, sample):
    entry = read_memory(sample.tm)[0]
    write_rows("a.jsonl", [{"src": entry["src"], "mt": entry["tgt"]}])
    assert "an exact match for 1 segment" in qe("score", instant, "a.jsonl", "-o", "out.jsonl")
    assert read_jsonl("out.jsonl")[0]["qe_score"] == 0
    write_rows("other.jsonl", [{"src": entry["src"], "tgt": "Tout autre chose ici."}])
    assert "The memory is other.jsonl" in qe("score", instant, "out.jsonl", "--tm", "other.jsonl", "-o", "again.jsonl")
    assert read_jsonl("again.jsonl")[0]["qe_score"] > 0.05


def test_unusable_model_is_refused_with_the_reason(refused, plain, instant, tiny, sample, tmp_path):
    def get_refusal(model):
        return refused("score", model, sample.test, "-o", "out.jsonl")

    shutil.copytree(instant, "bare", ignore=shutil.ignore_patterns("memory"))
    assert "needs a translation memory" in get_refusal("bare")
    assert "no trained QE head" in get_refusal(tiny.xlmr)
    assert "no such model folder" in get_refusal("absent")
    shutil.copytree(plain, "cut")
    (tmp_path / "cut/model.safetensors").write_bytes((plain / "model.safetensors").read_bytes()[:-100])
    assert "damaged" in get_refusal("cut")
    (tmp_path / "cut/precedent.json").write_text('{"format_version": 99}')
    assert "upgrade Precedent" in get_refusal("cut")


def test_a_full_disk_during_a_download_is_named(refused, sample, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("huggingface_hub.snapshot_download", raise_disk_full)
    assert "No space left on device" in refused("score", "some/model", sample.test, "-o", "out.jsonl")


def test_encoder_ignores_an_unrelated_memory(qe, tiny, sample):
    flags = [*tiny.flags, *sample.flags, "--tm", sample.tm, "--num_train_epochs", 10]
    qe("train", *flags, "--output_dir", "model")
    rows = read(sample.test)[:]
    memories = [
        write_rows(f"{name}.jsonl", [{"src": src, "tgt": tgt}])
        for name, src, tgt in (("one", "Good morning", "Bonjour"), ("other", "Check the weather", "Regardez la météo"))
    ]
    one, other = (Estimator.from_pretrained("model", tm).score(rows["src"], rows["mt"]) for tm in memories)
    assert one == pytest.approx(other, abs=1e-4) and np.corrcoef(one, rows["label"])[0, 1] > 0.7


def test_a_looping_translation_gets_the_worst_score(instant, sample):
    estimator, row = Estimator.from_pretrained(instant), read(sample.test)[0]
    once, looping = estimator.score([row["src"]] * 2, [f"{row['ref']} et", f"{row['ref']} et et et et"])
    assert once < looping == estimator.metadata.label.worst


def test_scoring_with_trees_imports_no_training_library(instant, sample, tmp_path):
    program = "import sys; from qe_recipes.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    loaded = run_python("-c", program, "score", instant, sample.test, "-o", tmp_path / "scored.jsonl").stdout.split()
    assert "numba" in loaded and not {"datasets", "lightgbm", "sklearn", "torch"} & set(loaded)


def test_scoring_with_an_encoder_writes_nothing_to_stderr(plain, sample, tmp_path):
    assert run_python(*QE, "score", plain, sample.test, "-o", tmp_path / "scored.jsonl").stderr == ""


@pytest.mark.parametrize("model", ["instant", "plain", "full"])
def test_score_and_score_batch_agree(model, sample, request):
    estimator, rows = Estimator.from_pretrained(request.getfixturevalue(model)), read(sample.test)[:30]
    src, mt = rows["src"], rows["mt"]
    src, mt = [*src, src[0], src[1], f"{src[2]} {src[3]}"], [*mt, "", f"{mt[1]}{' de la' * 8}", mt[2]]
    whole = estimator.score_batch({"src": src, "mt": mt})
    assert {"empty", "loops", "sentence_dropped"} <= {flag for flags in whole["qe_flags"] for flag in flags}
    assert estimator.score(src, mt) == pytest.approx(whole["qe_score"], abs=1e-6)
