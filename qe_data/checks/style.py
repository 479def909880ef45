"""A team's style rules for each target language, as `--style` and the service take them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import regex
lazy import yaml

from qe_data.checks.findings import SEVERITIES, Severity
from qe_data.runtime.errors import InputError, build_unknown_name_error
from qe_data.text import languages

ALL_LANGUAGES = "all"
_ADDRESS_FORMS = ("formal", "informal")
_RULE_KEYS = ("pattern", "source", "message", "replacement", "severity")
_MAX_PATTERN_LENGTH = 2000
_MAX_REPEAT_PRODUCT = 10_000  # the compiler unrolls counted repeats, so nested ones would exhaust memory
_COUNTED_REPEAT = regex.compile(r"\{\s*(\d+)")


class PatternRule(NamedTuple):
    """A regular expression that a translation must, or must not, match."""

    pattern: regex.Pattern[str]
    source: regex.Pattern[str] | None  # the rule applies only to rows whose source matches it
    message: str | None
    replacement: str | None  # for a forbidden pattern it may refer to groups, as in \1
    severity: Severity | None


@dataclass(frozen=True)
class LanguageStyle:
    """The rules for one language. The field names are the keys of a style file."""

    address: str | None = None  # formal or informal
    quotation_marks: str | None = None  # allowed pairs of opening and closing marks, the preferred pair first
    max_length: int | None = None  # in characters
    max_length_ratio: float | None = None  # of the translation to its source
    forbidden: tuple[PatternRule, ...] = ()
    required: tuple[PatternRule, ...] = ()

    def merge(self, other: LanguageStyle) -> LanguageStyle:
        """Return the patterns of both, with the other settings of `other` where it has them."""
        settings = {name: value for name, value in vars(other).items() if value is not None}
        merged = replace(self, **settings)
        return replace(merged, forbidden=self.forbidden + other.forbidden, required=self.required + other.required)


@dataclass(frozen=True)
class Style:
    """Sections of rules, each for a language code or for `all`. A later section overrides an earlier one."""

    sections: tuple[tuple[str, LanguageStyle], ...]

    @property
    def has_language_rules(self) -> bool:
        return any(code != ALL_LANGUAGES for code, _ in self.sections)

    def get_rules(self, language: str) -> LanguageStyle:
        """Return the rules that apply to the target `language`."""
        rules, codes = LanguageStyle(), (ALL_LANGUAGES, languages.get_primary_language(language), language)
        for code, section in self.sections:
            if code in codes:
                rules = rules.merge(section)
        return rules


def _validate_mapping(value: Any, location: str, keys: list[str] | None = None) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{location} must be a mapping{f' with keys such as {keys[0]}' if keys else ' of languages'}")
    if keys and (unknown_keys := [key for key in value if key not in keys]):
        raise InputError(f"{location}: {build_unknown_name_error('key', str(unknown_keys[0]), keys)}")
    return value


def _parse_text(value: Any, location: str, choices: tuple[str, ...] = ()) -> Any:
    if value is not None and (not isinstance(value, str) or (choices and value not in choices)):
        raise InputError(f"{location} must be {' or '.join(choices) or 'text'}")
    return value


def _parse_limit(value: Any, location: str) -> float | None:
    try:
        if value is None or 0 < float(value) < math.inf:
            return None if value is None else float(value)
    except TypeError, ValueError, OverflowError:
        pass
    raise InputError(f"{location} must be a positive number")


def _compile_pattern(value: Any, location: str) -> regex.Pattern[str]:
    if not (_parse_text(value, location) and len(value) <= _MAX_PATTERN_LENGTH):
        raise InputError(f"{location} must be a regular expression of 1 to {_MAX_PATTERN_LENGTH:,} characters")
    is_nested = regex.search(r"\)\s*\{", value)
    counts = [max(int(count), 1) for count in _COUNTED_REPEAT.findall(value)]
    if (math.prod(counts) if is_nested else sum(counts)) > _MAX_REPEAT_PRODUCT:
        raise InputError(f"{location} repeats more than {_MAX_REPEAT_PRODUCT:,} times; use + or * instead")
    try:
        return regex.compile(value, cache_pattern=False)
    except (regex.error, ValueError, KeyError, RecursionError) as error:
        raise InputError(f"{location} is not a valid regular expression: {error}") from error


def _parse_rules(values: Any, location: str, has_templates: bool) -> tuple[PatternRule, ...]:
    if not isinstance(values, list):
        raise InputError(f"{location} must be a list of rules, each with a pattern")
    rules = []
    for index, value in enumerate(values):
        name = f"{location}[{index}]"
        value = _validate_mapping({"pattern": value} if isinstance(value, str) else value, name, list(_RULE_KEYS))
        rule = PatternRule(
            _compile_pattern(value.get("pattern"), f"{name}.pattern"),
            None if value.get("source") is None else _compile_pattern(value["source"], f"{name}.source"),
            _parse_text(value.get("message"), f"{name}.message"),
            _parse_text(value.get("replacement"), f"{name}.replacement"),
            _parse_text(value.get("severity"), f"{name}.severity", SEVERITIES),
        )
        if has_templates and rule.replacement:
            _validate_template(rule.pattern, rule.replacement, f"{name}.replacement")
        rules.append(rule)
    return tuple(rules)


def _validate_template(pattern: regex.Pattern[str], template: str, location: str) -> None:
    """Expand `template` on an empty match that has the groups of `pattern`, as only expansion validates it."""
    group_names = {number: name for name, number in pattern.groupindex.items()}
    groups = (
        f"(?P<{group_names[number]}>)" if number in group_names else "()" for number in range(1, pattern.groups + 1)
    )
    try:
        regex.sub("".join(groups), template, "")
    except (regex.error, IndexError, ValueError) as error:
        raise InputError(f"{location} is invalid ({error}); write a backslash as \\\\, and a group as \\1") from error


def _parse_section(value: Any, location: str) -> LanguageStyle:
    section = _validate_mapping(value, location, [field.name for field in fields(LanguageStyle)])
    marks = _parse_text(section.get("quotation_marks"), f"{location}.quotation_marks")
    if marks is not None and (not (marks := "".join(marks.split())) or len(marks) % 2):
        raise InputError(f"{location}.quotation_marks must be pairs of an opening and a closing mark, as in «»“”")
    max_length = _parse_limit(section.get("max_length"), f"{location}.max_length")
    return LanguageStyle(
        address=_parse_text(section.get("address"), f"{location}.address", _ADDRESS_FORMS),
        quotation_marks=marks,
        max_length=None if max_length is None else math.ceil(max_length),
        max_length_ratio=_parse_limit(section.get("max_length_ratio"), f"{location}.max_length_ratio"),
        forbidden=_parse_rules(section.get("forbidden", []), f"{location}.forbidden", has_templates=True),
        required=_parse_rules(section.get("required", []), f"{location}.required", has_templates=False),
    )


def parse_style(content: Any, origin: str) -> Style:
    """Return the style in `content`, a mapping from language codes to rules. `origin` names it in an `InputError`."""
    sections = []
    for name, value in _validate_mapping(content, origin).items():
        code = name if name == ALL_LANGUAGES else languages.normalise_code(str(name))
        if code != ALL_LANGUAGES and not languages.parse_pair(f"en-{code}"):
            raise InputError(f"{origin}: '{name}' is not a language code; put rules under one such as de, or under all")
        sections.append((code, _parse_section(value, f"{origin}: {name}")))
    return Style(tuple(sorted(sections, key=lambda section: (section[0] != ALL_LANGUAGES, "_" in section[0]))))


def read_style(path: Path) -> Style:
    """Return the style in the YAML or JSON file at `path`."""
    if not path.is_file():
        raise InputError(f"{path}: no such style file; check the path")
    try:
        # BaseLoader reads every value as text, so that Norwegian's `no` stays a language.
        return parse_style(yaml.load(path.read_bytes(), yaml.BaseLoader), str(path))
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML; put patterns in single quotes: {error}") from error
