"""Learning what editors change. The editors' wording is absent from the memory, so only the edits contain it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from qe_data import read
from qe_data.evidence.edits import WORD_FEATURES
from qe_data.labels.synthetic import generate_rows
from qe_models import Estimator
from qe_models.artifacts import past_edits

from builders import read_jsonl, write_rows
from running import run_qe

OLD, NEW = "bouchon", "obturateur"


def make_post_edits(rows):
    return [
        {"doc": row["doc"], "src": row["src"], "mt": row["ref"], "pe": row["ref"].replace(OLD, NEW)} for row in rows
    ]


@pytest.fixture(scope="module")
def team(sample, tmp_path_factory):
    directory = tmp_path_factory.mktemp("team")
    write_rows(directory / "edited.jsonl", make_post_edits(generate_rows(400, seed=1)))
    run_qe("label", directory / "edited.jsonl", "-o", directory / "train.jsonl")
    run_qe(
        "train", "instant", "--train", directory / "train.jsonl", "--tm", sample.tm, "--output_dir", directory / "model"
    )
    return directory


@pytest.fixture(scope="module")
def job(sample):
    known = set(read(sample.train)["src"]) | {row["src"] for row in generate_rows(400, seed=1)}
    selected = [
        row for row in make_post_edits(read(sample.test).to_list()) if row["src"] not in known and OLD in row["mt"]
    ]
    return {name: [row[name] for row in selected] for name in ("src", "mt", "pe")}


def find_habit_findings(model, job, **options):
    findings_by_row = Estimator.from_pretrained(model, **options).score_batch(job)["qe_findings"]
    return [finding for findings in findings_by_row for finding in findings if finding["kind"] == "usually_edited"]


def test_post_edit_scores_better_than_mt_and_finding_names_edit(team, job):
    estimator = Estimator.from_pretrained(team / "model")
    assert len(job["src"]) > 10
    assert np.mean(np.less(estimator.score(job["src"], job["pe"]), estimator.score(job["src"], job["mt"]))) > 0.75
    findings = find_habit_findings(team / "model", job)
    assert len(findings) == len(job["src"]) and {finding["expected"] for finding in findings} == {NEW}
    assert not find_habit_findings(team / "model", job | {"mt": job["pe"]})


def test_edit_features_exclude_own_row(qe, sample):
    """Each edit is to a word that only its own row has, so edits could predict it only through a leak."""
    rng, edited = np.random.default_rng(0), []
    for number, row in enumerate(generate_rows(500, seed=2)):
        mt = f"{row['ref']} mot{number}"
        edited.append({"src": row["src"], "mt": mt, "pe": f"{row['ref']} autre" if rng.random() < 0.5 else mt})
    write_rows(Path("edited.jsonl"), edited)
    qe("label", "edited.jsonl", "-o", "all.jsonl")
    labelled = read_jsonl("all.jsonl")
    write_rows(Path("dev.jsonl"), labelled[:200])
    qe("train", "instant", "--train", "all.jsonl", "--dev", "dev.jsonl", "--tm", sample.tm, "--output_dir", "model")
    edits = past_edits.load_edits(Path("model"))
    assert edits.phrases.sums[:, 0].max() <= 2 * 300  # no row of dev is remembered
    scores = [(row["qe_score"], row["label"]) for row in read_jsonl("model/scores/out_of_fold.jsonl")]
    assert np.corrcoef(np.transpose(scores))[0, 1] < 0.3


def test_edits_are_hidden_with_unrelated_memory(team, job, sample, tmp_path):
    other = [{"src": row["src"], "tgt": row["ref"]} for row in generate_rows(300, seed=5)]
    write_rows(tmp_path / "other.jsonl", other)
    assert not find_habit_findings(team / "model", job, tm=tmp_path / "other.jsonl")
    assert find_habit_findings(team / "model", job, tm=[tmp_path / "other.jsonl", sample.tm])


@pytest.mark.parametrize("flag", ["--save_memory", "--past_edits"])
def test_flag_disables_past_edits(qe, team, sample, flag):
    qe(
        "train",
        "instant",
        "--train",
        team / "train.jsonl",
        "--tm",
        sample.tm,
        flag,
        "false",
        "--calibration_share",
        0,
        "--output_dir",
        "model",
    )
    assert not Path("model/edits").exists() and not json.loads(Path("model/precedent.json").read_text())["uses_edits"]


def test_independent_references_are_not_stored_as_edits(instant):
    assert not (instant / "edits").exists()


def test_model_without_edits_scores_but_accepts_nothing(qe, team, sample):
    shutil.copytree(team / "model", "published", ignore=shutil.ignore_patterns("edits"))
    output = qe("score", "published", sample.test, "-o", "scored.jsonl", "--accept", 0.3)
    assert "published without them" in output
    assert all(np.isfinite(row["qe_score"]) and not row["qe_accept"] for row in read_jsonl("scored.jsonl"))


@pytest.mark.parametrize("name", ["counts.npz", "habits.json"])
def test_damaged_edits_file_is_refused(refused, team, sample, name):
    shutil.copytree(team / "model", "model")
    Path("model/edits", name).write_bytes(Path("model/edits", name).read_bytes()[:20])
    assert f"{name} is damaged" in refused("score", "model", sample.test, "-o", "scored.jsonl")


def test_update_adds_edits_and_remove_doc_deletes_them(qe, team, job):
    delivered = [
        {"doc": "secret", "src": row["src"], "mt": row["ref"], "pe": row["ref"].replace("courroie", "zanzibar")}
        for row in generate_rows(900, seed=3)
        if "courroie" in row["ref"]
    ]
    kept = [row for row in make_post_edits(generate_rows(300, seed=4)) if "courroie" not in row["mt"]]
    write_rows(Path("delivered.jsonl"), delivered + kept)
    qe("update", team / "model", "delivered.jsonl", "--output_dir", "model")
    before = past_edits.load_edits(Path("model"))({"src": ["belt"], "mt": ["zanzibar"]})["word_edits"][0]
    qe("update", "model", "--remove_doc", "secret", "--output_dir", "model")
    after = past_edits.load_edits(Path("model"))({"src": ["belt"], "mt": ["zanzibar"]})["word_edits"][0]
    brought_in = WORD_FEATURES.index("edits_brought_in_word")
    assert before[brought_in] > 0 == after[brought_in] and find_habit_findings("model", job)
