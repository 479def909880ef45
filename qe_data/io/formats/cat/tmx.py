"""TMX 1.1 to 1.4."""

from collections.abc import Iterator

from qe_data.io.columns import ReadOptions, Row
from qe_data.io.files import File, Skipped
from qe_data.io.formats.cat.inline import parse_content
from qe_data.io.formats.cat.xml_stream import CONTROL_MARKER, XML_LANG, Element, get_local_name, iter_elements
from qe_data.io.formats.message_metadata import parse_ignored_checks
from qe_data.runtime.errors import InputError
from qe_data.text import languages

_DOCUMENT_PROPERTIES = ("txt::doc. no.", "x-document", "document", "file", "filename", "x-filename")


def _get_language(variant: Element) -> str:
    return languages.normalise_code(variant.get(XML_LANG) or variant.get("lang") or "")  # `lang` before TMX 1.3


def _select_language_pair(path: File, options: ReadOptions) -> tuple[str, str]:
    """Return the source and target codes to read. The whole file is scanned, as any unit may add a language."""
    source = ""
    available: dict[str, None] = {}
    for element in iter_elements(path, "tmx", "header", "tu"):
        if get_local_name(element) == "header":
            source = languages.normalise_code(element.get("srclang", ""))
        available |= dict.fromkeys(map(_get_language, element.iterchildren("{*}tuv")))
    if not available:
        return "", ""
    if options.src_lang and options.tgt_lang:
        source = languages.select_language(options.src_lang, available, "--src_lang", str(path))
        return source, languages.select_language(
            options.tgt_lang, available.keys() - {source} or available, "--tgt_lang", str(path)
        )
    matching = [code for code in available if code == source] or [
        code for code in available if languages.get_primary_language(code) == languages.get_primary_language(source)
    ]
    if len(available) != 2 or len(matching) != 1:
        raise InputError(f"{path} has {', '.join(sorted(available))}; pick a pair with --src_lang and --tgt_lang")
    return matching[0], next(code for code in available if code != matching[0])


def _get_date_column(unit: Element) -> Row:
    """Return `changedate`, the latest date on `unit` or its variants, if any has one."""
    dated_elements = (unit, *unit.iterchildren("{*}tuv"))
    latest = max(element.get("changedate") or element.get("creationdate") or "" for element in dated_elements)
    return {"changedate": latest} if latest else {}


def _get_ignore_column(unit: Element) -> Row:
    """Return `ignored_checks` if a note of `unit` has a `qe-ignore` directive."""
    ignored_checks = parse_ignored_checks(note.text for note in unit.iter("{*}note"))
    return {"ignored_checks": ignored_checks} if ignored_checks else {}


def read(path: File, options: ReadOptions) -> Iterator[tuple[int, Row]]:
    return ((line_number, row) for _, line_number, row in read_units(path, options))


def read_units(path: File, options: ReadOptions) -> Iterator[tuple[int, int, Row]]:
    """Yield each row of `path` with the number of its unit, from 1, and its line number."""
    source, target = _select_language_pair(path, options)
    skipped = Skipped()
    for number, unit in enumerate(iter_elements(path, "tmx", "tu"), 1):
        variants = [(_get_language(variant), variant.find("{*}seg")) for variant in unit.iterchildren("{*}tuv")]
        sources, targets = (
            [parse_content(seg) for language, seg in variants if language == side] for side in (source, target)
        )
        properties = {child.get("type", "").lower(): child.text for child in unit.iterchildren("{*}prop")}
        doc = next(filter(None, map(properties.get, _DOCUMENT_PROPERTIES)), path.name)
        if not (sources and targets):
            skipped[f"without both {source} and {target}"] += 1
        elif any(CONTROL_MARKER in side.text for side in (sources[0], *targets)):
            skipped.add_control_character(path, unit.get("tuid") or f"number {number}")
        else:
            for translation in targets:
                codes = {"src_codes": sources[0].stored_codes, "mt_codes": translation.stored_codes}
                yield (
                    number,
                    unit.sourceline,
                    {"src": sources[0].text, "tgt": translation.text, "lp": f"{source}-{target}", "doc": doc, **codes}
                    | _get_date_column(unit)
                    | _get_ignore_column(unit),
                )
    skipped.report(path)
