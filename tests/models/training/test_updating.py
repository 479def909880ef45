import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from qe_data import Memory, read_memory
from qe_data.labels import synthetic
from qe_data.storage.checksums import hash_files
from qe_data.storage.outputs import lock_output
from qe_models import Estimator
from qe_models.artifacts import labelled_rows
from qe_models.artifacts.locating import STARTER_DIRECTORY
from qe_models.artifacts.metadata import ModelMetadata
from qe_models.predictors.trees import TreePredictor
from qe_models.training.updating import deferring, refitting

from builders import build_trados_unit, read_jsonl, write_rows, write_xliff
from running import ROOT

NEW = synthetic.generate_rows(1900)[1600:]
RAW, CONFIRMED = 'conf="Draft" origin="mt"', 'conf="Translated" origin="interactive"'


def write_job(path, rows, side, states):
    Path(path).parent.mkdir(exist_ok=True)
    units = (
        build_trados_unit(index, row[side], states if isinstance(states, str) else states[index]).replace(
            f">S{index}<", f">{row['src']}<"
        )
        for index, row in enumerate(rows)
    )
    Path(path).write_text(
        Path(write_xliff(path, "".join(units))).read_text("utf-8").replace("a.docx", Path(path).stem), "utf-8"
    )


def write_delivery(rows, name="june"):
    write_job(f"raw/{name}.sdlxliff", rows, "mt", RAW)
    write_job(f"delivered/{name}.sdlxliff", rows, "ref", CONFIRMED)
    return ["delivered", "--mt", "raw"]


def write_post_edits(rows, path="delivered.jsonl", **more):
    return write_rows(path, [{"src": row["src"], "mt": row["mt"], "pe": row["ref"], **more} for row in rows])


def test_update_refits_is_idempotent_and_removes_documents(qe, sample):
    printed = qe("update", "starter", *write_delivery(NEW[:200]), "--tm", sample.tm, "--output_dir", "model")
    metrics = json.loads(Path("model/precedent.json").read_text("utf-8"))["metrics"]
    assert "neither version trained on" in printed and metrics["after"]["rmse"] < metrics["before"]["rmse"]
    assert len(np.load("model/scores/seen.npy")) == 200 - metrics["after"]["n"] == 160
    assert len(Memory.load("model/memory")) == len(read_memory(sample.tm)) + 200
    printed = qe("score", "model", sample.test, "-o", "out.jsonl", "--accept", 0.2)
    accepted = np.array([row["label"] for row in read_jsonl("out.jsonl") if row["qe_accept"]])
    assert len(accepted) > 50 and np.mean(accepted > 0.2) < 0.2 and "your scale" not in printed

    before = hash_files(Path("model"))
    assert "Nothing is new" in qe(
        "update", "model", "delivered", "--mt", "raw", "--tm", sample.tm, "--output_dir", "model"
    )
    assert hash_files(Path("model")) == before

    corrected = NEW[0] | {"ref": "Une version corrigée."}
    printed = qe("update", "model", *write_delivery([corrected, *NEW[200:260]], "july"), "--output_dir", "model")
    assert "61 new rows, for 260 in all" in printed
    scores = Estimator.from_pretrained("model").score([NEW[0]["src"]] * 2, [corrected["ref"], NEW[0]["ref"]])
    assert scores[0] == 0 and scores[1] > 0.5
    trees = Path("model/row_trees.txt").read_text("utf-8").count("\nTree=")
    starter = TreePredictor.load(STARTER_DIRECTORY, ModelMetadata.read(STARTER_DIRECTORY)).row_forest.tree_count
    assert (
        ModelMetadata.read(Path("model")).base_rounds[1] == starter < trees < starter + 250
    )  # on the starter's again, not on last month's

    qe("update", "model", "--remove_doc", "july", "--output_dir", "model")
    assert {row["doc"] for row in labelled_rows.load_labelled_rows(Path("model"))} == {"june"}
    assert "july" not in Memory.load("model/memory").texts["doc"].to_pylist()


def test_update_skips_unreviewed_segments(qe, refused, sample):
    edited, same = ([row for row in NEW if (row["mt"] == row["ref"]) == is_same] for is_same in (False, True))
    rows = [edited[0], same[0], edited[1], same[1], edited[2], same[2], same[3]]
    states = [*[CONFIRMED] * 4, RAW, f'{CONFIRMED} locked="true"', 'conf="Translated" origin="tm"']
    write_job("delivered/a.sdlxliff", rows, "ref", states)
    scored = [{"src": row["src"], "mt": row["mt"], "qe_accept": index in (2, 3)} for index, row in enumerate(rows)]
    printed = qe("update", "starter", "delivered", "--mt", write_rows("scored.jsonl", scored), "--output_dir", "model")
    assert "1 accepted and never reviewed" in printed and "that takes 60 labelled rows" in printed
    sources = [row["src"] for row in rows]
    assert [row["src"] for row in labelled_rows.load_labelled_rows(Path("model"))] == sources[:3]
    assert Memory.load("model/memory").texts["src"].to_pylist() == [*sources[:3], sources[6]]
    write_job("raw/a.sdlxliff", rows, "mt", RAW)
    assert "no segment that an editor has confirmed" in refused("update", "model", "raw", "--output_dir", "model")
    assert "nothing of the document 'b'" in refused("update", "model", "--remove_doc", "b", "--output_dir", "model")
    assert "give delivered jobs" in refused("update", "model", "--output_dir", "model")


