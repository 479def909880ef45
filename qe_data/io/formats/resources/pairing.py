"""Which resource file translates which, from the languages in file and directory names."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from qe_data.io.cells import parse_json
from qe_data.io.columns import ROW_NAMES, ReadOptions, count_known, normalize_column_name
from qe_data.io.files import DECOMPRESSION_ERRORS, get_extension, open_bytes
from qe_data.io.formats.resources import MULTILINGUAL_EXTENSIONS, RESOURCE_FORMATS
from qe_data.runtime.formatting import format_count
from qe_data.text import languages
lazy from qe_data.text import cldr

log = logging.getLogger(__name__)

DEFAULT_SOURCE_LANGUAGE = "en"
_BASE = ""  # the language of `values/`, `Base.lproj` and `messages.properties`
_FALLBACK_EXTENSIONS = (".xml", ".properties", ".resx")  # a missing key falls back to the parent locale, then the base
_SNIFFED_BYTES = 2**16
_MESSAGE_TEXT_KEYS = ("translation", "defaultmessage")  # beside `id`, in go-i18n's and FormatJS's arrays
# Most three-letter codes are also ordinary file names, so only these count.
_LANGUAGE_SUFFIX = re.compile(
    r"(?<![^._-])([a-z]{2}|fil|yue|ckb|kab|ast|ceb|dsb|hsb|szl|zgh)(?:[-_](?:han[st]|latn|cyrl|arab|[a-z]{2}|\d{3})){0,2}$",
    re.IGNORECASE,
)
_ANDROID_DIRECTORY = re.compile(r"values(?:-(?!car$|tv$)([a-z]{2,3})(?:-r([A-Z]{2}))?|-b\+([A-Za-z0-9+]+))?")
_APPLE_DIRECTORY = re.compile(r"([\w-]+)\.lproj")
_LEGACY_CODES = {"in": "id", "iw": "he", "ji": "yi"}


class ResourcePair(NamedTuple):
    """A translation and its source, which are one file in a multilingual format or where keys are source text."""

    source: Path
    target: Path
    source_language: str | None = None
    target_language: str | None = None
    is_overlay: bool = False  # a regional variant, which holds only the keys that differ


class PairedInput(str):
    """The name of a translated resource file, with the `source` file that was named beside it."""

    source: Path


class _LanguageComponent(NamedTuple):
    """The file or directory whose name holds a language, and the rest of that name."""

    path: Path
    prefix: str
    language: str


def _read_start(path: Path) -> str:
    """Return the start of `path`, decoded well enough to recognise ASCII syntax."""
    with open_bytes(path) as file:
        start = file.read(_SNIFFED_BYTES)
    return start.decode("utf-16" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace").lstrip()


def _has_source_text_keys(path: Path) -> bool:
    """Return whether the keys of the `.strings` file `path` are source text rather than identifiers."""
    keys = re.findall(r'^\s?"([^"\n]*)" *=', _read_start(path), re.MULTILINE)
    return 3 * sum(" " in key for key in keys) > len(keys)


def _is_key_value_json(path: Path) -> bool:
    """Return False for JSON Lines and for JSON whose first object has the column names of a row."""
    start = _read_start(path)
    first_keys = {normalize_column_name(key) for key in re.findall(r'"([^"\n]*)"\s*:', start.partition("}")[0])}
    has_row_columns = count_known(list(first_keys), ReadOptions()) > 1 and not first_keys.isdisjoint(ROW_NAMES["src"])
    if re.match(r"\[\s*\{", start):
        return not has_row_columns and "id" in first_keys and not first_keys.isdisjoint(_MESSAGE_TEXT_KEYS)
    first_line, _, rest = start.partition("\n")
    with suppress(ValueError):
        if isinstance(parse_json(first_line), dict):
            return not (has_row_columns or rest.lstrip().startswith("{"))
    return start[:1] in ("{", "[", "/", "") and not (has_row_columns and len(first_line.strip()) > 1)


def is_resource_file(path: Path) -> bool:
    """Return whether `path` is a resource file. `.json` may also hold rows, and `.ts` TypeScript."""
    if get_extension(path) not in RESOURCE_FORMATS or not path.is_file():
        return False
    with suppress(*DECOMPRESSION_ERRORS):  # reading the file reports these
        if get_extension(path) == ".json":
            return _is_key_value_json(path)
        if get_extension(path) == ".ts":
            return bool(re.match(r"<(?:\?xml|!DOCTYPE|!--|TS\b)", _read_start(path)))
    return True


def _split_language_suffix(name: str) -> tuple[str, str] | None:
    """Split `app.fr-CA` into `app.` and `fr_ca`."""
    matches = filter(None, (_LANGUAGE_SUFFIX.match(name, start) for start in range(len(name))))
    match = next((match for match in matches if cldr.get_locale(match[1].lower())), None)
    return (name[: match.start()], _normalize_code(match[0])) if match else None


def _normalize_code(code: str) -> str:
    primary, separator, variant = languages.normalise_code(code).partition("_")
    return _LEGACY_CODES.get(primary, primary) + separator + variant


def parse_language_code(name: str) -> str | None:
    """Return the standard spelling of `name` if all of it is a language code."""
    parts = _split_language_suffix(name)
    return parts[1] if parts and not parts[0] else None


@lru_cache(maxsize=4096)
def _parse_component(path: Path) -> _LanguageComponent | None:
    if android := _ANDROID_DIRECTORY.fullmatch(path.name):
        code = "_".join(filter(None, android.groups())).replace("+", "_")
        return _LanguageComponent(path, "values", _normalize_code(code))
    if apple := _APPLE_DIRECTORY.fullmatch(path.name):
        code = _BASE if apple[1] == "Base" else (apple[1].istitle() and cldr.find_language_code(apple[1])) or apple[1]
        return _LanguageComponent(path, ".lproj", _normalize_code(code))
    is_file = get_extension(path) in RESOURCE_FORMATS
    parts = _split_language_suffix(Path(path.name.removesuffix(".gz")).stem if is_file else path.name)
    # `application-it.properties` is a Spring profile; Java's bundles use an underscore.
    if not parts or (get_extension(path) == ".properties" and parts[0].endswith("-")):
        return None
    return _LanguageComponent(path, *parts)


def _choose_closest(language: str, available: Iterable[str]) -> str | None:
    """Return `language` if it is in `available`, else its code without a variant, else its first variant."""
    variants = [
        code for code in available if languages.get_primary_language(code) == languages.get_primary_language(language)
    ]
    return min(variants, key=lambda code: (code != languages.normalise_code(language), "_" in code), default=None)


def _index_directory(directory: Path) -> dict[str, list[_LanguageComponent]]:
    components_by_prefix = defaultdict(list)
    for component in filter(None, map(_parse_component, sorted(directory.iterdir()))):
        components_by_prefix[component.prefix.lower()].append(component)
    return components_by_prefix


class PairFinder:
    """Finds the source of a translated file: the version in `--src_lang` or English, or the one with no language."""

    def __init__(self, options: ReadOptions) -> None:
        self.source_language = languages.normalise_code(options.src_lang or DEFAULT_SOURCE_LANGUAGE)
        self._index_directory = cache(_index_directory)

    def _list_siblings(self, component: _LanguageComponent) -> list[_LanguageComponent]:
        return self._index_directory(component.path.parent)[component.prefix.lower()]

    def _has_sibling_languages(self, directory: _LanguageComponent, path: Path) -> bool:
        """Return whether another language's directory, beside `directory`, has the subdirectories down to `path`."""
        subdirectory = path.parent.relative_to(directory.path)
        return not directory.prefix and any(
            sibling != directory and (sibling.path / subdirectory).is_dir()
            for sibling in self._list_siblings(directory)
        )

    def _find_component(self, path: Path) -> _LanguageComponent | None:
        """A directory among other languages' outranks the end of a file's name, as in `fr/log-in.json`."""
        file, parent = _parse_component(path), _parse_component(path.parent)
        if parent and parent.prefix in ("values", ".lproj"):
            return parent
        if get_extension(path) == ".xml":
            return None
        if file and not file.prefix:
            return file
        directories = filter(None, map(_parse_component, path.parents))
        return next((item for item in directories if self._has_sibling_languages(item, path)), None) or file or parent

    def find_language(self, path: Path) -> str | None:
        """Return the language that `path` names; None for a base file or one with no language."""
        return (component.language or None) if (component := self._find_component(path)) else None

    def is_in_source_language(self, path: Path) -> bool:
        return languages.get_primary_language(self.find_language(path) or "") == languages.get_primary_language(
            self.source_language
        )

    def is_source(self, path: Path) -> bool:
        """Return whether the name of `path` marks it as a source: it is in the source language, or a base file."""
        component = self._find_component(path)
        return self.is_in_source_language(path) or (component is not None and component.language == _BASE)

    def list_versions(self, path: Path) -> dict[str, Path]:
        """Return the existing versions of `path`, by language."""
        if (component := self._find_component(path)) is None:
            return {}
        relative_path = path.relative_to(component.path)
        versions = {sibling.language: sibling.path / relative_path for sibling in self._list_siblings(component)}
        if component.path == path:
            same_format = (
                item
                for item in self._list_siblings(component)
                if RESOURCE_FORMATS.get(get_extension(item.path)) == RESOURCE_FORMATS[get_extension(path)]
            )
            versions = {item.language: item.path for item in same_format}
            if component.prefix:
                versions[_BASE] = path.with_name(component.prefix[:-1] + path.suffix)
        return {language: version for language, version in versions.items() if version.is_file()}

    def find_pair(self, path: Path) -> ResourcePair | None:
        """Return the pair whose translation is `path`; None if `path` is a source, or has none."""
        if get_extension(path) in MULTILINGUAL_EXTENSIONS:
            return ResourcePair(path, path, None, self.find_language(path))
        component = self._find_component(path)
        if component is None and not path.is_absolute():  # the working directory may name the language
            pair = self.find_pair(path.absolute())
            return pair and pair._replace(target=path)
        if component is None or component.language in (_BASE, self.source_language):
            return None
        versions, has_fallback = self.list_versions(path), get_extension(path) in _FALLBACK_EXTENSIONS
        language = _choose_closest(self.source_language, versions)
        prefers_base = has_fallback and (self.source_language == DEFAULT_SOURCE_LANGUAGE or language is None)
        if _BASE in versions and (prefers_base or language is None):
            language = _BASE
        if language is None and get_extension(path) == ".strings" and _has_source_text_keys(path):
            return ResourcePair(path, path, self.source_language, component.language)
        if language is None or versions[language] == path:
            return None
        primary = languages.get_primary_language(component.language)
        has_parent = primary != component.language and (primary in versions or primary == self.source_language)
        return ResourcePair(
            versions[language], path, language or self.source_language, component.language, has_fallback and has_parent
        )

    def build_pair(self, source: Path, target: Path) -> ResourcePair:
        """Return the pair of two files that the user named together."""
        pair = self.find_pair(target)
        if pair and pair.source.samefile(source):
            return pair
        return ResourcePair(source, target, self.find_language(source), self.find_language(target))


