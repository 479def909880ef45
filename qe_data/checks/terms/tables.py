"""Reading a termbase that is stored as a table."""

import logging
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from qe_data.io.columns import ROW_NAMES, ReadOptions, normalize_column_name
from qe_data.io.formats.cat.tbx import FORBIDDEN_STATUS, Concept, Term
from qe_data.io.formats.table import MAX_HEADER_LINES, build_ragged_row_error, log_title_lines
from qe_data.io.rows import read_sheets
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.text import cldr, languages

log = logging.getLogger(__name__)

SOURCE, TARGET = "src", "tgt"  # stand for the job's languages, where a table does not name its own
_COLUMN_NAMES = {
    SOURCE: ("src", "source", "source_term", "sourcestring", "source_text", "term"),
    TARGET: ("tgt", "target", "target_term", "targetstring", "target_text", "translation"),
    "status": ("status", "term_status"),
    "forbidden": ("forbidden", "forbidden_term", "forbidden_terms", "do_not_use", "banned", "deprecated"),
    "rivals": ("rivals",),  # further allowed translations, as `qe terms` writes them
    "source language": ("sourcelang", "source_lang", "source_language"),
    "target language": ("targetlang", "target_lang", "target_language"),
    "lp": ROW_NAMES["lp"],
}
# Excel saves a truth value in its own language.
_TRUE_VALUES = ("yes", "true", "1", "x", "y", "wahr", "vrai", "verdadero")
_FALSE_VALUES = ("no", "false", "0", "n", "falsch", "faux", "falso")
_EMPTY_VALUES = ("", "-", "–", "—", "n/a", "#n/a")
_ROW_NUMBERS = ("id", "no", "nr")  # also the codes of three languages
_NAME_PARTS = re.compile(r"[\s_()\[\]:,-]+")


def _parse_variant(name: str) -> str | None:
    """Return the code of a region or a script, from `CA`, `Canada` or `Simplified`."""
    if re.fullmatch(r"[a-z]{2}|\d{3}", name):
        return name
    english = cldr.get_locale("en")
    named = chain(english.territories.items(), english.scripts.items())
    return next((code.lower() for code, english_name in named if name in (code.lower(), english_name.lower())), None)


def _parse_language(word: str, job_languages: tuple[str, str]) -> str | None:
    """Return the language code for a code, an English name, or a name in one of `job_languages`."""
    codes = [languages.get_primary_language(code) for code in job_languages if code]
    if word in codes or (len(word) == 2 and word.isascii() and cldr.get_locale(word)):
        return word
    locales = list(filter(None, map(cldr.get_locale, codes)))
    local = (code for code in codes for locale in locales if locale.languages.get(code, "").lower() == word)
    return next(local, None) or cldr.find_language_code(word)


@lru_cache(maxsize=4096)
def parse_language_name(name: str, job_languages: tuple[str, str]) -> str | None:
    """Return the language code for a name such as `fr`, `FR-ca`, `French (Canada)`, `Français` or `Term (FR)`."""
    words = [word for word in _NAME_PARTS.split(name.lower()) if word not in ("", "term", "terms", "source", "target")]
    if not 0 < len(words) < 5 or (
        name.lower() in _ROW_NUMBERS and name.lower() not in map(languages.get_primary_language, job_languages)
    ):
        return None
    if language := _parse_language(" ".join(words), job_languages):
        return languages.normalise_code(language)
    if len(words) == 1 or not (language := _parse_language(words[0], job_languages)):
        return None
    variants = [whole] if (whole := _parse_variant(" ".join(words[1:]))) else list(map(_parse_variant, words[1:]))
    return "_".join([language, *filter(None, variants)]) if all(variants) else None


