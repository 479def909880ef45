"""The labelled rows that a model keeps for `qe update`. They hold users' text, and are never published."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
lazy from datasets import Dataset

from qe_data.io.columns import Row
from qe_data.labels.splits import compute_origin_keys
from qe_data.memory.entries import OTHER_DOCUMENTS
from qe_data.memory.memory import Memory
from qe_data.storage.checksums import DamagedFileError
from qe_models.artifacts.metadata import LABELLED, LABELLED_ROWS, MEMORY, REMEDY, SEEN_ROWS, TAKEN_SEGMENTS

COLUMNS = (
    "src",
    "mt",
    "label",
    "ref",
    "lp",
    "doc",
    OTHER_DOCUMENTS,
    "word_tags",
    "bad",
    "label_kind",
    "label_origin",
)


def save_labelled_rows(rows: Dataset, directory: Path) -> None:
    """Store the `COLUMNS` of `rows` in the model `directory`."""
    (directory / LABELLED).mkdir(exist_ok=True)
    table = rows.select_columns([name for name in COLUMNS if name in rows.column_names]).with_format("arrow")[:]
    pq.write_table(table, directory / LABELLED_ROWS)


def load_labelled_rows(directory: Path) -> list[Row]:
    """Return the rows stored in the model `directory`; none if it keeps none."""
    if not (path := directory / LABELLED_ROWS).is_file():
        return []
    content = path.read_bytes()
    try:
        return pq.read_table(pa.BufferReader(content)).to_pylist()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DamagedFileError(path, "it is not valid Parquet", REMEDY) from error


def save_segment_hashes(hashes: np.ndarray, directory: Path) -> None:
    """Store `hashes`, as `load_segment_hashes` returns them."""
    (directory / LABELLED).mkdir(exist_ok=True)
    np.save(directory / TAKEN_SEGMENTS, hashes)


def load_segment_hashes(directory: Path) -> np.ndarray:
    """Return the document id and text hash of each delivered segment that updates have added, [segments, 2]."""
    path = directory / TAKEN_SEGMENTS
    return np.load(path) if path.is_file() else np.empty((0, 2), np.uint64)


def _get_keys(rows: Dataset) -> np.ndarray:
    return compute_origin_keys(rows).astype(np.uint32)


def load_seen_keys(directory: Path) -> np.ndarray:
    """Return the hashes of the model in `directory`. Format 1 stores none, so all sources of its memory count."""
    if (directory / SEEN_ROWS).is_file():
        return np.load(directory / SEEN_ROWS)
    pairs = Memory.open(directory / MEMORY).pairs.values() if (directory / MEMORY).is_dir() else ()
    return np.concatenate(
        [np.empty(0, np.uint32), *(pair_index.entries.sources.astype(np.uint32) for pair_index in pairs)]
    )


def save_seen_keys(directory: Path, parts: list[Dataset], earlier_model: Path | None) -> None:
    """Store the hashes of the sources in `parts`, and those of `earlier_model`, which training started from."""
    keys = [*map(_get_keys, parts), *([load_seen_keys(earlier_model)] if earlier_model else [])]
    np.save(directory / SEEN_ROWS, np.unique(np.concatenate(keys)))


def are_seen(rows: Dataset, directory: Path) -> np.ndarray:
    """Return, for each of `rows`, whether the model in `directory` was trained on its source."""
    return np.isin(_get_keys(rows), load_seen_keys(directory))
