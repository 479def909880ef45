"""Text that a translation must carry over unchanged: placeholders, tags and addresses.

Identifiers and their boundaries are ASCII, so that a placeholder ends where Chinese, Korean or Hebrew text touches it.
"""

import re
from typing import Literal, NamedTuple

# As in C, Python, Java and Objective-C. After a digit, as in "50%ig", the sign is a percentage.
PRINTF = re.compile(
    r"""(?:(?<![0-9%])|(?<=%%)|(?=%\d{1,2}\$))%(?:\d{1,2}\$|\(\w{1,60}\))?[-+\#0']{0,3}(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*))?
        (?:hh|ll|[hlLzjtq])?(?:[dsfu@]|[icxXoeEgGpSrm](?![A-Za-zÀ-ɏ]))""",
    re.VERBOSE | re.ASCII,
)
# Each group is one family of syntaxes.
NAMED = re.compile(
    r"""(?=[{$%\#:@~\[])(?:
          (?P<mustache>\{\{\{?[^{}]{0,80}\}\}\}? | \{%[^{}]{0,200}%\})         # Angular, i18next; Jinja, Liquid
        | (?P<template>[$\#]\{[^{}]{1,60}\})                                   # shell, JavaScript, Ruby
        | (?P<ruby>%\{[^{}]{1,60}\} | %<\w{1,40}>[-+\d.]{0,6}[a-z]?)
        | (?P<delimited>%(?:\d\$)?\#@\w{1,60}@ | @@\w{1,40}@@                  # Apple's string catalogs
            | \$t\([^()]{1,80}\) | \$[A-Za-z_]\w{0,60}\$)                      # i18next; Chrome
        | (?P<variable>(?<![\w$])\$[A-Za-z_]\w{1,60})                          # PHP, shell, Fluent
        | (?P<percent>(?<![\w%])%(?:[A-Z][A-Z_\d]{1,40}%?|[A-Za-z_]\w{1,40}%(?![\w(@])))    # LibreOffice; %name%
        | (?P<qt>(?<![\d%])%L?(?:\d{1,2}(?![\d$.]?[\d$A-Za-z@]|\.?\*)|n\b))
        | (?P<laravel>(?<![!#-&)-~À-ɏЀ-ӿ]):[a-z_]{2,40}\b(?![:/]))
        | (?P<vue>(?<!\S)@(?:\.\w{1,20})?:[\w.]{1,80}\w)                       # linked messages
        | (?P<lisp>(?<![\w~])~[asdASD](?![\wÀ-ɏ'’/-]))                         # Scheme, Common Lisp
    )""",
    re.VERBOSE | re.ASCII,
)
# Python, C#, Java, Fluent and simple ICU. A translated name matches too, so that it can be reported.
BRACES = re.compile(r"\{\s?(?P<name>[\w.\[\]$-]{0,40})\s?(?P<format>[:!,(][^{}]{0,60})?\}")
TAGS = re.compile(
    r"<(?P<closes>/)?(?P<name>[A-Za-z][\w:.-]{0,40}|\d{1,2})(?P<attributes>\s[^<>]{0,300}?)?\s{0,3}(?P<empty>/)?>"
)
ADDRESSES = re.compile(
    r"""(?:\b[a-z]{2,8}://|\bwww\.)[!\#-&(-;=?-~]{0,2000}[A-Za-z0-9/=]
      | (?<![A-Za-z0-9_.+-])[A-Za-z0-9_.+-]{1,64}@[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{1,63}){0,5}\.[A-Za-z]{2,24}""",
    re.VERBOSE | re.ASCII,
)
ENTITIES = re.compile(r"&(?:\w{2,8}|#\d{1,6}|#x[0-9A-Fa-f]{1,6});")
CODES = (TAGS, ADDRESSES, NAMED, BRACES, PRINTF, ENTITIES)  # a match of an earlier pattern may contain a later one
# It starts with one character class, which `re` scans for much faster than for alternatives.
_MAY_HAVE_CODES = re.compile(r"[{%<&$@~:.](?:(?<![:.])|(?<=:)[/a-z_]|(?<=www\.))")


class InlineCode(NamedTuple):
    """A CAT tool's code, or a tag, at a character offset. The two codes of a pair have the same name."""

    offset: int
    role: Literal["open", "close", "alone"]
    name: str


def may_have_codes(text: str) -> bool:
    """Return False if no pattern in `CODES` can match `text`."""
    return _MAY_HAVE_CODES.search(text) is not None


def blank_matches(pattern: re.Pattern[str], text: str) -> str:
    """Replace each match of `pattern` with spaces, so that offsets into `text` stay valid."""
    return pattern.sub(lambda match: " " * len(match[0]), text)


def blank_codes(text: str) -> str:
    """Replace placeholders, tags, addresses and entities with spaces."""
    for pattern in CODES if may_have_codes(text) else ():
        text = blank_matches(pattern, text)
    return text
