"""Reading a termbase's entries for one language pair, from TBX or from a table."""

import logging
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from qe_data.checks.terms import tables
from qe_data.io.files import check_size, convert_read_errors, get_extension
from qe_data.io.formats import FORMATS
from qe_data.io.formats.cat import tbx
from qe_data.io.formats.cat.tbx import Concept, Term
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.runtime.iteration import track_progress
from qe_data.text import languages

log = logging.getLogger(__name__)

MAX_ENTRIES, MAX_MEBIBYTES = 500_000, 500


class Entry(NamedTuple):
    sources: list[str]  # empty for a term that is forbidden with any source
    targets: list[Term]


def _select_variants(language: str, available: Iterable[str]) -> list[str]:
    """Return the `available` variants of `language`. If its exact variant is there, the other regions are left out."""
    variants = [
        code for code in available if languages.get_primary_language(code) == languages.get_primary_language(language)
    ]
    if language in variants and "_" in language:
        return [code for code in variants if code in (language, languages.get_primary_language(language))]
    return variants


def _select_language_pair(available: list[str], source: str, target: str, path: Path) -> tuple[list[str], list[str]]:
    """Return the source and target codes. In a bilingual termbase, a language that the job omits is inferred."""
    if not (source and target):
        if len(available) != 2:
            raise InputError(
                f"{path} has {', '.join(available) or 'no language'}; name the job's languages, as in en-fr=FILE"
            )
        is_reversed = available[1] in _select_variants(source, available) or available[0] in _select_variants(
            target, available
        )
        source, target = available[::-1] if is_reversed else available
    return _select_variants(source, available), _select_variants(target, available)


def _read_concepts(path: Path, job_languages: tuple[str, str]) -> list[Concept]:
    is_tbx = get_extension(path) in (".tbx", ".xml")
    if not (is_tbx or get_extension(path) in FORMATS):
        raise InputError(f"{path}: not a termbase; export it as TBX, or as a table such as .csv or .xlsx")
    check_size(path, MAX_MEBIBYTES, "a termbase", "export just the two languages")
    limit_error = InputError(f"{path} is over the limit of {MAX_ENTRIES:,} entries; export just this job's field")
    if is_tbx:
        if tbx.estimate_entry_count(path) > MAX_ENTRIES:
            raise limit_error
        concepts = list(track_progress(tbx.read_concepts(path), "Reading terms", unit="entries"))
        if len(concepts) > MAX_ENTRIES:
            raise limit_error
        # Some tools write a language's name in place of its code.
        return [
            {tables.parse_language_name(name, job_languages) or name: terms for name, terms in entry.items()}
            for entry in concepts
        ]
    rows = list(track_progress(islice(tables.iter_table_rows(path, job_languages), MAX_ENTRIES + 1), "Reading terms"))
    if len(rows) > MAX_ENTRIES:
        raise limit_error
    return [tables.build_concept(cells, header, job_languages) for cells, header in rows]


def read_entries(path: Path, source: str, target: str) -> list[Entry]:
    """Return the entries of `path` for `source` and `target`. An unknown language is the empty string."""
    with convert_read_errors(path, "save it as UTF-8"):
        concepts = _read_concepts(path, (source, target))
    if not concepts:
        raise InputError(f"{path} holds no terms; give a termbase with at least one entry")
    codes = [
        code for code in dict.fromkeys(chain.from_iterable(concepts)) if code not in (tables.SOURCE, tables.TARGET)
    ]
    sources, targets = _select_language_pair(codes, source, target, path) if codes else ([], [])
    if codes and not targets and not any(tables.SOURCE in concept for concept in concepts):
        log.info("%s has no terms in %s, only in %s.", path, target, ", ".join(codes))
        return []
    entries = []
    for concept in concepts:
        texts = [term.text for language in (*sources, tables.SOURCE) for term in concept.get(language, ())]
        terms = [term for language in (*targets, tables.TARGET) for term in concept.get(language, ())]
        if any(texts or term.is_forbidden for term in terms):
            entries.append(Entry(texts, terms))
    if skipped_count := len(concepts) - len(entries):
        log.info(
            "%s: passed over %s with no term in one of the job's languages", path, format_count(skipped_count, "entry")
        )
    return entries
