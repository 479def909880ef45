"""The record of translations that Precedent accepted, suggested or selected, as hashes of source and translation.

It identifies machine text that comes back without its comments or ids, so that it does not become a label or a memory
entry. A command writes it beside its output and into its model's directory. Readers search near their inputs.
"""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

import xxhash

from qe_data.io.columns import Row
from qe_data.io.rows import Input, split_pair
from qe_data.io.states import is_settled
from qe_data.runtime.errors import InputError
from qe_data.storage.record import RECORD_NAME, open_record
from qe_data.text.words import compute_source_key

Origin = Literal["accepted", "suggested", "selected"]
TextPair = tuple[str, str]  # source and translation
RECORD_DIRECTORY_VARIABLE = "QE_RECORD_DIR"  # names one more directory that every command records in and searches
_INSERT = "INSERT OR IGNORE INTO machine_text VALUES (?, ?, ?, ?)"
_UNTICKED = ("", "0", "false", "no", "n")


class PairContainer(Protocol):
    """What this module needs of a `Memory`, whose reader imports it."""

    def contains_pairs(self, pairs: Sequence[TextPair]) -> list[bool]: ...


def _hash_bytes(content: bytes, seed: int = 0) -> int:
    return xxhash.xxh3_64_intdigest(content, seed) >> 1  # SQLite's integers are signed


def hash_pair(source: str, translation: str) -> int:
    """Return a hash that ignores the source's case, and the kinds of space and apostrophe on both sides."""
    normalised = " ".join(unicodedata.normalize("NFC", translation).replace("’", "'").split())
    return _hash_bytes(normalised.encode(), compute_source_key(source))


def is_accepted(row: Row) -> bool:
    """Return whether `qe_accept` is true in `row`, as a boolean or as a table's text."""
    return str(row.get("qe_accept")).lower() == "true"


def is_ticked_as_reviewed(row: Row) -> bool:
    """Return whether `row` has a tick under `reviewed`, as in an audit sample."""
    return str(row.get("reviewed") or "").strip().lower() not in _UNTICKED


def _get_shared_directories() -> list[Path]:
    return [Path(name)] if (name := os.environ.get(RECORD_DIRECTORY_VARIABLE)) else []


def record_machine_text(
    pairs: Sequence[TextPair],
    origin: Origin,
    output: Path | None,
    model_directory: Path | None = None,
    memory: PairContainer | None = None,
    withdrawn_pairs: Iterable[TextPair] = (),
) -> None:
    """Record `pairs` as machine text.

    Args:
        pairs: The sources and translations.
        origin: What Precedent did with them.
        output: The file or directory that holds them; the record is in its parent. None for a service.
        model_directory: The user's model, which gets a copy unless it is read-only.
        memory: The memory in use. Pairs that it holds already are people's text too, and may stay in memories.
        withdrawn_pairs: Pairs that an earlier run into `output` may have recorded, and that this run leaves for review.
    """
    output_hash = _hash_bytes(os.fsencode(output.resolve())) if output else 0
    in_memory = memory.contains_pairs(pairs) if memory else [False] * len(pairs)
    inserted = [
        (hash_pair(*pair), output_hash, origin, was_in_memory)
        for pair, was_in_memory in zip(pairs, in_memory, strict=True)
    ]
    deleted = [(hash_pair(*pair), output_hash, origin) for pair in withdrawn_pairs] if output else []

    def update_record(directory: Path) -> None:
        if inserted or (deleted and (directory / RECORD_NAME).is_file()):
            directory.mkdir(parents=True, exist_ok=True)
            with open_record(directory, create=True) as record:
                record.executemany("DELETE FROM machine_text WHERE pair_hash=? AND output_hash=? AND origin=?", deleted)
                record.executemany(_INSERT, inserted)

    for directory in (*([output.resolve().parent] if output else []), *_get_shared_directories()):
        update_record(directory)
    if model_directory and model_directory.stat().st_mode & 0o200 and os.access(model_directory, os.W_OK):
        update_record(model_directory)