def test_in_place_update_is_atomic(qe, refused, instant, monkeypatch):
    shutil.copytree(instant, "model")
    before, command = hash_files(Path("model")), ["update", "model", write_post_edits(NEW[:5]), "--output_dir", "model"]
    with lock_output(Path("model")):
        assert "running already" in refused(*command)
    swapped = write_post_edits(
        [{"src": row["ref"], "mt": row["src"], "ref": row["src"]} for row in NEW], "swapped.jsonl"
    )
    assert "swapped" in refused("update", "model", swapped, "--output_dir", "model")

    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Memory, "save", raise_disk_full)
    assert "no room" in refused(*command)
    assert hash_files(Path("model")) == before
    assert {path.name for path in Path().iterdir()} == {"model", "delivered.jsonl", "swapped.jsonl"}


def test_a_model_of_format_1_is_updated(qe):
    directory = ROOT / "tests/stored/format-1"
    size = len(Memory.load(directory / "memory"))
    qe("update", directory, write_post_edits(NEW[:12]), "--output_dir", "model", "--allow_unfamiliar")
    assert len(Memory.load("model/memory")) == size + 12 and len(read_jsonl("model/scores/calibration.jsonl")) == 12
    assert Path("model/row_trees.txt").read_bytes() == (directory / "row_trees.txt").read_bytes()
    assert Estimator.from_pretrained("model").score([NEW[0]["src"]], [NEW[0]["ref"]]) == [0]


def test_trees_without_stored_rows_are_not_refitted_on_few_rows(qe, instant):
    shutil.copytree(instant, "model", ignore=shutil.ignore_patterns("labelled"))
    for rows in (NEW[:70], NEW[70:80]):
        assert "that takes 8" in qe("update", "model", write_post_edits(rows), "--output_dir", "model")
    assert Path("model/row_trees.txt").read_bytes() == (instant / "row_trees.txt").read_bytes()
    assert len(read_jsonl("model/scores/out_of_fold.jsonl")) == 2 * (800 + 80)


@pytest.mark.parametrize("name", ["full", "plain"])
def test_update_keeps_encoder_and_extends_calibration(name, request, qe, sample):
    model = request.getfixturevalue(name)
    qe("update", model, write_post_edits(NEW[:100]), "--output_dir", "model")
    assert Path("model/model.safetensors").read_bytes() == (model / "model.safetensors").read_bytes()
    stored = "scores/out_of_fold.jsonl" if name == "full" else "scores/calibration.jsonl"
    earlier = read_jsonl(model / stored) if (model / stored).exists() else []
    views = 2 if name == "full" else 1  # with the source hidden, and with the document
    assert len(read_jsonl(f"model/{stored}")) == len(earlier) + views * 100
    assert Path("model/memory").exists() == (name == "full")
    assert "no calibration" not in qe("score", "model", sample.test, "-o", "out.jsonl", "--accept", 0.3)


def test_refit_is_deferred_until_new_rows_are_many_or_it_is_requested(qe, sample, monkeypatch):
    monkeypatch.setattr(deferring, "MIN_TRAINING_ROWS", 100)
    monkeypatch.setattr(deferring, "MAX_DEFERRED_SHARE", 0.3)
    qe("update", "starter", write_post_edits(NEW[:200]), "--tm", sample.tm, "--output_dir", "model")
    trees, edits = Path("model/row_trees.txt").read_bytes(), hash_files(Path("model/edits"))
    calibration, entry_count = read_jsonl("model/scores/out_of_fold.jsonl"), len(Memory.load("model/memory"))

    printed = qe("update", "model", write_post_edits(NEW[200:240], "july.jsonl"), "--output_dir", "model")
    assert "with 40 new rows since they were fitted. They are refitted at 48" in printed
    assert Path("model/row_trees.txt").read_bytes() == trees and hash_files(Path("model/edits")) != edits
    assert len(Memory.load("model/memory")) == entry_count + 40
    extended = read_jsonl("model/scores/out_of_fold.jsonl")
    assert extended[: len(calibration)] == calibration and len(extended) == len(calibration) * 240 // 200
    assert len(np.load("model/scores/seen.npy")) == 160 + 30  # the edits of the 10 held-out rows are not counted
    assert "Accepted" in qe("score", "model", sample.test, "-o", "out.jsonl", "--accept", 0.2)

    monkeypatch.setattr(refitting, "MAX_REFIT_ROWS", 100)  # so the sample is as large as that of the previous trees
    assert "Refitted the trees on 160 of 240" in qe("update", "model", "--refit", "--output_dir", "requested")
    assert "Refitted the trees" in qe("update", "model", write_post_edits(NEW[240:250]), "--output_dir", "model")
    assert ModelMetadata.read(Path("model")).training["deferred_rows"] == 0


@pytest.mark.parametrize(
    ("count", "bias", "spread", "expected"),
    [(500, 0, 0.1, False), (500, 0.05, 0.1, True), (500, 0, 0.15, True), (500, 0, 0.05, False), (3, 0.05, 0.1, False)],
)
def test_drift_is_a_shifted_or_larger_error(count, bias, spread, expected):
    def draw_scores(*distribution):
        return [{"qe_score": error, "label": 0} for error in np.random.default_rng(0).normal(*distribution)]

    assert deferring.has_drifted(draw_scores(0, 0.1, 5000), draw_scores(bias, spread, count)) == expected
