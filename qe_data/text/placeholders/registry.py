"""The parser of each message format, by the name that a row's `message_format` gives it."""

from functools import cache
from typing import NamedTuple

from qe_data.text.placeholders import braces, printf
from qe_data.text.placeholders.syntax import Parser, build_pattern_parser, parse_lisp_format

_IDENTIFIER = "[A-Za-z_][A-Za-z0-9_]*"
_parse_qt = build_pattern_parser(r"%L?([0-9]{1,2}|n)")
_parse_digit = build_pattern_parser(r"%% | %([1-9]) | (?P<invalid>%)")
_parse_kde = build_pattern_parser(r"%([1-9][0-9]*)")

# Names that end in -format are gettext's and Weblate's flags. ICU has a tree, not a list: see `icu`.
PARSERS: dict[str, Parser] = {
    "android": printf.JAVA.parse,
    "angularjs-format": build_pattern_parser(r"\{\{([^{}]+)\}\}"),
    "apple": printf.APPLE.parse,
    "automattic-components-format": build_pattern_parser(r"\{\{([^{}]+)\}\}"),
    "awk-format": printf.AWK.parse,
    "boost-format": printf.BOOST.parse,
    "c-format": printf.C.parse,
    "c++-format": braces.parse_python_brace_format,
    "c-sharp-format": braces.parse_csharp_format,
    "csharp-format": braces.parse_csharp_format,
    "elisp-format": printf.EMACS_LISP.parse,
    "es-format": build_pattern_parser(r"\$\{([^{}]+)\}"),
    "fluent": braces.parse_fluent,
    "gcc-internal-format": printf.GCC.parse,
    "i18next": (_parse_i18next := build_pattern_parser(r"\{\{-?([^{},]+)(?:,[^{}]*)?\}\} | (\$t\([^(),]+)[^()]*\)")),
    "i18next-interpolation": _parse_i18next,
    "java-format": braces.parse_java_format,
    "java-printf-format": printf.JAVA.parse,
    "javascript-format": printf.JAVASCRIPT.parse,
    "kde-format": _parse_kde,
    "kde-kuit-format": _parse_kde,
    "laravel-format": build_pattern_parser(r"(?<![A-Za-z0-9:]):([A-Za-z][A-Za-z0-9_]*)"),
    "librep-format": printf.EMACS_LISP.parse,
    "lisp-format": parse_lisp_format,
    "lua-format": printf.LUA.parse,
    "objc-format": printf.OBJECTIVE_C.parse,
    "object-pascal-format": printf.OBJECT_PASCAL.parse,
    "percent-placeholders": build_pattern_parser(r"%([A-Za-z0-9_]+)%"),
    "perl-brace-format": build_pattern_parser(rf"\{{({_IDENTIFIER})\}}"),
    "perl-format": printf.PERL.parse,
    "php-format": printf.PHP.parse,
    "python-brace-format": braces.parse_python_brace_format,
    "python-format": printf.PYTHON.parse,
    "qt": _parse_qt,
    "qt-format": _parse_qt,
    "qt-plural-format": _parse_qt,
    "rails": build_pattern_parser(r"%% | %\{([^{}]+)\} | %<(\w+)>[-+ \#0-9.]*[a-zA-Z]"),
    "ruby-format": printf.RUBY.parse,
    "scheme-format": parse_lisp_format,
    "sh-format": build_pattern_parser(rf"\$({_IDENTIFIER}) | \$\{{({_IDENTIFIER})\}} | (?P<invalid>\$)"),
    "smalltalk-format": _parse_digit,
    "tcl-format": printf.TCL.parse,
    "vue-format": build_pattern_parser(r"%?\{\s*([\w-]+)\s*\} | (@(?:\.[a-z]+)?:(?:\([^()]+\)|[\w.-]*\w))"),
    "ycp-format": _parse_digit,
}
_ICU_NAMES = ("icu", "icu-message-format")


class DeclaredFormats(NamedTuple):
    names: tuple[str, ...]  # keys of `PARSERS`
    is_icu: bool
    allows_printf: bool  # false if a flag such as no-c-format says that a percent sign is text


@cache
def parse_declared_formats(message_format: str | None) -> DeclaredFormats:
    """Parse a row's comma-separated `message_format`. Names of unknown formats are ignored."""
    flags = [flag.strip().removeprefix("possible-") for flag in (message_format or "").split(",")]
    denies_printf = any(flag.startswith("no-") and flag.endswith("-format") and "brace" not in flag for flag in flags)
    names = tuple(flag for flag in flags if flag in PARSERS)
    return DeclaredFormats(names, any(flag in _ICU_NAMES for flag in flags), not denies_printf)
