"""What a chat model writes beside a translation or in its place: a preamble, a note, a refusal or an answer.

The evidence is structural: a piece at either end that the source has no room for, and without which the rest has the
expected length. A word such as "translation" in that piece lowers the length that is required.
"""

import re
from collections.abc import Iterable
from itertools import islice

from qe_data.checks.findings import Finding, TextEdit
from qe_data.checks.interface import Kind
from qe_data.checks.rules.base import RuleCheck
from qe_data.checks.rules.completeness import estimate_length, measure_length
from qe_data.checks.rules.meta_language import find_concepts
from qe_data.checks.rules.typography import get_terminator
from qe_data.checks.segment import Segment, Side
from qe_data.text import cldr
from qe_data.text.languages import get_primary_language

_COLON = re.compile(r":(?=[\s\"“„«*]|$)|：|(?<=[^\x00-\u2fff]):")
_BOUNDARY = re.compile(rf"(?:{_COLON.pattern}|[.!?](?=\s)|[。！？]|\n)[*\s]*")
_NOTE_START = re.compile(
    r"(?<!\s)(?:(?<=[.!?])\s++|(?<=[。！？])|[^\S\n]*+\n\s*+|\s++[-–—]+\s++(?=\w)|\s*+(?=[(\[（【]))(?=\S)"
)
_INNER_BOUNDARY = re.compile(r"[:：。！？\n(\[（【<](?=.)|[.!?–—-]\s", re.DOTALL)
_BRACKETED = re.compile(r"[*_]?[(\[（【].*[)\]）】][*_.。]*\s*", re.DOTALL)
_OPENING_BRACKET = re.compile(r"[(\[（【]")
_REASONING = re.compile(r"\s*<(think|thinking|reasoning)>.*?</\1>\s*", re.DOTALL)
_QUESTION_MARK = re.compile(r"[?？؟;\u037e՞]|(?:か|かな|の|吗|嗎|呢|까|까요|나요|가요|래요|ไหม|หรือไม่)\W*$")
_MAX_BOUNDARIES = 3  # a preamble or a note starts within this many sentences of either end
_MAX_REFUSAL_WORDS = 120
_MAX_PLAIN_PREAMBLE_LENGTH = 50
_INTERJECTION = re.compile(r"¡?\w+(?: \w+)?\s?[!！]\s*")
_ECHO_SEPARATOR = re.compile(r"[\"”»]?(?:\s*\n|\s(?:-+>|=>?|[→⇒–—-])\s|:\s)\s*")
_CLAUSE_BREAK = re.compile(r"[.:;,–—-]\s|[\"“]")
_ENGLISH_QUESTION_WORD = re.compile(
    r"\W*(?:wh\w+|how|is|are|was|were|do|does|did|can|could|will|would|should|may|has|have)(?:n['’]t)?\b", re.IGNORECASE
)


def _names_a_language(text: str, segment: Segment) -> bool:
    """Return whether `text` names the target language, in English or in itself, while the source names none."""
    locale = cldr.get_locale(get_primary_language(segment.mt.language))
    names = [name.lower()[:7] for name in (locale.english_name, locale.language_name) if name] if locale else []
    return any(name in text.lower() for name in names) and not any(name in segment.src.text.lower() for name in names)


def _count_matches(pattern: re.Pattern[str], side: Side) -> int:
    return len(pattern.findall(side.prose))


def _is_preamble(head: str, body: str, segment: Segment, expected_length: float) -> bool:
    src, mt = segment.src, segment.mt
    head_length, body_length = measure_length(head), measure_length(body)
    ends_with_colon = head.rstrip("* \n").endswith((":", "："))
    introduces = ends_with_colon and _count_matches(_COLON, mt) > src.prose.count(":") + src.prose.count("：")
    is_own_line = head.rstrip(" *").endswith("\n") and "\n" not in src.text.strip()
    has_extra_piece = introduces or is_own_line or _count_matches(_BOUNDARY, mt) > _count_matches(_BOUNDARY, src)
    if not has_extra_piece or body_length < 0.45 * expected_length:
        return False
    is_surplus = measure_length(mt.text) - expected_length > 0.4 * head_length
    if "translation" in find_concepts(head) - find_concepts(src.text) or _names_a_language(head, segment):
        return introduces or is_own_line or is_surplus
    if _INTERJECTION.fullmatch(head):  # as in "Sure! "
        return "!" not in src.text and not _CLAUSE_BREAK.search(src.text, 0, 20) and body_length > 0.8 * expected_length
    # With no telling word, the rest must be a whole sentence of the expected length.
    if not (introduces and 10 < head_length < _MAX_PLAIN_PREAMBLE_LENGTH and body_length > 0.8 * expected_length):
        return False
    is_whole_sentence = get_terminator(body) == get_terminator(src.text) is not None and not body[0].islower()
    has_own_clause = _CLAUSE_BREAK.search(src.text, 0, int(1.2 * head_length)) is not None
    return is_own_line or (is_whole_sentence and is_surplus and not has_own_clause)


