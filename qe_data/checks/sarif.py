"""Findings as a SARIF 2.1.0 log, which code-scanning services show on the lines of a pull request."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote
lazy from importlib.metadata import version

from qe_data.checks.findings import Finding
from qe_data.io.columns import Row
from qe_data.storage.outputs import write_file_atomically

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {"critical": "error", "major": "error", "minor": "warning"}


class Location(NamedTuple):
    """The file of a row, and its line if the format has lines."""

    file_name: str
    line: int | None

    @classmethod
    def parse(cls, text: str) -> Location:
        """Parse a reader's `FILE:LINE`."""
        file_name, _, line = text.rpartition(":")
        return cls(file_name, int(line) or None) if file_name and line.isdecimal() else cls(text, None)


def _build_uri(file_name: str) -> str:
    """Return a URI relative to the working directory, which a service takes for the repository's root."""
    path = Path(file_name).resolve()
    if path.is_relative_to(working_directory := Path.cwd().resolve()):
        return quote(path.relative_to(working_directory).as_posix(), errors="surrogateescape")
    return path.as_uri()


def _build_result(finding: Finding, row: Row, uri: str, line: int | None) -> dict[str, Any]:
    region = {"region": {"startLine": line}} if line else {}
    location: dict[str, Any] = {"physicalLocation": {"artifactLocation": {"uri": uri}, **region}}
    if row.get("key") is not None:
        location["logicalLocations"] = [{"name": str(row["key"]), "kind": "resource"}]
    properties = {"severity": finding.severity, "span": finding.span, "expected": finding.expected}
    return {
        "ruleId": finding.kind,
        "level": _LEVELS[finding.severity or "major"],
        "message": {"text": finding.message.replace("](", "\\](")},  # quoted text must not become a link
        "locations": [location],
        "partialFingerprints": {"precedentFinding/v1": finding.compute_fingerprint(row)},
        "properties": {name: value for name, value in properties.items() if value is not None},
    }


def write_sarif(path: Path, rows: Sequence[Row], results: Sequence[Row], locations: Sequence[Location]) -> None:
    """Write the findings in the `results` of `rows`, which were read from `locations`, to `path`."""
    uris = {file_name: _build_uri(file_name) for file_name in {location.file_name for location in locations}}
    sarif_results = [
        _build_result(Finding.from_record(record), row, uris[file_name], line)
        for row, result, (file_name, line) in zip(rows, results, locations, strict=True)
        for record in result["qe_findings"]
    ]
    rules = [
        {"id": kind, "shortDescription": {"text": f"Translation check: {kind.replace('_', ' ')}"}}
        for kind in sorted({result["ruleId"] for result in sarif_results})
    ]
    driver = {"name": "Precedent", "version": version("precedent-qe"), "rules": rules}
    log = {"$schema": _SCHEMA, "version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": sarif_results}]}
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(log, indent=1) + "\n", encoding="utf-8")
