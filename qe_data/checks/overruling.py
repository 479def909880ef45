"""Checks that clear earlier findings which the team's own memory or termbase contradicts."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

lazy from rapidfuzz.distance import Indel

from qe_data.checks import rules
from qe_data.checks.findings import Finding, Span
from qe_data.checks.interface import NO_FINDINGS, Check, CheckContext, CheckResult, Cost, SegmentBatch
from qe_data.checks.memory import ERROR_FEATURE
from qe_data.checks.segment import MIN_CLOSE_MATCH_SCORE, Segment, Side
from qe_data.io.results import Precedent
lazy from qe_data.checks.terms.matching import iter_term_occurrences

_CONTEXT_WORDS = 2  # on either side of a finding, that must be the same in the match
_MAX_CHANGE_DISTANCE = 0.35  # between corresponding changes of the two sides, as a share of their lengths
_OVERRULED_WEIGHT = 0.25  # scales the memory's error probability when the termbase explains its finding


class _Change(NamedTuple):
    start: int  # word indices in the row's text
    end: int
    removed_count: int  # content words of the match's text that it replaces


class _WordDiff:
    """The word-level differences between one side of a row and the same side of its match."""

    def __init__(self, side: Side, match_side: Side) -> None:
        self.side, self.match_side = side, match_side
        self.changes: list[_Change] = []
        self.match_indices: dict[int, int] = {}  # of each unchanged word
        match_end = end = 0
        for block in Indel.opcodes(match_side.words, side.words).as_matching_blocks():
            removed_words = match_side.words[match_end : block.a]
            if any(word[0].isalnum() for word in (*removed_words, *side.words[end : block.b])):
                removed_count = sum(word[0].isalnum() and word not in side.lexicon.common for word in removed_words)
                self.changes.append(_Change(end, block.b, removed_count))
            self.match_indices |= {block.b + offset: block.a + offset for offset in range(block.size)}
            match_end, end = block.a + block.size, block.b + block.size

    def is_changed_near(self, start: int, end: int) -> bool:
        """Return whether a change lies within `_CONTEXT_WORDS` of the words from `start` to `end`."""
        return any(
            change.start < end + _CONTEXT_WORDS and change.end > start - _CONTEXT_WORDS for change in self.changes
        )

    def has_same_wording(self, span: Span | None, match_span: Span | None) -> bool:
        """Return whether `span` and `match_span` mark the same words, in the same context."""
        if span is None or match_span is None:
            return span == match_span
        indices, match_indices = _find_word_indices(self.side, span), _find_word_indices(self.match_side, match_span)
        is_aligned = bool(indices and match_indices) and self.match_indices.get(indices[0]) == match_indices[0]
        return is_aligned and not self.is_changed_near(indices[0], indices[-1] + 1)

    def get_position(self, change: _Change) -> float:
        """Return the middle of `change`, as a share of the length of the text."""
        return (change.start + change.end) / 2 / max(len(self.side.words), 1)


def _find_word_indices(side: Side, span: Span) -> list[int]:
    return [index for index, (start, end) in enumerate(side.spans) if start < span[1] and end > span[0]]


def _are_changes_explained(diff: _WordDiff, other_diff: _WordDiff) -> bool:
    """Return whether each change in `other_diff` corresponds to a change in `diff` that is nearby and as large.

    If so, the other side words the rest as the match does, wherever the counterpart of a finding lies in it.
    """
    unmatched_changes = list(diff.changes)
    for other_change in other_diff.changes:
        distances = {
            change: abs(diff.get_position(change) - other_diff.get_position(other_change))
            for change in unmatched_changes
            if other_change.removed_count <= change.removed_count
        }
        nearest = min(distances, key=distances.__getitem__, default=None)
        if nearest is None or distances[nearest] > _MAX_CHANGE_DISTANCE:
            return False
        unmatched_changes.remove(nearest)
    return True


def _is_shared(finding: Finding, match_finding: Finding, src_diff: _WordDiff, mt_diff: _WordDiff) -> bool:
    """Return whether the match has `finding` too, at the same wording on both sides."""
    if not (
        finding.kind == match_finding.kind
        and src_diff.has_same_wording(finding.src_span, match_finding.src_span)
        and mt_diff.has_same_wording(finding.span, match_finding.span)
    ):
        return False
    if finding.src_span and not finding.span:
        return _are_changes_explained(src_diff, mt_diff)
    if finding.span and not finding.src_span:
        return _are_changes_explained(mt_diff, src_diff)
    return bool(finding.span) or not (src_diff.changes or mt_diff.changes)


def _iter_close_matches(batch: SegmentBatch, indices: set[int]) -> Iterator[tuple[int, Precedent]]:
    """Yield the best match of each row in `indices` whose match score is at least `MIN_CLOSE_MATCH_SCORE`."""
    for search in batch.retrieval.searches if batch.retrieval and indices else ():
        for position, index in enumerate(search.rows.tolist()):
            if index in indices and search.hits.scores[position, 0] >= MIN_CLOSE_MATCH_SCORE:
                entry, texts = int(search.hits.entries[position, 0]), search.pair_index.texts
                yield index, {"src": texts["src"][entry].as_py(), "tgt": texts["tgt"][entry].as_py()}


class CloseMatchReview(Check):
    """Clears a finding that a close match has too, in the same words: the wording is the team's convention."""

    revises = ("negation", "modality", "opposite", "reference", "untranslated")
    requires = ("memory",)
    cost = Cost.MEMORY

    def __init__(self, context: CheckContext) -> None:
        super().__init__(context)
        self.rule_checks = [
            rule(context) for rule in rules.CHECKS if rule.scope == "prose" and rule.kinds.keys() & self.revises
        ]

    def check_batch(self, batch: SegmentBatch) -> Iterable[CheckResult]:
        indices = {
            segment.index
            for segment in batch.segments
            if any(finding.kind in self.revises for finding in segment.findings)
        }
        matches = dict(_iter_close_matches(batch, indices))
        return [
            self._review_segment(segment, matches[segment.index]) if segment.index in matches else NO_FINDINGS
            for segment in batch.segments
        ]

    def _review_segment(self, segment: Segment, entry: Precedent) -> CheckResult:
        src, mt = Side(entry["src"], segment.src.language), Side(entry["tgt"], segment.mt.language)
        match_batch = SegmentBatch([Segment(src, mt, {"src": src.text, "mt": mt.text}, segment.languages)])
        match_findings = [
            finding
            for rule in self.rule_checks
            for result in rule.check_batch(match_batch)
            for finding in result.findings
            if finding.kind in self.revises
        ]
        if not match_findings:
            return NO_FINDINGS
        diffs = _WordDiff(segment.src, src), _WordDiff(segment.mt, mt)
        return CheckResult(
            revised_findings=[
                finding
                for finding in segment.findings
                if not any(_is_shared(finding, match_finding, *diffs) for match_finding in match_findings)
            ]
        )


