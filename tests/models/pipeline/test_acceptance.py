import re

import numpy as np
import pytest

from qe_data import LabelScale, Memory, read, read_memory
from qe_models.pipeline.acceptance import AcceptancePolicy

from builders import read_jsonl, write_rows
from running import ROOT

TER = LabelScale("ter", False, 0, 1)


def simulate_rows(generator, row_count):
    """The probability that a row is worse than 0.9 is its score, so accepting up to t risks t / 2."""
    return [
        {"qe_score": score, "label": float(generator.random() < score), "qe_flags": []}
        for score in generator.random(row_count)
    ]


def test_promise_holds_over_repeated_calibrations():
    generator = np.random.default_rng(0)
    policies = (AcceptancePolicy.calibrate(simulate_rows(generator, 600), TER, 0.9, 0.2) for _ in range(300))
    thresholds = np.array([policy.thresholds[0] or 0 for policy in policies])
    assert np.mean(thresholds / 2 > 0.2) <= 0.05
    assert np.median(thresholds) > 0.25


def test_policy_mirrors_for_rising_labels_and_rejects_flagged_and_exact_rows():
    rows = simulate_rows(np.random.default_rng(0), 600)
    policy = AcceptancePolicy.calibrate(rows, TER, 0.9, 0.2)
    mirrored = [row | {"qe_score": -row["qe_score"], "label": -row["label"]} for row in rows]
    assert AcceptancePolicy.calibrate(mirrored, LabelScale("da", True, -1, 0), -0.9, 0.2).thresholds == (
        -policy.thresholds[0],
    )
    scored = {"qe_score": [0, 0, 0, 1], "qe_flags": [[], ["empty"], [], []], "fm_exact": [False, False, True, False]}
    assert policy(scored) == [True, False, False, False]
    assert 0.25 < AcceptancePolicy.calibrate(rows, TER, 0.3, 0.5).thresholds[0] <= 0.3
    undersized = AcceptancePolicy.calibrate(rows[:10], TER, 0.9, 0.2)
    assert undersized(scored) == [False] * 4 and "at least 14" in undersized.reason


def test_accept_needs_a_calibration_for_the_memory_in_use(qe, instant, sample):
    def score_job(*flags):
        printed = qe("score", instant, sample.test, "-o", "out.jsonl", "--accept", 0.1, "--risk", 0.1, *flags)
        return printed, [row["label"] for row in read_jsonl("out.jsonl") if row["qe_accept"]]

    printed, labels = score_job()
    assert len(labels) > 80 and np.mean(np.array(labels) > 0.1) < 0.15
    assert "by labels from references" in printed and "of source words" in printed
    other = write_rows("other.jsonl", read_memory(sample.tm).to_list()[:400])
    printed, labels = score_job("--tm", other)
    assert not labels and "another memory needs a new calibration" in printed
    assert score_job("--tm", other, "--calibration", sample.dev)[1]
    write_rows("far.jsonl", [{"src": f"Unheard-of part {index}", "mt": f"Pièce inouïe {index}"} for index in range(30)])
    assert "Accepted 0 segments" in qe(
        "score", instant, "far.jsonl", "-o", "out.jsonl", "--accept", 0.1, "--allow_unfamiliar"
    )
    qe("score", instant, "out.jsonl", "-o", "again.jsonl", "--allow_unfamiliar")
    assert "qe_accept" not in read_jsonl("again.jsonl")[0]


def test_training_rows_are_excluded_from_calibration(qe, refused, instant, sample):
    command = ["score", instant, sample.test, "-o", "out.jsonl", "--accept", 0.1, "--calibration"]
    trained = [row | {"src": row["src"].upper()} for row in read(sample.train).to_list()[::-3]]
    assert "was trained on these rows" in refused(*command, write_rows("part.jsonl", trained))
    printed = qe(*command, write_rows("mixed.jsonl", trained + 2 * read(sample.dev).to_list()))
    assert all(
        phrase in printed
        for phrase in ("200 rows that the model was trained on", "200 repeated rows", "(200 calibration")
    )
    assert (instant / "scores/seen.npy").stat().st_size < 4 * 600 + 200
    percents = [row | {"label": 100 * row["label"]} for row in read(sample.dev)]
    assert "one scale" in refused(*command, write_rows("percents.jsonl", percents))


