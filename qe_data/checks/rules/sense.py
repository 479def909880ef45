"""Words that reverse a sentence's meaning: negation, must and may, and opposites."""

from collections.abc import Iterable, Sequence
from itertools import permutations

from qe_data.checks.findings import Finding, Span, TextEdit
from qe_data.checks.interface import Kind
from qe_data.checks.lexicon import Cue, get_lexicon, load_word_list
from qe_data.checks.rules.base import (
    RuleCheck,
    build_deletion,
    build_substitution,
    list_languages,
    mark_unconfirmed,
    match_capitalisation,
)
from qe_data.checks.rules.cues import (
    WEAK_CUE_REACH,
    find_unmatched_cue,
    find_unpaired_cue,
    get_strong_cues,
    measure_distance,
)
from qe_data.checks.rules.typography import get_terminator
from qe_data.checks.segment import Segment, Side
from qe_data.text.languages import get_primary_language

_OPPOSITE_PAIRS = """before/after at_least/at_most more/less above/below increase/decrease include/exclude with/without
inside/outside left/right up/down open/close enable/disable first/last start/end import/export add/remove allow/forbid
accept/reject true/false high/low large/small long/short new/old good/bad hot/cold buy/sell win/lose show/hide
next/previous public/private positive/negative north/south east/west horizontal/vertical agree/disagree"""
_OPPOSITES = {name: other for pair in _OPPOSITE_PAIRS.split() for name, other in permutations(pair.split("/"))}
# Negative words this close form one negation. A particle, such as French ne, reaches further.
_MAX_NEGATION_GAP, _MAX_PARTICLE_GAP = 4, 12
_NEGATION_SCOPE_WORDS = 3
_CLAUSE_MARKS = frozenset(",;:.?!、。，；：")
_MAX_CLAUSE_WORDS, _MAX_SHORT_SEGMENT_WORDS = 14, 20
# In translations into these, an unpaired negation in a long segment is a flag too.
_LITERAL_NEGATION_LANGUAGES = ("en", "fr", "hi")
# Distances between positions, as a share of the text.
_SAME_POSITION, _STRONG_DOUBT_REACH, _WEAK_DOUBT_REACH, _MAX_SWAP_DISTANCE = 0.15, 0.2, 0.05, 0.25
_VERBS_NEGATED_BY_NE = ("peu", "pou", "puis", "sai", "sau", "cess", "os", "import")  # prefixes of their forms
_QUOTES = frozenset("\"'“”„«»‘「」")
_CLAUSE_ENDS = frozenset(",;.:")


def _has_word_lists(segment: Segment) -> bool:
    return segment.src.lexicon.has_word_list and segment.mt.lexicon.has_word_list


def _is_literal(cue: Cue, side: Side) -> bool:
    """Return whether a negative word is only quoted, or part of an option, as in 'none' and --no-cache."""
    if not cue.start or cue.end - cue.start > 1:
        return False
    before, after = side.words[cue.start - 1], "".join(side.words[cue.end : cue.end + 1])
    return (before in _QUOTES and after in _QUOTES) or (before == after == "-")


def _merge_negations(side: Side) -> list[Cue]:
    """Return the negations of `side`, with the words of one negation, such as "ne ... pas", merged into one cue."""
    merged: list[Cue] = []
    has_particle = False  # in the last merged cue
    for cue in get_strong_cues(side, "negation"):
        if _is_literal(cue, side):
            continue
        between = side.words[merged[-1].end : cue.start] if merged else []
        is_particle = side.words[cue.start] in side.lexicon.particles
        max_gap = _MAX_PARTICLE_GAP if is_particle or has_particle else _MAX_NEGATION_GAP
        if (
            merged
            and len(between) < max_gap
            and not (is_particle and has_particle)
            and _CLAUSE_ENDS.isdisjoint(between)
        ):
            merged[-1], has_particle = merged[-1]._replace(end=cue.end), has_particle or is_particle
        else:
            merged.append(cue)
            has_particle = is_particle
    covered = {index for cue in merged for index in range(cue.start, cue.end)}
    return merged + [cue for cue in side.cues.get("negation", ()) if not cue.is_strong and cue.start not in covered]


def _find_lost_bound(side: Side, other: Side) -> Cue | None:
    """A bound such as "not more than" may become "at most", but not a bare "more than"."""
    for bound, comparison in (("at_most", "more"), ("at_least", "less")):
        for cue in get_strong_cues(side, bound):
            is_negative = any(cue.start <= negation.start < cue.end for negation in side.cues["negation"])
            is_bare = comparison in other.cues and not get_strong_cues(other, bound)
            if is_negative and is_bare and other.cues.keys().isdisjoint(("negation", _OPPOSITES[comparison])):
                return cue
    return None


def _is_negated(side: Side, cue: Cue) -> bool:
    return any(abs(cue.start - negation.end) <= _NEGATION_SCOPE_WORDS for negation in get_strong_cues(side, "negation"))


