import dataclasses
import pickle

import pytest

from qe_data import CheckOptions, finalize_job, iter_rows, score_batch
from qe_models import Estimator
from qe_models.pipeline.score_options import ScoreOptions
from qe_models.pipeline.scorer import Scorer


@pytest.fixture(scope="module")
def scorer(instant):
    return Scorer.load(ScoreOptions(str(instant), accept=0.1))


@pytest.fixture(scope="module")
def batch(sample):
    rows = list(iter_rows(sample.test))[:40]
    return {name: [row[name] for row in rows] for name in ("src", "mt")}


def test_plan_is_immutable_and_gives_the_same_results_after_pickling(scorer, batch):
    plan = scorer.plan_job(batch)
    with pytest.raises(dataclasses.FrozenInstanceError):
        plan.k = 3
    assert score_batch(pickle.loads(pickle.dumps(plan)), batch) == score_batch(plan, batch)


def test_decision_does_not_depend_on_the_size_of_the_job(scorer, batch):
    def decide(job):
        plan = scorer.plan_job(job)
        return next(finalize_job(plan, [(job, score_batch(plan, job))]))["qe_accept"]

    decisions = decide(batch)
    assert True in decisions and False in decisions
    assert [decide({"src": [src], "mt": [mt]})[0] for src, mt in zip(*batch.values(), strict=True)] == decisions


def test_ignored_flag_and_rejection_block_acceptance(scorer, batch):
    plan = scorer.plan_job(batch)
    index = score_batch(plan, batch)["qe_accept"].index(True)
    src, mt = batch["src"][index], batch["mt"][index]
    job = {
        "src": [src] * 3,
        "mt": [mt, f"{mt}%s", mt],
        "ignored_checks": ["all"] * 3,
        "segment_rejected": [False, False, True],
    }
    lenient_plan = dataclasses.replace(plan, policy=lambda columns: [not flags for flags in columns["qe_flags"]])
    (columns,) = finalize_job(plan, [(job, score_batch(lenient_plan, job))])
    assert columns["qe_flags"] == [[], [], []] and columns["qe_accept"] == [True, False, False]


def test_switching_a_check_off_changes_no_score(instant, batch):
    broken = {"src": batch["src"][:2], "mt": ["", batch["mt"][1] + " de la" * 8]}
    estimator = Estimator.from_pretrained(instant, checking=CheckOptions(checks=["empty=off,loops=off"]))
    scored = estimator.score_batch(broken)
    assert scored["qe_score"] == [1, 1] and not {"empty", "loops"} & {*scored["qe_flags"][0], *scored["qe_flags"][1]}
