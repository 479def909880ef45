"""Comparing two ICU messages by their arguments, plural categories and select keys."""

import re
from collections.abc import Iterator

from qe_data.checks.findings import Finding, Severity, TextEdit
from qe_data.text import cldr
from qe_data.text.placeholders.icu import IcuArgument, iter_arguments, parse_icu
from qe_data.text.placeholders.syntax import FormatSyntaxError

PLACEHOLDER_KIND = "placeholder_mismatch"
_PLURAL_CATEGORIES = frozenset(["zero", "one", "two", "few", "many", "other"])
_SIMPLE_TYPES = (None, "number", "date", "time", "spellout", "ordinal", "duration")
_MAX_NARROW_COUNT = 5  # msgfmt lets a form that serves at most this many counts omit the number


def is_narrow_category(selector: str, language: str) -> bool:
    """Return whether a plural `selector` serves so few counts in `language` that its text may omit the number."""
    counts = cldr.count_integers_by_plural_category(language)
    if not counts:
        return selector.startswith("=") or selector in ("zero", "one", "two")
    is_category = selector in _PLURAL_CATEGORIES and selector != "other"
    return selector.startswith("=") or (is_category and counts[selector] <= _MAX_NARROW_COUNT)


def _find_always_shown(arguments: list[IcuArgument], language: str, aliases: dict[str, str]) -> set[str]:
    """Return the names whose value is shown whichever branch is taken. Narrow plural branches do not count."""
    names = {aliases.get(argument.name, argument.name) for argument in arguments if not argument.branches}
    for argument in arguments:
        if shown_by_branch := [
            _find_always_shown(branch, language, aliases)
            for selector, branch in argument.branches.items()
            if argument.type == "select" or not is_narrow_category(selector, language)
        ]:
            names |= set.intersection(*shown_by_branch)
    return names


def _check_selectors(argument: IcuArgument, source: IcuArgument | None, mt: str, language: str) -> Iterator[Finding]:
    name, span = argument.name, argument.span
    selectors = {selector for selector in argument.branches if not selector.startswith("=")}
    allowed = _PLURAL_CATEGORIES if argument.type != "select" else set(source.branches if source else selectors)
    if unknown := sorted(selectors - allowed - {"other"}):
        absent = set(source.branches if source else ["other"]) - argument.branches.keys()
        match = re.compile(rf"(?<=[\s,}}]){re.escape(unknown[0])}(?=\s*\{{)").search(mt, *span)
        expected = absent.pop() if len(absent) == len(unknown) == 1 else None
        noun = "a choice of the source" if argument.type == "select" else "a plural category"
        message = f"'{unknown[0]}' is not {noun}; the selectors of '{name}' are not translated."
        edit = TextEdit(match.span(), expected) if match and expected else None
        yield Finding(PLACEHOLDER_KIND, message, match.span() if match else span, None, expected, edit=edit)
    if "other" not in selectors:
        yield Finding(PLACEHOLDER_KIND, f"The argument '{name}' lacks the branch 'other', which ICU requires.", span)
    elif argument.type == "select" and not unknown and (dropped := allowed - selectors):
        yield Finding(PLACEHOLDER_KIND, f"The choices of '{name}' lack '{min(dropped)}'.", span, severity="minor")
    elif argument.type == "plural":
        counts = cldr.count_integers_by_plural_category(language)
        absent = counts.keys() - selectors - ({"one"} if "=1" in argument.branches and counts["one"] <= 2 else set())
        if absent:  # 'other' then serves those counts, and may well have the right form for them
            message = (
                f"{cldr.get_english_name(language)} also has the plural category '{min(absent)}', which '{name}' lacks."
            )
            yield Finding(PLACEHOLDER_KIND, message, span, severity="minor")


def _describe_missing(argument: IcuArgument, extra: list[IcuArgument], mt: str) -> Finding:
    name = argument.name
    if apostrophe := re.search(rf"(?<!')'(?=\{{\s*{re.escape(name)}\b|#)", mt):
        message = f"An apostrophe quotes the text after it, so the argument '{name}' is not filled in."
        is_paired = re.compile(r"\{[^{}]*\}'").match(mt, apostrophe.end())
        edit = TextEdit(apostrophe.span(), "’")
        if is_paired:
            edit = TextEdit((apostrophe.start(), is_paired.end()), f"''{is_paired[0]}'")
        return Finding(PLACEHOLDER_KIND, message, apostrophe.span(), argument.span, edit=edit)
    if extra:
        renamed = extra.pop(0)
        start = mt.index(renamed.name, renamed.span[0])
        edit = TextEdit((start, start + len(renamed.name)), name)
        message = f"The placeholder '{{{name}}}' became '{{{renamed.name}}}'."
        return Finding(PLACEHOLDER_KIND, message, renamed.span, argument.span, f"{{{name}}}", edit=edit)
    return Finding(PLACEHOLDER_KIND, f"The argument '{name}' is missing.", None, argument.span, f"{{{name}}}")


def compare_icu_messages(src: str, mt: str, language: str) -> list[Finding] | None:
    """Return the findings of `mt`, which is in `language`. Return None if `src` is not a valid ICU message."""
    try:
        source_tree = parse_icu(src)
    except FormatSyntaxError:
        return None
    try:
        target_tree = parse_icu(mt)
    except FormatSyntaxError as error:
        return [Finding(PLACEHOLDER_KIND, f"The translation is not a valid ICU message: {error}.", (0, len(mt)))]
    source, target = list(iter_arguments(source_tree)), list(iter_arguments(target_tree))
    source_names, target_names = ({argument.name for argument in side} for side in (source, target))
    extra = list(
        {argument.name: argument for argument in reversed(target) if argument.name not in source_names}.values()
    )
    required, shown = _find_always_shown(source_tree, "en", {}), _find_always_shown(target_tree, language, {})
    # A count is often passed twice, raw and formatted. Showing either one is enough.
    plurals = {argument.name: argument for argument in source if argument.type == "plural"}
    for plural in (plurals[name] for name in plurals.keys() - required):
        inner_names = {argument.name for argument in plural.branches.get("other", ())} & required
        if (
            len(inner_names) == 1
            and "count" in min(inner_names).lower()
            and plural.name in _find_always_shown(target_tree, language, dict.fromkeys(inner_names, plural.name))
        ):
            shown |= inner_names
            target_names |= inner_names
    findings = []
    for name, argument in {argument.name: argument for argument in reversed(source)}.items():
        if name not in target_names and (name in required or extra):
            findings.append(_describe_missing(argument, extra, mt))
        elif name in required - shown:
            message = f"Some of the translation's branches do not show '{name}', which the source always shows."
            findings.append(Finding(PLACEHOLDER_KIND, message, (0, len(mt)), argument.span))
        elif name not in target_names and argument.type != "plural":
            message = f"The translation does not use the argument '{name}'."
            severity: Severity | None = "minor" if argument.branches else None
            findings.append(Finding(PLACEHOLDER_KIND, message, None, argument.span, severity=severity))
    findings += [Finding(PLACEHOLDER_KIND, f"The source has no argument '{new.name}'.", new.span) for new in extra]
    source_by_type = {(argument.name, argument.type): argument for argument in source}
    for argument in target:
        counterpart = source_by_type.get((argument.name, argument.type))
        if argument.branches:
            findings += _check_selectors(argument, counterpart, mt, language)
        elif not counterpart and argument.type not in _SIMPLE_TYPES:
            message = f"The argument '{argument.name}' has the unknown type '{argument.type}'."
            findings.append(Finding(PLACEHOLDER_KIND, message, argument.span))
    return findings
