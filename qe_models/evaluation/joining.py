"""Reading gold annotations from a separate file, and joining them to result rows on their common key columns."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from qe_data.io.columns import ID_COLUMNS, LABEL_KINDS, ROW_NAMES, ReadOptions, Row, normalize_column_name
from qe_data.io.files import get_extension
from qe_data.io.formats import get_format, parallel
from qe_data.io.rows import iter_labels, iter_rows
from qe_data.runtime.errors import InputError
from qe_data.text.words import compute_source_key
from qe_models.evaluation.annotations import ANNOTATION_COLUMNS, BOOLEANS

_TEXT_COLUMNS = ("src", "mt")
type Key = tuple[str | int, ...]


def _read_gold_lines(path: Path, options: ReadOptions, bad_column: str) -> Iterable[Row]:
    """Read a file with no header and one label, binary label or sequence of word tags on each line."""
    lines = [row["value"].strip() for _, row in parallel.read_parallel_files({"value": path}, options)]
    tokens = {token.lower() for line in lines for token in line.split()}
    if tokens and tokens <= {"ok", "bad"} and any(len(line.split()) > 1 for line in lines):
        return [{"tags": line} for line in lines]
    if tokens <= BOOLEANS.keys() and any(map(str.isalpha, tokens)):
        return [{bad_column: line} for line in lines]
    return iter_labels(path, options.encoding)


def read_gold(name: str, encoding: str | None, bad_column: str) -> Iterable[Row]:
    """Read `--labels`: a table or parallel files with labels or other gold annotations, or one annotation a line."""
    path, options = Path(name), ReadOptions(encoding=encoding)
    if not path.is_file():
        column_names: Iterable[str] = parallel.find_parallel_files(path, options)
    elif (file_format := get_format(path)) and get_extension(path) != ".txt":
        column_names = next(file_format.read(path, options), (0, {}))[1]
    else:
        return _read_gold_lines(path, options, bad_column)
    columns = set(map(normalize_column_name, column_names))
    if columns.isdisjoint((*ANNOTATION_COLUMNS, normalize_column_name(bad_column))):
        return iter_labels(name, encoding)
    if path.is_file() and file_format and columns.isdisjoint((*ROW_NAMES["src"], *LABEL_KINDS)):
        return (row for _, row in file_format.read(path, options))  # the row reader requires a text or a label
    return iter_rows(name, ("src",) if columns.intersection(ROW_NAMES["src"]) else (), options)


def _get_key_columns(row: Row) -> dict[str, Any]:
    return {
        normalize_column_name(name): value
        for name, value in row.items()
        if normalize_column_name(name) in (*_TEXT_COLUMNS, *ID_COLUMNS)
    }


def _normalize_key_value(column: str, value: Any) -> str | int:
    text = str(value or 0).strip()
    return compute_source_key(text) if column in _TEXT_COLUMNS else text.removesuffix(".0")


def _build_keys(rows: list[Row], columns: list[str], by_pair: bool) -> list[Key]:
    """Return each row's key. A missing `sid` is the row's index within its language pair, as in WMT's files."""
    row_counts: Counter[str] = Counter()
    keys = []
    for row in rows:
        pair = (row.get("lp") or "") if by_pair else ""
        values = {"sid": row_counts[pair]} | _get_key_columns(row)
        keys.append((pair, *(_normalize_key_value(column, values.get(column)) for column in columns)))
        row_counts[pair] += 1
    return keys


def _get_annotations(gold_row: Row, bad_column: str) -> Row:
    copied = (*ANNOTATION_COLUMNS, normalize_column_name(bad_column))
    annotations = {
        normalize_column_name(name): value for name, value in gold_row.items() if normalize_column_name(name) in copied
    }
    return annotations | {name: gold_row.get(name) for name in ("label", "hallucination")}


def join_labels(rows: Iterable[Row], gold: Iterable[Row], gold_name: str, bad_column: str = "bad") -> Iterator[Row]:
    """Yield `rows` with the annotations of `gold`. They are joined by position only if one file has no key column."""
    rows, gold = list(rows), list(gold)
    row_columns, gold_columns = _get_key_columns(rows[0]).keys(), _get_key_columns(gold[0]).keys()
    if not (columns := sorted(row_columns & gold_columns)) and row_columns - {"sid"} and gold_columns - {"sid"}:
        raise InputError(
            f"{gold_name} identifies its rows by {', '.join(gold_columns)}, which the scored file lacks; "
            "give both a shared id or src"
        )
    by_pair = len({row.get("lp") for row in gold}) > 1 and (columns in ([], ["sid"]) or bool(rows[0].get("lp")))
    keys, gold_keys = (_build_keys(part, columns or ["sid"], by_pair) for part in (rows, gold))
    unused_gold: dict[Key, deque[Row]] = defaultdict(deque)
    for key, gold_row in zip(gold_keys, gold, strict=True):
        unused_gold[key].append(gold_row)
    is_same_order = keys == gold_keys
    first_seen: dict[Key, tuple[Any, Row]] = {}
    for row_number, (key, row) in enumerate(zip(keys, rows, strict=True), 1):
        if by_pair and not row.get("lp"):
            raise InputError(f"{gold_name} has several language pairs; name the scored file's, as in en-gu=FILE")
        if not unused_gold[key]:
            raise InputError(
                f"{gold_name} has no label for row {row_number}, by its {' and '.join(columns) or 'position'}; "
                "give the labels of the same test set"
            )
        gold_row = unused_gold[key].popleft()
        annotations = _get_annotations(gold_row, bad_column)
        first_mt, first_annotations = first_seen.setdefault(key, (row.get("mt"), annotations))
        if not is_same_order and first_mt != row.get("mt") and first_annotations != annotations:
            raise InputError(
                f"{gold_name} has several labels that could belong to row {row_number}; give both files an id column"
            )
        context = {name: gold_row[name] for name in (*_TEXT_COLUMNS, "lp") if name in gold_row and not row.get(name)}
        if gold_row.get("label_kind") or "label_kind" in row:
            context["label_kind"] = gold_row.get("label_kind")
        yield row | context | annotations
    scored_pairs = {pair for pair, *_ in keys}
    if unused_count := sum(len(unused) for (pair, *_), unused in unused_gold.items() if pair in scored_pairs):
        raise InputError(
            f"{gold_name} has {len(rows) + unused_count} labels for {len(rows)} scores; score the whole test set"
        )