def _find_preamble(segment: Segment, expected_length: float) -> Finding | None:
    mt = segment.mt
    boundaries = [
        boundary for boundary in islice(_BOUNDARY.finditer(mt.text), _MAX_BOUNDARIES) if boundary.end() < len(mt.text)
    ]
    # In "Sure! Here is the translation: ...", the colon ends the preamble.
    boundaries.sort(key=lambda boundary: boundary[0][0] not in ":：")
    ends = (
        match.end()
        for match in boundaries
        if _is_preamble(mt.text[: match.end()], mt.text[match.end() :], segment, expected_length)
    )
    reasoning = _REASONING.match(mt.text) if "<" not in segment.src.text else None
    if not (end := reasoning.end() if reasoning else next(ends, None)):
        return None
    span = 0, len(mt.text[:end].rstrip())
    message = f"The translation starts with {mt.quote(span)}, a preamble that the source does not have."
    return Finding("commentary", message, span, edit=TextEdit((0, end), ""))


def _is_note(body: str, tail: str, segment: Segment, expected_length: float) -> bool:
    src, mt = segment.src, segment.mt
    body_length, tail_length = measure_length(body), measure_length(tail)
    if body_length < 0.5 * expected_length or tail_length < 12 or body_length + 0.5 * tail_length < expected_length:
        return False
    is_bracketed = bool(_BRACKETED.fullmatch(tail)) and _count_matches(_OPENING_BRACKET, mt) > _count_matches(
        _OPENING_BRACKET, src
    )
    is_own_paragraph = "\n\n" in mt.text[len(body) : len(mt.text) - len(tail)] and "\n" not in src.text.strip()
    is_extra_sentence = (
        _count_matches(_BOUNDARY, mt) > _count_matches(_BOUNDARY, src) and get_terminator(body) is not None
    )
    if not (is_bracketed or is_own_paragraph or is_extra_sentence):
        return False
    src_concepts, label = find_concepts(src.text), _COLON.search(tail, 0, 30)
    if "translation" in find_concepts(tail) - src_concepts:
        return True
    if label and "note" in find_concepts(tail[: label.start()]) - src_concepts:
        return _count_matches(_COLON, mt) > _count_matches(_COLON, src)
    is_complete = body_length > 0.75 * expected_length and get_terminator(body) == get_terminator(src.text)
    return (
        is_complete and tail_length > 25 and (is_own_paragraph or (is_bracketed and get_terminator(body) is not None))
    )


def _find_note(segment: Segment, expected_length: float) -> Finding | None:
    text = segment.mt.text
    starts = [match for match in _NOTE_START.finditer(text) if match.start()][-2 * _MAX_BOUNDARIES :]
    candidates = [
        match for match in starts if _is_note(text[: match.start()], text[match.end() :], segment, expected_length)
    ]
    if not candidates:
        return None
    start = min(candidates, key=lambda match: abs(measure_length(text[: match.start()]) - expected_length))
    # A full stop after the closing bracket belongs to the translation, unless that has one.
    end = (
        len(text.rstrip().rstrip(".。"))
        if not get_terminator(text[: start.start()]) and text.rstrip().rstrip(".。")[-1] in ")]）】"
        else len(text)
    )
    span = start.end(), end
    message = f"The translation ends with {segment.mt.quote(span)}, a note that the source does not have."
    return Finding("commentary", message, span, edit=TextEdit((start.start(), end), ""))


