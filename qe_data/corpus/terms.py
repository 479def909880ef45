"""Proposing a termbase from a memory: the work of `qe terms` and `qe_data.propose_terms`."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qe_data.checks.detection import detect_job_language
from qe_data.checks.terms.matching import iter_term_occurrences
from qe_data.corpus.entries import load_entries, sample_runs, split_by_language_pair
from qe_data.corpus.phrases import CONTENT, AlignedMemory, MemorySide, Span
from qe_data.io.columns import ReadOptions
from qe_data.io.rows import Input
from qe_data.io.tables import RowTable
from qe_data.runtime.errors import InputError
from qe_data.runtime.iteration import sample_evenly, track_progress
from qe_data.text.words import compute_source_key
lazy from qe_data.memory.memory import Memory

log = logging.getLogger(__name__)

_MAX_ENTRIES = 100_000  # of one language pair; a larger memory is sampled
_SMALL_MEMORY_ENTRIES, _SMALL_MIN_COUNT, _MIN_COUNT = 3000, 3, 5
_DETECTION_ENTRIES, _TRIAL_OCCURRENCES, _SPELLING_OCCURRENCES = 300, 30, 20
_MIN_NOUN_SHARE = 0.15  # of a term's occurrences, as a whole noun phrase
_MIN_COHESION = 0.1  # a phrase's count, over that of its rarest content word
_MIN_ALIGNED_SHARE = 0.35  # of the occurrences, that the word alignment gives the usual translation
_MIN_USUAL_SHARE, _MIN_RIVAL_SHARE, _MIN_RIVAL_COUNT, _MAX_RIVALS = 0.6, 0.02, 3, 3
_MAX_MISSED_SHARE = 0.02  # of the occurrences, that have no listed wording and that `--terms` would flag
_MIN_TERM_LENGTH = 3  # in characters, unless it is an acronym or in a script without spaces


class ProposedTerm(NamedTuple):
    """A source term and its usual translation. Counts leave out the occurrences inside a longer term."""

    src: str
    tgt: str
    lp: str | None
    src_count: int  # occurrences of `src`
    tgt_count: int  # of those, the ones with `tgt`
    rivals: dict[str, int]  # the counts of other translations


class _Occurrence(NamedTuple):
    source: Span
    target: Span | None
    wording: tuple[int, ...]  # the stems of the content words of `target`


def _select_spelling(side: MemorySide, spans: Sequence[Span]) -> tuple[str, list[int]]:
    """Return the shortest common form at `spans`, in the case that it has inside a sentence, and its indices."""
    texts, indices_by_form = list(map(side.get_text, spans)), defaultdict(list)
    for index, text in enumerate(texts):
        indices_by_form[text.lower()].append(index)
    top_count = max(map(len, indices_by_form.values()))
    indices = indices_by_form[
        min((form for form, rows in indices_by_form.items() if 4 * len(rows) >= top_count), key=len)
    ]
    inner_indices = [index for index in indices if side.locate_span(spans[index])[1]]
    return Counter(texts[index] for index in inner_indices or indices).most_common(1)[0][0], indices


class _TermExtractor:
    def __init__(self, memory: AlignedMemory, lp: str | None, min_count: int) -> None:
        self.memory, self.lp, self.min_count = memory, lp, min_count
        self.stem_counts = np.bincount(memory.source.stems)
        self.target_stems = np.where(memory.target.roles == CONTENT, memory.target.stems, 0).data

    def _align_occurrences(self, starts: Sequence[int], length: int) -> list[_Occurrence]:
        spans = ((start, self.memory.find_translation(start, start + length)) for start in starts)
        return [
            _Occurrence((start, start + length), span, tuple(filter(None, self.target_stems[slice(*span or (0, 0))])))
            for start, span in spans
        ]

    def _is_candidate(self, starts: np.ndarray, length: int) -> bool:
        """Return whether the phrase is a fixed noun phrase with one frequent translation, by a few occurrences."""
        source, target = self.memory.source, self.memory.target
        rarest_count = self.stem_counts[source.stems[starts[0] : starts[0] + length]].min()
        if length > 1 and not source.is_unspaced and len(starts) < _MIN_COHESION * rarest_count:
            return False
        if source.has_noun_markers and source.mark_noun_phrases(starts, starts + length).mean() < _MIN_NOUN_SHARE:
            return False
        trial = self._align_occurrences(sample_evenly(starts.tolist(), _TRIAL_OCCURRENCES), length)
        wordings = Counter(occurrence.wording for occurrence in trial if occurrence.wording)
        if max(wordings.values(), default=0) < max(2, _MIN_ALIGNED_SHARE * len(trial)):
            return False
        if source.has_noun_markers or not target.has_noun_markers:
            return True
        spans = np.array([occurrence.target for occurrence in trial if occurrence.target])
        return bool(target.mark_noun_phrases(*spans.T).mean() >= _MIN_NOUN_SHARE)

    def _has_wording(self, occurrence: _Occurrence, text: str) -> bool:
        """Return whether the entry of `occurrence` has `text`, as `--terms` would match it."""
        entry = self.memory.source.find_entry(occurrence.source[0])
        return next(iter_term_occurrences(text, self.memory.target.get_side(entry)), None) is not None

    def _build_term(self, occurrences: list[_Occurrence]) -> ProposedTerm | None:
        """Return the term, if a few wordings cover nearly all of its `occurrences`."""
        src, counts, remaining = "", dict[str, int](), occurrences
        usual_wording: tuple[int, ...] = ()
        while len(counts) <= _MAX_RIVALS:
            wordings = Counter(occurrence.wording for occurrence in remaining if occurrence.wording)
            wording, count = wordings.most_common(1)[0] if wordings else ((), 0)
            if count < max(_MIN_RIVAL_COUNT if counts else 2, _MIN_RIVAL_SHARE * len(occurrences)):
                break
            if set(wording) < set(usual_wording):  # the usual translation has a word too many, or this one lacks one
                return None
            usual_wording = usual_wording or wording
            examples = sample_evenly([item for item in remaining if item.wording == wording], _SPELLING_OCCURRENCES)
            if not counts:  # both sides are taken from the same occurrences, so that they agree in number
                src, indices = _select_spelling(self.memory.source, [example.source for example in examples])
                examples = [examples[index] for index in indices]
            text, _ = _select_spelling(self.memory.target, [example.target for example in examples if example.target])
            others = [item for item in remaining if item.wording != wording and not self._has_wording(item, text)]
            counts[text], remaining = counts.get(text, 0) + len(remaining) - len(others), others
            if len(counts) == 1 and counts[text] < _MIN_USUAL_SHARE * len(occurrences):
                return None
        is_too_short = len(src) < (2 if src.isupper() or self.memory.source.is_unspaced else _MIN_TERM_LENGTH)
        if is_too_short or len(remaining) > _MAX_MISSED_SHARE * len(occurrences):
            return None
        (tgt, tgt_count), *rivals = counts.items()
        return ProposedTerm(src, tgt, self.lp, len(occurrences), tgt_count, dict(rivals))

    def iter_terms(self) -> Iterator[ProposedTerm]:
        """Yield the terms, the longest first. As in the check, a word belongs to the longest term that holds it."""
        is_in_term = np.zeros(len(self.memory.source.stems), bool)
        phrases = self.memory.source.list_phrases(self.min_count)
        for starts, length in track_progress(phrases, "Finding terms", unit="phrases"):
            starts = starts[~(is_in_term[starts] & is_in_term[starts + length - 1])]
            if len(starts) < self.min_count or not self._is_candidate(starts, length):
                continue
            if term := self._build_term(self._align_occurrences(starts.tolist(), length)):
                is_in_term[starts[:, None] + np.arange(length)] = True
                yield term


def _propose_pair_terms(entries: RowTable, lp: str | None, min_count: int | None) -> Iterator[ProposedTerm]:
    sample = sample_runs(entries, _MAX_ENTRIES)
    if len(sample["src"]) < len(entries):
        log.info(
            "The counts are from a sample of %s of the %s entries.", f"{len(sample['src']):,}", f"{len(entries):,}"
        )
    pairs = {
        keys: (unicodedata.normalize("NFC", src), unicodedata.normalize("NFC", tgt))
        for src, tgt in zip(sample["src"], sample["tgt"], strict=True)
        if len(set(keys := (compute_source_key(src), compute_source_key(tgt)))) == 2
    }
    if not pairs:
        return iter(())
    sides = list(zip(*pairs.values(), strict=True))
    languages = (
        lp.split("-") if lp else [detect_job_language(sample_evenly(texts, _DETECTION_ENTRIES)) for texts in sides]
    )
    memory = AlignedMemory(*map(MemorySide, sides, languages, strict=True))
    min_count = min_count or (_SMALL_MIN_COUNT if len(pairs) < _SMALL_MEMORY_ENTRIES else _MIN_COUNT)
    return _TermExtractor(memory, "-".join(languages) if all(languages) else None, min_count).iter_terms()


def propose_terms(
    tm: Input | Sequence[Input] | Memory, min_count: int | None = None, options: ReadOptions | None = None
) -> list[ProposedTerm]:
    """Return the terms that the memory `tm` translates consistently, the most frequent first.

    A term occurs at least `min_count` times: by default 5, or 3 in a small memory. Repeated entries count once.
    """
    if min_count is not None and min_count < 2:
        raise InputError(f"min_count must be at least 2, not {min_count}")
    entries = load_entries(tm, options)
    terms = [term for lp, part in split_by_language_pair(entries) for term in _propose_pair_terms(part, lp, min_count)]
    return sorted(terms, key=lambda term: (term.lp or "", -term.src_count, term.src))
