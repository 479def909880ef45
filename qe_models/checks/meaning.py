"""The check behind `--encoder`: a model's judgement of whether the translation means what the source does."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from qe_data.checks.error_probability import MEANING_FEATURE
from qe_data.checks.findings import Finding, Span
from qe_data.checks.interface import NO_FINDINGS, Check, CheckContext, CheckResult, Cost, Kind, SegmentBatch
from qe_data.checks.segment import Segment, Side
from qe_data.runtime.errors import InputError
from qe_data.text.words import find_word_spans
from qe_models.artifacts.locating import SHIPPED_MODELS, locate_model
from qe_models.artifacts.metadata import ModelMetadata
from qe_models.neural.fast.probe import PROBE_PAIRS
from qe_models.neural.modeling_qe import SPAN_CLASSES
from qe_models.pipeline.estimator import Estimator
from qe_models.pipeline.resources import load_model_memory
from qe_models.predictors.encoder import EncoderPredictor
from qe_models.predictors.error_heads import ErrorPrediction, predict_errors

KIND = "meaning"
TRUNCATION_MESSAGE = "The meaning model could not read the whole segment."
# The features of every row that the model judges. Trees that were trained with `--encoder` read them.
FEATURES = (
    *(MEANING_FEATURE, "meaning_score"),
    *("meaning_mt_max", "meaning_mt_mean", "meaning_mt_minor_mean", "meaning_src_max"),
)
_MAX_SPANS = 6
# In a flagged row, a word is marked from this probability, or from this fraction of the row's highest if that is less.
_WORD_THRESHOLD, _RELATIVE_WORD_THRESHOLD = 0.12, 0.2
_MIN_CATEGORY_PROBABILITY = 0.5
_CONFIRMING_PROBABILITY, _CLEARING_PROBABILITY = 0.4, 0.1
_WORD_LIST_KINDS = ("negation", "modality", "opposite")
_MAJOR, _MINOR = map(SPAN_CLASSES.index, ("major", "minor"))
_SUSPICIONS = {
    None: "that {} is mistranslated",
    "omission": "that the translation leaves out {}",
    "addition": "that {} is not in the source",
    "untranslated": "that {} is left untranslated",
    "terminology": "that {} is the wrong term",
}


def calibrate_error_probability(prediction: ErrorPrediction, metadata: ModelMetadata) -> float:
    """Return the probability of a major error, from the error head's logit and the predicted score."""
    return float(expit(np.dot(metadata.error_calibration, (prediction.logit, prediction.score, 1))))


def _iter_word_runs(side: Side, words: np.ndarray, threshold: float) -> Iterator[tuple[float, Span, np.ndarray]]:
    """Yield the peak probability, span and mean class probabilities of each run of `words` from `threshold`."""
    spans = find_word_spans(side.text)
    runs = np.flatnonzero(np.diff(words[:, _MAJOR] >= threshold, prepend=False, append=False)).reshape(-1, 2)
    for start, end in runs.tolist():
        yield float(words[start:end, _MAJOR].max()), (spans[start][0], spans[end - 1][1]), words[start:end].mean(0)


def locate_errors(segment: Segment, prediction: ErrorPrediction) -> list[Finding]:
    """Return a finding for each of the most probable error spans on either side, the most probable first."""
    sides = (segment.src, prediction.src_words), (segment.mt, prediction.mt_words)
    threshold = min(_WORD_THRESHOLD, _RELATIVE_WORD_THRESHOLD * max(words[:, _MAJOR].max() for _, words in sides))
    runs = [(*run, side) for side, words in sides for run in _iter_word_runs(side, words, threshold)]
    findings = []
    for _, span, probabilities, side in sorted(runs, key=lambda run: -run[0])[:_MAX_SPANS]:
        is_source = side is segment.src
        categories = ("omission",) if is_source else ("addition", "untranslated", "terminology")
        probability, category = max((probabilities[SPAN_CLASSES.index(name)], name) for name in categories)
        suspicion = _SUSPICIONS[category if probability >= _MIN_CATEGORY_PROBABILITY else None]
        message = f"The meaning model suspects {suspicion.format(side.quote(span))}."
        findings.append(Finding(KIND, message, None if is_source else span, span if is_source else None))
    return findings


def _summarise_words(prediction: ErrorPrediction) -> tuple[float, ...]:
    mt_major = prediction.mt_words[:, _MAJOR]
    values = (
        mt_major.max(),
        mt_major.mean(),
        prediction.mt_words[:, _MINOR].mean(),
        prediction.src_words[:, _MAJOR].max(),
    )
    return tuple(map(float, values))


