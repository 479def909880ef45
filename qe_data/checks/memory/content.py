"""Content errors: another term or name, an omission, an addition, or a needless change to a close match.

The error trees give the probability of such an error. Where it is high, the least supported words determine its kind.
"""

from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache

import numpy as np

from qe_data.checks.findings import Finding, Span, TextEdit
from qe_data.checks.memory.lookup import Support
from qe_data.checks.memory.precedents import PhraseUsage, find_usage
from qe_data.checks.memory.support import WORD, find_worst_run
from qe_data.checks.segment import MIN_CLOSE_MATCH_SCORE, Segment, Side, quote_text
from qe_data.text.hashed_words import hash_word
from qe_data.text.words import find_word_spans, split_words

# The probability that makes a finding major, by entry count. A small memory lacks more of the correct translations.
_MAJOR_THRESHOLDS = {1000: 0.6, 30_000: 0.56}
_MINOR_MARGIN = 0.1  # a probability this far below the threshold gives a minor finding
_MIN_DOUBT, _MAX_TERM_WORDS, _CANDIDATE_COUNT = 0.6, 4, 3
# A translation this regular, which a close match has too, makes a major finding within `_MINOR_MARGIN`.
_MIN_REGULAR_SHARE, _MIN_REGULAR_COUNT = 0.8, 10


def replace_word(mt: Side, span: Span, replacement: str) -> TextEdit:
    """Return the edit that puts `replacement` at `span`, with a capital if it replaces the capitalised first word."""
    is_capitalised = span[0] == mt.spans[0][0] and mt.text[span[0]].isupper()
    return TextEdit(span, replacement[:1].upper() + replacement[1:] if is_capitalised else replacement)


def _contains_inflection(side: Side, word: str) -> bool:
    """Return whether `side` has another form of `word`, or a compound with it."""
    return len(word) > 4 and word.lower()[: max(5, len(word) - 2)] in " ".join(side.words)


def _is_name(side: Side, span: Span) -> bool:
    return span[0] > 0 and side.text[span[0]].isupper() and not side.lexicon.capitalises_nouns


def _find_missing_word(segment: Segment, support: Support, src_table: np.ndarray) -> tuple[int, PhraseUsage] | None:
    """Return the index and usage of the source word whose translation is most clearly missing.

    It zeroes the doubt in `src_table` of the candidates that it rejects.
    """
    candidates = []
    for index in np.argsort(-src_table[:, WORD.doubt])[:_CANDIDATE_COUNT].tolist():
        word, row = segment.src.words[index], src_table[index]
        if row[WORD.doubt] < _MIN_DOUBT:
            break
        usage = None if word in segment.src.lexicon.common else find_usage(word, row[WORD.expected], support)
        if usage and not _contains_inflection(segment.mt, usage.translation):
            candidates.append((row[WORD.doubt] * usage.share, index, usage))
        else:
            row[WORD.doubt] = 0
    return max(candidates)[1:] if candidates else None


def _report_substitution(segment: Segment, support: Support, index: int, min_score: float = 0) -> Finding | None:
    """Return the finding for the MT word that replaces the translation of source word `index`, if one does."""
    src, mt, row = segment.src, segment.mt, support.tables[0][index]
    mt_index = int(row[WORD.substitute_index])
    if mt_index < 0 or row[WORD.substitute_score] < min_score or src.words[index] in src.lexicon.common:
        return None
    usage = find_usage(src.words[index], row[WORD.substitute_expected], support)
    if not usage or mt.words[mt_index] in mt.lexicon.common:
        return None
    src_span, span = src.get_span(index, index + 1), mt.get_span(mt_index, mt_index + 1)
    kind = "name" if _is_name(src, src_span) and _is_name(mt, span) else "terminology"
    message = f"{src.quote(src_span)} is {usage}; this has {mt.quote(span)}."
    edit = replace_word(mt, span, usage.translation)
    return Finding(kind, message, span, src_span, usage.translation, usage.precedent, edit=edit)


def _report_omission(src: Side, index: int, usage: PhraseUsage, run: range) -> Finding:
    """Return the finding for source word `index`, extended to the least supported `run` if that contains it."""
    word_span = src.get_span(index, index + 1)
    span = src.get_span(run.start, run.stop) if index in run else word_span
    word = "it" if span == word_span else src.quote(word_span)
    message = f"Nothing in the translation stands for {src.quote(span)}; {word} is {usage}."
    return Finding("omission", message, None, span, usage.translation, usage.precedent)


def _list_changes(old: list[str], new: list[str]) -> list[tuple[int, int, int, int]]:
    opcodes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [opcode[1:] for opcode in opcodes if opcode[0] != "equal"]


