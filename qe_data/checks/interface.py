"""The `Check` base class, and the types that a check receives and returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

from qe_data.checks.findings import Finding, Severity
from qe_data.io.columns import Row

if TYPE_CHECKING:  # not `lazy`: dataclass and NamedTuple evaluate their annotations, which would import numba
    from qe_data.checks.check_options import CheckOptions
    from qe_data.checks.habits import Habits
    from qe_data.checks.segment import Segment
    from qe_data.checks.style import Style
    from qe_data.checks.terms.termbase import Termbase
    from qe_data.memory.matches import Hide, Retrieval
    from qe_data.memory.memory import Memory

Resource = Literal["memory", "termbase", "habits", "style"]


class Cost(IntEnum):
    """Checks run in ascending order of cost, and in registration order within one cost."""

    RULE = 0
    MEMORY = 1
    MODEL = 2
    REMOTE = 3


class Kind(NamedTuple):
    """The defaults of one kind of finding."""

    severity: Severity = "major"
    probability: float = 0.3  # that such a finding is an error of meaning; 0 if the check emits it as a feature


@dataclass(frozen=True)
class CheckContext:
    """The options and resources that a check is constructed with. It holds no state of a job."""

    options: CheckOptions
    memory: Memory | None = None
    termbase: Termbase | None = None
    habits: Habits | None = None
    disabled_kinds: frozenset[str] = frozenset()
    style: Style | None = None


class SegmentBatch(NamedTuple):
    """The segments in a check's `scope`. `Segment.index` is the row of a segment in `retrieval`."""

    segments: Sequence[Segment]
    retrieval: Retrieval | None = None  # the memory's matches, for checks that require "memory"
    hide: Hide = "nothing"  # the memory entries that training hides from these rows


class CheckResult(NamedTuple):
    """The verdict of one check on one segment."""

    findings: Sequence[Finding] = ()
    # Named inputs for the predictor. One whose name ends in `_error_probability` also enters `qe_error`.
    features: Mapping[str, float] | None = None
    # Replaces `Segment.findings`: omit an earlier finding to clear it, or change its severity or probability.
    revised_findings: Sequence[Finding] | None = None
    # Why the check could not judge the segment, as a sentence. The row is then flagged `not_judged`.
    not_judged: str | None = None


NO_FINDINGS = CheckResult()


class Review(NamedTuple):
    """The verdict of a check of scope `review` on one row."""

    findings: Sequence[Finding]
    error_probability: float  # replaces `qe_error`
    not_judged: str | None = None  # as in `CheckResult`


class Check:
    """Finds errors of the declared `kinds`. A subclass overrides `check_segment`, or `check_batch`.

    One instance serves many jobs and threads, so it must keep no state between calls.
    """

    kinds: ClassVar[Mapping[str, Kind]] = {}
    # Kinds of earlier findings that it revises. A check with no `kinds` runs only while one of these is enabled.
    revises: ClassVar[tuple[str, ...]] = ()
    requires: ClassVar[tuple[Resource, ...]] = ()  # without one of these, the check is not constructed
    cost: ClassVar[Cost] = Cost.RULE
    # row: every row. message: non-empty translations, as written. prose: the same, with ICU branches as segments.
    # job: rows that are compared with each other, by `check_job`.
    # review: the whole job with its results, by `review_job`. It runs last, so no score or calibration depends on it.
    scope: ClassVar[Literal["row", "message", "prose", "job", "review"]] = "prose"

    def __init__(self, context: CheckContext) -> None:
        self.context = context

    def is_enabled(self, kind: str) -> bool:
        """Return whether the user left `kind` on, so that a check of several kinds can skip the work for the others."""
        return kind not in self.context.disabled_kinds

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        """Return the findings of one segment."""
        raise NotImplementedError(f"{type(self).__name__} must override check_segment or check_batch")

    def check_batch(self, batch: SegmentBatch) -> Iterable[CheckResult]:
        """Return one result for each of `batch.segments`, in order."""
        return [
            CheckResult(findings) if (findings := list(self.check_segment(segment))) else NO_FINDINGS
            for segment in batch.segments
        ]

    def check_job(self, rows: Sequence[Row], languages: tuple[str, str]) -> Iterable[tuple[int, Finding]]:
        """Return findings that depend on other rows, each with its index in `rows`. It is called for scope `job`.

        Args:
            rows: Consecutive rows of one job: all of them, or at least 1,000 of a larger one.
            languages: The source and target language of rows that have no `lp`.
        """
        raise NotImplementedError(f"{type(self).__name__} has the scope 'job', so it must override check_job")

    def review_job(
        self, rows: Sequence[Row], languages: tuple[str, str], context: CheckContext
    ) -> Iterable[tuple[int, Review]]:
        """Return a verdict on each row that the check chooses, with its index in `rows`. It is for scope `review`.

        Args:
            rows: All rows of one job, in order, with their result columns.
            languages: The source and target language of rows that have no `lp`.
            context: The resources of this job. A request to the service may add terms and style rules.
        """
        raise NotImplementedError(f"{type(self).__name__} has the scope 'review', so it must override review_job")

    def get_notes(self, language_pairs: Sequence[str]) -> list[str]:
        """Return sentences for the summary of a job in `language_pairs`. An unknown language is the empty string."""
        return []
