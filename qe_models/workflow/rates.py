"""The bands of a quote, and the user's rate for each."""

import logging
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import regex
import yaml

from qe_data.io import cells
from qe_data.io.columns import ReadOptions, normalize_column_name
from qe_data.io.files import check_size, convert_read_errors, get_extension, iter_lines
from qe_data.io.formats import FORMATS
from qe_data.io.formats.table import MAX_HEADER_LINES, Lines, build_ragged_row_error
from qe_data.io.rows import read_sheets
from qe_data.runtime.errors import InputError, build_unknown_name_error
from qe_data.runtime.formatting import format_count

log = logging.getLogger(__name__)

# A segment belongs to the first band that fits it. The weights are shares of a new word's price.
DEFAULT_RATES = {
    "done": 0.0,
    "accepted": 0.0,
    "repetition": 0.1,
    "exact": 0.1,
    "fuzzy_95": 0.3,
    "fuzzy_85": 0.5,
    "fuzzy_75": 0.6,
    "untranslated": 1.0,
    "light": 0.5,
    "full": 0.8,
}
_MAX_MEBIBYTES = 1
_FUZZY = ("fuzzy_95", "fuzzy_85", "fuzzy_75")
_BANDS = (*DEFAULT_RATES, "fuzzy")
_BAND_ALIASES = {
    "locked": "done",
    "100": "exact",
    "95_99": "fuzzy_95",
    "85_94": "fuzzy_85",
    "75_84": "fuzzy_75",
    "new": "untranslated",
}
_BAND_SUFFIX = re.compile(r"(?:_match(?:es)?|_post_?edit(?:ing)?|s)$")
_RATE_COLUMN = re.compile(r"(?<![a-z])(?:rate|weight|price)s?(?![a-z])")
# The cent sign is not removed, so a price in cents, which has another scale, is refused.
_CURRENCY = regex.compile(r"[\p{Sc}--¢]|(?<![A-Z])[A-Z]{3}(?![A-Z])|kr\.?|zł|Kč|\s", regex.VERSION1)
_MIN_YEAR = 1900


def _parse_band(name: str) -> str:
    text = _BAND_SUFFIX.sub("", normalize_column_name(name.replace("–", "-").replace("%", " ")))
    return _BAND_ALIASES.get(text.removeprefix("fuzzy_"), text)


def _parse_rate(value: str) -> float:
    text = _CURRENCY.sub("", unicodedata.normalize("NFKC", value))
    rate = cells.parse_number(text.removesuffix("%") or value, "the rate", may_be_large=True)
    if rate is None or rate < 0:
        raise ValueError("the rate is empty or negative; give a price or a weight for a word")
    return rate / 100 if text.endswith("%") else rate


def _is_rate(cell: str) -> bool:
    """Return whether `cell` holds a rate. The year in a title such as `Rates, 2027` is not one."""
    with suppress(ValueError):
        return _parse_rate(cell) < _MIN_YEAR
    return False


def _iter_mapping_entries(path: Path, encoding: str | None) -> Iterator[tuple[int, str, str]]:
    """Yield (line number, band, rate) from YAML or JSON. It reads nodes, as they keep their line numbers."""
    try:
        top = yaml.compose(
            "".join(iter_lines(path, encoding)).replace("\t", " ").replace("\u00a0", " "), yaml.SafeLoader
        )
    except (yaml.YAMLError, RecursionError) as error:
        line = mark.line + 1 if (mark := getattr(error, "problem_mark", None)) else 1
        problem = getattr(error, "problem", "unreadable")
        raise InputError(
            f"{path}, line {line}: not YAML or JSON ({problem}); write a line a band, as in `full: 0.08`"
        ) from error
    if top is None:
        return
    if not isinstance(top, yaml.MappingNode) or not all(
        isinstance(node, yaml.ScalarNode) for pair in top.value for node in pair
    ):
        raise InputError(f"{path}: rates are one number for each band; write them as in `full: 0.08`")
    yield from ((key.start_mark.line + 1, key.value, value.value) for key, value in top.value)