def test_a_model_of_format_1_does_not_calibrate_on_the_rows_of_its_memory(refused, sample):
    directory = ROOT / "tests/stored/format-1"
    entries = Memory.load(directory / "memory").texts.to_pylist()
    write_rows(
        "a.jsonl", [{"src": row["src"], "mt": row["tgt"], "ter": index % 2} for index, row in enumerate(entries)]
    )
    assert "trained on these rows" in refused(
        "score", directory, sample.test, "-o", "b.jsonl", "--accept", 0.3, "--calibration", "a.jsonl"
    )


@pytest.mark.parametrize(
    ("accept", "expected"), [(30, "did you mean 0.3"), (1, "between its ends"), (-0.1, "between its ends")]
)
def test_a_threshold_off_the_scale_is_refused(refused, instant, sample, accept, expected):
    assert expected in refused("score", instant, sample.test, "-o", "out.jsonl", f"--accept={accept}")


def simulate_matched_rows(generator, row_count, poor_share, poor_risk=1.2, good_risk=0.4, **columns):
    """At one score, a row is bad with the probability of its score times the risk factor of its kind of match."""
    rows = []
    for score, is_poor in zip(generator.random(row_count), generator.random(row_count) < poor_share, strict=True):
        label = float(generator.random() < score * (poor_risk if is_poor else good_risk))
        match = generator.uniform(*((0.3, 0.5) if is_poor else (0.7, 0.85)))
        rows.append(
            {"qe_score": score, "label": label, "qe_flags": [], "fm_score": match, "fm_exact": False, **columns}
        )
    return rows


def list_accepted_labels(policy, rows):
    decisions = policy({name: [row[name] for row in rows] for name in rows[0]})
    return [row["label"] for row, is_accepted in zip(rows, decisions, strict=True) if is_accepted]


@pytest.mark.parametrize(("poor_risk", "good_risk"), [(1.2, 0.4), (0.4, 1.2)])
def test_promise_holds_for_any_mix_of_matches(poor_risk, good_risk):
    generator = np.random.default_rng(0)
    rows = simulate_matched_rows(generator, 6000, 0.5, poor_risk, good_risk)
    policy = AcceptancePolicy.calibrate(rows, TER, 0.9, 0.2)
    one_threshold = AcceptancePolicy.calibrate(rows, TER, 0.9, 0.2, by_match=False)
    jobs = [simulate_matched_rows(generator, 4000, share, poor_risk, good_risk) for share in (0, 0.5, 1)]
    assert max(np.mean(list_accepted_labels(one_threshold, job)) for job in jobs) > 0.25
    assert all(0.1 < np.mean(list_accepted_labels(policy, job)) < 0.21 for job in jobs)


def test_matches_worse_than_any_calibration_row_are_not_accepted_and_better_ones_are():
    policy = AcceptancePolicy.calibrate(simulate_matched_rows(np.random.default_rng(0), 1000, 0), TER, 0.9, 0.2)
    assert policy({"qe_score": [0] * 4, "qe_flags": [[]] * 4, "fm_score": [None, 0.6, 0.8, 0.9]}) == [
        False,
        False,
        True,
        True,
    ]


def test_every_row_is_calibrated_as_part_of_a_new_document():
    generator = np.random.default_rng(0)
    new_rows = simulate_matched_rows(generator, 1000, 0, good_risk=1, hidden="document")
    known_rows = simulate_matched_rows(generator, 1000, 0, hidden="source")
    policies = [
        AcceptancePolicy.calibrate(rows, TER, 0.9, 0.2) for rows in (new_rows, new_rows + known_rows, known_rows)
    ]
    assert policies[0].thresholds == policies[1].thresholds != policies[2].thresholds


