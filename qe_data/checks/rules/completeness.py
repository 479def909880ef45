"""Translations that are empty, copied, too short or looping, and sentences that are dropped or added."""

import re
from collections.abc import Iterable
from itertools import groupby, pairwise
from operator import eq

import regex

from qe_data.checks.findings import Finding, Span, TextEdit
from qe_data.checks.interface import Check, Kind
from qe_data.checks.rules.base import RuleCheck, mark_unconfirmed
from qe_data.checks.rules.typography import get_terminator
from qe_data.checks.segment import Segment, Side
from qe_data.text.codes import blank_codes
from qe_data.text.languages import get_primary_language
from qe_data.text.words import split_words

_EAST_ASIAN_BLOCKS = re.compile("[\u1100-\u11ff\u2e80-\U0003ffff]")  # a fast filter for the next pattern
_DENSE_CHARACTER = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
# A word that is not an acronym, an identifier, a command-line option or a single letter.
_TRANSLATABLE_WORD = regex.compile(r"(?<![\w./\\=-])(?:\p{Lu}?\p{Ll}{3,}|\p{Lo}{2,})(?![\w/\\(=]|[.-]\w)")
_MNEMONIC = regex.compile(r"(?<![\w&])[_&~](?=\p{L}+\b(?!;))")
_COMMAND_SYNTAX = regex.compile(r"(?:^|[\s\[])--?[a-z]|\[[<\w. …-]+\]|^[^/]*<[\w -]{3,}>[^/]*$|©|\([Cc]\)|\w=|\w[|;]\w")
_SENTENCE_END = regex.compile(
    r"(?:(?<=\p{Ll}{3}|[\d)\]\"”»\p{Lo}\p{M}]) ?[.!?।؟]+[\"”»)]* +(?=[\p{Lu}\p{Lo}¿¡])|[。！？](?=\w))"
)
_CLAUSE_END = regex.compile(r"[.!?;:।؟] |[。！？；]\w")
_PLAIN_CLAUSE = regex.compile(r"(?<![\w'’-])\p{Ll}++(?: \p{Ll}++\b){4,}")
_OPENING_QUOTE = regex.compile(r"[\"“”„«»‘'`「(（][^\"“”«»’'`」)）]*$")
_COMMA = regex.compile(r"[,،、，]|\s[-–—]\s|—")
_ABBREVIATION_AT_END = regex.compile(r"\b(?:bzw|ggf|usw|etc|vgl|evtl|inkl|bijv|esim|ecc|resp|max|min)\.\s*$")
_COMPACT_LANGUAGES = ("zh", "ja", "ko", "th", "he", "ar", "fa", "hi")
_SENTENCE_SPLITTING_LANGUAGES = ("zh", "ja", "ko", "de")  # their translators often make two sentences of one
_MAX_LOOP_WORDS = 12
_MIN_LOOP_REPEATS = 3
_MIN_SENTENCE_LENGTH = 15


def measure_length(text: str) -> int:
    """Return the length of `text` on a scale that scripts roughly share: a CJK character counts as three."""
    may_be_dense = not text.isascii() and _EAST_ASIAN_BLOCKS.search(text)
    return len(text.strip()) + (2 * len(_DENSE_CHARACTER.findall(text)) if may_be_dense else 0)


def estimate_length(side: Side, other: Side) -> float:
    """Return the expected `measure_length` of `side`, as a translation of `other`."""
    return measure_length(other.text) * (side.lexicon.length or 1) / (other.lexicon.length or 1)


class EmptyCheck(Check):
    kinds = {"empty": Kind("critical", 0.99)}
    scope = "row"

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        if not segment.mt.text.strip() and segment.src.text.strip():
            category = segment.row.get("plural_category")
            message = f"There is no translation{f" for the plural category '{category}'" if category else ''}."
            yield Finding("empty", message, src_span=(0, len(segment.src.text)))


def _list_alphabetic_words(side: Side) -> list[str]:
    return [word for token in side.words if (word := token.replace("_", ""))[:1].isalpha()]


def _is_likely_kept_as_is(src: Side, translatable_words: list[str]) -> bool:
    """Return whether a source looks like a name, a loanword or a command, which a translation may repeat."""
    if _COMMAND_SYNTAX.search(src.text):
        return True
    if src.prose.isupper() or not all(word[0].isupper() or word[0].islower() for word in translatable_words):
        return False
    if len(translatable_words) < 2 and not (translatable_words and len(src.lexicon.common.intersection(src.words)) > 1):
        return True
    if 3 * sum(word[0].islower() for word in translatable_words) > len(translatable_words):
        return False
    # In title case, only a listed word at the start, mostly a verb, tells "Delete Folder" from "Google Drive".
    starts_with_cue = any(cue.start == 0 and cue.is_strong for cues in src.cues.values() for cue in cues)
    return not starts_with_cue and get_terminator(src.text) is None