def _count_known_cells(line: Sequence[str]) -> int:
    """Count 1 for a band and 1 for a rate in `line`. This detects the separator of a table with no header."""
    return any(_parse_band(cell) in (*_BANDS, "band") for cell in line) + any(
        _is_rate(cell) or bool(_RATE_COLUMN.search(cell.lower())) for cell in line[1:]
    )


def _find_columns(header: list[str], first_line: list[str], location: str) -> tuple[int, int]:
    """Return the indices of the band and rate columns, from `header` or else from the values in `first_line`."""
    names, filled = list(map(normalize_column_name, header)), [index for index, cell in enumerate(first_line) if cell]
    known = [index for index in filled if _parse_band(first_line[index]) in _BANDS]
    textual = [index for index in known if not _is_rate(first_line[index])]  # 100% is both a band and a weight
    if len(textual) > 1:
        raise InputError(f"{location}: several bands on one line; give a line for each band, as in `full,0.08`")
    band = names.index("band") if "band" in names else (textual or known or filled)[0]
    named = [index for index, name in enumerate(names) if index != band and _RATE_COLUMN.search(name)]
    numbers = [index for index in filled if index != band and _is_rate(first_line[index])]
    candidates = [names.index("rate")] if "rate" in names else named or numbers or [band + 1]
    if len(candidates) > 1:
        raise InputError(
            f"{location}: {len(candidates)} columns could hold the rate; add a header that names one `rate`"
        )
    return band, candidates[0]


def _iter_sheet_entries(lines: Lines, path: Path) -> Iterator[tuple[int, str, str]]:
    """Yield (line number, band, rate) from the first line with a band or a number. A header may precede it."""
    top = list(islice(lines, MAX_HEADER_LINES))
    has_rate = (any(_parse_band(cell) in _BANDS or _is_rate(cell) for cell in line) for _, line in top)
    start = next((index for index, is_rate in enumerate(has_rate) if is_rate), len(top))
    header = next((line for _, line in reversed(top[:start]) if len(line) > 1), [])
    if titles := start - bool(header):
        log.info("%s: passed over %s with no rate", path, format_count(titles, "line"))
    if start == len(top):
        return
    band, rate = _find_columns(header, top[start][1], f"{path}, line {top[start][0]}")
    width = max(len(header), band + 1, rate + 1)
    for line_number, line in chain(top[start:], lines):
        if any(map(_is_rate, line[width:])):  # such as a decimal comma in a comma-separated file
            raise build_ragged_row_error(path, line_number, len(line), width)
        padded = line + [""] * width
        yield line_number, padded[band], padded[rate]


def _iter_entries(path: Path, encoding: str | None) -> Iterator[tuple[int, str, str]]:
    """Yield the line number, band and rate of each entry in `path`, unparsed."""
    is_mapping = get_extension(path) in (".yaml", ".yml", ".json")
    if not (is_mapping or FORMATS.get(get_extension(path)) in ("delimited", "submission", "xlsx")):
        raise InputError(f"{path}: rates are read from .yaml, .json, .csv, .tsv or .xlsx; save them as one of these")
    with convert_read_errors(path):
        check_size(path, _MAX_MEBIBYTES, "rates", "give one line a band")
        if is_mapping:
            yield from _iter_mapping_entries(path, encoding)
        else:
            for lines in read_sheets(path, ReadOptions(encoding=encoding), _count_known_cells):
                yield from _iter_sheet_entries(lines, path)


def read_rates(path: Path, encoding: str | None = None) -> dict[str, float]:
    """Return the rate of each band in `path`. `fuzzy` applies to the fuzzy bands that the file does not name."""
    rates: dict[str, float] = {}
    for line_number, name, value in _iter_entries(path, encoding):
        try:
            if (band := _parse_band(name)) not in _BANDS:
                raise build_unknown_name_error("band", name[:40], _BANDS)
            if band in rates:
                raise ValueError(f"{band} has two rates; remove one")
            rates[band] = _parse_rate(value)
        except ValueError as error:
            raise InputError(f"{path}, line {line_number}: {error}") from error
    if not rates:
        raise InputError(f"{path} holds no rate; give a line for each band, as in `full,0.08`")
    fuzzy = dict.fromkeys(_FUZZY, rates.pop("fuzzy")) if "fuzzy" in rates else {}
    return fuzzy | rates
