"""The HTML report on a scored or checked job."""

import base64
import hashlib
import html
import json
import secrets
import statistics
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from qe_data.io import notes
from qe_data.io.columns import ID_COLUMNS, Row, normalize_column_name
from qe_data.io.files import create_text
from qe_data.io.rows import split_pair
from qe_data.io.suggestions import ORIGIN, ORIGINAL_MT, SUGGESTION
from qe_data.io.tables import Rows, RowTable
from qe_data.runtime.errors import InputError
from qe_data.storage.outputs import write_file_atomically
from qe_models.evaluation.scores import SCORE_COLUMNS, ScoredRows, evaluate_scores, replace_nan_with_none
from qe_models.workflow import workload

MATCHES_SHOWN = 3


def check_report_path(path: Path) -> None:
    """Raise `InputError` unless `path` has the extension of an HTML file."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report is a web page; end the name in .html")


def _get_identifiers(row_number: int, row: Row, id_columns: Sequence[str]) -> dict[str, Any]:
    """Return `id`, the text that locates `row` in its file, and `idValues`, which a search may equal."""
    values = {name: str(row[name]) for name in id_columns if row.get(name) not in (None, "")}
    parts = [f"{name} {value}" for name, value in values.items()]
    if row.get("workbook_row"):
        parts.append(f"{row['workbook_sheet']}, row {row['workbook_row']}")
    fallback = f"line {row['position']}" if row.get("segment_status") and "position" in row else f"row {row_number}"
    return {"id": ", ".join(parts) or fallback, "idValues": list(values.values())}


def _get_results(row: Row, has_several_memories: bool) -> dict[str, Any]:
    match_keys = ("score", "src", "tgt", *(["memory"] if has_several_memories else []))
    matches = row.get("fm_all") or ([{key: row.get(f"fm_{key}") for key in match_keys}] if row.get("fm_src") else [])
    return {
        "score": None if row.get("qe_score") is None else round(row["qe_score"], 4),
        "error": round(row.get("qe_error") or 0, 3) or None,
        "lp": row.get("lp"),
        "label": row.get("label"),
        "flags": row.get("qe_flags"),
        "findings": row.get("qe_findings"),
        "spans": row.get("qe_spans"),
        "suggestion": row.get(SUGGESTION) or None,
        "suggestionOrigin": row.get(ORIGIN) or None,
        "originalMt": row.get(ORIGINAL_MT) or None,
        "srcCodes": json.loads(row.get("src_codes") or "[]"),
        "mtCodes": json.loads(row.get("mt_codes") or "[]"),
        "band": workload.get_match_band(row),
        "matches": [{key: match.get(key) for key in match_keys} for match in matches[:MATCHES_SHOWN]],
    }


def _iter_segments(rows: RowTable, default_file: str) -> Iterator[dict[str, Any]]:
    """Yield the page's record of each row, without its empty fields."""
    id_columns = [name for name in rows.column_names if normalize_column_name(name) in ID_COLUMNS]
    has_several_memories = len(set(rows.iter_column("fm_memory")) - {None, ""}) > 1
    statuses = workload.get_review_statuses(rows.select_columns(workload.REQUIRED_COLUMNS))
    for row_number, (row, status) in enumerate(zip(rows, statuses, strict=True), 1):
        segment = {"file": str(row.get("file") or default_file), "status": status, "src": row["src"], "mt": row["mt"]}
        segment |= _get_identifiers(row_number, row, id_columns) | _get_results(row, has_several_memories)
        yield {key: value for key, value in segment.items() if value not in (None, [])}


def _get_summary(rows: RowTable) -> str:
    """Return the summary that `qe score` stored in the job, or only the scale if `rows` have none or several."""
    if len(summaries := set(filter(None, rows.iter_column(notes.SUMMARY)))) == 1:
        return str(summaries.pop()).replace(notes.LINE_BREAK, "\n")
    return f"Scores: {scale}." if (scale := workload.get_first_value(rows, "qe_scale")) else ""


def write_report(
    rows: Rows, name: str, path: Path, higher_is_better: bool | None = None, accept: float | None = None
) -> None:
    """Write the report on the `rows` of the input `name` to `path`, one segment at a time.

    `accept` is the initial limit of the risk curve: the worst label that counts as good.
    """
    rows, file_name = RowTable(rows), Path(split_pair(name)[1]).resolve().name
    job_rows = rows.select_columns(["qe_limit", "qe_scale", "qe_higher_is_better", "label_kind", notes.SUMMARY])
    scored_rows = rows.select_columns([*SCORE_COLUMNS, "lp"])
    scored_rows = scored_rows.filter_rows(score is not None for score in rows.iter_column("qe_score"))
    labels = [label for label in scored_rows.iter_column("label") if label is not None]
    accept = workload.get_first_value(job_rows, "qe_limit") if accept is None else accept
    placeholder = secrets.token_hex()
    data = {
        "higherIsBetter": bool(scored_rows) and workload.is_higher_better(job_rows, name, higher_is_better),
        "headline": workload.format_headline(rows.select_columns(workload.REQUIRED_COLUMNS)),
        "summary": _get_summary(job_rows),
        "bands": ["exact", *workload.MATCH_BANDS.values()],
        "segments": [placeholder],
        "evaluation": replace_nan_with_none(evaluate_scores(ScoredRows.from_rows(scored_rows, name), resamples=0))
        if labels
        else None,
        "accept": round(statistics.median(labels), 2) if labels and accept is None else accept,
    }
    page = render_page("report.html", ["segment.js", "charts.js", "report.js"], f"{file_name}: quality report", data)
    page_start, page_end = page.split(_encode_data(placeholder))
    with write_file_atomically(path) as temporary_path, create_text(temporary_path) as file:
        file.write(page_start)
        for index, segment in enumerate(_iter_segments(rows, file_name)):
            file.write("," * bool(index) + _encode_data(segment))
        file.write(page_end)


def _encode_data(data: Any) -> str:
    """Return `data` as JSON with `<` escaped, so that no text can end the element that holds it."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _read_asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def render_page(body: str, scripts: Sequence[str], title: str, data: Any, may_fetch: bool = False) -> str:
    """Return a page with `data` as its scripts' `pageData`. With `may_fetch` they may call the page's server."""
    script = "\n".join(['"use strict";', *map(_read_asset, ("text.js", *scripts))])
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return Template(_read_asset("frame.html")).substitute(
        title=html.escape(title),
        style=_read_asset("style.css"),
        body=_read_asset(body),
        script=script,
        data=_encode_data(data),
        # The policy lets no script but the page's own run.
        policy=f"script-src 'sha256-{digest}'" + "; connect-src 'self'" * may_fetch,
    )
