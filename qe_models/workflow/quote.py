"""A scored job's segments and source words by band, for each file and in all, weighted by rates."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from qe_data.io.columns import Row
from qe_data.runtime.errors import InputError
from qe_data.text.words import count_words
from qe_models.evaluation import tables
from qe_models.workflow import workload
from qe_models.workflow.rates import DEFAULT_RATES

LIGHT_EDIT_RATE = 0.3
_ALL_FILES = "all files"
_BAND_BY_MATCH_BAND = {"exact": "exact", "95-99%": "fuzzy_95", "85-94%": "fuzzy_85", "75-84%": "fuzzy_75"}


def get_light_limit(rows: Sequence[Row], override: float | None, name: str) -> float:
    """Return the worst score of a light post-edit: `override`, or the default for edit rates."""
    if override is None and not workload.is_edit_rate(rows):
        raise InputError(f"{name}: its scores are not edit rates; give the worst score of a light edit with --light")
    return LIGHT_EDIT_RATE if override is None else override


def assign_bands(rows: Sequence[Row], light: float, higher_is_better: bool) -> list[str]:
    """Return each row's band. A flagged row is never light, as it has an error or an unreliable score."""
    seen_sources, row_bands, sign = set(), [], -1 if higher_is_better else 1
    for row, status in zip(rows, workload.get_review_statuses(rows), strict=True):
        source = row.get("lp"), " ".join(row["src"].split())
        score = row.get("qe_score")
        conditions = {
            "done": status == "settled",
            "accepted": status == "accepted",
            "repetition": source in seen_sources,
            _BAND_BY_MATCH_BAND.get(workload.get_match_band(row) or ""): True,
            "untranslated": status == "untranslated",
            # A CAT file keeps three decimals, and must be quoted as a table is.
            "light": score is not None and sign * round(score, 3) <= sign * light and not row.get("qe_flags"),
            "full": True,
        }
        row_bands.append(next(band for band, is_met in conditions.items() if band and is_met))
        seen_sources.add(source)
    return row_bands


def _compute_totals(segments: Counter[str], words: Counter[str], rates: Mapping[str, float]) -> dict[str, Any]:
    by_band = {
        band: {"segments": segments[band], "words": words[band], "weighted": round(words[band] * rates.get(band, 0), 6)}
        for band in DEFAULT_RATES
    }
    weighted = round(sum(totals["weighted"] for totals in by_band.values()), 6)
    return {"segments": segments.total(), "words": words.total(), "weighted": weighted, "bands": by_band}


def compute_quote(
    rows: Sequence[Row], row_bands: Sequence[str], rates: Mapping[str, float], name: str
) -> dict[str, Any]:
    """Return the totals of `rows` by band and file. `name` is the file of rows that have no `file` column."""
    rates = {"done": 0.0, **rates}
    if missing := [band for band in DEFAULT_RATES if band in row_bands and band not in rates]:
        raise InputError(f"the rates have none for {', '.join(missing)}, which this job has; add a line for each")
    segments: dict[str, Counter[str]] = defaultdict(Counter)
    words: dict[str, Counter[str]] = defaultdict(Counter)
    for row, band in zip(rows, row_bands, strict=True):
        segments[file := str(row.get("file") or name)][band] += 1
        words[file][band] += count_words(row["src"])
    total = _compute_totals(sum(segments.values(), Counter()), sum(words.values(), Counter()), rates)
    files = {file: _compute_totals(segments[file], words[file], rates) for file in segments}
    return {**total, "rates": {band: rates.get(band) for band in DEFAULT_RATES}, "files": files}


def build_table_rows(quote: Mapping[str, Any]) -> list[Row]:
    """Return a row for each non-empty band and for the total: by file if there are several, then for all files."""
    rows = []
    for file, part in [*(quote["files"].items() if len(quote["files"]) > 1 else ()), (_ALL_FILES, quote)]:
        for band, totals in {**part["bands"], "total": part}.items():
            counts = {"segments": totals["segments"], "words": totals["words"]}
            row = {
                "file": file,
                "band": band,
                **counts,
                "rate": quote["rates"].get(band),
                "weighted": totals["weighted"],
            }
            rows += [row] if totals["segments"] else []
    return rows


def format_quote(quote: Mapping[str, Any]) -> str:
    lines = [
        [
            row["file"],
            row["band"],
            f"{row['segments']:,}",
            f"{row['words']:,}",
            "" if row["rate"] is None else f"{row['rate']:g}",
            f"{row['weighted']:,.2f}",
        ]
        for row in build_table_rows(quote)
    ]
    return tables.format_table(["file", "band", "segments", "words", "rate", "weighted"], lines)
