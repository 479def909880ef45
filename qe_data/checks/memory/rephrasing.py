"""Reviewing a word-list finding by the entries that contain the phrase around it.

A word list cannot tell a dropped negation from a rephrased one. But if the entries with "not deal at arm's length"
get the same finding, and the MT has the wording that they share, then the finding describes the team's translation.
If many entries have the phrase and next to none gets the finding, that confirms it.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import itemgetter

from qe_data.checks.findings import Finding, Span
from qe_data.checks.interface import Check, SegmentBatch
from qe_data.checks.memory.lookup import Support
from qe_data.checks.memory.precedents import get_entry, sample_entries
from qe_data.checks.segment import Segment, Side
from qe_data.memory.concordance import MAX_PHRASE_LENGTH
from qe_data.text.words import split_words

_SAMPLE_SIZE, _MAX_CHECKED_ENTRIES, _MAX_ENTRY_CHARACTERS = 10, 20, 1500
_MIN_REPHRASED_COUNT, _MIN_REPHRASED_SHARE, _MIN_CONSENSUS_SHARE = 2, 0.5, 0.7
_MIN_CONFIRMING_COUNT, _MAX_CONFIRMING_SHARE = 10, 0.05
# Negations are rephrased in too many ways for a sample to show, so the words must look unsupported too.
_MIN_ERROR_PROBABILITY = {"negation": 0.2}


def _get_wording(side: Side, span: Span | None) -> list[str]:
    return split_words(side.text[span[0] : span[1]]) if span else []


def _get_signature(segment: Segment, finding: Finding) -> tuple[str, list[str], list[str]]:
    return finding.kind, _get_wording(segment.src, finding.src_span), _get_wording(segment.mt, finding.span)


def _iter_phrases(side: Side, span: Span) -> Iterator[list[str]]:
    """Yield the phrases of `side` that contain the first word of `span` and another word, longest first."""
    index = bisect_right(side.spans, span[0], key=itemgetter(1))
    for length in range(MAX_PHRASE_LENGTH, 1, -1):
        for start in range(max(0, index - length + 1), min(index, len(side.words) - length) + 1):
            yield side.words[start : start + length]


def _has_consensus_wording(side: Side, entry_sides: Sequence[Side]) -> bool:
    """Return whether `entry_sides` share content words, and `side` has all of them."""
    counts = Counter(word for entry_side in entry_sides for word in set(entry_side.words))
    consensus = {
        word
        for word, count in counts.items()
        if count >= _MIN_CONSENSUS_SHARE * len(entry_sides) and word.isalpha() and word not in side.lexicon.common
    }
    return bool(consensus) and consensus <= set(side.words)


class FindingReviewer:
    """Runs `rule_checks` on memory entries, each at most once, to review the findings of one segment."""

    def __init__(self, segment: Segment, support: Support, rule_checks: Sequence[Check]) -> None:
        self.segment, self.support, self.rule_checks = segment, support, rule_checks
        self._checked: dict[int, Segment] = {}

    def _check_entry(self, entry: int) -> Segment:
        if entry not in self._checked:
            texts, segment = get_entry(entry, self.support), self.segment
            src, tgt = texts["src"][:_MAX_ENTRY_CHARACTERS], texts["tgt"][:_MAX_ENTRY_CHARACTERS]
            checked = Segment(Side(src, segment.src.language), Side(tgt, segment.mt.language), {}, segment.languages)
            results = [result for rule in self.rule_checks for result in rule.check_batch(SegmentBatch([checked]))]
            checked.findings = [finding for result in results for finding in result.findings]
            self._checked[entry] = checked
        return self._checked[entry]

    def _confirm_finding(self, finding: Finding) -> Finding:
        kind = next(rule.kinds[finding.kind] for rule in self.rule_checks if finding.kind in rule.kinds)
        return finding._replace(severity=kind.severity, probability=kind.probability, needs_confirmation=False)

    def review_finding(self, finding: Finding) -> Finding | None:
        """Return None if entries show the same rephrasing, or else `finding`, confirmed if they show none."""
        segment, signature = self.segment, _get_signature(self.segment, finding)
        side_index, span = (0, finding.src_span) if finding.src_span else (1, finding.span)
        if not span:
            return finding
        is_rephrased: dict[int, bool] = {}  # by entry
        for phrase in _iter_phrases((segment.src, segment.mt)[side_index], span):
            if len(is_rephrased) >= _MAX_CHECKED_ENTRIES:
                break
            entries = set(sample_entries(phrase, side_index, self.support, _SAMPLE_SIZE)[0].tolist())
            for entry in entries - is_rephrased.keys():
                checked = self._check_entry(entry)
                is_rephrased[entry] = any(_get_signature(checked, other) == signature for other in checked.findings)
            rephrased = [self._check_entry(entry) for entry in entries if is_rephrased[entry]]
            if len(rephrased) >= max(_MIN_REPHRASED_COUNT, _MIN_REPHRASED_SHARE * len(entries)):
                other_side, *entry_sides = ((pair.mt, pair.src)[side_index] for pair in (segment, *rephrased))
                if _has_consensus_wording(other_side, entry_sides):
                    return None
        is_confirmed = (
            finding.needs_confirmation
            and len(is_rephrased) >= _MIN_CONFIRMING_COUNT
            and sum(is_rephrased.values()) <= _MAX_CONFIRMING_SHARE * len(is_rephrased)
            and self.support.error_probability >= _MIN_ERROR_PROBABILITY.get(finding.kind, 0)
        )
        return self._confirm_finding(finding) if is_confirmed else finding
