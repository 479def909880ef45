"""Writing a stream of rows to a file from which any process can read a range of them.

Values are pickled, because Arrow would change those of a column with mixed types. Only the run that wrote a spool
reads it.
"""

import pickle
from collections.abc import Iterable
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import Any

import xxhash

from qe_data.io.chunks import CHUNK_ROWS, Chunk, ChunkedColumn, build_constant_chunks
from qe_data.io.columns import Row
from qe_data.io.tables import RowTable


def _read_chunk(path: Path, offset: int) -> list[Any]:
    with path.open("rb") as file:
        file.seek(offset)
        return pickle.load(file)


def write_spool(rows: Iterable[Row], path: Path) -> tuple[RowTable, str]:
    """Write `rows` to `path`, and return their table and a hash of their content. A missing value becomes None."""
    chunks_by_name: dict[str, list[Chunk]] = {}
    digest, row_count = xxhash.xxh3_128(), 0
    with path.open("wb") as file:
        for batch in batched(rows, CHUNK_ROWS, strict=False):
            for name in dict.fromkeys(chain(chunks_by_name, *batch)):
                if name not in chunks_by_name:
                    chunks_by_name[name] = build_constant_chunks(None, row_count)
                chunks_by_name[name].append(Chunk(partial(_read_chunk, path, file.tell()), len(batch)))
                content = pickle.dumps([row.get(name) for row in batch])
                file.write(content)
                digest.update(repr(name).encode() + content)
            row_count += len(batch)
    columns = {name: ChunkedColumn(chunks) for name, chunks in chunks_by_name.items()}
    return RowTable.from_columns(columns, row_count), digest.hexdigest()
