"""Formatting that the source does not have or that is broken: wrappers, Markdown, entities and escapes."""

import html
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from qe_data.checks.findings import Finding, TextEdit
from qe_data.checks.interface import Kind
from qe_data.checks.rules.base import RuleCheck
from qe_data.checks.segment import Segment, quote_text
from qe_data.text.codes import ENTITIES, TAGS

_KIND = "formatting"
_QUOTES = "\"“”„«»「」『』‘’‚‹›'"
_DOUBLE_QUOTES = frozenset(_QUOTES[:9])
# The name of each wrapper, its pattern, and the characters that excuse it if the source starts or ends with one.
_WRAPPERS = [
    (name, re.compile(rf"\s*{pattern}\s*", re.DOTALL), marks)
    for name, pattern, marks in (
        ("a code fence", r"```(?:[\w-]*\n)?(?P<body>.+?)\n?```", "`"),
        ("backticks", r"`(?P<body>[^`]+)`", f"`{_QUOTES}"),
        ("Markdown emphasis", r"(\*{1,3}|__)(?P<body>[^*_\s][^*]*?)\1(?<![\s*_]\*)", "*_"),
        ("triple quotation marks", r'"""(?P<body>.+?)"""', '"'),
        ("quotation marks", r"[\"“„«»”「『](?P<body>[^\"“”„«»「」『』]+)[\"”“»«」』]", _QUOTES),
        ("quotation marks", r"['‘‚](?P<body>[^'‘’]+)['’‘]", _QUOTES),
        ("square brackets", r"\[(?P<body>[^\[\]]+[.!?。])\]", "[](){}<>"),
        ("a list marker", r"[-*•]\ (?P<body>[^\n]+(?<![-*•]))", "-*•–—·"),
        ("a Markdown heading or quotation", r"(?:\#{1,6}|>)\ (?P<body>[^\n]+)", "#>"),
    )
]
_WRAPPER_STARTS = frozenset(f"`*_#>[-•{_QUOTES}")
_LINK = re.compile(r"\[[^\[\]]{1,300}\]\([^()\s]{1,2000}(?:\s\"[^\"]{0,200}\")?\)|`[^`<>]{1,200}\s<[^<>]{1,500}>`_")
_BROKEN_LINK = re.compile(
    r"[\[【［](?P<label>[^\[\]【】]{1,300})[\]】］]\s*[(（]\s*(?P<target>[^()（）\s]{1,2000})\s*[)）]"
)
_STRONG = re.compile(r"(?<![*/])\*\*(?![*/])")
_STRONG_PAIR = re.compile(r"\*\*(?P<before>\s*)(?P<body>[^*\s](?:[^*]{0,500}?[^*\s])?)(?P<after>\s*)\*\*")
_EMPHASIS = re.compile(r"(?<![\w*])\*\w[^*]{0,200}(?<=\w)\*(?![\w*])")
_HEADING = re.compile(r"#{2,6} |# (?=[A-Z])")
_CODE_SPAN = re.compile(r"`[^`'\n]{1,300}`")
_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{4}|\\n|\\\"")
# UTF-8 that was decoded as Windows-1252, and the replacement character.
_MOJIBAKE = re.compile("(?:[ÂÃÅ][\x80-\xbf‚ƒ„…†‡ˆ‰Š‹ŒŽ˜™š›œžŸ]|â€[\x80-\xbf™œ“”˜ž¦]|[ÐÑ][\x80-\xbf])+|\ufffd")


def _find_wrapper(src: str, mt: str) -> Finding | None:
    for name, pattern, marks in _WRAPPERS:
        if (
            (match := pattern.fullmatch(mt))
            and src[:1] not in marks
            and src[-1:] not in marks
            and match["body"].strip()
        ):
            if name == "quotation marks" and not _DOUBLE_QUOTES.isdisjoint(src):
                return None
            edit = TextEdit((0, len(mt)), match["body"].strip())
            return Finding(_KIND, f"The translation is wrapped in {name}, and the source is not.", edit.span, edit=edit)
    return None


def _find_json_wrapper(mt: str) -> Finding | None:
    with suppress(ValueError, RecursionError):
        container = json.loads(mt)
        texts = [
            value
            for value in (container.values() if isinstance(container, dict) else container)
            if isinstance(value, str)
        ]
        if texts:
            edit = TextEdit((0, len(mt)), texts[0]) if len(texts) == 1 else None
            return Finding(_KIND, "The translation is wrapped in JSON, and the source is not.", (0, len(mt)), edit=edit)
    return None


def _compare_links(src: str, mt: str) -> Iterator[Finding]:
    src_links = list(_LINK.finditer(src))
    if len(_LINK.findall(mt)) >= len(src_links):
        for src_link, link in zip(src_links, _LINK.finditer(mt), strict=False):
            expected, actual = (match[0].rpartition("](")[2][:-1].split(" ")[0] for match in (src_link, link))
            # `AddressCheck` and `PlaceholderCheck` compare absolute addresses and placeholders.
            is_path = "](" in link[0] and re.fullmatch(r"[\w./-]*[./][\w./-]*", expected)
            if is_path and f"({expected}" not in mt:
                span = link.start() + link[0].rindex("](") + 2, link.start() + link[0].rindex("](") + 2 + len(actual)
                message = f"The link target {quote_text(expected)} became {quote_text(actual)}."
                yield Finding(_KIND, message, span, src_link.span(), expected, edit=TextEdit(span, expected))
        return
    broken = next((link for link in _BROKEN_LINK.finditer(mt) if not _LINK.fullmatch(link[0])), None)
    edit = TextEdit(broken.span(), f"[{broken['label']}]({broken['target']})") if broken else None
    message = "A link of the source is missing or broken in the translation."
    yield Finding(_KIND, message, broken.span() if broken else None, src_links[0].span(), edit=edit)


