"""The public sets of errors of meaning: reading them, and partitioning them by source."""

import gzip
import json
import zlib
from pathlib import Path


def read_jsonl(path: Path) -> list[dict]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def get_partition(row: dict, parts: int) -> int:
    """Return the partition of `row`, below `parts`. Rows with the same source share one."""
    return zlib.crc32(row["src"].encode()) % parts


def build_batch(rows: list[dict], column: str = "mt", lp: str = "en-de") -> dict[str, list[str]]:
    return {
        "src": [row["src"] for row in rows],
        "mt": [row[column] for row in rows],
        "lp": [row.get("lp", lp) for row in rows],
    }
