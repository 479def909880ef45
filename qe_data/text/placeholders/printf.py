"""The printf family. One parser serves every language; a `PrintfDialect` holds what differs between them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from qe_data.text.placeholders.syntax import FormatSyntaxError, Placeholder

_NO_ARGUMENT = "none"
_POSITION = r"(?P<position>[1-9][0-9]{0,8})\$"
_NUMBER_OR_STAR = r"(?:\*(?:[0-9]{1,9}\$)?|[0-9]*)"
_STAR = re.compile(r"\*(?:([0-9]+)\$)?")
_SIZE_ALIASES = {"q": "ll", "L": "ll", "Z": "z"}


def build_lone_percent_error(offset: int) -> FormatSyntaxError:
    return FormatSyntaxError("a percent sign must be written '%%'", (offset, offset + 1), "%%")


@dataclass(frozen=True)
class PrintfDialect:
    """A printf grammar, as `msgfmt --check-format` applies it. All fields but the booleans are patterns."""

    conversions: str  # `letters=type` entries, separated by spaces
    flags: str = r"[-+ #0]"
    width: str = _NUMBER_OR_STAR
    sizes: str = ""
    reference: str = _POSITION  # how a directive names its argument
    special: str = "(?!)"  # what else may follow the percent sign; its last group, if any, is the argument
    allows_mixed_references: bool = False
    allows_unused_positions: bool = True
    allows_empty_precision: bool = False
    has_sized_types: bool = False
    has_java_flag_rules: bool = False

    @cached_property
    def _types(self) -> dict[str, str]:
        entries = (entry.rpartition("=") for entry in self.conversions.split())
        return {letter: value_type for letters, _, value_type in entries for letter in letters}

    @cached_property
    def _directive(self) -> re.Pattern[str]:
        time_conversion = "[tT][HIklMSLNpzZsQBbhAaCYyjmdeRTrDFc]|" if self.has_java_flag_rules else ""
        return re.compile(
            rf"%(?:(?P<special>{self.special})|(?:{self.reference})?(?P<flags>(?:{self.flags})*)"
            rf"(?P<width>{self.width}(?:\.{self.width})?)(?P<size>{self.sizes})?(?P<conversion>{time_conversion}.?))",
            re.DOTALL,
        )

    def _get_type(self, match: re.Match[str]) -> str | None:
        """Return the type of a directive's argument, or None if the directive is invalid."""
        conversion, size = match["conversion"], match["size"] or ""
        value_type = "time" if len(conversion) == 2 else self._types.get(conversion)
        if value_type == _NO_ARGUMENT and conversion != "m" and len(match[0]) > 2:
            return None
        if match["width"].endswith(".") and not self.allows_empty_precision:
            return None
        if self.has_java_flag_rules:
            has_numeric_flag = bool(set(match["flags"]) & set("+ 0,("))
            is_numeric, has_precision = value_type in ("integer", "float"), "." in match["width"]
            if (has_numeric_flag and not is_numeric) or (has_precision and value_type not in ("float", "general")):
                return None
        if not (self.has_sized_types and size and value_type):
            return value_type
        size = _SIZE_ALIASES.get(size, size)
        if value_type in ("character", "string"):
            return f"wide-{value_type}" if size in ("l", "ll") else value_type
        is_sized = value_type in ("integer", "unsigned", "count") or (value_type == "float" and size == "ll")
        return f"{size} {value_type}" if is_sized else value_type

    def _iter_references(self, text: str) -> Iterator[tuple[str | None, str, re.Match[str]]]:
        """Yield the explicit argument (None if implicit), the type and the directive of each argument reference."""
        for match in self._directive.finditer(text):
            groups = match.groupdict()
            if match["special"] is not None:
                if groups.get("macro"):
                    signedness = "integer" if groups["macro"][0] in "di" else "unsigned"
                    yield groups["macro_position"], f"{groups['macro'][1:]} {signedness}", match
                elif groups.get("argument"):
                    yield groups["argument"], "", match
                continue
            value_type = self._get_type(match)
            if value_type is None:
                if match[0][1:2].isascii() and match[0][1:2].isalnum():
                    raise FormatSyntaxError(f"'{match[0]}' is not a valid directive", match.span())
                raise build_lone_percent_error(match.start())
            for star in _STAR.finditer(match["width"]):
                yield star[1], "integer", match
            argument = groups.get("position") or groups.get("name")
            if value_type != _NO_ARGUMENT:
                yield argument, value_type, match

    def parse(self, text: str) -> list[Placeholder]:
        """Return the placeholders of `text`, or raise `FormatSyntaxError`."""
        placeholders: list[Placeholder] = []
        implicit_count, types = 0, dict[str, str]()
        for reference, value_type, match in self._iter_references(text):
            is_implicit = reference is None
            if reference == "<" and placeholders:  # Java's reference to the previous argument
                reference = placeholders[-1].argument
            implicit_count += is_implicit
            argument = str(implicit_count) if reference is None else reference
            if placeholders and is_implicit != placeholders[0].is_implicit and not self.allows_mixed_references:
                if match[0][1] == " ":
                    raise build_lone_percent_error(match.start())
                reason = f"'{match[0]}' mixes placeholders that name their argument with ones that do not"
                raise FormatSyntaxError(reason, match.span())
            if types.setdefault(argument, value_type) != value_type:
                raise FormatSyntaxError(f"'{match[0]}' uses argument {argument} with a second type", match.span())
            placeholders.append(Placeholder(argument, value_type, match.span(), is_implicit))
        if not self.allows_unused_positions:
            for position in range(1, len(types) + 1):
                if str(position) not in types:
                    raise FormatSyntaxError(f"argument {position} is skipped, and a later one is used")
        return placeholders