def _compare_emphasis(src: str, mt: str) -> Finding | None:
    src_count, marks = len(_STRONG.findall(src)), list(_STRONG.finditer(mt))
    if src_count % 2 or (src_count and not _STRONG_PAIR.search(src)):
        return None  # the asterisks are not Markdown
    if len(marks) % 2:
        return Finding(_KIND, "A '**' of the translation lacks its partner.", marks[-1].span())
    if marks and not src_count and _STRONG_PAIR.search(mt):
        span = marks[0].start(), marks[-1].end()
        edit = TextEdit(span, mt[slice(*span)].replace("**", ""))
        return Finding(_KIND, "The translation adds Markdown emphasis.", span, edit=edit)
    if len(marks) < src_count:
        return Finding(_KIND, "The translation lacks some of the source's Markdown emphasis.")
    for pair in (
        _STRONG_PAIR.finditer(mt)
        if not any(pair["before"] or pair["after"] for pair in _STRONG_PAIR.finditer(src))
        else ()
    ):
        if pair["before"] or pair["after"]:
            edit = TextEdit(pair.span(), f"**{pair['body']}**")
            return Finding(
                _KIND, "A space inside '**' stops Markdown from showing the emphasis.", pair.span(), edit=edit
            )
    return None


def _decode_matches(mt: str, matches: list[re.Match[str]], decoded: list[str]) -> TextEdit:
    """Return one edit that replaces each of `matches` with its `decoded` text."""
    ends = [matches[0].start(), *(match.end() for match in matches)]
    pieces = (mt[end : match.start()] + text for end, match, text in zip(ends, matches, decoded, strict=False))
    return TextEdit((ends[0], ends[-1]), "".join(pieces))


def _find_raw_entities(src: str, mt: str) -> Finding | None:
    entities = [entity for entity in ENTITIES.finditer(mt) if html.unescape(entity[0]) != entity[0]]
    if ENTITIES.search(src) or TAGS.search(src):  # the text is HTML, where only double escaping is an error
        entities = [
            entity
            for entity in entities
            if entity[0] == "&amp;" and ENTITIES.match(f"&{mt[entity.end() : entity.end() + 9]}")
        ]
        entities = [entity for entity in entities if mt[entity.start() : entity.end() + 3] not in src]
    if not entities:
        return None
    decoded = [html.unescape(entity[0]) for entity in entities]
    message = f"The translation has the raw entity {quote_text(entities[0][0])}, and the source is not escaped so."
    return Finding(_KIND, message, entities[0].span(), expected=decoded[0], edit=_decode_matches(mt, entities, decoded))


def _find_raw_escapes(mt: str) -> Finding | None:
    if not (escapes := list(_ESCAPE.finditer(mt))):
        return None
    decoded = [json.loads(f'"{escape[0]}"') for escape in escapes]
    edit = _decode_matches(mt, escapes, decoded) if all(not "\ud800" <= text <= "\udfff" for text in decoded) else None
    return Finding(
        _KIND, f"The translation has the raw escape sequence {quote_text(escapes[0][0])}.", escapes[0].span(), edit=edit
    )


def _find_mojibake(src: str, mt: str) -> Finding | None:
    if not (garbled := list(_MOJIBAKE.finditer(mt))) or _MOJIBAKE.search(src):
        return None
    edit = None
    with suppress(UnicodeError):
        edit = _decode_matches(mt, garbled, [match[0].encode("cp1252").decode() for match in garbled])
    return Finding(
        _KIND, f"{quote_text(garbled[0][0])} was decoded with the wrong encoding.", garbled[0].span(), edit=edit
    )


def _iter_findings(src: str, mt: str) -> Iterator[Finding | None]:
    first_character = mt.lstrip()[0]
    if first_character in _WRAPPER_STARTS and (wrapper := _find_wrapper(src.strip(), mt)):
        yield wrapper
        return
    if first_character in "{[" and src.lstrip()[:1] != first_character:
        yield _find_json_wrapper(mt)
    if "](" in src or ">`_" in src:
        yield from _compare_links(src, mt)
    if "**" in src or "**" in mt:
        yield _compare_emphasis(src, mt)
    if "*" in src and _EMPHASIS.search(src) and not src.count("*") % 2 and mt.count("*") % 2:
        yield Finding(_KIND, "A '*' of the translation lacks its partner.", (mt.rindex("*"), mt.rindex("*") + 1))
    if (heading := _HEADING.match(src)) and not mt.startswith(heading[0]):
        edit = TextEdit((0, len(mt) - len(mt.lstrip("# "))), heading[0])
        yield Finding(
            _KIND,
            f"The translation lacks the heading marker {quote_text(heading[0])}.",
            None,
            heading.span(),
            edit=edit,
        )
    if "`" in mt:
        if "```" in mt and "```" not in src:
            yield Finding(
                _KIND,
                "The translation has a code fence, and the source does not.",
                (mt.index("```"), mt.index("```") + 3),
            )
        elif mt.count("`") % 2 and _CODE_SPAN.search(src) and not src.count("`") % 2:
            yield Finding(
                _KIND, "A backtick of the translation lacks its partner.", (mt.rindex("`"), mt.rindex("`") + 1)
            )
    if "&" in mt:
        yield _find_raw_entities(src, mt)
    if "\\" in mt and "\\" not in src:
        yield _find_raw_escapes(mt)
    if not mt.isascii():
        yield _find_mojibake(src, mt)


class FormattingCheck(RuleCheck):
    kinds = {_KIND: Kind("major", 0.1)}
    scope = "message"

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        return filter(None, _iter_findings(segment.src.text, segment.mt.text))