def _find_copied_clause(src: Side, mt: Side) -> Finding | None:
    """Find a run of lower-case source words, with function words among them, in an otherwise translated text."""
    if len(src.lexicon.common.intersection(mt.words) - mt.lexicon.common) < 2 or src.language == mt.language:
        return None
    for clause in _PLAIN_CLAUSE.finditer(mt.prose):
        function_words = src.lexicon.common.intersection(clause[0].split()) - mt.lexicon.common
        is_quoted = _OPENING_QUOTE.search(mt.text, max(0, clause.start() - 30), clause.start())
        if len(function_words) > 1 and not is_quoted and (start := src.text.find(clause[0])) >= 0:
            message = f"{mt.quote(clause.span())} was left untranslated."
            return Finding("untranslated", message, clause.span(), (start, start + len(clause[0])))
    return None


def _is_copy(src: Side, mt: Side) -> bool:
    if not 0.8 * len(src.text) <= len(mt.text) <= 1.25 * len(src.text) or len(set(src.words) - set(mt.words)) > 2:
        return False
    return _list_alphabetic_words(src) == _list_alphabetic_words(mt)


def _describe_copy(src: Side, mt: Side) -> Finding | None:
    translatable_words = _TRANSLATABLE_WORD.findall(_MNEMONIC.sub("", src.prose))
    if not (translatable_words or (src.prose.isupper() and len(_list_alphabetic_words(src)) > 3)):
        return None
    # Loanwords in the target's spelling, as German "Mastodon-Apps" is for "Mastodon apps".
    is_respelled = len(translatable_words) < 3 and sum(map(str.isupper, mt.text)) > sum(map(str.isupper, src.text))
    finding = Finding("untranslated", "The translation is a copy of the source.", (0, len(mt.text)), (0, len(src.text)))
    return (
        finding._replace(severity="minor")
        if is_respelled or _is_likely_kept_as_is(src, translatable_words)
        else finding
    )


class UntranslatedCheck(RuleCheck):
    kinds = {"untranslated": Kind("major", 0.6)}

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        src, mt = segment.src, segment.mt
        if finding := _describe_copy(src, mt) if _is_copy(src, mt) else _find_copied_clause(src, mt):
            source_language, target_language = map(get_primary_language, segment.languages)
            if source_language != target_language or not source_language:  # en_us-en_gb copies most rows
                yield finding


def _find_excess_length(src: Side, mt: Side) -> Finding | None:
    """Find a translation that is far too long, as when a chat model follows an instruction in the source."""
    length, expected_length = len(mt.text.strip()), estimate_length(mt, src)
    # `SentenceCheck` and `LoopCheck` locate their surplus.
    if (
        length < 2.2 * expected_length + 22
        or _find_extra_sentence(mt, src)
        or _find_longest_loop(mt.words)[0] >= _MIN_LOOP_REPEATS
    ):
        return None
    finding = Finding("addition", "The translation is far longer than the source explains.", (0, len(mt.text)))
    # People expand labels freely.
    is_sentence = get_terminator(src.text) or get_terminator(mt.text)
    return finding if is_sentence else mark_unconfirmed(finding)


class LengthCheck(RuleCheck):
    kinds = {"too_short": Kind("major", 0.6), "addition": Kind("major", 0.5)}

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        src, mt = segment.src, segment.mt
        if len(mt.text) > len(src.text) + 20 and (finding := _find_excess_length(src, mt)):
            yield finding
        if len(mt.text) >= 0.7 * len(src.text) and src.text.isascii():
            return
        src_length, mt_length = (measure_length(" ".join(side.prose.split())) for side in (src, mt))
        if mt_length >= 0.55 * src_length - 5:
            return
        ratio = mt_length / src_length
        finding = Finding(
            "too_short", f"The translation has only {ratio:.0%} of the source's length.", None, (0, len(src.text))
        )
        # People shorten labels freely, and some languages need far fewer characters than English.
        is_compact = get_primary_language(mt.language) in _COMPACT_LANGUAGES
        is_cut_off = (
            get_terminator(src.text) is not None
            and mt.text.rstrip()[-1].isalnum()
            and get_primary_language(mt.language) != "th"
        )
        is_far_too_short = src_length >= 40 and ratio < (0.25 if is_compact or src_length < 60 else 0.5)
        yield finding if is_cut_off or is_far_too_short else mark_unconfirmed(finding)


