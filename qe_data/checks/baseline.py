"""A baseline: the fingerprints of findings that a team has dismissed. It holds keys and file names, but no text."""

import json
import os
from collections.abc import Container, Iterable
from pathlib import Path
from typing import TypedDict

from qe_data.checks.findings import Finding
from qe_data.io.columns import Row
from qe_data.runtime.errors import InputError
from qe_data.storage.outputs import write_file_atomically

_FORMAT_KEY, _FORMAT_VERSION = "precedent_baseline", 1


class BaselineEntry(TypedDict):
    file: str  # relative to the baseline's directory
    key: str | None
    kind: str
    fingerprint: str


def read_baseline(path: Path) -> list[BaselineEntry]:
    """Return the entries at `path`. Raises `InputError` if it is missing or is not a baseline."""
    if not path.is_file():
        raise InputError(f"{path}: no such baseline; create it with --update_baseline")
    try:
        content = json.loads(path.read_bytes())
        if content[_FORMAT_KEY] > _FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer release; upgrade Precedent")
        return [
            BaselineEntry(
                file=str(entry["file"]),
                key=entry["key"] and str(entry["key"]),
                kind=str(entry["kind"]),
                fingerprint=str(entry["fingerprint"]),
            )
            for entry in content["findings"]
        ]
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(
            f"{path} is not a valid baseline; resolve any merge conflict in it, or name another file"
        ) from error


def update_baseline(path: Path, rows: Iterable[Row], results: Iterable[Row], file_names: Iterable[str]) -> int:
    """Record the findings in `results` at `path`, and return their number.

    The entries of the files that were checked are replaced, and those of other files stay.

    Args:
        path: The baseline, which need not exist.
        rows: The rows that were checked.
        results: The result of each row.
        file_names: The file that each row came from.
    """
    file_names = list(file_names)
    relative_names = {name: _make_relative(name, path.parent) for name in set(file_names)}
    new_entries = [
        BaselineEntry(
            file=relative_names[file_name],
            key=None if row.get("key") is None else str(row["key"]),
            kind=record["kind"],
            fingerprint=Finding.from_record(record).compute_fingerprint(row),
        )
        for row, result, file_name in zip(rows, results, file_names, strict=True)
        for record in result["qe_findings"]
    ]
    checked_files = set(relative_names.values())
    kept_entries = (
        [entry for entry in read_baseline(path) if entry["file"] not in checked_files] if path.exists() else []
    )
    # One sorted line for each finding keeps diffs small, and lets git merge two updates.
    lines = sorted({json.dumps(entry) for entry in (*kept_entries, *new_entries)})
    with write_file_atomically(path) as temporary_path:
        content = f'{{"{_FORMAT_KEY}": {_FORMAT_VERSION}, "findings": [\n' + ",\n".join(lines) + "\n]}\n"
        temporary_path.write_text(content, encoding="utf-8", newline="\n")
    return len(new_entries)


def _make_relative(file_name: str, directory: Path) -> str:
    try:
        return Path(os.path.relpath(file_name, directory)).as_posix()
    except ValueError:  # on another drive
        return file_name


def dismiss_findings(row: Row, result: Row, fingerprints: Container[str]) -> Row:
    """Return the `result` of `row` without the findings that have one of `fingerprints`, and without their flags."""
    records = [
        record
        for record in result["qe_findings"]
        if Finding.from_record(record).compute_fingerprint(row) not in fingerprints
    ]
    flagged_kinds = {record["kind"] for record in records if record["severity"] != "minor"}
    return result | {"qe_findings": records, "qe_flags": [flag for flag in result["qe_flags"] if flag in flagged_kinds]}