def record_accepted(
    rows: Iterable[Row], output: Path | None, model_directory: Path | None = None, memory: PairContainer | None = None
) -> None:
    """Record the accepted translations among the scored `rows`. The other arguments are `record_machine_text`'s.

    A translation that a person has confirmed, or that equals its `ref`, is not machine text. But where every segment
    is confirmed, the engine has set that state.
    """
    accepted_pairs: list[TextPair] = []
    settled_pairs: list[TextPair] = []
    withdrawn_pairs: list[TextPair] = []
    has_open_rows = False
    for row in rows:
        pair, is_open = (row["src"], row["mt"]), not is_settled(row)
        has_open_rows |= is_open and row.get("segment_status") != "untranslated"
        if is_accepted(row):
            if not (row.get("ref") and hash_pair(*pair) == hash_pair(row["src"], row["ref"])):
                (accepted_pairs if is_open else settled_pairs).append(pair)
        elif is_open and row.get("qe_accept") is not None and not row.get("segment_marked"):
            withdrawn_pairs.append(pair)
    pairs = accepted_pairs if has_open_rows else settled_pairs
    record_machine_text(pairs, "accepted", output, model_directory, memory, withdrawn_pairs)


def copy_machine_text(source_directory: Path, target_directory: Path) -> None:
    """Add the machine text recorded in `source_directory` to the record in `target_directory`."""
    if (source_directory / RECORD_NAME).is_file():
        with open_record(source_directory) as record:
            rows = record.execute("SELECT * FROM machine_text").fetchall()
        with open_record(target_directory, create=True) as record:
            record.executemany(_INSERT, rows)


def _find_record_directories(paths: Iterable[Path]) -> set[Path]:
    """Search each path's directory and the working directory, with their parents and their subdirectories."""
    paths = [path.resolve() for path in paths]
    directories = {Path.cwd(), *(path.parent for path in paths)}
    candidates = {*paths, *directories, *(directory.parent for directory in directories), *_get_shared_directories()}
    for directory in directories:
        with suppress(OSError), os.scandir(directory) as children:
            candidates.update(Path(child.path) for child in children if child.is_dir())
    return {directory for directory in candidates if os.access(directory / RECORD_NAME, os.R_OK)}


@dataclass
class MachineText:
    """The origins of recorded translations, by `hash_pair`."""

    origins: dict[int, Origin] = field(default_factory=dict)

    @classmethod
    def load(cls, inputs: Iterable[Input], *, for_memory: bool = False) -> MachineText:
        """Read the records in and near `inputs`. `for_memory` leaves out pairs that a memory held beforehand."""
        machine_text = cls()
        query = "SELECT pair_hash, origin FROM machine_text" + " WHERE NOT was_in_memory" * for_memory
        for directory in _find_record_directories(Path(split_pair(name)[1]) for name in inputs):
            try:
                with open_record(directory) as record:
                    rows = record.execute(query).fetchall()
            except FileNotFoundError as error:
                raise InputError(f"{directory} was replaced while in use; run the job again") from error
            for pair_hash, origin in rows:
                if machine_text.origins.get(pair_hash) != "accepted":
                    machine_text.origins[pair_hash] = origin
        return machine_text

    def add_accepted(self, scored_rows: Iterable[Row]) -> None:
        """Add the MT of those `scored_rows` that were accepted and have not been edited since."""
        for row in scored_rows:
            if is_accepted(row) and not row.get("segment_edited"):
                self.origins[hash_pair(row["src"], row["mt"])] = "accepted"

    def get_exclusion_reason(self, row: Row) -> str | None:
        """Return why the `tgt` of `row` is machine text that nobody has reviewed, or None if it is not.

        Accepted segments skip review, so their state proves nothing. Suggestions and selections are written as
        drafts, so a confirmed one has been reviewed.
        """
        if not (self.origins or "qe_accept" in row) or is_ticked_as_reviewed(row):
            return None
        pair_hash = hash_pair(row["src"], row["tgt"] or "")
        origin = self.origins.get(pair_hash)
        if is_accepted(row):
            if (is_edited := row.get("segment_edited")) is None:
                mt = row.get("mt") or row.get("mt_suggestion")
                is_edited = mt and hash_pair(row["src"], str(mt)) != pair_hash
            origin = origin if is_edited else "accepted"
        if origin is None or (origin != "accepted" and row.get("segment_status") == "confirmed"):
            return None
        return f"{origin} and never reviewed"