def _find_longest_loop(tokens: list[str]) -> tuple[int, int, int]:
    """Return the highest number of immediate repeats of a phrase, and their start and end index.

    A dotted line is not a loop.
    """
    longest = (0, 0, 0)
    if len(set(zip(tokens, tokens[1:], tokens[2:], strict=False))) < len(tokens) - 2:
        for width in range(1, min(_MAX_LOOP_WORDS, len(tokens) // 2) + 1):
            start = 0
            for is_repeated, run in groupby(map(eq, tokens, tokens[width:], strict=False)):
                length = len(list(run))
                if is_repeated and length // width > longest[0]:
                    phrase = "".join(tokens[start : start + width])
                    if any(map(str.isalpha, phrase)) or (length > 9 and phrase.strip("._…0")):
                        longest = (length // width, start + width, start + width + length)
                start += length
    return longest


class LoopCheck(RuleCheck):
    """Finds a phrase that the MT repeats, as a stuck decoder does, and that the source does not."""

    kinds = {"loops": Kind("critical", 0.9)}

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        repeat_count, start, end = _find_longest_loop(segment.mt.words)
        if repeat_count < _MIN_LOOP_REPEATS:
            return
        if repeat_count - _find_longest_loop(segment.src.words)[0] >= _MIN_LOOP_REPEATS:
            message = f"The translation says the same thing {repeat_count + 1} times in a row."
            span = segment.mt.get_span(start, end)
            yield Finding("loops", message, span, edit=TextEdit((segment.mt.spans[start - 1][1], span[1]), ""))


def _find_extra_sentence(side: Side, other: Side) -> Span | None:
    """If `side` has more sentences than `other`, return the one whose length best explains its surplus length."""
    if not _CLAUSE_END.search(side.prose):
        return None
    starts = [0, *(match.end() for match in _SENTENCE_END.finditer(side.prose))]
    if len(starts) <= 1 + len(_CLAUSE_END.findall(other.prose.strip())):
        return None
    total_length = measure_length(side.text)
    surplus = total_length - estimate_length(side, other)
    spans = list(pairwise([*starts, len(side.text)]))[::-1]  # a tie goes to the last sentence
    start, end = min(
        spans, key=lambda span: abs(measure_length(side.text[slice(*span)]) - surplus) // (0.1 * total_length)
    )
    length = measure_length(side.text[start:end])
    is_extra = length >= _MIN_SENTENCE_LENGTH and surplus > max(0.2 * total_length, 0.7 * length)
    return (start, start + len(side.text[start:end].rstrip())) if is_extra else None


def may_be_broken(src: str, mt: str) -> bool:
    """Return False if the pair cannot have an `empty`, `loops` or `sentence_dropped` finding. This is a fast filter."""
    if not mt.strip() or _find_longest_loop(split_words(blank_codes(mt)))[0] >= _MIN_LOOP_REPEATS:
        return True
    prose = blank_codes(src)
    return bool(_CLAUSE_END.search(prose) and _SENTENCE_END.search(prose))


def _may_be_clause(side: Side, other: Side) -> bool:
    """Return whether the extra sentence of `side` may be a clause of `other`, since the surplus length is moderate."""
    surplus_share = 1 - estimate_length(side, other) / measure_length(side.text)
    has_extra_comma = len(_COMMA.findall(other.prose)) > len(_COMMA.findall(side.prose))
    return surplus_share < 0.45 and (
        has_extra_comma or get_primary_language(side.language) in _SENTENCE_SPLITTING_LANGUAGES
    )


class SentenceCheck(RuleCheck):
    kinds = {"sentence_dropped": Kind("major", 0.6), "addition": Kind("major", 0.5)}

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        src, mt = segment.src, segment.mt
        if span := _find_extra_sentence(src, mt):
            message = f"The translation lacks a sentence, probably {src.quote(span)}."
            finding = Finding("sentence_dropped", message, src_span=span)
            yield mark_unconfirmed(finding) if _may_be_clause(src, mt) else finding
        elif span := _find_extra_sentence(mt, src):
            message = f"The translation has a sentence too many, probably {mt.quote(span)}."
            finding = Finding("addition", message, span)
            is_abbreviation = any(_ABBREVIATION_AT_END.search(mt.text[:offset]) for offset in span)
            yield mark_unconfirmed(finding) if is_abbreviation or _may_be_clause(mt, src) else finding
