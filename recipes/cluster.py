"""The options and the executor of the commands that take `--cluster`."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qe_data.checks.check_options import CheckOptions
from qe_data.execution.executor import Executor
from qe_data.io.rows import list_input_files
from qe_data.runtime.errors import InputError
from qe_data.runtime.options import option
from qe_data.storage.checksums import hash_files
from qe_data.storage.scratch import open_scratch_directory
from qe_recipes.protection import iter_option_values
lazy from qe_data.checks.registry import import_check_classes
lazy from qe_data.execution.dask_executor import open_dask_executor
lazy from qe_models.artifacts.locating import list_model_files
lazy from qe_models.artifacts.recorded_encoder import locate_encoder

_MAX_WORKERS_PER_CORE = 8


@dataclass(frozen=True)
class ClusterOptions:
    """Running on a Dask cluster."""

    cluster: str | None = option(None, "A number of local Dask workers, or the address of a running scheduler.")
    work_dir: Path | None = option(
        None, "The directory for the job's rows and shards, which all workers must share. Unset, that of the output."
    )


def _parse_cluster(text: str) -> int | str:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("--cluster starts or uses workers of its own; run it without `accelerate launch`")
    max_count = _MAX_WORKERS_PER_CORE * (os.process_cpu_count() or 1)
    if text.isdecimal() and 1 <= int(text) <= max_count:
        return int(text)
    if not text.rpartition(":")[0]:
        raise InputError(
            f"--cluster must be from 1 to {max_count} workers, or an address such as tcp://HOST:8786, not '{text}'"
        )
    return text


def _iter_option_files(groups: Sequence[Any]) -> Iterator[Path]:
    """Yield the files that the option dataclasses `groups` name, with those of an encoder and of the checks."""
    for name in iter_option_values(groups, "reads"):
        yield from list_input_files(name)
    for options in (group for group in groups if isinstance(group, CheckOptions)):
        if options.encoder:
            yield from list_model_files(locate_encoder(options.encoder).directory)
        modules = (sys.modules[check.__module__] for check in import_check_classes(options))
        yield from (Path(module.__file__) for module in modules if module.__file__)


@contextmanager
def open_executor(
    options: ClusterOptions, output: Path | None, groups: Sequence[Any], also_read: Iterable[Path] = ()
) -> Iterator[Executor]:
    """Yield the executor that `options` select. Its tables are valid until the block ends.

    Args:
        options: The cluster, if any.
        output: The command's output. With no output, work directory or cluster, the job is held in memory.
        groups: The option dataclasses that decide the results. Shards are resumed only if these are equal, and so is
            the content of the files that they name.
        also_read: Other files that decide the results, such as a model's. It is iterated only for a cluster.
    """
    path = output or Path("qe-job")
    path = options.work_dir / path.resolve().name if options.work_dir else path
    if options.cluster is not None:
        cluster = _parse_cluster(options.cluster)
        file_hashes = [hash_files(file) for file in (*_iter_option_files(groups), *also_read)]
        with open_dask_executor(cluster, path, [list(map(repr, groups)), file_hashes]) as executor:
            yield executor
    elif output or options.work_dir:
        with open_scratch_directory(path) as scratch_directory:
            yield Executor(scratch_directory)
    else:
        yield Executor()