def _log_skipped_files(paths: Sequence[Path], reason: str) -> None:
    if paths:
        log.info("Passed over %s %s, such as %s", format_count(len(paths), "file"), reason, paths[0])


def find_directory_pairs(paths: Iterable[Path], options: ReadOptions) -> tuple[list[ResourcePair], list[Path]]:
    """Return the pairs among a directory's `paths`, and the files with a language that are in no pair."""
    finder = PairFinder(options)
    candidates = [path for path in paths if get_extension(path) in RESOURCE_FORMATS]
    pairs = [pair for path in candidates if (pair := finder.find_pair(path)) and is_resource_file(path)]
    paired_paths = {path for pair in pairs for path in (pair.source, pair.target)}
    unpaired = [
        path
        for path in candidates
        if path not in paired_paths and finder.find_language(path) and is_resource_file(path)
    ]
    orphans = [path for path in unpaired if not finder.is_in_source_language(path)]
    if pairs:
        _log_skipped_files([path for path in unpaired if path not in orphans], "with no translation")
        _log_skipped_files(orphans, f"with no source in {finder.source_language}")
    return pairs, unpaired


def _assign_sources(paths: list[Path], finder: PairFinder) -> dict[Path, Path | None]:
    """Map the translations among `paths`, which have one format, to a named source; None where it is found by name."""
    sources = {path: pair.source.resolve() for path in paths if (pair := finder.find_pair(path))}
    unpaired = [path for path in paths if path not in sources]
    named_sources = [path for path in unpaired if path.resolve() in sources.values() or finder.is_source(path)]
    if not unpaired or len(named_sources) == len(paths):
        return dict.fromkeys(paths)
    source = (named_sources or unpaired)[0]
    source_language = finder.find_language(source)
    assignments: dict[Path, Path | None] = {}
    for path in paths:
        if path != source and path not in named_sources:
            is_same_language = source_language is not None and finder.find_language(path) == source_language
            uses_named_source = (
                len(named_sources) <= 1 and not is_same_language and (path in unpaired or len(paths) == 2)
            )
            assignments[path] = source if uses_named_source else None
    if not named_sources and source not in assignments.values():
        return dict.fromkeys(paths)  # reading it reports that it has no source
    used_sources = {*sources.values(), *(path.resolve() for path in assignments.values() if path)}
    _log_skipped_files([path for path in named_sources if path.resolve() not in used_sources], "with no translation")
    return assignments


def group_inputs[Name: str | Path](names: Sequence[Name], options: ReadOptions | None) -> list[Name | PairedInput]:
    """Return `names` without the resource files that are the source of another, so that each input reads alone.

    If no file is in the source language, the first of a format is the source of the others.
    """
    paths_by_format = defaultdict(list)
    for path in dict.fromkeys(map(Path, names)) if len(names) > 1 else ():
        if get_extension(path) not in MULTILINGUAL_EXTENSIONS and is_resource_file(path):
            paths_by_format[RESOURCE_FORMATS[get_extension(path)]].append(path)
    finder, assignments = PairFinder(options or ReadOptions()), dict[Path, Path | None]()
    for paths in paths_by_format.values():
        assignments |= _assign_sources(paths, finder)
    source_paths = {path for paths in paths_by_format.values() for path in paths} - assignments.keys()
    inputs: list[Name | PairedInput] = []
    for name in names:
        if not isinstance(name, PairedInput) and (source := assignments.get(Path(name))):
            paired_input = PairedInput(name)
            paired_input.source = source
            inputs.append(paired_input)
        elif isinstance(name, PairedInput) or Path(name) not in source_paths:
            inputs.append(name)
    return inputs
