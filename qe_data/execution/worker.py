"""What runs on a worker. The scheduler sees only paths and offsets: steps, rows and results go through shared files."""

import pickle
import platform
import threading
from contextlib import chdir
from functools import cache
from pathlib import Path
from typing import NamedTuple

import xxhash

from qe_data.execution.shards import Step, has_valid_shard, write_shard
from qe_data.runtime.errors import InputError

_PACKAGES = ("qe_data", "qe_models")
_CODE_SUFFIXES = (".py", ".toml", ".json", ".txt")
_loaded_steps: dict[Path, Step] = {}
_lock = threading.Lock()  # a step has threads of its own, and the working directory belongs to the process


@cache
def hash_installed_code() -> str:
    """Return a hash of Precedent's code and tables. Unlike the version number, it changes with every edit."""
    digest, root = xxhash.xxh3_64(), Path(__file__).parents[2]
    for package in _PACKAGES:
        for path in sorted(path for path in (root / package).rglob("*") if path.suffix in _CODE_SUFFIXES):
            digest.update(path.read_bytes())
    return digest.hexdigest()


class StepFile(NamedTuple):
    """A pickled step, and the environment of the process that wrote it."""

    path: Path
    working_directory: Path  # options may hold relative paths
    code_hash: str


def _validate_worker(step_file: StepFile) -> None:
    if step_file.code_hash != hash_installed_code():
        raise InputError(f"the worker on {platform.node()} has another version of Precedent; install the same one")
    for directory in (step_file.path.parent, step_file.working_directory):
        if not directory.is_dir():
            raise InputError(
                f"the worker on {platform.node()} cannot open {directory}; run the job in a directory that "
                "all workers share, and write the output or --work_dir there"
            )


def process_partition(task: bytes) -> None:
    """Write the shard of the pickled step file and partition in `task`, unless a worker that died since wrote it."""
    step_file, partition = pickle.loads(task)
    _validate_worker(step_file)
    with _lock, chdir(step_file.working_directory):
        if step_file.path not in _loaded_steps:
            _loaded_steps.clear()  # of an earlier job, if its client was killed
            _loaded_steps[step_file.path] = pickle.loads(step_file.path.read_bytes())
        if not has_valid_shard(partition):
            write_shard(_loaded_steps[step_file.path], partition)


def release_step(path: Path) -> None:
    """Free the model and the index of the step at `path`."""
    _loaded_steps.pop(path, None)
