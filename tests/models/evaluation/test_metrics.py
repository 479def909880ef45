import csv
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

from qe_models import correlations, williams_test

from builders import write_rows
from running import QE, run_python


def read_table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def write_scored(path, noise, seed=0, size=300):
    labels = np.random.default_rng(0).random(size).round(1)
    scores = labels + np.random.default_rng(seed + 1).normal(0, noise, size)
    extra = (
        {"lp": ["en-de", "ro-en"][index % 2], "fm_score": [0.55, 0.7, 1][index % 3], "fm_exact": index % 3 == 2}
        for index in range(size)
    )
    return write_rows(
        path, [{"label": a, "qe_score": b, **more} for a, b, more in zip(labels, scores, extra, strict=True)]
    )


def test_correlations_equal_scipy_with_ties():
    scores, labels = np.random.default_rng(0).integers(5, size=(2, 200))
    assert list(correlations(scores, labels).values()) == pytest.approx(
        [
            *(test(scores, labels).statistic for test in (stats.pearsonr, stats.spearmanr, stats.kendalltau)),
            np.linalg.norm(scores - labels) / 200**0.5,
            abs(scores - labels).mean(),
        ]
    )


def test_evaluate_gives_intervals_and_breakdowns(qe, tmp_path):
    report = json.loads(qe("evaluate", write_scored(tmp_path / "a.jsonl", 0.3), "--json"))
    assert report["n"] == 300
    for name in ("pearson", "spearman", "kendall", "rmse", "mae"):
        low, high = report["intervals"][name]
        assert report[name] - 0.1 < low < report[name] < high < report[name] + 0.1
    assert {name: part["n"] for name, part in report["by_band"].items()} == {
        "0.50-0.59": 100,
        "0.70-0.79": 100,
        "exact": 100,
    }
    assert (report["by_pair"]["ro-en"]["n"], report["exact_apart"]["other rows"]["n"]) == (150, 200)


def test_systems_are_compared_only_on_the_same_rows(qe, refused, tmp_path):
    good, bad = write_scored(tmp_path / "a.jsonl", 0.1), write_scored(tmp_path / "b.jsonl", 0.5, seed=1)
    (test,) = json.loads(qe("evaluate", good, bad, "--json", "--resamples", 0))["williams"]
    assert test["t"] > 0 and test["p"] < 1e-6
    assert "Williams" in qe("evaluate", good, good, "--resamples", 10)
    assert "has 300 rows and" in refused("evaluate", good, write_scored(tmp_path / "c.jsonl", 0.1, size=20))


def test_constant_scores_are_null_and_missing_labels_are_named(qe, refused):
    write_rows("a.jsonl", [{"label": index, "qe_score": 1} for index in range(5)])
    assert json.loads(qe("evaluate", "a.jsonl", "--json"))["pearson"] is None
    write_rows("a.jsonl", [{"src": "a", "mt": "b", "qe_score": 1}])
    assert "no labels" in refused("evaluate", "a.jsonl")


def test_a_submission_is_written_and_evaluated_against_wmt_gold(qe, refused, instant, sample, tmp_path):
    assert "language pair" in refused("score", instant, sample.test, "-o", "predictions.txt")
    qe("score", instant, f"en-fr={sample.test}", "-o", "predictions.txt")
    lines = [line.split("\t") for line in (tmp_path / "predictions.txt").read_text().splitlines()]
    assert [len(line) for line in lines] == [1] * 3 + [4] * 200
    gold = [f"en-fr\t{sid}\t{score if int(sid) else 'hallucination'}" for _, _, sid, score in reversed(lines[3:])]
    (tmp_path / "gold.tsv").write_text("\n".join(["lp\tsid\tscore", "en-de\t0\t9", *gold]))
    report = json.loads(qe("evaluate", "predictions.txt", "--labels", "gold.tsv", "--json", "--resamples", 0))
    assert (report["n"], report["unlabelled"], report["rmse"]) == (199, 1, 0)


