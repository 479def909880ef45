"""A damaged model or index is refused with one line, and never changes a score."""

import os
import shutil
from pathlib import Path

import pytest

from qe_data import Memory
from qe_data.memory.memory import verify_index_in_full
from qe_data.runtime.errors import InputError
from qe_data.storage import checksums
from qe_models.artifacts import labelled_rows, locating
from qe_models.artifacts.metadata import ModelMetadata

from running import ROOT

DAMAGE = {
    "second half zeroed": lambda content: content[: len(content) // 2].ljust(len(content), b"\0"),
    "first half zeroed": lambda content: content[len(content) // 2 :].rjust(len(content), b"\0"),
    "truncated": lambda content: content[: len(content) // 2],
    "empty": lambda content: b"",
}


def flip_bit(content):
    index = len(content) * 2 // 3
    return content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]


def copy_model(version, directory):
    return shutil.copytree(ROOT / f"tests/stored/format-{version}", directory / "model")


def load_model(directory):
    locating.locate_model(directory)
    labelled_rows.load_labelled_rows(directory)
    Memory.load(directory / "memory")


def find_undetected_damage(directory, damage_by_name, skipped_names=()):
    undetected = []
    for path in sorted(directory.rglob("*.*")):
        if path.name.startswith(("expected", "dev", "findings")) or path.name in skipped_names:
            continue
        content = path.read_bytes()
        for name, damage in damage_by_name.items():
            path.write_bytes(damage(content)) if damage else path.unlink()
            try:
                load_model(directory)
                undetected.append(f"{path.name}: {name}")
            except InputError as error:
                assert "is damaged" in str(error) and "\n" not in str(error)
        path.write_bytes(content)
    load_model(directory)
    return undetected


@pytest.mark.parametrize("version", [1, 2])
def test_damage_is_detected_without_checksums(version, tmp_path):
    assert find_undetected_damage(copy_model(version, tmp_path), DAMAGE) == []


@pytest.mark.parametrize("version", [1, 2])
def test_checksums_detect_a_flipped_bit_and_a_missing_file(version, tmp_path):
    directory = copy_model(version, tmp_path)
    Memory.open(directory / "memory").save(directory / "memory")
    ModelMetadata.read(directory).write(directory)
    assert find_undetected_damage(directory, {"missing": None, "truncated": DAMAGE["truncated"]}) == []
    assert find_undetected_damage(directory, {"flipped": flip_bit}, ("precedent.json", "memory.json")) == []


def test_large_file_is_hashed_in_full_once_per_modification(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "MIN_SAMPLED_BYTES", 50_000)
    monkeypatch.setattr(checksums, "_SAMPLE_BLOCK_COUNT", 2)
    Memory.open(ROOT / "tests/stored/format-2/memory").save(directory := tmp_path / "index")
    path = directory / "shelves/0/sources.faiss"
    content, status = path.read_bytes(), path.stat()

    def corrupt_silently(damage):
        path.write_bytes(damage(content))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    corrupt_silently(flip_bit)
    Memory.open(directory)  # the bit lies between the sampled blocks
    with pytest.raises(InputError, match="checksum"):
        verify_index_in_full(directory)
    os.utime(path, ns=(0, 0))
    with pytest.raises(InputError, match="checksum"):
        Memory.open(directory)
    corrupt_silently(DAMAGE["second half zeroed"])
    with pytest.raises(InputError, match="checksum"):
        Memory.open(directory)


def test_damaged_index_is_rebuilt_from_its_files(qe, refused, sample):
    qe("index", sample.dev, "-o", "index")
    Path("index/shelves/0/src.ids.npy").write_bytes(b"")
    assert "build it again with `qe index`" in refused("match", sample.test, "--tm", "index", "-o", "out.tsv")
    qe("index", sample.dev, "-o", "index")
    assert len(Memory.load("index")) == 200
