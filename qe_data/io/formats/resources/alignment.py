"""Rows from a source and a translated resource file, aligned by key and by plural category."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from qe_data.io.columns import ReadOptions, Row
from qe_data.io.files import get_extension
from qe_data.io.formats import json_lines
from qe_data.io.formats.message_metadata import (
    PLURAL_CATEGORIES,
    build_plural_columns,
    list_required_categories,
    parse_ignored_checks,
)
from qe_data.io.formats.resources import MULTILINGUAL_EXTENSIONS, ParsedResource, get_results_path, load_resource
from qe_data.io.formats.resources.messages import Catalog, Message
from qe_data.io.formats.resources.pairing import DEFAULT_SOURCE_LANGUAGE, ResourcePair
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.text import languages

log = logging.getLogger(__name__)

Forms = dict[str, Message]  # by plural category
_COUNT = re.compile(r"(?:\{\{|%\{)\s*count\b")
_ORDINAL_SUFFIX = "_ordinal"  # i18next's; ordinals follow other rules than the cardinal ones


def _index_forms(messages: dict[str, Message]) -> dict[str, Forms]:
    forms_by_group: dict[str, Forms] = defaultdict(dict)
    for message in messages.values():
        if message.group is not None and message.plural_category:
            forms_by_group[message.group][message.plural_category] = message
    return dict(forms_by_group)


def _is_plural(forms: Forms) -> bool:
    """A lone `type_other` is an ordinary key, unless its text has a count."""
    other = forms.get("other")
    return other is not None and (len(forms) > 1 or other.is_declared_plural or bool(_COUNT.search(other.text)))


class _Aligner:
    """Aligns one translated catalog with its source. `used_keys` collects the target keys that got a row."""

    def __init__(self, source: Catalog, target: Catalog, language: str, is_overlay: bool) -> None:
        self.language, self.is_overlay = language, is_overlay
        self.sources = {message.key: message for message in source.messages}
        self.targets = {message.key: message for message in target.messages}
        self.source_plurals = {group: forms for group, forms in _index_forms(self.sources).items() if _is_plural(forms)}
        self.target_forms = _index_forms(self.targets)
        self.used_keys: set[str] = set()

    def _build_row(self, key: str, source: Message, target: Message | None) -> Row:
        self.used_keys.add(key)
        has_text = target is not None and bool(target.text.strip())
        row = {
            "key": key,
            "src": source.text,
            "target": target.text if target else "",
            "message_format": source.message_format,
            "ignored_checks": parse_ignored_checks((*source.comments, *(target.comments if target else ()))),
            "segment_status": target.status if target and has_text else "untranslated",
        }
        return row | {"syntax_error": target.syntax_error} if target and target.syntax_error else row

    def _align_plural(self, group: str, source_forms: Forms) -> Iterator[tuple[Message | None, Row]]:
        """A form that the source lacks is compared with its `other`. A required form that is missing gets a row."""
        other, target_forms = source_forms["other"], self.target_forms.get(group, {})
        if not target_forms and group not in self.sources and (single := self.targets.get(group)):
            yield single, self._build_row(group, other, single)
            return
        is_ordinal = group.endswith(_ORDINAL_SUFFIX)
        required = ["other"] if is_ordinal else list_required_categories(self.language) or ["other"]
        required += ["other"] if other.is_declared_plural else []  # the platform's fallback
        is_started = any(form.text.strip() for form in target_forms.values())
        template = next(iter(target_forms.values()), other)
        for category in PLURAL_CATEGORIES:
            target = target_forms.get(category)
            if target or (category in required and (is_started or not self.is_overlay)):
                before, _, after = template.key.rpartition(template.plural_category or "other")
                key = target.key if target else before + category + after
                row = self._build_row(key, source_forms.get(category, other), target) | {"src_plural": other.text}
                row |= (
                    {"may_omit_count": category != "other"}
                    if is_ordinal
                    else build_plural_columns(category, self.language)
                )
                if is_started and not row["target"].strip():
                    row["segment_status"] = None  # an error in a translated message, not pending work
                yield target or next(iter(target_forms.values()), None), row

    def __iter__(self) -> Iterator[tuple[Message | None, Row]]:
        """Yield each row in the source's order, with the target message that locates it."""
        aligned_groups = set()
        for key, source in self.sources.items():
            if source.plural_category and source.group is not None and source.group in self.source_plurals:
                if source.group not in aligned_groups:
                    aligned_groups.add(source.group)
                    yield from self._align_plural(source.group, self.source_plurals[source.group])
            elif not source.text.strip():
                self.used_keys.add(key)
            elif key not in self.targets and key in self.target_forms and key not in self.source_plurals:
                yield from self._align_plural(key, {"other": source})  # only the translation needs plural forms
            elif (target := self.targets.get(key)) or not self.is_overlay:
                row = self._build_row(key, source, target)
                if source.is_declared_plural:
                    row["src_plural"] = source.text
                    row |= build_plural_columns(source.plural_category, self.language) if source.plural_category else {}
                yield target, row


