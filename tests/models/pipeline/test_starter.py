from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pytest

from qe_data import read, read_memory
from qe_models import Estimator
from qe_models.artifacts.locating import STARTER_DIRECTORY

from builders import build_tmx_unit, read_jsonl, write_rows, write_tmx, write_xliff


def pearson(rows):
    return np.corrcoef([row["qe_score"] for row in rows], [row["label"] for row in rows])[0, 1]


def test_starter_scores_with_only_a_tmx_and_reports_its_uncalibrated_scale(qe, refused, sample):
    rows = read(sample.test).to_list()
    write_tmx(
        "memory.tmx", "".join(build_tmx_unit(escape(row["src"]), escape(row["tgt"])) for row in read_memory(sample.tm))
    )
    segment = (
        '<trans-unit id="{}"><source>{src}</source><target state="needs-review-translation">{mt}</target></trans-unit>'
    )
    write_xliff("job.xlf", "".join(segment.format(index, **row) for index, row in enumerate(rows)))
    printed = qe("score", "starter", "job.xlf", "--tm", "memory.tmx", "-o", "out.jsonl", "--accept", 0.3)
    scored = [own_model | {"label": row["label"]} for own_model, row in zip(read_jsonl("out.jsonl"), rows, strict=True)]
    assert pearson(scored) > 0.6 and not any(row["qe_accept"] for row in scored)
    assert "does not know your scale" in printed and "Nothing is accepted" in printed
    assert "give yours with --tm" in refused("score", "starter", "job.xlf", "-o", "out.jsonl")
    assert sum(path.stat().st_size for path in STARTER_DIRECTORY.iterdir()) < 3e6


def test_labelled_rows_give_the_starter_its_scale_in_either_direction(qe, refused, sample):
    command = ["score", "starter", sample.test, "--tm", sample.tm, "-o", "out.jsonl", "--calibration"]
    assert "does not know your scale" not in qe(*command, sample.dev)
    scores, labels = np.array([(row["qe_score"], row["label"]) for row in read_jsonl("out.jsonl")]).T
    assert scores.mean() == pytest.approx(labels.mean(), abs=0.03)
    dev = read(sample.dev).to_list()
    write_rows("da.jsonl", [{"src": row["src"], "mt": row["mt"], "da": 100 - 100 * row["label"]} for row in dev])
    assert "higher is better" in qe(*command, "da.jsonl", "--accept", 80)
    accepted = [row["label"] for row in read_jsonl("out.jsonl") if row["qe_accept"]]
    assert pearson(read_jsonl("out.jsonl")) < -0.6 and len(accepted) > 50 and np.mean(np.array(accepted) > 0.2) < 0.2
    assert "give 30 or more" in refused(*command, write_rows("few.jsonl", dev[:5]))
    assert "run against" in refused(
        *command, write_rows("wrong.jsonl", [row | {"label": 1 - row["label"]} for row in dev])
    )


def test_local_model_named_starter_takes_precedence(qe, instant):
    Path("starter").symlink_to(instant)
    assert Estimator.from_pretrained("starter").metadata.knows_scale


def test_an_mt_that_follows_only_the_lower_memory_is_not_perfect(instant, sample, tmp_path):
    entry = read_memory(sample.tm)[0]
    ours = "Une tout autre façon de le dire."
    client = write_rows(tmp_path / "client.jsonl", [{"src": entry["src"], "tgt": ours}])
    high, low = (
        Estimator.from_pretrained(instant, tms).score([entry["src"]] * 2, [ours, entry["tgt"]])
        for tms in ([client, instant / "memory"], [instant / "memory", client])
    )
    assert high[0] == low[1] == 0 and min(high[1], low[0]) > 0.5


@pytest.mark.slow
def test_starting_from_the_starter_improves_instant_on_a_hundred_rows(qe, data):
    directory = data / "wmt18-it-en-de"
    write_rows("tm.jsonl", read_memory(directory / "train/train").to_list()[:4000])
    write_rows("dev.jsonl", read(directory / "dev/dev").to_list()[:500])
    qe("index", "tm.jsonl", "-o", "index")
    train_rows, results = read(directory / "train/train").to_list(), {"true": [], "false": []}
    for start in (0, 100, 200):  # the gain is smaller than the variation between two samples
        write_rows("few.jsonl", train_rows[start : start + 100])
        for builds_on, correlations in results.items():
            flags = ["--train", "few.jsonl", "--dev", "dev.jsonl", "--tm", "index", "--from_starter", builds_on]
            qe("train", "instant", *flags, "--output_dir", "model")
            correlations.append(pearson(read_jsonl("model/scores/dev.jsonl")))
    assert sum(results["true"]) > sum(results["false"])
