"""Scores that rules set, whatever the predictor returns."""

from collections.abc import Sequence

import numpy as np

from qe_data.checks.branches import has_branches
from qe_data.checks.checker import Checker, RowVerdict, select_check_columns
from qe_data.checks.findings import Finding
from qe_data.checks.rules.completeness import may_be_broken
from qe_data.io.columns import Batch
from qe_data.labels.scale import LabelScale
from qe_data.pipeline import JobPlan
from qe_data.text.ter import compute_ter
from qe_data.text.words import count_words, split_words
from qe_models.artifacts.metadata import ModelMetadata
from qe_models.predictors.interface import Predictions, get_capabilities

_SCORE_KINDS = ("empty", "loops", "sentence_dropped")  # no other finding changes a score


def collect_score_findings(plan: JobPlan, rows: Batch, verdicts: Sequence[RowVerdict]) -> list[list[Finding]]:
    """Return the findings that change the score of each of `rows`. The user's settings of the checks do not apply."""
    if plan.scores_only or not plan.checker.keeps_findings(_SCORE_KINDS):
        verdicts = _check_suspect_rows(rows, plan.checker.select_kinds(_SCORE_KINDS))
    return [
        [finding for finding in (*verdict.findings, *verdict.ignored_findings) if finding.kind in _SCORE_KINDS]
        for verdict in verdicts
    ]


def _check_suspect_rows(rows: Batch, checker: Checker) -> list[RowVerdict]:
    """Run `checker` only on the rows that pass a much cheaper test for `_SCORE_KINDS`."""
    pairs = enumerate(zip(rows["src"], rows["mt"], strict=True))
    indices = [index for index, (src, mt) in pairs if may_be_broken(src, mt) or has_branches(src, mt)]
    suspects = {name: [values[index] for index in indices] for name, values in select_check_columns(rows).items()}
    verdicts = dict(zip(indices, checker.check_batch(suspects), strict=True))
    return [verdicts.get(index) or RowVerdict([], {}) for index in range(len(rows["src"]))]


def _limit_score(score: float, min_share: float, scale: LabelScale) -> float:
    """Return `score`, worsened if need be to `min_share` of the way from the best label of `scale` to its worst."""
    assert scale.best is not None and scale.worst is not None
    bound = scale.best + min_share * (scale.worst - scale.best)
    return min(score, bound) if scale.higher_is_better else max(score, bound)


def apply_overrides(
    predictions: Predictions, rows: Batch, findings_by_row: list[list[Finding]], metadata: ModelMetadata
) -> Predictions:
    """Return `predictions` with the best score for the memory's own translation, and the worst for a broken one."""
    scale = metadata.label
    scores = scale.clip(predictions.scores)
    if scale.worst is None or not get_capabilities(metadata).judges_mt:
        return predictions._replace(scores=scores)
    for index, findings in enumerate(findings_by_row):
        by_kind = {finding.kind: finding for finding in findings}
        if metadata.evidence and rows["is_in_memory"][index]:
            scores[index] = scale.best
            if predictions.word_error_probabilities:
                predictions.word_error_probabilities[index] = np.zeros_like(predictions.word_error_probabilities[index])
        elif "empty" in by_kind or "loops" in by_kind:
            scores[index] = scale.worst
        elif "sentence_dropped" in by_kind and (span := by_kind["sentence_dropped"].src_span):
            # The rest needs the editing that was predicted, and the dropped sentence needs all of it.
            dropped_share = (span[1] - span[0]) / len(rows["src"][index])
            scores[index] += dropped_share * (scale.worst - scores[index])
        elif metadata.evidence and (preferred_text := rows["outranked_by"][index]):
            # It would be edited into the newer translation, or that of the higher memory.
            edit_rate = compute_ter(split_words(rows["mt"][index]), split_words(preferred_text))[0]
            scores[index] = _limit_score(scores[index], edit_rate, scale)
        elif metadata.evidence and rows["is_nearly_in_memory"][index]:
            # Evidence is lower-cased, so it cannot tell 7 MW from 7 mW. That takes at least one edit.
            edit_rate = min(0.1, 1 / max(count_words(rows["mt"][index]), 1))
            scores[index] = _limit_score(scores[index], edit_rate, scale)
    return predictions._replace(scores=scores)