def _find_echo(segment: Segment) -> Finding | None:
    """Find the whole source repeated before its translation, or quoted in an explanation."""
    src_text, mt_text = segment.src.text.strip(), segment.mt.text
    start = mt_text.find(src_text) if len(mt_text) > 1.6 * len(src_text) else -1
    if (
        not 0 <= start <= 1
        or len(segment.src.words) < 2
        or not any(word.islower() for word in segment.src.prose.split())
    ):
        return None
    span = start, start + len(src_text)
    separator = _ECHO_SEPARATOR.match(mt_text, span[1])
    if not (separator or (start and mt_text[0] in '"“«„')):
        return None
    edit = TextEdit((0, separator.end()), "") if separator else None
    return Finding("commentary", "The translation repeats the source before translating it.", span, edit=edit)


def _find_alternative(segment: Segment) -> Finding | None:
    """Find two whole translations with a slash between them."""
    first, separator, second = segment.mt.text.partition(" / ")
    if (
        not separator
        or "/" in segment.src.text
        or not get_terminator(first)
        or get_terminator(first) != get_terminator(second)
    ):
        return None
    span = len(first), len(segment.mt.text)
    return Finding("commentary", "The translation offers two alternatives.", span, edit=TextEdit(span, ""))


def _is_refusal(segment: Segment) -> bool:
    """Return whether the MT declines the task, in concepts of which the source has at most one."""
    concepts = find_concepts(segment.mt.text) - {"note"}
    if len(concepts) < 2 or concepts.isdisjoint(("inability", "model")):
        return False
    src_concepts = find_concepts(segment.src.text)
    new_concepts = concepts - src_concepts
    if "model" in new_concepts:
        return len(new_concepts) > 1
    is_about_task = not new_concepts.isdisjoint(("assistance", "translation"))
    # "I cannot help you" may be what a source says in other words, but then it has a negation too.
    is_affirmative_source = "negation" not in segment.src.cues
    return (
        is_about_task
        and "inability" in new_concepts
        and ("apology" in new_concepts or is_affirmative_source or "translation" in new_concepts)
    )


def _is_answer(segment: Segment) -> bool:
    """Return whether the source is one direct question, and the MT has only statements."""
    src, mt = segment.src, segment.mt
    if get_terminator(src.text) != "?" or len(src.words) < 4 or _QUESTION_MARK.search(mt.text):
        return False
    if _BOUNDARY.search(src.prose.rstrip()[:-1]) or get_terminator(mt.text) not in (".", "!"):
        return False
    if get_primary_language(src.language) == "en" and not _ENGLISH_QUESTION_WORD.match(src.text):
        return False  # a suggestion, as in "Maybe try again?"
    return not re.search("是否|什么|什麼|如何", mt.text)


def _has_extra_boundary(src: str, mt: str) -> bool:
    """Return whether `mt` has more of any mark than `src` at which a preamble may end or a note may start."""
    marks = _INNER_BOUNDARY.findall(mt.strip())
    return bool(marks) and any(marks.count(mark) > src.count(mark) for mark in set(marks))


class CommentaryCheck(RuleCheck):
    kinds = {"commentary": Kind("major", 0.5), "refusal": Kind("critical", 0.9), "answer": Kind("major", 0.6)}

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        src, mt = segment.src, segment.mt
        # A refusal has a negation, which a word list finds much faster than the stems do.
        may_refuse = "negation" in mt.cues or not mt.lexicon.has_word_list or "i" in mt.words[:8]
        if may_refuse and 3 < len(mt.words) < _MAX_REFUSAL_WORDS and _is_refusal(segment):
            yield Finding("refusal", "This is a refusal to translate, and not a translation.", (0, len(mt.text)))
            return
        if _is_answer(segment):
            yield Finding(
                "answer", "The source asks a question, and this is a statement or an answer.", (0, len(mt.text))
            )
        if finding := _find_echo(segment) or _find_alternative(segment):
            yield finding
            return
        if not _has_extra_boundary(src.text, mt.text):
            return
        expected_length = estimate_length(mt, src)
        preamble, note = _find_preamble(segment, expected_length), _find_note(segment, expected_length)
        if preamble and note and preamble.span and note.span and note.span[0] < preamble.span[1]:
            # They overlap, so only the one that leaves the better length is right.
            remainders = {
                finding: measure_length(finding.edit.apply(mt.text)) for finding in (preamble, note) if finding.edit
            }
            yield min(remainders, key=lambda finding: abs(remainders[finding] - expected_length))
        else:
            yield from filter(None, (preamble, note))
