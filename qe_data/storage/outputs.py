"""Atomic outputs: a file or directory appears complete or not at all."""

import gc
import hashlib
import json
import os
import shutil
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

lazy from filelock import FileLock, Timeout

from qe_data.runtime.errors import InputError, TrainingFailed
from qe_data.storage.overwrite import build_overwrite_error, untrack_output
from qe_data.storage.record import is_record_file
from qe_data.storage.scratch import BACKUP_DIRECTORY, open_scratch_directory


def check_writable(path: Path) -> None:
    """Raise `InputError` if `path` is read-only. A rename over it would succeed regardless."""
    if path.exists() and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise InputError(f"{path} is read-only; make it writable, or name another output")


def _copy_permissions(source: Path, target: Path) -> None:
    if source.exists():
        shutil.copymode(source, target)
        with suppress(OSError, AttributeError):  # only root may change the owner, and Windows has no chown
            os.chown(target, -1, source.stat().st_gid)
            os.chown(target, source.stat().st_uid, -1)


@contextmanager
def write_files_atomically(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield temporary paths that replace `paths`, or their link targets, if the block succeeds.

    The previous files are deleted before the second new one is renamed, so old and new files are never mixed.
    """
    targets = [path.resolve() for path in paths]
    with ExitStack() as stack:
        for path in paths:
            check_writable(path)
        temporary_paths = [stack.enter_context(open_scratch_directory(path.resolve())) / path.name for path in paths]
        yield temporary_paths
        for target, temporary_path in zip(targets, temporary_paths, strict=True):
            _copy_permissions(target, temporary_path)
        for target in targets[1:]:
            target.unlink(missing_ok=True)
        for target, temporary_path in zip(targets, temporary_paths, strict=True):
            temporary_path.replace(target)
            untrack_output(target)


@contextmanager
def write_file_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds."""
    with write_files_atomically([path]) as (temporary_path,):
        yield temporary_path


def check_output_directory(path: Path, marker: str | None, overwrite: bool = False) -> None:
    """Raise `InputError` unless the output directory `path` is writable, and is new, empty or an earlier result.

    Args:
        path: The output directory.
        marker: The file that identifies an earlier result. None if the caller checks the content itself.
        overwrite: Whether to allow a directory with other content.
    """
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} exists and holds something else; name a new or empty folder")
    check_writable(path)
    if marker and path.exists():
        if not (overwrite or (path / marker).exists() or all(map(is_record_file, path.iterdir()))):
            raise build_overwrite_error(f"{path} exists and holds something else", "name a new or empty folder")
        check_writable(path / marker)


@contextmanager
def write_directory_atomically(
    path: Path, marker: str | None, replaces: Collection[str], overwrite: bool = False
) -> Iterator[Path]:
    """Yield a temporary directory that replaces `path` if the block succeeds.

    Windows cannot rename a directory while a file in it is memory-mapped, so the block must leave no reference to
    such a mapping.

    Args:
        path: The output directory.
        marker: As for `check_output_directory`.
        replaces: The top-level names of the previous result that are deleted. Other names that the block does not
            write are the user's, and are kept.
        overwrite: As for `check_output_directory`.
    """
    check_output_directory(path, marker, overwrite)
    path = path.resolve()
    with open_scratch_directory(path) as scratch_directory:
        new_directory = scratch_directory / "new"
        new_directory.mkdir()
        yield new_directory
        if path.exists():
            for new_path in (*new_directory.rglob("*"), new_directory):
                check_writable(previous_path := path / new_path.relative_to(new_directory))
                if previous_path.is_dir() == new_path.is_dir():
                    _copy_permissions(previous_path, new_path)
            for child in path.iterdir():
                if child.name not in replaces and not os.path.lexists(new_directory / child.name):
                    child.copy_into(new_directory, follow_symlinks=False, preserve_metadata=True)
            gc.collect()  # closes mappings that only reference cycles keep alive
            (scratch_directory / BACKUP_DIRECTORY).mkdir()
            path.rename(scratch_directory / BACKUP_DIRECTORY / path.name)
        new_directory.rename(path)


def get_work_directory(output: Path, identity: Any) -> Path:
    """Return the directory of an unfinished job. It is named by a hash of `identity`, so no other job resumes it."""
    name = hashlib.sha256(json.dumps(identity, sort_keys=True, default=str).encode()).hexdigest()[:16]
    return Path(f"{output.resolve()}.work", name)


@contextmanager
def open_work_directory(output: Path, identity: Any) -> Iterator[Path]:
    """Yield the job's work directory, locked. It is kept only if the job is interrupted with state to resume from."""
    work_directory = get_work_directory(output, identity)
    work_directory.mkdir(parents=True, exist_ok=True)
    lock, is_resumable = FileLock(work_directory / "lock", timeout=0), False
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(f"the same job into {output} is running already; wait for it") from error
    try:
        yield work_directory
    except BaseException as error:
        has_state = any(path.name != "lock" for path in work_directory.iterdir())
        is_resumable = has_state and not isinstance(error, TrainingFailed)
        raise
    finally:
        lock.release()
        if not is_resumable:
            shutil.rmtree(work_directory, ignore_errors=True)
            with suppress(OSError):
                work_directory.parent.rmdir()


@contextmanager
def lock_output(output: Path) -> Iterator[None]:
    """Lock `output` for a job that reads and then replaces it, as a concurrent job would undo the other's work."""
    # Opening a scratch directory restores the backup that a killed run left.
    with open_work_directory(output, "only writer"), open_scratch_directory(output):
        yield


def write_json(content: Any, path: Path) -> None:
    """Write `content` to `path` atomically, as indented JSON."""
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_versioned_json(path: Path, newest: int) -> dict[str, Any]:
    """Return the JSON description of a stored model or index, without its `format_version`.

    Raises:
        InputError: If `path` is damaged, or its version is above `newest`.
    """
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        version = int(content.pop("format_version"))
    except (FileNotFoundError, ValueError, KeyError, AttributeError, TypeError) as error:
        reason = "it is missing" if isinstance(error, FileNotFoundError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{path} is damaged ({reason}); restore it from a copy, or build it again") from error
    if version > newest:
        raise InputError(
            f"{path.parent} has format version {version}, and this release reads {newest}; upgrade Precedent"
        )
    return content


def find_last_checkpoint(directory: Path) -> str | None:
    """Return the latest checkpoint in `directory` with a readable state file, which `Trainer` writes last."""
    for checkpoint in sorted(directory.glob("checkpoint-*"), key=lambda path: -int(path.name.rpartition("-")[2])):
        try:
            json.loads((checkpoint / "trainer_state.json").read_text(encoding="utf-8"))
        except OSError, ValueError:
            continue
        return str(checkpoint)
    return None