class TermTableHeader(NamedTuple):
    terms: dict[int, str]  # the language of each column of terms
    others: dict[str, int]  # the index of each column in `_COLUMN_NAMES`

    @classmethod
    def parse(cls, cells: Sequence[str], job_languages: tuple[str, str]) -> TermTableHeader:
        """Parse a header row. `terms` is empty unless `cells` name at least two languages."""
        indices = {normalize_column_name(cell): index for index, cell in reversed(list(enumerate(cells)))}
        others = {
            role: indices[name] for role, names in _COLUMN_NAMES.items() for name in reversed(names) if name in indices
        }
        if SOURCE in others and TARGET in others:
            return cls({others[side]: side for side in (SOURCE, TARGET)}, others)
        terms = {
            index: language
            for index, cell in enumerate(cells)
            if (language := parse_language_name(cell, job_languages))
        }
        return cls(terms if len(set(terms.values())) > 1 else {}, others)


def _count_term_columns(cells: Sequence[str], job_languages: tuple[str, str]) -> int:
    return len(TermTableHeader.parse(cells, job_languages).terms)


def _split_alternatives(cell: str) -> list[str]:
    return [text for part in cell.split("|") if (text := " ".join(part.split())).lower() not in _EMPTY_VALUES]


def build_concept(cells: list[str], header: TermTableHeader, job_languages: tuple[str, str]) -> Concept:
    """Return the terms of one row. The columns `status` and `forbidden` apply to the translations."""
    cells_by_index = dict(enumerate(cells))
    metadata = {role: cells_by_index.get(index, "") for role, index in header.others.items()}
    status, mark = metadata.get("status", "").lower(), metadata.get("forbidden", "")
    is_forbidden = bool(FORBIDDEN_STATUS.search(status)) or mark.lower() in _TRUE_VALUES
    lp = languages.parse_pair(metadata.get("lp", ""))
    pair = lp.split("-") if lp else (metadata.get("source language"), metadata.get("target language"))
    codes = {
        side: parse_language_name(name, job_languages) or name
        for side, name in zip((SOURCE, TARGET), pair, strict=True)
        if name
    }
    concept: Concept = {}
    for index, language in header.terms.items():
        terms = [
            Term(text, is_forbidden, "preferred" in status)
            for text in _split_alternatives(cells_by_index.get(index, ""))
        ]
        concept.setdefault(codes.get(language, language), []).extend(terms)
    if rivals := _split_alternatives(metadata.get("rivals", "")):
        concept.setdefault(codes.get(TARGET, TARGET), []).extend(Term(text, is_forbidden) for text in rivals)
    if mark and mark.lower() not in (*_TRUE_VALUES, *_FALSE_VALUES):
        concept.setdefault(codes.get(TARGET, TARGET), []).extend(Term(text, True) for text in _split_alternatives(mark))
    return concept


def iter_table_rows(path: Path, job_languages: tuple[str, str]) -> Iterator[tuple[list[str], TermTableHeader]]:
    """Yield the cells of each row below a header, with that header, from every sheet."""
    options = ReadOptions(*job_languages) if all(job_languages) else ReadOptions()
    has_header, headerless_count = False, 0
    for lines in read_sheets(path, options, partial(_count_term_columns, job_languages=job_languages)):
        first_rows = list(islice(lines, MAX_HEADER_LINES))
        index = next(
            (index for index, (_, cells) in enumerate(first_rows) if _count_term_columns(cells, job_languages)), None
        )
        if index is None:
            headerless_count += bool(first_rows)
            continue
        log_title_lines(path, first_rows[index][0], index)
        has_header, names = True, first_rows[index][1]
        header = TermTableHeader.parse(names, job_languages)
        for number, cells in chain(first_rows[index + 1 :], lines):
            if len(cells) > len(names):
                raise build_ragged_row_error(path, number, len(cells), len(names))
            yield cells, header
    if not has_header:
        raise InputError(
            f"{path}: no header with two columns of terms; name two of them src and tgt, or after their languages"
        )
    if headerless_count:
        log.info("%s: passed over %s with no header of two languages", path, format_count(headerless_count, "part"))
