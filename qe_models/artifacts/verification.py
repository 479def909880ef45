"""Detecting damage in a model's files: by checksum, or by structure for formats 1 and 2, which have none."""

import json
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from qe_data.storage.checksums import DamagedFileError, verify_checksums
from qe_data.storage.outputs import check_output_directory
from qe_data.storage.overwrite import build_overwrite_error
from qe_models.artifacts.metadata import (
    MEMORY,
    METADATA,
    REMEDY,
    TAKEN_SEGMENTS,
    list_checksummed_files,
    read_checksums,
)
lazy from qe_data.memory.memory import DESCRIPTION_FILE

_MAX_PARSED_BYTES = 1 << 20  # a large tokenizer would take as long to parse here as it takes to load
_MAX_ZERO_EMBEDDINGS = 2  # rows of the word embeddings: the padding token's, and one to spare


def _validate_text(path: Path) -> None:
    content = path.read_bytes()
    if b"\0" in content:
        raise ValueError("it holds NUL bytes")
    if (b"end of trees" not in content) if path.suffix == ".txt" else not content.rstrip().endswith((b"}", b"]")):
        raise ValueError("it is truncated")
    text = content.decode()
    if path.suffix == ".json" and len(content) <= _MAX_PARSED_BYTES:
        json.loads(text)


def _validate_hashes(path: Path) -> None:
    """Both arrays of hashes are saved sorted and distinct, with the hash in the last column."""
    hashes = np.load(path)
    if np.count_nonzero((hashes[:, -1] if hashes.ndim == 2 else hashes) == 0) > 1:
        raise ValueError("it holds zeroed values")


def _validate_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if name := archive.testzip():
            raise ValueError(f"{name} fails its CRC")


def _validate_weights(path: Path) -> None:
    """Look for zeroed rows in the encoder's weight matrices, and zeroed LayerNorm scales. Training leaves none."""
    content = np.memmap(path, np.uint8, "r")
    data_start = 8 + int.from_bytes(content[:8], "little")
    for name, tensor in json.loads(content[8:data_start].tobytes()).items():
        if name == "__metadata__":
            continue
        start, end = (data_start + offset for offset in tensor["data_offsets"])
        if end > len(content):
            raise ValueError("it is truncated")
        if name.endswith(".weight") and (".layer." in name or "word_embeddings" in name or "LayerNorm" in name):
            row_count = tensor["shape"][0] if len(tensor["shape"]) == 2 else 1
            row_heads = content[start:end].reshape(row_count, -1)[:, :64]
            if np.count_nonzero(~row_heads.any(1)) > _MAX_ZERO_EMBEDDINGS * ("word_embeddings" in name):
                raise ValueError(f"{name} holds zeroed rows")


_VALIDATORS = {
    **dict.fromkeys([".txt", ".json", ".jsonl"], _validate_text),
    ".npy": _validate_hashes,
    ".npz": _validate_archive,
    ".safetensors": _validate_weights,
}


def verify_model_files(directory: Path) -> None:
    """Raise `DamagedFileError` if a file of the model in `directory` is damaged. The memory is verified on opening.

    Every byte is hashed, which takes a fraction of the time that loading the same weights does. A whole subdirectory
    may be missing, since users delete those that hold text.
    """
    if (checksums := read_checksums(directory)) is not None:
        try:
            present = {name: value for name, value in checksums.items() if (directory / name).parent.is_dir()}
            verify_checksums(directory, present, REMEDY, in_full=True)
        except (KeyError, TypeError, AttributeError) as error:
            raise DamagedFileError(directory / METADATA, "its checksums are malformed", REMEDY) from error
        return
    for path in list_checksummed_files(directory):
        try:
            if validate := _VALIDATORS.get(path.suffix):
                validate(path)
        except (ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile) as error:
            raise DamagedFileError(path, str(error)[:200], REMEDY) from error


def _has_modified_memory(directory: Path) -> bool:
    """Return whether the model's memory is no longer the one that the model was saved with."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        saved_fingerprint = json.loads((directory / METADATA).read_bytes())["signature"]["data"]["memory"]
        return bool(
            saved_fingerprint != json.loads((directory / MEMORY / DESCRIPTION_FILE).read_bytes())["fingerprint"]
        )
    return False


def check_training_output(directory: Path, overwrite: bool, memory_inputs: Iterable[str] = ()) -> None:
    """Raise `InputError` if training into `directory` would discard what was added to the model there.

    Args:
        directory: The output directory.
        overwrite: Whether the user allows the loss.
        memory_inputs: The `--tm` values that the new model saves.
    """
    check_output_directory(directory, METADATA, overwrite)
    if overwrite:
        return
    alternative = f"name another --output_dir, add to it with `qe update {directory} JOBS --output_dir {directory}`"
    if (directory / TAKEN_SEGMENTS).is_file():
        raise build_overwrite_error(f"{directory} holds entries and labels that `qe update` added", alternative)
    keeps_memory = any(Path(name).resolve() == (directory / MEMORY).resolve() for name in memory_inputs)
    if not keeps_memory and _has_modified_memory(directory):
        raise build_overwrite_error(f"{directory / MEMORY} has been changed since the model was saved", alternative)
