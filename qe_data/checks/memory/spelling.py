"""Single words that the memory's translations never have: source words left untranslated, and typos."""

import re
from collections.abc import Iterator

import numpy as np
from rapidfuzz.distance import OSA

from qe_data.checks.findings import Finding
from qe_data.checks.memory.content import replace_word
from qe_data.checks.memory.lookup import Support
from qe_data.checks.memory.precedents import PhraseUsage, count_usage, count_word, find_usage
from qe_data.checks.memory.support import WORD
from qe_data.checks.segment import Segment
from qe_data.text.hashed_words import hash_word

_MIN_SAMPLE_COUNT, _MIN_TYPO_LENGTH, _MAX_TYPO_LENGTH, _MAX_TYPO_COUNT = 15, 5, 20, 3
_QUOTATION = re.compile(r"«[^«»]{1,200}»|[“„][^“”„]{1,200}[”“]")
_SUFFIX_LENGTH = 2  # a difference in these last letters is more often inflection than a typo


def _report_word(
    kind: str, message: str, segment: Segment, src_index: int, mt_index: int, usage: PhraseUsage
) -> Finding:
    span, src_span = segment.mt.get_span(mt_index, mt_index + 1), segment.src.get_span(src_index, src_index + 1)
    edit = replace_word(segment.mt, span, usage.translation)
    return Finding(kind, message, span, src_span, usage.translation, usage.precedent, edit=edit)


def _contains_translation(mt_words: list[str], translation: str, copied_word: str) -> bool:
    """The copied word may be a form of its translation, as "vital" is of "vitale"."""
    is_inflection = translation.startswith(copied_word) and len(translation) <= len(copied_word) + _SUFFIX_LENGTH
    return is_inflection or translation in mt_words


def find_untranslated_word(segment: Segment, support: Support) -> Iterator[Finding]:
    """Yield a finding for the first copied source word that the memory nearly always translates."""
    src, mt = segment.src, segment.mt
    if support.error_probability == 0 or src.words == mt.words:
        return
    copied_words = [word for word in set(src.words) & set(mt.words) if len(word) > 3 and word.isalpha()]
    for word in sorted(copied_words, key=mt.words.index):
        src_index, mt_index = src.words.index(word), mt.words.index(word)
        row = support.tables[0][src_index]
        sample_count, expected = row[WORD.sample_count], row[WORD.expected]
        if sample_count < _MIN_SAMPLE_COUNT or not expected or expected == hash_word(word):
            continue
        start, end = span = mt.get_span(mt_index, mt_index + 1)
        is_quoted = not mt.text[start].islower() or any(
            mark in mt.text[max(0, start - 1) : end + 1] for mark in '"“„/\\_=(<-'
        )
        is_quoted |= any(match.start() < start < match.end() for match in _QUOTATION.finditer(mt.text))
        if is_quoted or count_word(word, 1, support) > 0.2 * count_word(word, 0, support):
            continue
        copy_usage, usage = count_usage(word, hash_word(word), support), find_usage(word, expected, support)
        if (
            usage
            and (copy_usage is None or copy_usage.share < 0.02)
            and not _contains_translation(mt.words, usage.translation.lower(), word)
        ):
            message = f"{mt.quote(span)} was left in the source language; it is {usage}."
            yield _report_word("left_untranslated", message, segment, src_index, mt_index, usage)
            return


def _is_typo_of(word: str, known_word: str) -> bool:
    stem, known_stem = word[:-_SUFFIX_LENGTH], known_word[:-_SUFFIX_LENGTH]
    is_inflection = (stem.startswith(known_stem) or known_stem.startswith(stem)) and sorted(word) != sorted(known_word)
    return OSA.distance(word, known_word, score_cutoff=1) == 1 and not is_inflection


def find_typos(segment: Segment, support: Support) -> Iterator[Finding]:
    """Yield a finding for each unknown MT word that is one edit from a missing translation of a source word."""
    mt, (src_table, mt_table) = segment.mt, support.tables
    mt_indices = [
        index
        for index, sample_count in enumerate(mt_table[:, WORD.sample_count].tolist())
        if not sample_count
        and not mt_table[index, WORD.is_linked]
        and _MIN_TYPO_LENGTH <= len(mt.words[index]) <= _MAX_TYPO_LENGTH
        and mt.words[index].isalpha()
    ]
    if not mt_indices:
        return
    src_indices = np.flatnonzero(src_table[:, WORD.surprise] > 0)
    src_indices = src_indices[np.argsort(-src_table[src_indices, WORD.surprise])[: 2 * _MAX_TYPO_COUNT]]
    usages = {
        index: count_usage(segment.src.words[index], src_table[index, WORD.expected], support)
        for index in src_indices.tolist()
    }
    for mt_index in mt_indices[:_MAX_TYPO_COUNT]:
        for src_index, usage in usages.items():
            if usage and _is_typo_of(mt.words[mt_index], usage.translation.lower()):
                word = mt.quote(mt.get_span(mt_index, mt_index + 1))
                usage = find_usage(segment.src.words[src_index], src_table[src_index, WORD.expected], support) or usage
                message = f"The memory never has {word}, which is one typo from '{usage.translation}'."
                yield _report_word("spelling", message, segment, src_index, mt_index, usage)
                break
