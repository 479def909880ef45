"""LibreOffice's help as a memory, and a dev and a test set of human translations whose sources it lacks."""

from pathlib import Path

import pyarrow as pa

from qe_data import Memory, iter_rows
from qe_data.io.columns import Row
from qe_data.text.words import compute_source_key


def split_libreoffice(data: Path, language: str) -> tuple[Memory, dict[str, list[Row]]]:
    rows = list(iter_rows(f"en-{language}={data}/libreoffice-help/en-{language}.tsv.gz", ("src", "tgt")))
    parts = [compute_source_key(row["src"]) % 20 for row in rows]
    held_out = {
        name: [row for row, part in zip(rows, parts, strict=True) if part == index]
        for index, name in enumerate(("dev", "test"))
    }
    return Memory.build(
        pa.Table.from_pylist([row for row, part in zip(rows, parts, strict=True) if part > 1])
    ), held_out
