"""Labels such as 61(2)(b), Part XX and Schedule B, and web and e-mail addresses."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from qe_data.checks.findings import Finding, Span, TextEdit
from qe_data.checks.interface import Kind
from qe_data.checks.rules.base import RuleCheck
from qe_data.checks.segment import Segment, Side
from qe_data.text.codes import ADDRESSES, TAGS, blank_matches, may_have_codes
from qe_data.text.languages import get_primary_language

_ROMAN_NUMERAL = re.compile(r"\b(?=[IVXL])(?:XL|L?X{0,3})(?:IX|IV|V?I{0,3})(?<=[IVXL])(?=(?:e|er|ème)?\b(?!['’]))")
_ROMAN_DIGITS = {"I": 1, "V": 5, "X": 10, "L": 50}
# The letter of a paragraph: (b), or b) as French writes it. Not the s of "file(s)".
_PARAGRAPH_LABEL = re.compile(r"(?:(?<![^\W\d])\(|(?<![^\s\d)]))((?:[a-z]{1,2}|[ivx]{3,5})(?:\.\d+)?|(?<=\)\()[A-Z])\)")
_LABEL_AFTER_NOUN = re.compile(r"[ \xa0](?=[A-Z])(?<=[^\W\d]{4}.)([IVXL]{1,7}|[A-Z])(?![\w'’(-])")
_SCHEME_AND_WWW = re.compile(r"^(?:https?://)?(?:www\.)?")

Label = tuple[str, Span]


def iter_roman_numerals(side: Side) -> Iterator[tuple[int, Span]]:
    for match in _ROMAN_NUMERAL.finditer(side.prose):
        digits = [_ROMAN_DIGITS[letter] for letter in match[0]]
        signed = (-digit if digit < after else digit for digit, after in zip(digits, [*digits[1:], 0], strict=True))
        yield sum(signed), match.span()


def _subtract_labels(labels: list[Label], others: list[Label]) -> list[Label]:
    surplus = Counter(text for text, _ in labels) - Counter(text for text, _ in others)
    return [(text, span) for text, span in labels if surplus[text]]


def _find_paragraph_labels(text: str) -> list[Label]:
    return [(match[1], match.span()) for match in _PARAGRAPH_LABEL.finditer(text)] if ")" in text else []


def _find_unshared_labels(text: str, other_text: str) -> list[Label]:
    """Return the letters and Roman numerals that follow a word in `text`, and that `other_text` lacks."""
    return [
        (match[1], match.span(1))
        for match in _LABEL_AFTER_NOUN.finditer(text)
        if not re.search(rf"(?<![A-Za-z]){match[1]}(?![A-Za-z'’])", other_text)
    ]


class ReferenceCheck(RuleCheck):
    kinds = {"reference": Kind("major", 0.4)}

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        src, mt = segment.src, segment.mt
        dropped, changes = [], []
        if src_labels := _find_paragraph_labels(src.prose):
            mt_labels = _find_paragraph_labels(mt.prose)
            dropped = _subtract_labels(src_labels, mt_labels)
            changes = list(zip(dropped, _subtract_labels(mt_labels, src_labels), strict=False))
        if unshared := _find_unshared_labels(src.prose, mt.prose):
            pairs = zip(unshared, _find_unshared_labels(mt.prose, src.prose), strict=False)
            changes += [(expected, actual) for expected, actual in pairs if expected[0] != "I" or len(actual[0]) > 1]
        for (expected_text, src_span), (actual_text, span) in changes:
            message = f"The source refers to {src.quote(src_span)}, and the translation to {mt.quote(span)}."
            edit = TextEdit(span, mt.text[slice(*span)].replace(actual_text, expected_text))
            yield Finding("reference", message, span, src_span, src.text[slice(*src_span)], edit=edit)
        if dropped and not changes:
            message = f"The source's {src.quote(dropped[0][1])} is not in the translation."
            yield Finding("reference", message, src_span=dropped[0][1], severity="minor")


def _find_addresses(side: Side) -> list[Label]:
    return [(match[0].rstrip("/"), match.span()) for match in ADDRESSES.finditer(blank_matches(TAGS, side.text))]


def is_localised_address(src_address: str, mt_address: str, language: str) -> bool:
    """Return whether `mt_address` is a translated example, or the same page, possibly in `language`."""
    if re.search(r"://[\w-]+/", src_address) or ("example." in src_address and "example." not in mt_address):
        return True
    if _SCHEME_AND_WWW.sub("", src_address) == _SCHEME_AND_WWW.sub("", mt_address):
        return True
    language_code = re.compile(
        rf"(?<=[/=.])(?:en|{re.escape(get_primary_language(language) or 'en')})(?:[-_][A-Za-z]{{2,4}})?(?:[/.]|$)"
    )
    return language_code.sub("", src_address.strip("\"'")) == language_code.sub("", mt_address.strip("\"'"))


class AddressCheck(RuleCheck):
    kinds = {"address": Kind("major", 0.4)}

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        src, mt = segment.src, segment.mt
        if not (may_have_codes(src.text) or may_have_codes(mt.text)):
            return
        src_addresses, mt_addresses = _find_addresses(src), _find_addresses(mt)
        dropped, added = _subtract_labels(src_addresses, mt_addresses), _subtract_labels(mt_addresses, src_addresses)
        for (address, src_span), (_, span) in zip(dropped, added, strict=False):
            message = f"The address {src.quote(src_span)} became {mt.quote(span)}."
            finding = Finding(
                "address", message, span, src_span, address, edit=TextEdit(span, src.text[slice(*src_span)])
            )
            yield (
                finding._replace(severity="minor")
                if is_localised_address(address, mt.text[slice(*span)], mt.language)
                else finding
            )
        for address, src_span in dropped[len(added) :]:
            message = f"The address {src.quote(src_span)} is not in the translation."
            yield Finding("address", message, None, src_span, address)
        for _, span in added[len(dropped) :]:
            yield Finding("address", f"The address {mt.quote(span)} is not in the source.", span)
