"""Calibrate and measure a meaning model: `meaning_measure.py MODEL DATA WORK [--calibrate]`.

It judges seeded samples of the development sets once, caches the network's outputs in WORK, and writes there the rows
that `qe check --encoder MODEL` gives, for `qe evaluate`. `--calibrate` first fits the model's probability on
wmt23.dev and bio.dev, and its threshold on wmt23.dev.
"""

import json
import pickle
import random
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from held_out import split_libreoffice
from public_errors import read_jsonl
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from qe_data import Checker, iter_rows
from qe_data.checks.checker import RowVerdict, build_columns
from qe_data.io.columns import Row
from qe_data.storage.checksums import hash_files
from qe_models import correlations
from qe_models.artifacts.locating import TrainedModel, locate_model
from qe_models.artifacts.metadata import ADAPTER_WEIGHTS, ModelMetadata
from qe_models.checks.meaning import interpret_prediction
from qe_models.predictors.encoder import EncoderPredictor
from qe_models.predictors.error_heads import ErrorPrediction, predict_errors

MAX_FALSE_ALARM_RATE = 0.095  # on the rows of wmt23.dev with no major error, with the rules' flags
DEMETR_KINDS = ("antonym", "ne_replaced", "addition", "pp_removed")


def sample_rows(rows: list[Row], count: int) -> list[Row]:
    return random.Random(0).sample(rows, min(count, len(rows)))


def read_sets(data: Path) -> dict[str, list[Row]]:
    wmt23, demetr = (read_jsonl(data / f"{name}.jsonl.gz") for name in ("mqm/wmt23.dev", "meaning-errors/demetr"))
    sets = {
        "wmt23": [
            row
            for lp, count in (("en-de", 600), ("he-en", 900), ("zh-en", 900))
            for row in sample_rows([row for row in wmt23 if row["lp"] == lp], count)
        ],
        "bio": sample_rows(read_jsonl(data / "mqm/bio.dev.jsonl.gz"), 1000),
        "wmt21": [row | {"lp": "en-de"} for row in read_jsonl(data / "meaning-errors/wmt21-en-de.dev.jsonl.gz")],
        "demetr-unchanged": sample_rows(list({row["src"]: row for row in demetr}.values()), 150),
        "regs-human": [
            {"src": row["src"], "mt": row["ref"], "lp": "en-fr"}
            for row in sample_rows(list(iter_rows(data / "regs-en-fr/test.tsv.gz")), 400)
        ],
        "libreoffice-human": [
            {"src": row["src"], "mt": row["tgt"], "lp": "en-de"}
            for row in sample_rows(split_libreoffice(data, "de")[1]["test"], 300)
        ],
    }
    for kind in DEMETR_KINDS:
        rows = sample_rows([row for row in demetr if row["kind"] == kind], 100)
        sets[f"demetr-{kind}"] = [row | {"mt": row["changed"]} for row in rows]
    return sets


def load_predictions(model: TrainedModel, sets: dict[str, list[Row]], work: Path) -> dict[str, list[ErrorPrediction]]:
    directory, predictions = work / hash_files(model.directory / ADAPTER_WEIGHTS), {}
    directory.mkdir(parents=True, exist_ok=True)
    load_encoder = cache(lambda: EncoderPredictor(model, False, "auto", None))
    for name, rows in sets.items():
        if not (path := directory / f"{name}.pickle").exists():
            texts = ([row[side] for row in rows] for side in ("src", "mt"))
            path.write_bytes(pickle.dumps(predict_errors(load_encoder(), *texts)))
        predictions[name] = pickle.loads(path.read_bytes())
    return predictions


def check_rows(rows: list[Row], predictions: list[ErrorPrediction], metadata: ModelMetadata) -> list[RowVerdict]:
    """Return the verdicts of the rules and the meaning check, with the network's outputs from `predictions`."""
    checker, batch = Checker(), {name: [row[name] for row in rows] for name in ("src", "mt", "lp")}
    verdicts, segments = checker.check_batch(batch), checker.build_segments(batch)
    for index, (segment, prediction) in enumerate(zip(segments, predictions, strict=True)):
        if segment.src.words and segment.mt.words:
            segment.findings = verdicts[index].findings
            result = interpret_prediction(segment, prediction, metadata)
            verdicts[index] = RowVerdict(
                [*result.revised_findings, *result.findings], verdicts[index].features | result.features
            )
    return verdicts


def calibrate_model(
    metadata: ModelMetadata, sets: dict[str, list[Row]], predictions: dict[str, list[ErrorPrediction]]
) -> ModelMetadata:
    features = [prediction[:2] for name in ("wmt23", "bio") for prediction in predictions[name]]
    regression = LogisticRegression().fit(features, [row["bad"] for name in ("wmt23", "bio") for row in sets[name]])
    weights = np.append(regression.coef_, regression.intercept_).round(4).tolist()
    scores, labels = [prediction.score for prediction in predictions["wmt23"]], [row["mqm"] for row in sets["wmt23"]]
    metrics = {"WMT23 MQM, development sample": {"n": len(labels), **correlations(scores, labels)}}
    metadata = replace(metadata, error_calibration=tuple(weights), error_threshold=1.0, metrics=metrics)
    verdicts = check_rows(sets["wmt23"], predictions["wmt23"], metadata)
    risks = [
        1.0 if any(finding.is_blocking for finding in findings) else features["meaning_error_probability"]
        for row, (findings, features, _) in zip(sets["wmt23"], verdicts, strict=True)
        if not row["any_major"]
    ]
    return replace(metadata, error_threshold=round(float(np.quantile(risks, 1 - MAX_FALSE_ALARM_RATE)), 3))


def print_figures(name: str, rows: list[Row]) -> None:
    is_flagged = np.array([bool(row["qe_flags"]) for row in rows])
    if "bad" not in rows[0]:
        by_model = np.mean(["meaning" in row["qe_flags"] for row in rows])
        print(f"{name}, {len(rows)} rows: {is_flagged.mean():.1%} flagged, {by_model:.1%} by the model")
        return
    is_bad, has_major = (np.array([row.get(column, row["bad"]) for row in rows]) for column in ("bad", "any_major"))
    pairs, risks = (np.array([row[column] for row in rows]) for column in ("lp", "qe_error"))
    groups = {lp: pairs == lp for lp in sorted(set(pairs))} if name == "wmt23" else {"all": slice(None)}
    aurocs = {lp: roc_auc_score(is_bad[group], risks[group]) for lp, group in groups.items()}
    print(
        f"{name}, {len(rows)} rows: AUROC {np.mean(list(aurocs.values())):.3f} "
        f"({', '.join(f'{lp} {auroc:.3f}' for lp, auroc in aurocs.items())}); flagged {is_flagged[is_bad].mean():.1%} "
        f"of the bad rows, {is_flagged[~has_major].mean():.1%} of those with no major error; "
        f"mean qe_error {risks.mean():.2f} for {is_bad.mean():.2f} bad"
    )


if __name__ == "__main__":
    model, sets, work = locate_model(sys.argv[1]), read_sets(Path(sys.argv[2])), Path(sys.argv[3])
    predictions = load_predictions(model, sets, work)
    if "--calibrate" in sys.argv:
        model.metadata = calibrate_model(model.metadata, sets, predictions)
        model.metadata.write(model.directory)
    for name, rows in sets.items():
        columns = build_columns(check_rows(rows, predictions[name], model.metadata))
        rows = [row | {column: values[index] for column, values in columns.items()} for index, row in enumerate(rows)]
        (work / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        print_figures(name, rows)