def _is_rendered_by_opposite(side: Side, other: Side) -> bool:
    """Return whether a negated word of `side` has its opposite in `other`: "not large" may well be "small"."""
    return any(
        _is_negated(side, cue) and find_unmatched_cue(other, side, _OPPOSITES[name]) and name not in other.cues
        for name in side.cues.keys() & _OPPOSITES.keys() - {"with", "without", "forbid"}
        for cue in get_strong_cues(side, name)
    )


def _remove_negation(side: Side, cue: Cue) -> TextEdit | None:
    """Return the edit that removes a plain negation: one word, or a particle and its partner around a verb."""
    removable = load_word_list(side.language).get("removable_negations", "").split(", ")
    tokens, span = side.words[cue.start : cue.end], side.get_cue_span(cue)
    if len(tokens) == 1 and tokens[0] in removable and span[0] and tokens[0] not in side.lexicon.particles:
        return build_deletion(side.text, span)
    if len(tokens) > 2 and tokens[0] in side.lexicon.particles and tokens[-1] in removable:
        kept = side.text[slice(*side.get_span(cue.start + 1 + (tokens[1] == "'"), cue.end - 1))]
        return TextEdit(span, match_capitalisation(kept, side.text[span[0]]) or kept)
    return None


def _is_expletive(cue: Cue, side: Side) -> bool:
    """Return whether `cue` is a lone French ne, which negates only a few verbs, and seldom after "que"."""
    particle_length = {"ne": 1, "n": 2}.get(side.words[cue.start], 0)  # the apostrophe is a word
    if cue.end - cue.start > particle_length:
        return False
    is_subordinate = not {"que", "qu"}.isdisjoint(side.words[max(0, cue.start - _MAX_PARTICLE_GAP) : cue.start])
    verb_words = side.words[cue.start + particle_length : cue.start + particle_length + _NEGATION_SCOPE_WORDS]
    return is_subordinate or not any(word.startswith(_VERBS_NEGATED_BY_NE) for word in verb_words)


def _is_simple_negation(cue: Cue, side: Side, other: Side, is_added: bool) -> bool:
    """Return whether `cue` is of a kind that translators seldom add or drop when they rephrase.

    They add negations freely, except to the verb of a short sentence.
    "Not ... unless" often becomes "only if", and "no one" "0".
    """
    if is_added:
        is_one_clause = len(other.words) <= _MAX_CLAUSE_WORDS and _CLAUSE_MARKS.isdisjoint(
            [*other.words[:-1], *side.words[:-1]]
        )
        return is_one_clause and get_terminator(other.text) is not None
    is_restricted = ("only" in other.cues and "only" not in side.cues) or ("0" in other.words and "0" not in side.words)
    return not is_restricted and (len(side.words) <= _MAX_SHORT_SEGMENT_WORDS or "negation" not in other.cues)


def _is_precise_negation(cue: Cue, side: Side, other: Side, is_added: bool) -> bool:
    """Return whether an unpaired negation of `side` fits a pattern that is usually an error."""
    language = (side if is_added else other).language
    if _is_expletive(cue, side) or (len(word := side.words[cue.start]) > 3 and word in other.words):
        return False  # a copied word is a literal, such as None
    if get_primary_language(language) not in _LITERAL_NEGATION_LANGUAGES and not _is_simple_negation(
        cue, side, other, is_added
    ):
        return False
    # A weak cue of the other text leaves no doubt if it translates the negated word, as in "do not disable".
    negates_weak_cue = any(
        not weak.is_strong and cue.start - _NEGATION_SCOPE_WORDS <= weak.start <= cue.end + _NEGATION_SCOPE_WORDS
        for weak in side.cues["negation"]
    )
    doubts = [negation for negation in other.cues.get("negation", ()) if negation.is_strong or not negates_weak_cue]
    if len(side.words) > _MAX_SHORT_SEGMENT_WORDS:
        # Each clause has its own negation, so only a negative word at the same position leaves doubt.
        reaches = {True: _STRONG_DOUBT_REACH, False: _WEAK_DOUBT_REACH}
        return all(measure_distance(cue, side, doubt, other) > reaches[doubt.is_strong] for doubt in doubts)
    # "A broken link" may well be "a link that does not work".
    return not doubts and ("adverse" not in other.cues or "adverse" in side.cues)


