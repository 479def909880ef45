"""`qe evaluate` on binary labels, error spans and word tags."""

import gzip
import json

import numpy as np
import pytest
from sklearn import metrics as reference

from qe_models.evaluation.metrics import count_span_overlap

from builders import write_rows


def make_finding(span, severity="major", src_span=None):
    return {"kind": "negation", "severity": severity, "message": "m", "span": span, "src_span": src_span}


def make_checked_rows(noise=0.3, seed=0, row_count=120):
    is_bad = np.random.default_rng(0).random(row_count) < 0.4
    risks = np.clip(0.3 + 0.3 * is_bad + np.random.default_rng(seed + 1).normal(0, noise, row_count), 0, 1).round(1)
    return [
        {
            "src": f"source {index} " + "word " * (index % 7),
            "mt": "Ziel",
            "lp": ["en-de", "he-en"][index % 2],
            "bad": bool(is_bad[index]),
            "qe_error": risks[index],
            "qe_flags": ["negation"] if risks[index] > 0.6 else [],
            "scores": {"Oracle": -float(is_bad[index]), "Partial": None if index % 3 else 1.0},
        }
        for index in range(row_count)
    ]


@pytest.fixture
def evaluate(qe):
    return lambda *arguments: json.loads(qe("evaluate", "--json", "--resamples", 0, *arguments))


def test_binary_metrics_equal_scikit_learn_overall_and_by_pair(evaluate):
    rows = make_checked_rows()
    report = evaluate(write_rows("a.jsonl", rows))
    section = report["bad"]
    for result, part in [(report, rows), (section["by_pair"]["en-de"], rows[::2])]:
        is_bad, is_flagged = [row["bad"] for row in part], [bool(row["qe_flags"]) for row in part]
        assert result["n"] == len(part)
        assert result["auroc"] == pytest.approx(reference.roc_auc_score(is_bad, [row["qe_error"] for row in part]))
        assert result["mcc"] == pytest.approx(reference.matthews_corrcoef(is_bad, is_flagged))
        assert result["f1"] == pytest.approx(reference.f1_score(is_bad, is_flagged))
    assert section["mean_of_pairs"]["auroc"] == pytest.approx(
        np.mean([pair["auroc"] for pair in section["by_pair"].values()])
    )
    expected = reference.roc_auc_score([row["bad"] for row in rows], [len(row["src"]) for row in rows])
    assert section["baselines"]["source length"]["auroc"] == pytest.approx(expected)
    assert section["peers"]["Oracle"]["auroc"] == section["peers"]["Oracle"]["best_mcc"] == 1
    assert (section["peers"]["Partial"]["n"], section["peers"]["Partial"]["paired"]) == (40, None)


def test_share_bad_among_best_rows_does_not_depend_on_order_of_ties(evaluate):
    rows = [{"src": "a", "mt": "b", "qe_error": float(index > 0), "bad": index > 4} for index in range(10)]
    for ordered in (rows, rows[::-1]):
        assert evaluate(write_rows("a.jsonl", ordered))["bad_in_best_30"] == pytest.approx(2 * 5 / 9 / 3)


@pytest.mark.parametrize("is_higher_better", [True, False])
def test_score_is_oriented_by_its_direction(evaluate, is_higher_better):
    rows = [
        {"qe_score": score, "qe_higher_is_better": is_higher_better, "bad": (score < 2) == is_higher_better}
        for score in range(4)
    ]
    report = evaluate(write_rows("a.jsonl", rows))
    assert report["auroc"] == 1 and report["notes"] == ["No length baseline: the file has no src column."]


def test_files_are_compared_by_paired_bootstrap(qe, evaluate, refused):
    files = write_rows("a.jsonl", make_checked_rows(0.1)), write_rows("b.jsonl", make_checked_rows(1, seed=1))
    report = evaluate(*files, files[0], "--resamples", 100)
    different, same, _ = report["paired"]
    assert 0 < different["interval"][0] < different["difference"] < different["interval"][1] and different["p"] < 0.05
    assert (same["interval"], same["p"]) == ([0, 0], 1)
    text = qe("evaluate", *files, "--resamples", 10)
    assert all(part in text for part in ("source length", "Oracle", "he-en", "paired bootstrap", "b.jsonl: qe_error"))
    assert "same order" in refused("evaluate", files[0], write_rows("b.jsonl", make_checked_rows()[::-1]))


def test_repeating_translations_of_a_source_does_not_narrow_the_interval(evaluate):
    once, repeated = (
        evaluate(write_rows("a.jsonl", make_checked_rows() * count), "--resamples", 50)["bad"]["intervals"]["auroc"]
        for count in (1, 4)
    )
    assert once == pytest.approx(repeated)


@pytest.mark.parametrize(
    ("gold", "predicted", "expected"),
    [
        ([(0, 4, True)], [(2, 8, True)], (2, 4, 6)),
        ([(0, 4, True)], [(0, 4, False)], (2, 4, 4)),
        ([(0, 4, True), (2, 4, False)], [(0, 4, False)], (3, 6, 4)),
        ([(10, 10, True)], [], (0, 0, 0)),
    ],
)
def test_span_overlap_counts_each_span_and_halves_credit_for_wrong_severity(gold, predicted, expected):
    assert count_span_overlap(gold, predicted, 10) == expected


