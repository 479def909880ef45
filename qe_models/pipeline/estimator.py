"""A trained model with its memory and checks: the Python entry for scoring, and the model stages of the pipeline."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
lazy from datasets import Dataset

from qe_data.checks.check_options import CheckOptions
from qe_data.checks.checker import Checker, RowVerdict, select_check_columns
from qe_data.checks.interface import Check
from qe_data.checks.job import build_rows
from qe_data.evidence.extractor import Evidence
from qe_data.io import results
from qe_data.io.columns import Batch, ReadOptions
from qe_data.io.rows import Input
from qe_data.io.spooling import BATCH_SIZE
from qe_data.labels.scale import LabelScale
from qe_data.memory import familiarity
from qe_data.memory.matches import Hide, Match, Retrieval
from qe_data.memory.memory import Memory
from qe_data.pipeline import MAX_SAMPLE_ROWS, JobPlan, plan_job, score_batch, score_described_rows
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.runtime.iteration import sample_evenly
from qe_data.runtime.threads import get_thread_count, map_in_threads
from qe_data.text.words import compute_source_key, find_word_spans
from qe_models.artifacts import locating
from qe_models.artifacts.metadata import OUT_OF_FOLD, ModelMetadata
from qe_models.pipeline.overrides import apply_overrides, collect_score_findings
from qe_models.pipeline.resources import (
    build_checker,
    build_retrieval_step,
    find_unjudged_rows,
    get_blocking_causes,
    load_model_memory,
)
from qe_models.predictors.interface import Predictions, Predictor, get_capabilities
from qe_models.predictors.loading import load_predictor
lazy from qe_data.io.reading import read
lazy from qe_models.predictors.trees import TreePredictor, fit_line

MIN_CALIBRATION_ROWS = 30
_CHECKED_ROWS_PER_THREAD = 256
_TRUE_RUN = re.compile(b"\x01+")  # in the bytes of a boolean array


@dataclass(frozen=True, eq=False)
class Estimator:
    """Scores translations. Get one from `from_pretrained`. It holds no state of a job."""

    directory: Path
    metadata: ModelMetadata
    memory: Memory | None
    predictor: Predictor
    checker: Checker
    allow_unfamiliar: bool = False

    @classmethod
    def from_pretrained(
        cls,
        model: str | Path,
        tm: Input | Sequence[Input] | Memory | None = None,
        *,
        revision: str | None = None,
        precision: str = "auto",
        device: str | None = None,
        reading: ReadOptions | None = None,
        allow_unfamiliar: bool = False,
        checking: CheckOptions | None = None,
        calibration: Input | Sequence[Input] | None = None,
    ) -> Estimator:
        """Load `starter`, or a model of Precedent, COMET or TransQuest from a directory or the Hub.

        `tm` replaces the model's own memory. Labelled rows in `calibration` bring the starter to their scale.
        """
        trained_model = locating.locate_model(model, revision, with_memory=not tm)
        memory = load_model_memory(trained_model, tm, reading)
        if memory is None and trained_model.metadata.needs_memory:
            raise InputError(f"{model} needs a translation memory and has none; give yours with --tm (in Python, tm=)")
        estimator = cls.from_trained_model(trained_model, memory, precision, device, checking)
        estimator = replace(estimator, allow_unfamiliar=allow_unfamiliar)
        if calibration and not trained_model.metadata.knows_scale:
            return estimator._fit_scale(read(calibration, ("src", "mt", "label"), reading))
        return estimator

    @classmethod
    def from_trained_model(
        cls,
        model: locating.TrainedModel,
        memory: Memory | None,
        precision: str = "auto",
        device: str | None = None,
        checking: CheckOptions | None = None,
        meaning_check: Check | None = None,
    ) -> Estimator:
        """Load the predictor and the checks of a `model` that has been located. See `build_checker` for the checks."""
        metadata, checker = model.metadata, build_checker(model, memory, checking, meaning_check)
        predictor = load_predictor(model, metadata.was_trained_with(memory), precision, device)
        return cls(model.directory, metadata, memory, predictor, checker)

    def _fit_scale(self, rows: Dataset) -> Estimator:
        """Return the starter with the linear map that brings its scores nearest to the labels of `rows`."""
        assert isinstance(self.predictor, TreePredictor)
        rows = rows.select([index for index, label in enumerate(rows["label"][:]) if label is not None])
        if len(rows) < MIN_CALIBRATION_ROWS:
            raise InputError(
                f"--calibration has {format_count(len(rows), 'labelled row')}; give {MIN_CALIBRATION_ROWS} or more, "
                "and a few hundred for --accept"
            )
        self.validate_job(familiarity.sample_job_rows(rows))
        scores = [score for batch in rows.iter(BATCH_SIZE) for score in self.score_held_out(batch)["qe_score"]]
        (slope, intercept), scale = fit_line(np.array(scores), np.array(rows["label"][:])), LabelScale.from_rows(rows)
        rescale = slope * self.metadata.rescale[0], slope * self.metadata.rescale[1] + intercept
        if scale.higher_is_better not in (None, rescale[0] < 0):
            raise InputError(
                f"the labels of --calibration ({scale}) run against the starter's scores; "
                "check the label column (--label_column), or give more rows"
            )
        scale = replace(scale, higher_is_better=rescale[0] < 0)
        metadata = replace(self.metadata, label=scale, rescale=rescale, knows_scale=True, label_origin=[])
        return replace(self, metadata=metadata, predictor=replace(self.predictor, rescale=rescale))

    @property
    def accepts_by_evidence(self) -> bool:
        """Whether the score is a blend, and the stored calibration is that of its trees."""
        return get_capabilities(self.metadata).has_evidence_scores and (self.directory / OUT_OF_FOLD).is_file()

    def score(self, src: Iterable[str], mt: Iterable[str], lp: str | None = None) -> list[float]:
        """Return one score for each pair, on the labels' scale. `lp` is needed if the memory has several pairs."""
        rows = build_rows(src, mt, lp)
        batch = {name: [row[name] for row in rows] for name in ("src", "mt", "lp")}
        sample = {name: list(sample_evenly(values, MAX_SAMPLE_ROWS)) for name, values in batch.items()}
        return score_batch(plan_job(sample, self.checker, self, scores_only=True), batch)["qe_score"] if rows else []

    def score_batch(self, batch: Batch, hide: Hide = "nothing", k: int | None = None) -> Batch:
        """Return scores, findings, spans and `k` matches. It is a batched `map` function over `src` and `mt`."""
        scored = score_batch(JobPlan(self.checker, self, k=k), batch, hide)
        ((_, columns),) = self.checker.apply_reviews([(batch, scored)])
        return columns

    def score_retrieved(self, rows: Batch, hide: Hide = "nothing") -> Batch:
        """Return the `qe_` columns of `rows` that already hold their matches and evidence, as training's do."""
        inputs, size = select_check_columns(rows, "document"), _CHECKED_ROWS_PER_THREAD
        starts = range(0, len(rows["src"]), size)
        parts = [{name: values[start : start + size] for name, values in inputs.items()} for start in starts]
        verdicts = map_in_threads(partial(self.checker.check_batch, hide=hide), parts, self.checker.max_workers)
        return score_described_rows(JobPlan(self.checker, self), rows, list(chain.from_iterable(verdicts)))

    def score_held_out(self, batch: Batch) -> Batch:
        """Return `score_batch` for labelled rows, with the source hidden where the memory holds a row's answer."""
        # Without the judge: rows that it flags would loosen the calibrated threshold for all others.
        plan = JobPlan(self.checker, self)
        scored = score_batch(plan, batch)
        refs = batch.get("ref") or [None] * len(batch["src"])
        leaked_indices = [
            index
            for index, is_exact in enumerate(scored.get("fm_exact", ()))
            if is_exact
            and (not refs[index] or compute_source_key(refs[index]) == compute_source_key(scored["fm_tgt"][index]))
        ]
        leaked_rows = {name: [batch[name][index] for index in leaked_indices] for name in batch}
        for name, values in score_batch(plan, leaked_rows, hide="source").items():
            for index, value in zip(leaked_indices, values, strict=True):
                scored[name][index] = value
        return scored

    # The remaining members implement `qe_data.pipeline.ScoringModel`, and are documented there.

    @property
    def batch_config(self) -> tuple[int, int]:
        batch_size, max_workers = self.predictor.batch_config
        # An encoder may be waiting for a GPU, so its batches overlap even on one core.
        return batch_size, max_workers if self.predictor.parameter_count or get_thread_count() > 1 else 1

    def validate_job(self, sample: Batch) -> None:
        causes = get_blocking_causes(self.metadata, self.memory)
        if self.memory and causes and not self.allow_unfamiliar:
            familiarity.require_familiar_rows(sample, self.memory, causes)

    def get_output_schema(self, k: int | None = None) -> dict[str, Any]:
        is_present = {"qe_spans": self.predictor.predicts_word_errors, "qe_evidence_score": self.accepts_by_evidence}
        schema = results.get_arrow_types(["qe_score", *results.CHECKED, *filter(is_present.get, is_present)])
        return schema | (Match(self.memory, k).adds if self.memory else {})

    def describe_rows(self, plan: JobPlan, rows: Batch, hide: Hide, retrieval: Retrieval | None) -> Batch:
        step = build_retrieval_step(self.metadata, self.memory, hide, plan.k)
        if not step or (plan.scores_only and not self.metadata.needs_memory):
            return {}
        if isinstance(step, Evidence) and retrieval and not step.always_by_vectors:
            return step.describe(rows, retrieval.searches)
        return step(rows)

    def predict_rows(
        self, plan: JobPlan, rows: Batch, verdicts: list[RowVerdict], retrieval: Retrieval | None
    ) -> tuple[Batch, list[RowVerdict]]:
        score_findings = collect_score_findings(plan, rows, verdicts)
        predictions = self.predictor(rows, by_word=not plan.scores_only)
        predictions = apply_overrides(predictions, rows, score_findings, self.metadata)
        columns: Batch = {"qe_score": predictions.scores.tolist()}
        if plan.scores_only:
            return columns, verdicts
        if predictions.evidence_scores is not None:
            by_trees = Predictions(predictions.evidence_scores, None, predictions.is_truncated)
            columns["qe_evidence_score"] = apply_overrides(
                by_trees, rows, score_findings, self.metadata
            ).scores.tolist()
        if predictions.word_error_probabilities:
            columns["qe_spans"] = [
                _merge_word_spans(mt, probabilities > self.metadata.bad_word_threshold)
                for mt, probabilities in zip(rows["mt"], predictions.word_error_probabilities, strict=True)
            ]
        unjudged = find_unjudged_rows(rows, predictions.is_truncated.tolist(), self.metadata, self.memory, retrieval)
        return columns, [
            verdict._replace(findings=verdict.findings + plan.checker.apply_severities(findings))
            for verdict, findings in zip(verdicts, unjudged, strict=True)
        ]


def _merge_word_spans(mt: str, is_bad: np.ndarray) -> list[list[int]]:
    """Return the character span of each run of words of `mt` for which `is_bad` is true."""
    spans = find_word_spans(mt)
    runs = _TRUE_RUN.finditer(is_bad[: len(spans)].tobytes())
    return [[spans[run.start()][0], spans[run.end() - 1][1]] for run in runs]