class NegationCheck(RuleCheck):
    kinds = {"negation": Kind("critical", 0.6)}

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        src, mt = segment.src, segment.mt
        for side, other in ((src, mt), (mt, src)) if _has_word_lists(segment) else ():
            if "negation" not in side.cues:
                continue
            cue = find_unpaired_cue(_merge_negations(side), side, _merge_negations(other), other, reach=1)
            if not (cue := cue or _find_lost_bound(side, other)) or _is_rendered_by_opposite(side, other):
                continue
            span = side.get_cue_span(cue)
            if side is src:
                message = f"The source's negation {src.quote(span)} is not in the translation."
                finding = Finding("negation", message, src_span=span)
            else:
                message = f"The translation adds the negation {mt.quote(span)}."
                finding = Finding("negation", message, span, edit=_remove_negation(mt, cue))
            yield finding if _is_precise_negation(cue, side, other, side is mt) else mark_unconfirmed(finding)

    def get_notes(self, language_pairs: Sequence[str]) -> list[str]:
        languages = [language for language in list_languages(language_pairs) if not get_lexicon(language).has_word_list]
        note = (
            f"Negation, must and may, and opposites were not checked: there is no word list for {', '.join(languages)}."
        )
        return [note] if languages else []


def _find_replacement(side: Side, span: Span) -> str | None:
    """Return the word that the language's `swaps` list pairs with the text at `span`."""
    text = side.text[slice(*span)]
    pairs = (pair.strip().split("/") for pair in load_word_list(side.language).get("swaps", "").split(","))
    replacement = next((pair[1 - pair.index(text.lower())] for pair in pairs if text.lower() in pair), None)
    return match_capitalisation(replacement, text)


def _describe_swap(kind: str, segment: Segment, src_cue: Cue, mt_cue: Cue, note: str) -> Finding:
    span = segment.mt.get_cue_span(mt_cue)
    replacement = _find_replacement(segment.mt, span)
    finding = build_substitution(kind, segment, segment.src.get_cue_span(src_cue), span, replacement, note)
    src, mt = segment.src, segment.mt
    is_far = (
        len(src.words) > _MAX_SHORT_SEGMENT_WORDS and measure_distance(src_cue, src, mt_cue, mt) > _MAX_SWAP_DISTANCE
    )
    # "Hidden" is also "not shown", and "must contain only" is also "may contain only".
    has_other_negations = bool(get_strong_cues(src, "negation")) != bool(get_strong_cues(mt, "negation"))
    is_restricted = kind == "modality" and any(0 <= cue.start - src_cue.end <= 3 for cue in src.cues.get("only", ()))
    return mark_unconfirmed(finding) if is_far or has_other_negations or is_restricted else finding


def _list_modals(side: Side, name: str) -> list[Cue]:
    """Return the cues `name` of `side`, without those in an idiom such as "as the case may be"."""
    in_idioms = {index for idiom in side.cues.get("idiom", ()) for index in range(idiom.start, idiom.end)}
    return [cue for cue in side.cues.get(name, ()) if cue.start not in in_idioms]


def _find_swapped_modals(segment: Segment, src_name: str, mt_name: str) -> tuple[Cue, Cue] | None:
    """Return a strong cue `src_name` of the source and a strong cue `mt_name` of the MT, both with no counterpart."""
    src, mt = segment.src, segment.mt
    src_modals = _list_modals(src, src_name), src, _list_modals(mt, src_name), mt
    mt_modals = _list_modals(mt, mt_name), mt, _list_modals(src, mt_name), src
    # A weak cue further away excuses nothing if the two modals stand at the same position.
    for reach, max_distance in ((WEAK_CUE_REACH, 1.0), (_SAME_POSITION, _SAME_POSITION / 2)):
        src_cue, mt_cue = find_unpaired_cue(*src_modals, reach), find_unpaired_cue(*mt_modals, reach)
        if src_cue and mt_cue and measure_distance(src_cue, src, mt_cue, mt) <= max_distance:
            return src_cue, mt_cue
    return None


class ModalityCheck(RuleCheck):
    """Under a negation or after "at most", must and may mean the same: "must not" is "ne peut" and "darf nicht"."""

    kinds = {"modality": Kind("critical", 0.6)}

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        src, mt = segment.src, segment.mt
        for src_name, mt_name, effect in (("must", "may", "an option"), ("may", "must", "a duty")):
            if (
                src_name in src.cues
                and mt_name in mt.cues
                and (cues := _find_swapped_modals(segment, src_name, mt_name))
            ):
                src_cue, mt_cue = cues
                starts_with_bound = any(cue.start <= 1 for cue in get_strong_cues(src, "at_most"))
                is_bounded = starts_with_bound and src_cue == get_strong_cues(src, src_name)[0]
                if not (is_bounded or _is_negated(mt, mt_cue) or _is_negated(src, src_cue)):
                    yield _describe_swap("modality", segment, src_cue, mt_cue, f", which makes it {effect}")


class OppositeCheck(RuleCheck):
    kinds = {"opposite": Kind("critical", 0.7)}

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        src, mt = segment.src, segment.mt
        for name in src.cues:
            if (opposite := _OPPOSITES.get(name, "")) not in mt.cues:
                continue
            src_cue, mt_cue = find_unmatched_cue(src, mt, name), find_unmatched_cue(mt, src, opposite)
            if src_cue and mt_cue and _is_negated(src, src_cue) == _is_negated(mt, mt_cue):
                yield _describe_swap("opposite", segment, src_cue, mt_cue, ", which is the opposite")