@pytest.mark.parametrize("extension", ["jsonl", "tsv", "csv", "parquet", "xlsx"])
def test_output_of_qe_check_is_evaluated_in_every_table_format(qe, evaluate, extension):
    rows = [
        {"src": "Wait 15 days.", "mt": "Attendez 50 jours.", "bad": True, "spans": [[9, 11, "major", "accuracy"]]},
        {"src": "Open the door.", "mt": "Ouvrez la porte.", "bad": False, "spans": []},
        {"src": "Close the window now.", "mt": "Fermez la portière.", "bad": True, "spans": [[10, 18, "minor", "x"]]},
    ]
    for row, tags in zip(rows, ["OK BAD OK", "OK OK OK OK OK OK OK", "OK OK BAD"], strict=True):
        row |= {"tags": tags, "scores": {"Peer": -float(row["bad"])}, "lp": "en-fr"}
    qe("check", write_rows("job.jsonl", rows), "-o", f"checked.{extension}")
    report = evaluate(f"checked.{extension}")
    assert (report["bad"]["recall"], report["bad"]["precision"], report["bad"]["peers"]["Peer"]["auroc"]) == (0.5, 1, 1)
    assert (report["spans"]["precision"], report["spans"]["recall"]) == (1, 0.2)
    assert report["word_mcc"] == pytest.approx(reference.matthews_corrcoef([1, 1] + [0] * 7, [1] + [0] * 8))
    assert report["notes"] == ["Not evaluated: 4 gap tags between words."]


def test_checked_xliff_counts_segments_without_comments_as_clean(qe, evaluate, tmp_path):
    pairs = [("Open the door.", "Ouvrez la porte."), ("Wait 15 days.", "Attendez 50 jours."), ("Stop.", "Allez.")]
    units = "".join(
        f'<trans-unit id="{index}"><source>{src}</source><target>{mt}</target></trans-unit>'
        for index, (src, mt) in enumerate(pairs)
    )
    (tmp_path / "job.xlf").write_text(
        '<xliff version="1.2"><file original="a" source-language="en" target-language="fr">'
        f"<body>{units}</body></file></xliff>"
    )
    (tmp_path / "gold.txt").write_text("false\ntrue\ntrue\n")
    qe("check", "job.xlf", "-o", "checked.xlf")
    section = evaluate("checked.xlf", "--labels", "gold.txt")["bad"]
    assert (section["n"], section["recall"], section["auroc"]) == (3, 0.5, 0.75)


def test_gold_annotations_are_read_from_a_separate_file(evaluate, tmp_path):
    rows = [
        {"id": 1, "src": "a b", "mt": "x y", "qe_score": 0.9, "qe_spans": [[0, 1]], "qe_findings": []},
        {"id": 2, "src": "c d", "mt": "z w", "qe_score": 0.1, "qe_spans": [], "qe_findings": []},
    ]
    rows[1]["qe_findings"] = [make_finding(None, src_span=[0, 3])]
    write_rows("a.jsonl", rows)
    (tmp_path / "dev.tags").write_text("OK BAD OK OK OK\nOK OK OK OK OK\n")
    section = evaluate("a.jsonl", "--labels", "dev.tags")["tags"]
    assert (section["predictor"], section["mcc"], section["alternatives"]["qe_findings"]["f1"]) == ("qe_spans", 1, 0)
    gold = [{"id": 2, "major": 1, "src_spans": [[0, 3, "critical"]]}, {"id": 1, "major": 0, "src_spans": []}]
    report = evaluate("a.jsonl", "--labels", write_rows("gold.jsonl", gold), "--bad_column", "major")
    assert report["auroc"] == report["src_span_f1"] == 1


def test_annotations_that_cannot_be_evaluated_are_reported(evaluate):
    rows = [{"src": "a", "mt": "b", "qe_error": 0.5, "bad": bad, "spans": [[1, 1, "major"]]} for bad in (1, 0, None)]
    rows[0] |= {"tags": "urgent", "scores": [70, 80]}
    notes = " ".join(evaluate(write_rows("a.jsonl", rows))["notes"])
    for expected in ("1 row with no value in bad", "3 empty spans", "of tags", "of scores", "has no qe_findings"):
        assert expected in notes


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"bad": "maybe"}, "row 2: bad 'maybe' is not a binary label"),
        ({"spans": [[0, 9, "major"]]}, "not a span within 0..1"),
        ({"spans": "0-1"}, "not a list of spans"),
        ({"spans": [[0, 1, "huge"]]}, "severity 'huge'"),
        ({"scores": {"Peer": "high"}}, "score of Peer 'high' is not a number"),
        ({"qe_error": None}, "row 2: no qe_error"),
    ],
)
def test_invalid_annotation_is_refused_with_its_row(refused, cells, expected):
    row = {"src": "a", "mt": "b", "qe_error": 0.5, "qe_findings": [], "bad": True}
    assert expected in refused("evaluate", write_rows("a.jsonl", [row, row | cells]))


def test_published_auroc_table_of_wmt23_is_reproduced(evaluate, data):
    with gzip.open(data / "mqm/wmt23.dev.jsonl.gz", "rt", encoding="utf-8") as file:
        rows = [{name: row[name] for name in ("src", "mt", "lp", "bad", "scores")} for row in map(json.loads, file)]
    section = evaluate(write_rows("a.jsonl", [row | {"qe_error": 0.0} for row in rows]))["bad"]
    for report, expected in [
        (section["baselines"]["source length"], [0.693, 0.512, 0.613, 0.606]),
        (section["peers"]["CometKiwi"], [0.784, 0.768, 0.819, 0.790]),
        (section["peers"]["GEMBA-MQM"], [0.804, 0.775, 0.841, 0.807]),
    ]:
        parts = [*report["by_pair"].values(), report["mean_of_pairs"]]
        assert [part["auroc"] for part in parts] == pytest.approx(expected, abs=5e-4)