def test_rows_that_fail_by_document_count_as_fewer():
    rows = [{"qe_score": 0.1, "label": float(index < 40), "qe_flags": []} for index in range(400)]
    assert AcceptancePolicy.calibrate(rows, TER, 0.9, 0.2).thresholds == (0.1,)
    grouped = [row | {"group": index // 40} for index, row in enumerate(rows)]
    assert not AcceptancePolicy.calibrate(grouped, TER, 0.9, 0.2).has_threshold


def test_calibration_does_not_back_acceptance_with_weaker_checks(qe, instant, sample):
    command = ["score", instant, write_rows("job.jsonl", read(sample.test).to_list()[:30]), "-o", "out.jsonl"]
    command += ["--accept", 0.1, "--checks"]
    for setting in ("number_mismatch=off", "number_mismatch=minor"):
        assert "relied on checks that are now off or minor (number_mismatch)" in qe(*command, setting)
        assert not any(row["qe_accept"] for row in read_jsonl("out.jsonl"))
    assert "Accepted" in qe(*command, "spacing=off,punctuation=major")
    assert "Accepted" in qe(*command, "number_mismatch=off", "--calibration", sample.dev)


def test_stored_calibration_scores_are_out_of_fold(qe, sample):
    generator = np.random.default_rng(0)
    noise = [
        row | {"label": generator.random(), "doc": f"d{index % 20}"} for index, row in enumerate(read(sample.train))
    ]
    flags = ["--dev", sample.dev, "--tm", sample.tm, "--from_starter", "false", "--broken", 0, "--word_loss", 0]
    qe("train", "instant", "--train", write_rows("noise.jsonl", noise[:300]), *flags, "--output_dir", "model")
    rows = [row for row in read_jsonl("model/scores/out_of_fold.jsonl") if row["hidden"] == "source"]
    assert len(rows) == 500
    scores, labels = np.array([(row["qe_score"], row["label"]) for row in rows[:300]]).T
    assert np.corrcoef(scores, labels)[0, 1] < 0.2  # trees that had seen these labels would know them


def test_a_blend_accepts_by_its_trees(qe, full, sample):
    assert "on qe_evidence_score" in (printed := qe("score", full, sample.test, "-o", "out.jsonl", "--accept", 0.2))
    accepted = [row for row in read_jsonl("out.jsonl") if row["qe_accept"]]
    assert "(800 calibration rows)" in printed and len(accepted) > 50
    assert max(row["qe_score"] for row in accepted) <= 0.2 and np.mean([row["label"] > 0.2 for row in accepted]) < 0.2


def test_a_calibration_survives_growth_up_to_the_limit(qe, instant, sample):
    entries = read_memory(sample.tm).to_list()
    command = ["score", instant, sample.test, "-o", "out.jsonl", "--accept", 0.1, "--risk", 0.1, "--tm"]
    more = [
        {"src": f"{row['src']} Note {index}.", "tgt": f"{row['tgt']} Note {index}."}
        for index, row in enumerate(entries)
    ]
    assert "Accepted" in qe(*command, write_rows("export.jsonl", more[:100] + entries[10:]))
    assert "has grown by 100%" in qe(*command, instant / "memory", "--tm", write_rows("more.jsonl", more))
    assert "another memory" in qe(
        *command, write_rows("redone.jsonl", [row | {"tgt": f"{row['tgt']} !"} for row in entries])
    )


def test_summary_reports_unedited_share_and_suggests_stricter_risk(qe, instant, sample):
    printed = qe("score", instant, sample.test, "-o", "out.jsonl", "--accept", 0.3, "--risk", 0.4)
    untouched = np.mean([row["label"] == 0 for row in read_jsonl("out.jsonl") if row["qe_accept"]])
    assert int(re.search(r"leave about (\d+)%", printed)[1]) == pytest.approx(100 * untouched, abs=8)
    risk = re.search(r"Accepting everything would also meet.* try --risk ([\d.]+) ", printed)[1]
    printed = qe("score", instant, sample.test, "-o", "out.jsonl", "--accept", 0.3, "--risk", risk)
    assert "Accepted" in printed and "Accepting everything" not in printed
