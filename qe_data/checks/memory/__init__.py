"""The checks against the translation memory. Their compiled code is imported only when they run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from qe_data.checks import rules
from qe_data.checks.findings import Finding
from qe_data.checks.interface import NO_FINDINGS, Check, CheckContext, CheckResult, Cost, Kind, SegmentBatch
from qe_data.checks.segment import Segment
lazy from qe_data.checks.memory.content import find_content_errors
lazy from qe_data.checks.memory.rephrasing import FindingReviewer
lazy from qe_data.checks.memory.spelling import find_typos, find_untranslated_word
lazy from qe_data.checks.memory.windowing import SupportedWindow, iter_supported_windows

ERROR_FEATURE = "memory_error_probability"
_CONTENT_KINDS = ("terminology", "name", "omission", "addition", "match_difference")


class MemoryCheck(Check):
    """Finds content errors and typos, and clears or confirms the findings of the word lists."""

    kinds = {
        **dict.fromkeys(_CONTENT_KINDS, Kind("major", 0.0)),
        "left_untranslated": Kind("major", 0.3),
        "spelling": Kind("minor", 0.05),
    }
    revises = ("negation", "modality", "opposite")
    requires = ("memory",)
    cost = Cost.MEMORY

    def __init__(self, context: CheckContext) -> None:
        super().__init__(context)
        self.rule_checks = [rule(context) for rule in rules.CHECKS if not rule.kinds.keys().isdisjoint(self.revises)]
        self.checks_content = any(map(self.is_enabled, _CONTENT_KINDS))

    def check_batch(self, batch: SegmentBatch) -> Iterable[CheckResult]:
        assert self.context.memory
        windows_by_row = defaultdict(list)
        for window in iter_supported_windows(batch, self.context.memory):
            windows_by_row[window.row_index].append(window)
        return [
            self._check_row(segment, windows) if (windows := windows_by_row.get(segment.index)) else NO_FINDINGS
            for segment in batch.segments
        ]

    def _check_row(self, segment: Segment, windows: list[SupportedWindow]) -> CheckResult:
        findings = [window.shift_finding(finding) for window in windows for finding in self._check_window(window)]
        support = max((window.support for window in windows), key=lambda support: support.error_probability)
        revised_findings = None
        if any(finding.kind in self.revises for finding in segment.findings):
            reviewer = FindingReviewer(segment, support, self.rule_checks)
            reviewed = (reviewer.review_finding(old) if old.kind in self.revises else old for old in segment.findings)
            revised_findings = [finding for finding in reviewed if finding]
        features = {ERROR_FEATURE: support.error_probability} if self.checks_content else None
        return CheckResult(findings, features, revised_findings)

    def _check_window(self, window: SupportedWindow) -> Iterator[Finding]:
        if self.checks_content:
            yield from find_content_errors(window.segment, window.support)
        if self.is_enabled("left_untranslated"):
            yield from find_untranslated_word(window.segment, window.support)
        if self.is_enabled("spelling"):
            yield from find_typos(window.segment, window.support)


CHECKS: tuple[type[Check], ...] = (MemoryCheck,)
