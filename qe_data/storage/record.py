"""The record: a hidden SQLite file with hashes of what Precedent wrote or accepted in a directory. It holds no text."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
lazy import sqlite3

from qe_data.runtime.errors import InputError

RECORD_NAME = ".precedent-record"
_LOCK_TIMEOUT_SECONDS = 60
_SCHEMA = """
CREATE TABLE IF NOT EXISTS outputs (
    name BLOB PRIMARY KEY,  -- the file's path, relative to the record's directory
    checksum TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS machine_text (
    pair_hash INTEGER,  -- of the source and the translation
    output_hash INTEGER,  -- of the output's path, so that a rerun can revise its own decisions
    origin TEXT,
    was_in_memory INTEGER NOT NULL,
    PRIMARY KEY (pair_hash, output_hash, origin)
) WITHOUT ROWID;
"""


def is_record_file(path: Path) -> bool:
    """Return whether `path` is a record, or the journal that SQLite keeps beside one."""
    return path.name.startswith(RECORD_NAME)


@contextmanager
def open_record(directory: Path, *, create: bool = False) -> Iterator[sqlite3.Connection]:
    """Yield a transaction on the record in `directory`. Without `create`, the record must exist.

    Raises:
        InputError: If the record is damaged or cannot be written.
    """
    path = directory / RECORD_NAME
    try:
        with closing(sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS)) as connection:
            if create or not path.stat().st_size:
                connection.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")
            with connection:
                yield connection
    except sqlite3.OperationalError as error:
        raise InputError(f"cannot use {path} ({error}); free some space, or check its permissions") from error
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{path} is damaged ({error}); restore it from a copy, or delete it and give the scored jobs with --mt"
        ) from error
