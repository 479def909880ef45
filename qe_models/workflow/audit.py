"""Auditing a scored job against its delivered files: the actual risk, findings acted on, and suggestions kept."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from scipy.special import betaincinv

from qe_data.io.columns import Row
from qe_data.io.states import get_marks
from qe_data.io.suggestions import ORIGIN, SUGGESTION
from qe_data.labels.machine_text import is_ticked_as_reviewed
from qe_data.runtime.errors import InputError
from qe_data.runtime.iteration import track_progress
from qe_data.text.ter import compute_ter
from qe_data.text.words import compute_source_key, is_same_text, split_words
from qe_models.workflow import workload

_SAMPLE_ROW_COLUMN = "sample_row"
_MAX_WORST_MISSES = 10
# The columns that join rows of one source, most specific first. Files get renamed, and tables have no units.
_JOIN_COLUMNS = (("lp", "file", "unit"), ("lp", "doc", "unit"), ("lp", "unit"), ("lp", "file"), ("lp",), ("unit",), ())
# unknown: the segment is unchanged and editable, and nothing shows whether an editor read it
type ReviewEvidence = Literal["reviewed", "unknown", "locked", "unreviewed"]


def _find_accepted_indices(rows: Sequence[Row]) -> list[int]:
    return [index for index, status in enumerate(workload.get_review_statuses(rows)) if status == "accepted"]


def draw_sample(rows: Sequence[Row], size: int, seed: int) -> list[Row]:
    """Return up to `size` accepted segments in random order, without their scores and findings."""
    accepted_indices = _find_accepted_indices(rows)
    return [
        {_SAMPLE_ROW_COLUMN: index + 1}
        | {name: rows[index][name] for name in ("file", "unit", "segment", "lp") if rows[index].get(name)}
        | {"src": rows[index]["src"], "mt": rows[index]["mt"], "post_edit": rows[index]["mt"], "reviewed": ""}
        for index in random.Random(seed).sample(accepted_indices, min(size, len(accepted_indices)))
    ]


def _build_join_key(row: Row, columns: Sequence[str]) -> tuple[Any, ...]:
    unit = str(row.get("unit") or row.get("id") or ""), str(row.get("segment") or "")
    return tuple(unit if column == "unit" else row.get(column) for column in columns)


def _join_delivered_rows(scored: Sequence[Row], delivered: Sequence[Row]) -> dict[int, Row]:
    """Return the delivered row for each index of `scored` that has one. Each delivered row is used at most once."""
    sources, joined = [compute_source_key(row["src"]) for row in scored], dict[int, Row]()
    unjoined = [(compute_source_key(row["src"]), row) for row in delivered]
    for columns in _JOIN_COLUMNS:
        indices_by_key: dict[tuple[Any, ...], list[int]] = defaultdict(list)
        for index in reversed(range(len(scored))):
            if index not in joined:
                indices_by_key[sources[index], _build_join_key(scored[index], columns)].append(index)
        remaining = []
        for source, row in unjoined:
            indices = indices_by_key.get((source, _build_join_key(row, columns)))
            if indices and ("lp" in columns or not (row.get("lp") and scored[indices[-1]].get("lp"))):
                joined[indices.pop()] = row
            else:
                remaining.append((source, row))
        unjoined = remaining
    return joined


@dataclass
class AuditedSegment:
    """The row at `index` of the scored job, and the same segment as delivered, with its translation in `ref`."""

    index: int
    scored: Row
    delivered: Row

    @cached_property
    def is_edited(self) -> bool:
        return not is_same_text(self.scored["mt"], self.delivered["ref"])

    @property
    def is_confirmed(self) -> bool:
        return self.delivered.get("segment_status") == "confirmed" or is_ticked_as_reviewed(self.delivered)

    @cached_property
    def edit_rate(self) -> float:
        return (
            compute_ter(split_words(self.scored["mt"]), split_words(self.delivered["ref"]))[0]
            if self.is_edited
            else 0.0
        )

    def classify_review(self, has_confirmations: bool) -> ReviewEvidence:
        """With `has_confirmations`, reviewers confirmed or ticked other segments, so a draft counts as unreviewed."""
        delivered, marks = self.delivered, get_marks(self.delivered)
        if self.is_edited or is_ticked_as_reviewed(delivered):
            return "reviewed"
        if _SAMPLE_ROW_COLUMN in delivered:
            return "unreviewed" if has_confirmations else "unknown"
        if delivered.get("segment_locked", self.scored.get("segment_locked")):
            return "reviewed" if self.is_confirmed and marks else "locked"  # a person raised the state that we set
        if "confirm" in marks or (self.is_confirmed and get_marks(self.scored) and "qe_score" not in delivered):
            return "unknown"
        if self.is_confirmed or delivered.get("segment_status", "") == "":
            return "reviewed"
        return "unreviewed" if has_confirmations else "unknown"

    def is_acted_on(self, finding: Row) -> bool:
        """Return whether the text in the span of `finding` was changed. Without a span, any edit counts."""
        start, end = finding.get("span") or (0, 0)
        mt, ref, marked_text = self.scored["mt"], self.delivered["ref"], self.scored["mt"][start:end]
        return self.is_edited and (not marked_text or ref.count(marked_text) != mt.count(marked_text))


def match_delivered(
    scored: Sequence[Row], delivered: Iterable[Row], delivered_name: str
) -> tuple[list[AuditedSegment], list[AuditedSegment]]:
    """Return the segments of the delivered job, and those of a reviewed sample. Empty translations are skipped."""
    job_rows, sample = [], dict[int, AuditedSegment]()
    for row in track_progress(delivered, "Reading"):
        if not row["ref"].strip():
            continue
        if row.get(_SAMPLE_ROW_COLUMN) in (None, ""):
            job_rows.append({name: value for name, value in row.items() if name != _SAMPLE_ROW_COLUMN})
            continue
        row_number = str(row[_SAMPLE_ROW_COLUMN]).strip().removesuffix(".0")
        index = int(row_number) - 1 if row_number.isdecimal() else -1
        if not 0 <= index < len(scored) or compute_source_key(scored[index]["src"]) != compute_source_key(row["src"]):
            raise InputError(
                f"{delivered_name}: {_SAMPLE_ROW_COLUMN} {row_number[:20]} does not match that row of the scored job; "
                "give the job that the sample was drawn from"
            )
        sample[index] = AuditedSegment(index, scored[index], row)
    joined = sorted(_join_delivered_rows(scored, job_rows).items())
    if not (joined or sample):
        raise InputError(
            f"{delivered_name} has none of the scored job's segments; give the delivered files of the same job"
        )
    return [AuditedSegment(index, scored[index], row) for index, row in joined], list(sample.values())


def _classify_reviews(segments: Sequence[AuditedSegment]) -> list[tuple[AuditedSegment, ReviewEvidence]]:
    has_confirmations = any(segment.is_confirmed for segment in segments)
    return [(segment, segment.classify_review(has_confirmations)) for segment in segments]


def _count_findings(segments: Sequence[AuditedSegment], unread_indices: set[int]) -> dict[str, Any]:
    """Count the findings on reviewed segments by kind. `unread_indices` count only with evidence of a review."""
    finding_counts, acted_on_counts = Counter[str](), Counter[str]()
    for segment, evidence in _classify_reviews(segments):
        if evidence == "reviewed" or (evidence == "unknown" and segment.index not in unread_indices):
            for finding in segment.scored.get("qe_findings") or ():
                finding_counts[finding["kind"]] += 1
                acted_on_counts[finding["kind"]] += segment.is_acted_on(finding)
    return {
        kind: {"findings": count, "acted_on": acted_on_counts[kind], "share": acted_on_counts[kind] / count}
        for kind, count in finding_counts.most_common()
    }


def _count_suggestions(scored: Sequence[Row], segments: Sequence[AuditedSegment]) -> dict[str, Any]:
    """Count the suggestions that were delivered word for word, in all and by origin, among the reviewed segments."""
    has_edits, reviewed_counts, kept_counts = (
        any(segment.is_edited for segment in segments),
        Counter[str](),
        Counter[str](),
    )
    for segment, evidence in _classify_reviews(segments):
        suggestion = segment.scored.get(SUGGESTION)
        if suggestion and (evidence == "reviewed" or (evidence == "unknown" and has_edits)):
            origins = ["", *filter(None, str(segment.scored.get(ORIGIN) or "").split(","))]
            reviewed_counts.update(origins)
            kept_counts.update(origins if is_same_text(str(suggestion), segment.delivered["ref"]) else ())

    def get_counts(origin: str) -> dict[str, Any]:
        reviewed_count, kept_count = reviewed_counts[origin], kept_counts[origin]
        return {
            "reviewed": reviewed_count,
            "kept": kept_count,
            "share": kept_count / reviewed_count if reviewed_count else None,
        }

    by_origin = {origin: get_counts(origin) for origin, _ in reviewed_counts.most_common() if origin}
    return {"offered": sum(bool(row.get(SUGGESTION)) for row in scored), **get_counts(""), "by_origin": by_origin}


def _describe_miss(segment: AuditedSegment) -> Row:
    return {
        "row": segment.index + 1,
        **{name: segment.scored.get(name) for name in ("file", "unit", "segment", "src", "mt", "qe_score")},
        "delivered": segment.delivered["ref"],
        "edit_rate": segment.edit_rate,
    }


def _compute_binomial_interval(count: int, total: int) -> list[float]:
    """Return the 95% Clopper-Pearson interval. `scipy.stats` has it too, but takes a second to import."""
    low = betaincinv(count, total - count + 1, 0.025) if count else 0
    high = betaincinv(count + 1, total - count, 0.975) if count < total else 1
    return [float(low), float(high)]


def compute_audit(
    scored: Sequence[Row],
    job: list[AuditedSegment],
    sample: list[AuditedSegment],
    max_edit_rate: float,
    promised_risk: float | None,
) -> dict[str, Any]:
    """Return the audit's figures. If there is a `sample`, the risk is measured on it alone, as only it is random."""
    accepted_indices = set(_find_accepted_indices(scored))
    reviews = [
        (segment, evidence)
        for segment, evidence in _classify_reviews(sample or job)
        if segment.index in accepted_indices
    ]
    evidence_counts = Counter(evidence for _, evidence in reviews)
    # Counting only edited segments would overstate the risk, so unchanged ones count too, unless none was edited.
    has_edits = any(segment.is_edited and not segment.delivered.get("segment_locked") for segment, _ in reviews)
    reviewed = [
        segment for segment, evidence in reviews if evidence == "reviewed" or (evidence == "unknown" and has_edits)
    ]
    misses = [segment for segment in track_progress(reviewed, "Comparing") if segment.edit_rate > max_edit_rate + 1e-9]
    misses.sort(key=lambda segment: -segment.edit_rate)
    edited_count = sum(segment.is_edited for segment in reviewed)
    latest_versions = list({segment.index: segment for segment in (*job, *sample)}.values())
    return {
        "accepted": len(accepted_indices),
        "sampled": len(sample),
        "reviewed": len(reviewed),
        "assumed_reviewed": evidence_counts["unknown"] if has_edits else 0,
        "locked_unreviewed": evidence_counts["locked"],
        "unreviewed": len(reviews) - len(reviewed) - evidence_counts["locked"],
        "not_delivered": 0 if sample else len(accepted_indices) - len(reviews),
        "limit": max_edit_rate,
        "promised_risk": promised_risk,
        "worse": len(misses),
        "actual_risk": len(misses) / len(reviewed) if reviewed else None,
        "interval": _compute_binomial_interval(len(misses), len(reviewed)) if reviewed else None,
        "edited": edited_count,
        "edited_share": edited_count / len(reviewed) if reviewed else None,
        "findings": _count_findings(latest_versions, accepted_indices - {segment.index for segment in reviewed}),
        "suggestions": _count_suggestions(scored, latest_versions),
        "worst_misses": [_describe_miss(segment) for segment in misses[:_MAX_WORST_MISSES]],
    }