def test_the_published_wmt22_results_are_reproduced(qe, data):
    directory = data / "wmt22-submissions"
    expected = read_table(directory / "expected.tsv")
    assert len(expected) == 10
    for row in expected:
        flags = ["--labels", directory / "test.2022.en-de.mqm_z_score", "--json", "--resamples", 0]
        report = json.loads(qe("evaluate", directory / row["file"], *flags))
        for name in ("n", "pearson", "spearman", "rmse", "mae"):
            assert report[name] == pytest.approx(float(row[name]), abs=5e-5)


def test_the_published_williams_examples_are_reproduced(data):
    examples = read_table(data / "williams/examples.tsv")
    assert len(examples) == 4
    for row in examples:
        t, p = williams_test(*(float(row[name]) for name in ("r12", "r13", "r23")), int(row["n"]))
        assert p == pytest.approx(float(row["p_two_sided"]), abs=float(row["p_tolerance"]))
        assert t == pytest.approx(float(row["t_scipy"]))


def test_the_evaluate_metric_works_offline_in_two_processes_at_once(tmp_path):
    code = (
        "import sys; from qe_models.evaluation.evaluate_metric import QEMetric; k = float(sys.argv[1]);"
        "print({QEMetric().compute(predictions=[k, 1e9 + 1], references=[0, 1e9])['mae'] for _ in range(5)})"
    )
    with ThreadPoolExecutor() as threads:
        runs = threads.map(lambda k: run_python("-c", code, k, HF_HOME=str(tmp_path), HF_HUB_OFFLINE="1"), (1, 3))
    assert [run.stdout.strip() for run in runs] == ["{1.0}", "{2.0}"]


def test_help_evaluate_and_convert_avoid_heavy_imports(tmp_path, sample):
    def list_imports(*arguments):
        log = run_python("-X", "importtime", *QE, *arguments).stderr
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    assert not {"numpy", "datasets", "torch"} & (
        list_imports("--help") | list_imports("train", "--help") | list_imports("score", "--help")
    )
    assert not {"datasets", "torch"} & list_imports(
        "evaluate", write_scored(tmp_path / "a.jsonl", 0.1), "--resamples", 5
    )
    converting = list_imports("convert", sample.dev, "-o", tmp_path / "out.jsonl")
    assert "datasets" in converting and "torch" not in converting


@pytest.mark.parametrize("word", ["Total", "Average:", ""])
def test_a_spreadsheets_row_of_totals_is_not_evaluated(refused, tmp_path, word):
    (tmp_path / "s.csv").write_text(f"src,mt,ter,qe_score\na,b,0.1,0.3\nc,d,0.4,0.2\ne,f,0.3,0.4\n{word},,0.8,0.9\n")
    assert "line 5: this looks like a spreadsheet's row of totals" in refused("evaluate", "s.csv")


@pytest.mark.parametrize("shared", [["src"], ["ID"], ["src", "mt", "ID"]])
def test_labels_are_joined_on_common_key_columns(qe, refused, shared):
    rows = [{"ID": index, "src": f"source {index}", "mt": f"mt {index}", "qe_score": index % 7} for index in range(30)]
    gold = [{name: row[name] for name in shared} | {"label": row["qe_score"]} for row in rows]
    write_rows("scored.jsonl", sorted(rows, key=lambda row: row["qe_score"]))
    command = ["evaluate", "scored.jsonl", "--json", "--resamples", 0, "--labels"]
    assert json.loads(qe(*command, write_rows("gold.jsonl", gold)))["rmse"] == 0
    assert "no label for row 1" in refused(*command, write_rows("gold.jsonl", gold[1:]))


def test_labels_that_could_belong_to_several_rows_are_refused(refused):
    write_rows("scored.jsonl", [{"src": src, "mt": mt, "qe_score": 1} for src, mt in ("ax", "bx", "ay")])
    gold = write_rows("gold.jsonl", [{"src": src, "label": index} for index, src in enumerate("aab")])
    assert "several labels" in refused("evaluate", "scored.jsonl", "--labels", gold)
    assert "shared id" in refused(
        "evaluate", "scored.jsonl", "--labels", write_rows("gold.jsonl", [{"id": 1, "label": 1}])
    )