_COMMON = "%=none c=character s=string"
C = PrintfDialect(
    f"{_COMMON} m=none di=integer uoxX=unsigned eEfFgGaA=float C=wide-character S=wide-string p=pointer n=count",
    flags=r"[-+ #0'I]",
    sizes="hh|ll|[hlLqjzZt]",
    special=r"(?:(?P<macro_position>[1-9][0-9]?)\$)?[-+ #0']*[0-9]*(?:\.[0-9]*)?"
    r"<PRI(?P<macro>[diouxX](?:(?:LEAST|FAST)?(?:8|16|32|64)|MAX|PTR))>",
    allows_unused_positions=False,
    allows_empty_precision=True,
    has_sized_types=True,
)
OBJECTIVE_C = replace(C, conversions=f"{C.conversions} @=object")
APPLE = replace(
    OBJECTIVE_C,
    conversions="%=none c=character s=string C=wide-character S=wide-string p=pointer @=object "
    "diuoxXDUO=integer eEfFgGaA=float",
    flags=r"[-+#0']",
    special=r"(?:[0-9]\$)?#@(?P<argument>\w+)@",
    allows_mixed_references=True,
    allows_unused_positions=True,
    has_sized_types=False,
)
PYTHON = PrintfDialect(
    f"{_COMMON} r=string diuoxX=integer eEfFgG=float",
    width=r"(?:\*|[0-9]*)",
    sizes="[hlL]",
    reference=r"\((?P<name>(?:[^()]|\([^()]*\))*)\)",
)
JAVA = PrintfDialect(
    "%n=none bBhHsS=general cC=character doxX=integer eEfgGaA=float",
    flags=r"[-+ #0,(]",
    width="[0-9]*",
    reference=rf"{_POSITION}|(?P<name><)",
    allows_mixed_references=True,
    has_java_flag_rules=True,
)
JAVASCRIPT = PrintfDialect(f"{_COMMON} bdoxX=integer f=float j=json", flags="[-+ 0I]", width="[0-9]*")
PHP = PrintfDialect(
    f"{_COMMON} bduoxX=integer eEfFgG=float", flags="[-+ 0]|'.", width="[0-9]*", sizes="l", allows_mixed_references=True
)
PERL = PrintfDialect(
    f"{_COMMON} diD=integer uoxXbUO=unsigned eEfFgG=float p=pointer n=count",
    sizes="ll|[hlLqV]",
    allows_mixed_references=True,
    has_sized_types=True,
)
RUBY = PrintfDialect(
    f"{_COMMON} p=inspected diuoxXbB=integer eEfgGaA=float",
    reference=rf"{_POSITION}|<(?P<name>[^<>]*)>",
    special=r"[-+ #0-9.]*\{(?P<argument>[^{}]+)\}",
)
LUA = PrintfDialect(
    f"{_COMMON} q=quoted diouxX=integer aAeEfgG=float", flags="[-+#0]", width="[0-9]*", reference="(?!)"
)
AWK = PrintfDialect(f"{_COMMON} di=integer uoxX=unsigned eEfgG=float")
TCL = replace(AWK, sizes="[hl]", has_sized_types=True)
EMACS_LISP = PrintfDialect(f"{_COMMON} S=object dixXo=integer eEfgG=float")
OBJECT_PASCAL = PrintfDialect(
    "%=none sS=string pP=pointer duxDUX=integer efgnmEFGNM=float",
    flags="-",
    width=r"(?:\*|[0-9]*)",
    reference="(?P<name>[0-9]+):",
)
BOOST = PrintfDialect(
    "%ntT=none cC=character sS= diuoxX=integer eEfgG=float p=pointer",
    flags=r"[-+ #0'_=hl]",
    sizes="[hlL]+",
    special=r"\|?(?P<argument>[1-9][0-9]?)(?:%|\$[^|%]{0,12}\|)",
)
GCC = PrintfDialect(
    "%<>'mR=none c=character sr=string di=integer uox=unsigned p=pointer "
    + " ".join(f"{letter}=tree-{letter}" for letter in "ACDEFGHIJKLOPQSTVXZe"),
    flags="[q+#]",
    width=r"(?:(?<=\.)(?:\*|[0-9]+))?",
    sizes="ll|[lw]",
    allows_mixed_references=True,
    has_sized_types=True,
)
