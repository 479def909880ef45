"""Reading the annotation of major errors in labelled rows: `bad`, `spans` and `src_spans`."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

lazy from datasets import Dataset

from qe_data.io.columns import ReadOptions, Row, normalize_column_name
from qe_data.io.formats.resources.pairing import group_inputs
from qe_data.io.rows import Input, iter_rows
from qe_data.runtime.errors import InputError
lazy from qe_data.io.reading import build_dataset
lazy from qe_models.evaluation.annotations import is_empty, parse_boolean, parse_categorised_spans

BAD = "bad"  # the column, and the kind of a label that is taken from it
SPAN_COLUMNS = {"src_spans": "src", "spans": "mt"}


def _parse_annotation(row: Row, with_spans: bool) -> Row:
    """Return `row` with `bad` as a boolean and, `with_spans`, its spans as JSON. Empty values are left out."""
    parsed = {}
    for name, value in row.items():
        if (column := normalize_column_name(name)) != BAD and column not in SPAN_COLUMNS:
            parsed[name] = value
        elif column == BAD and not is_empty(value):
            parsed[BAD] = parse_boolean(value, BAD)
        elif with_spans and not is_empty(value):
            parsed[column] = json.dumps(parse_categorised_spans(value, column, len(row[SPAN_COLUMNS[column]])))
    return parsed


def _iter_annotated_rows(
    name: Input, required_columns: Sequence[str], options: ReadOptions | None, with_spans: bool
) -> Iterator[Row]:
    for row_number, row in enumerate(iter_rows(name, required_columns, options), 1):
        try:
            yield _parse_annotation(row, with_spans)
        except ValueError as error:
            raise InputError(f"{name}, row {row_number}: {error}") from error


def _iter_rows_labelled_bad(name: Input, options: ReadOptions | None, with_spans: bool) -> Iterator[Row]:
    """Yield the rows of `name` with `bad` as their label."""
    for row_number, row in enumerate(_iter_annotated_rows(name, ("src", "mt"), options, with_spans), 1):
        if BAD not in row:
            raise InputError(
                f"{name}, row {row_number}: no value for '{BAD}'; write true for a major error, else false"
            )
        yield row | {"label": float(row[BAD]), "label_kind": BAD}


def read_rows_labelled_bad(inputs: Sequence[Input], options: ReadOptions | None) -> Dataset:
    """Return the rows of `inputs`, with `bad` in place of any other label."""
    names = group_inputs(inputs, options)
    return build_dataset(row for name in names for row in _iter_rows_labelled_bad(name, options, False))


def read_labelled_rows(name: Input, options: ReadOptions, cache_directory: Path, with_spans: bool = False) -> Dataset:
    """Return the rows of `name` with their annotation parsed. In a file with no label column, `bad` is the label."""
    try:
        return build_dataset(_iter_annotated_rows(name, ("src", "mt", "label"), options, with_spans), cache_directory)
    except InputError:
        first_row = next(iter_rows(name, ("src", "mt"), options))
        if "label" in first_row or BAD not in map(normalize_column_name, first_row):
            raise
    return build_dataset(_iter_rows_labelled_bad(name, options, with_spans), cache_directory)
