"""Scratch directories beside an output. One that a killed run left behind is removed by the next run there."""

import errno
import os
import platform
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy from filelock import FileLock

from qe_data.runtime.errors import InputError

BACKUP_DIRECTORY = ".set-aside"  # holds the previous result while the new one is renamed to its path
_PREFIX, _LOCK_FILE = ".qe-", ".lock"
_HOST_MARKER = f".owned-{platform.node()}"  # locks may not work across hosts, so a host removes only its own
_DISK_FULL_ERRORS = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
# On Windows, mode 0o700 (which `mkdtemp` uses) sets an owner-only ACL that files inherit and keep when they are moved
# out. Any other mode inherits the ACL of the output's directory. POSIX modes are not inherited.
PRIVATE_DIRECTORY_MODE = 0o777 if os.name == "nt" else 0o700


def _remove_scratch_directory(directory: Path) -> None:
    """Restore any backup in `directory` whose original path is missing, and delete the rest."""
    for backup in directory.glob(f"{BACKUP_DIRECTORY}/*"):
        if not (original := directory.parent / backup.name).exists():
            backup.rename(original)
    # The marker is deleted last, so that the next run finishes the removal if this one is killed.
    for path in sorted(directory.glob("*"), key=lambda path: path.name == _HOST_MARKER):
        with suppress(OSError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    with suppress(OSError):
        directory.rmdir()


def _remove_abandoned_directories(parent: Path) -> None:
    for directory in list(parent.glob(f"{_PREFIX}*")):
        with suppress(OSError):  # includes the lock's Timeout while the owner is alive, and a concurrent removal
            if (directory / _HOST_MARKER).exists():
                with FileLock(directory / _LOCK_FILE, timeout=0):
                    pass
                _remove_scratch_directory(directory)


@contextmanager
def open_scratch_directory(output: Path) -> Iterator[Path]:
    """Yield a directory for temporary files in the parent of `output`, and remove it afterwards.

    Raises:
        InputError: If the block fails because the disk is full.
    """
    parent = output.absolute().parent
    parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_directories(parent)
    directory = parent / f"{_PREFIX}{secrets.token_hex(6)}"
    directory.mkdir(PRIVATE_DIRECTORY_MODE)
    try:
        with FileLock(directory / _LOCK_FILE):
            (directory / _HOST_MARKER).touch()
            yield directory
    except OSError as error:
        if error.errno not in _DISK_FULL_ERRORS and "requested and" not in str(error):  # NumPy's message for ENOSPC
            raise
        raise InputError(f"no room to write {output} ({error}); free some space, and run this again") from error
    finally:
        with suppress(FileNotFoundError):  # once it is unlocked, another run may remove it first
            _remove_scratch_directory(directory)