def revise_finding(finding: Finding, probability: float) -> Finding:
    """Confirm a rule's uncertain finding, or lower a word list's, by the model's `probability` of an error."""
    if finding.needs_confirmation and probability >= _CONFIRMING_PROBABILITY:
        return finding._replace(severity="major", needs_confirmation=False)
    if finding.kind in _WORD_LIST_KINDS and probability < _CLEARING_PROBABILITY:
        return finding._replace(severity="minor")
    return finding


def interpret_prediction(segment: Segment, prediction: ErrorPrediction, metadata: ModelMetadata) -> CheckResult:
    """Return the findings and features that the error heads' `prediction` gives `segment`."""
    probability = calibrate_error_probability(prediction, metadata)
    return CheckResult(
        locate_errors(segment, prediction) if probability >= metadata.error_threshold else (),
        dict(zip(FEATURES, (probability, prediction.score, *_summarise_words(prediction)), strict=True)),
        [revise_finding(finding, probability) for finding in segment.findings],
        TRUNCATION_MESSAGE if prediction.is_truncated else None,
    )


def _find_score_anchors(estimator: Estimator) -> tuple[float, float]:
    """Return a typical score of a good translation and of a bad one, for a model that has no error heads.

    COMET's and TransQuest's checkpoints record neither their scale nor their direction, so they score the probe.
    """
    scale = estimator.metadata.label
    if scale.low is not None and scale.higher_is_better is not None:
        return scale.mean, scale.mean + (-3 if scale.higher_is_better else 3) * scale.std
    if estimator.metadata.needs_memory:
        raise InputError("--encoder names a model whose labels have no direction; train it with --higher_is_better")
    src, mt, is_good = zip(*PROBE_PAIRS, strict=True)
    scores = estimator.predictor({"src": list(src), "mt": list(mt)}, by_word=False).scores
    return float(scores[np.array(is_good)].mean()), float(scores[~np.array(is_good)].mean())


class MeaningCheck(Check):
    """Runs the model that `--encoder` names. One without error heads ranks rows by its score, and marks no words."""

    kinds = {KIND: Kind("major", 0.0)}
    revises = _WORD_LIST_KINDS
    cost = Cost.MODEL

    def __init__(self, context: CheckContext) -> None:
        super().__init__(context)
        name = str(context.options.encoder)
        model = locate_model(SHIPPED_MODELS.get(name, name), with_memory=not context.memory)
        memory = load_model_memory(model, context.memory, None) if model.metadata.needs_memory else None
        if memory is None and model.metadata.needs_memory:
            raise InputError(f"--encoder {name} needs a translation memory and has none; give yours with --tm")
        self.estimator = replace(Estimator.from_trained_model(model, memory), allow_unfamiliar=True)
        predictor = self.estimator.predictor
        has_error_heads = isinstance(predictor, EncoderPredictor) and predictor.network.config.error_loss
        self.score_anchors = None if has_error_heads and not memory else _find_score_anchors(self.estimator)
        self.lock = threading.Lock()  # one batch keeps all cores busy

    def _check_by_error_heads(self, segments: Sequence[Segment]) -> list[CheckResult]:
        predictor = self.estimator.predictor
        assert isinstance(predictor, EncoderPredictor)
        predictions = predict_errors(
            predictor, [segment.src.text for segment in segments], [segment.mt.text for segment in segments]
        )
        pairs = zip(segments, predictions, strict=True)
        return [interpret_prediction(segment, prediction, predictor.metadata) for segment, prediction in pairs]

    def _check_by_score(self, segments: Sequence[Segment], good_score: float, bad_score: float) -> list[CheckResult]:
        rows = {side: [getattr(segment, side).text for segment in segments] for side in ("src", "mt")}
        scored = self.estimator.score_batch(rows | {"lp": [segment.row.get("lp") for segment in segments]})
        results = []
        for score, flags in zip(scored["qe_score"], scored["qe_flags"], strict=True):
            # An uncalibrated sigmoid that keeps the model's order, and crosses 0.5 halfway between the anchors.
            probability = float(expit(5 * (score - good_score) / (bad_score - good_score or 1) - 2.5))
            message = f"The meaning model scores this {score:.2f}, where a good translation has about {good_score:.2f}."
            results.append(
                CheckResult(
                    [Finding(KIND, message)] if probability >= 0.5 else (),
                    dict(zip(FEATURES, (probability, score), strict=False)),
                    not_judged=TRUNCATION_MESSAGE if "input_cut" in flags else None,
                )
            )
        return results

    def check_batch(self, batch: SegmentBatch) -> Iterable[CheckResult]:
        segments = [segment for segment in batch.segments if segment.src.words and segment.mt.words]
        with self.lock:
            anchors = self.score_anchors
            results = self._check_by_score(segments, *anchors) if anchors else self._check_by_error_heads(segments)
        results_by_index = {segment.index: result for segment, result in zip(segments, results, strict=True)}
        return [results_by_index.get(segment.index, NO_FINDINGS) for segment in batch.segments]