def find_match_difference(segment: Segment, support: Support) -> Finding | None:
    """Return the change to a close match's translation that is furthest from every change to its source."""
    src, mt, match = segment.src, segment.mt, support.match
    if not match or support.match_score < MIN_CLOSE_MATCH_SCORE:
        return None
    match_src, match_tgt = split_words(match["src"]), split_words(match["tgt"])
    src_changes, changes = _list_changes(match_src, src.words), _list_changes(match_tgt, mt.words)
    if len(changes) <= len(src_changes) or not match_tgt:
        return None
    positions = [index / len(match_src) for change in src_changes for index in change[:2]]

    def rank_change(change: tuple[int, int, int, int]) -> tuple[float, int]:
        distance = min((abs(change[0] / len(match_tgt) - position) for position in positions), default=1)
        return distance, change[3] - change[2]

    start, end, mt_start, mt_end = max(changes, key=rank_change)
    spans = find_word_spans(match["tgt"])
    expected = match["tgt"][spans[start][0] : spans[end - 1][1]] if end > start else None
    span = mt.get_span(mt_start, mt_end) if mt_end > mt_start else None
    message = (
        f"A {support.match_score:.0%} match has {quote_text(expected) if expected else 'nothing'} where this has "
        f"{mt.quote(span) if span else 'nothing'}, though the sources agree there."
    )
    # The match's wording lacks this segment's placeholders, so a span that has some gets no edit.
    has_codes = span and mt.text[slice(*span)] != mt.prose[slice(*span)]
    edit = TextEdit(span, expected) if span and expected and not has_codes else None
    return Finding("match_difference", message, span, None, expected, match, edit=edit)


def _explain_error(segment: Segment, support: Support) -> Finding | None:
    """Return the finding that best explains a high error probability."""
    src_table = support.tables[0].copy()
    missing = _find_missing_word(segment, support, src_table)
    (omitted, start, end), (added, mt_start, mt_end) = find_worst_run(src_table), find_worst_run(support.tables[1])
    best_index = int(src_table[:, WORD.substitute_score].argmax())
    is_short = max(end - start, mt_end - mt_start) <= _MAX_TERM_WORDS
    min_score = (0.5 if is_short else 1) * (omitted + added)
    if finding := _report_substitution(segment, support, best_index, min_score):
        return finding
    if missing and (omitted >= added / 2 or mt_end - mt_start <= 2):
        index, usage = missing
        finding = _report_substitution(segment, support, index, omitted)
        return finding or _report_omission(segment.src, index, usage, range(start, end))
    if added >= _MIN_DOUBT:
        span = segment.mt.get_span(mt_start, mt_end)
        return Finding("addition", f"Nothing in the source stands for {segment.mt.quote(span)}.", span)
    return find_match_difference(segment, support)


def _find_irregular_term(segment: Segment, support: Support) -> Finding | None:
    """Return a finding for a word that the memory and a close match translate one way, and the MT another."""
    src_table, match = support.tables[0], support.match
    if not match or support.match_score < MIN_CLOSE_MATCH_SCORE:
        return None
    match_words = set(split_words(match["src"]))
    missing_ids = set(map(hash_word, split_words(match["tgt"]))) - set(map(hash_word, segment.mt.words))
    for index, (word, row) in enumerate(zip(segment.src.words, src_table, strict=True)):
        if row[WORD.weight] and word in match_words and row[WORD.expected] in missing_ids:
            usage = find_usage(word, row[WORD.expected], support)
            is_regular = usage and usage.share >= _MIN_REGULAR_SHARE and usage.hit_count >= _MIN_REGULAR_COUNT
            if usage and is_regular and not _contains_inflection(segment.mt, usage.translation):
                finding = _report_substitution(segment, support, index)
                return finding or _report_omission(segment.src, index, usage, range(0))
    return None


@cache
def _interpolate_threshold(entry_count: int) -> float:
    return float(np.interp(np.log(entry_count), np.log(list(_MAJOR_THRESHOLDS)), list(_MAJOR_THRESHOLDS.values())))


def find_content_errors(segment: Segment, support: Support) -> Iterator[Finding]:
    """Yield at most one finding. It is minor if the error probability is just below the threshold."""
    threshold = _interpolate_threshold(len(support.pair_index.entries.keys))
    if support.error_probability >= threshold:
        if finding := _explain_error(segment, support) or _find_irregular_term(segment, support):
            yield finding
    elif support.error_probability >= threshold - _MINOR_MARGIN:
        if finding := _find_irregular_term(segment, support):
            yield finding
        elif finding := _explain_error(segment, support):
            yield finding._replace(severity="minor")
