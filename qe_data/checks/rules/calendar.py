"""Months, weekdays, and durations without a number, where the translation names another one."""

from collections.abc import Iterable

from qe_data.checks.findings import Finding
from qe_data.checks.interface import Kind
from qe_data.checks.lexicon import Cue
from qe_data.checks.rules.base import RuleCheck, build_substitution, match_capitalisation
from qe_data.checks.rules.cues import find_unmatched_cue
from qe_data.checks.segment import Segment, Side
from qe_data.text import cldr

_GROUPS = {
    **{f"month:{number}": "month" for number in range(1, 13)},
    **{f"weekday:{number}": "weekday" for number in range(7)},
    **{f"unit:duration-{unit}": "duration" for unit in ("hour", "day", "week", "month", "year")},
}


def _is_calendar_name(side: Side, cue: Cue) -> bool:
    """In English, "may" and "march" are months only with a capital."""
    needs_capital = cue.name.startswith("month") and side.lexicon.capitalises_months
    return not needs_capital or side.text[side.get_cue_span(cue)[0]].isupper()


def _list_unmatched_names(side: Side, other: Side) -> list[Cue]:
    cues = (find_unmatched_cue(side, other, name) for name in side.cues if name in _GROUPS)
    return [cue for cue in cues if cue and _is_calendar_name(side, cue)]


def _follows_number(side: Side, cue: Cue) -> bool:
    index = cue.start - (side.words[cue.start - 1] == "-")
    number_cues = (number for name, cues in side.cues.items() if name.startswith("number:") for number in cues)
    return index > 0 and (
        side.words[index - 1].isdigit() or any(number.is_strong and number.end == index for number in number_cues)
    )


def _translate_name(cue: Cue, language: str) -> str | None:
    """Return CLDR's name in `language` for the month or weekday of `cue`."""
    group, _, number = cue.name.partition(":")
    if group == "unit" or not (locale := cldr.get_locale(language)):
        return None
    return (locale.months if group == "month" else locale.days)["format"]["wide"][int(number)]


class CalendarCheck(RuleCheck):
    kinds = {"unit": Kind("critical", 0.7), "date": Kind("critical", 0.7)}

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        src, mt = segment.src, segment.mt
        if _GROUPS.keys().isdisjoint(mt.cues):
            return
        for src_cue in _list_unmatched_names(src, mt):
            group = _GROUPS[src_cue.name]
            for mt_cue in _list_unmatched_names(mt, src):
                # After a number, `NumberCheck` compares the duration: twelve months may be a year.
                is_counted = group == "duration" and _follows_number(src, src_cue) and _follows_number(mt, mt_cue)
                # "The last week" may be "the last 7 days", which `NumberCheck` converts.
                is_counted |= group == "duration" and mt_cue.start > 0 and mt.words[mt_cue.start - 1].isdigit()
                if group == _GROUPS[mt_cue.name] and not is_counted:
                    span, kind = mt.get_cue_span(mt_cue), "unit" if group == "duration" else "date"
                    replacement = match_capitalisation(_translate_name(src_cue, mt.language), mt.text[span[0]])
                    yield build_substitution(kind, segment, src.get_cue_span(src_cue), span, replacement)
                    break