def _log_repeated_keys(parsed: ParsedResource) -> None:
    catalog, seen_keys = parsed.catalogs[-1], set[str]()
    repeated_keys = list(catalog.repeated_keys)
    for message in catalog.messages:
        repeated_keys += [message.key] if message.key in seen_keys else []
        seen_keys.add(message.key)
    if repeated_keys:
        description = format_count(len(repeated_keys), "repeated key")
        log.info("%s: %s, such as '%s'; the last text counts.", parsed.resource.path, description, repeated_keys[0])


def _choose_language(pair: ResourcePair, target: Catalog) -> str:
    """Return the language that `target` declares, unless it contradicts the file's name, as a copied source's does."""
    declared, named = languages.normalise_code(target.language or ""), pair.target_language or ""
    is_consistent = (
        not named
        or pair.source == pair.target
        or languages.get_primary_language(declared) == languages.get_primary_language(named)
    )
    return declared if declared and is_consistent else named


def _load_results(path: Path) -> dict[str, Row]:
    """Return the stored results of the resource file `path`, by `_identify_row`. An edited translation has none."""
    results_path = get_results_path(path)
    rows = json_lines.read(results_path, ReadOptions()) if results_path.is_file() else ()
    return {
        _identify_row(row, row.get("mt")): {
            name: value for name, value in row.items() if name.startswith(("qe_", "fm_"))
        }
        for _, row in rows
    }


def _identify_row(row: Row, translation: object) -> str:
    return repr((row.get("lp"), row.get("key"), row.get("src"), translation))


class ResourceReader:
    """Reads pairs of resource files. A source that several translations share is parsed once."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self._load_source = cache(load_resource)

    def read_pair(self, pair: ResourcePair) -> Iterator[tuple[int, Row]]:
        """Yield a row for each message of the source, with its line in the target; a missing key is on line 1."""
        options = self.options
        parsed = load_resource(pair.target, pair.target_language or options.tgt_lang, options.encoding)
        _log_repeated_keys(parsed)
        if pair.source == pair.target and get_extension(pair.target) not in MULTILINGUAL_EXTENSIONS:
            targets = parsed.catalogs
            source = Catalog([replace(message, text=message.key) for message in targets[0].messages])
        elif pair.source == pair.target:
            source, *targets = parsed.catalogs
        else:
            (source,) = self._load_source(pair.source, pair.source_language, options.encoding).catalogs
            targets = parsed.catalogs
        source_language = pair.source_language or source.language or options.src_lang or DEFAULT_SOURCE_LANGUAGE
        results = _load_results(pair.target)
        for target in targets:
            language = _choose_language(pair, target) or languages.normalise_code(options.tgt_lang or "")
            lp = languages.parse_pair(languages.format_pair(source_language, language))
            aligner = _Aligner(source, target, language, pair.is_overlay)
            for message, row in aligner:
                line_number = parsed.resource.get_line_number(message.span[0]) if message else 1
                row |= {"lp": lp, "doc": pair.target.name, "file": pair.target.name}
                yield line_number, row | results.get(_identify_row(row, row["target"]), {}) if results else row
            unknown_count = len(aligner.targets.keys() - aligner.used_keys)
            if unknown_count and unknown_count == len(aligner.targets) and not pair.target_language:
                raise InputError(f"{pair.target} has no key of {pair.source}; name a source file and its translation")
            if unknown_count:
                log.info(
                    "%s: passed over %s that %s does not have.",
                    pair.target,
                    format_count(unknown_count, "key"),
                    pair.source.name,
                )