def _contains(span: Span, inner_span: Span) -> bool:
    return span[0] <= inner_span[0] and inner_span[1] <= span[1]


class TermbaseReview(Check):
    """Clears the memory's finding about a term that is translated as the termbase allows."""

    revises = ("terminology", "name", "omission", "addition", "match_difference", "left_untranslated", "spelling")
    requires = ("memory", "termbase")
    cost = Cost.MEMORY

    def check_batch(self, batch: SegmentBatch) -> Iterable[CheckResult]:
        return map(self._review_segment, batch.segments)

    def _iter_allowed_wordings(self, segment: Segment) -> Iterator[tuple[Span, Span]]:
        """Yield the span of each term in the source, with that of each allowed translation of it in the MT."""
        assert self.context.termbase
        terms = self.context.termbase.for_pair(*segment.languages)
        for start, end, source_terms in terms.iter_source_matches(segment.src):
            translations = (term for source_term in source_terms for term in terms.translations[source_term])
            for text in {term.text for term in translations if not term.is_forbidden}:
                for word_range in iter_term_occurrences(text, segment.mt):
                    yield segment.src.get_span(start, end), segment.mt.get_span(*word_range)

    def _review_segment(self, segment: Segment) -> CheckResult:
        if not (candidates := [finding for finding in segment.findings if finding.kind in self.revises]):
            return NO_FINDINGS
        overruled = [
            finding
            for src_span, span in self._iter_allowed_wordings(segment)
            for finding in candidates
            if (
                _contains(src_span, finding.src_span)
                if finding.src_span
                else finding.span and _contains(span, finding.span)
            )
        ]
        if not overruled:
            return NO_FINDINGS
        is_explained = ERROR_FEATURE in segment.features and all(finding in overruled for finding in candidates)
        return CheckResult(
            features={ERROR_FEATURE: _OVERRULED_WEIGHT * segment.features[ERROR_FEATURE]} if is_explained else None,
            revised_findings=[finding for finding in segment.findings if finding not in overruled],
        )
