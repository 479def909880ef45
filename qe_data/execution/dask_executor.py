"""The executor that runs partitions on Dask workers, and resumes from the shards of an interrupted run."""

import logging
import pickle
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from filelock import FileLock
lazy import pyarrow as pa
lazy from distributed import Client, KilledWorker, as_completed
lazy from distributed.comm import CommClosedError

from qe_data.execution.cluster import open_client
from qe_data.execution.executor import Executor, split_partitions, wait_for_partitions
from qe_data.execution.shards import Partition, Step, has_valid_shard, open_shards
from qe_data.execution.worker import StepFile, hash_installed_code, process_partition, release_step
from qe_data.io.tables import RowTable
from qe_data.memory.memory import Memory
from qe_data.runtime.errors import InputError, import_extra
from qe_data.runtime.formatting import format_count
from qe_data.storage.outputs import open_work_directory
from qe_data.storage.scratch import PRIVATE_DIRECTORY_MODE, open_scratch_directory

log = logging.getLogger(__name__)

_SHARD_DIRECTORY = "shards"
_RESUME_REMEDY = "run the same command again to resume"


class _StepPickler(pickle.Pickler):
    """Pickles each memory as the path of its index. One that was built from files is saved first."""

    def __init__(self, file: IO[bytes], executor: Executor) -> None:
        super().__init__(file)
        self.executor, self.memories = executor, list[tuple[str, str]]()  # each one's fingerprint and name

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Memory):
            return NotImplemented
        self.memories.append((value.fingerprint, value.name))
        if not (directory := value.directory):
            (directory := self.executor.allocate_path("index")).mkdir()
            value.write_files(directory)
        return Memory.open, (directory, value.fingerprint)


class DaskExecutor(Executor):
    """Get one from `open_dask_executor`. A local cluster starts when there is a partition to process."""

    def __init__(
        self, scratch_directory: Path, cluster: int | str, output: Path, identity: Any, stack: ExitStack
    ) -> None:
        super().__init__(scratch_directory)
        self._open_client = partial(open_client, cluster, scratch_directory)
        self._output, self._stack, self._identities = output, stack, [hash_installed_code(), identity]
        # An unreachable scheduler is reported before the job is read.
        self._client = stack.enter_context(self._open_client()) if isinstance(cluster, str) else None

    def map_batches(
        self, step: Step, rows: RowTable, types: Mapping[str, Any], title: str, may_fork: bool = False
    ) -> RowTable:
        step_file = StepFile(self.allocate_path("step"), Path.cwd(), hash_installed_code())
        with step_file.path.open("wb") as file:
            (pickler := _StepPickler(file, self)).dump(step)
        schema = pa.schema(types)
        self._identities.append([title, pickler.memories, rows.column_names, len(rows), str(schema)])
        work_directory = self._stack.enter_context(
            open_work_directory(self._output, [self._identities, self.dependencies])
        )
        (shard_directory := work_directory / _SHARD_DIRECTORY).mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
        self._stack.callback(_remove_if_empty, shard_directory)  # so that a run with no shard leaves nothing
        partitions = split_partitions(rows, schema, shard_directory)
        pending = [partition for partition in partitions if not has_valid_shard(partition)]
        if finished_count := len(partitions) - len(pending):
            log.info("Resuming: %d of %s were finished.", finished_count, format_count(len(partitions), "shard"))
        if pending:
            self._client = self._client or self._stack.enter_context(self._open_client())
            row_count = sum(len(partition.rows) for partition in pending)
            with _convert_cluster_errors(self._client):
                wait_for_partitions(_iter_finished(self._client, step_file, pending), title, row_count)
        return open_shards(partitions, schema)


def _iter_finished(client: Client, step_file: StepFile, partitions: Sequence[Partition]) -> Iterator[Partition]:
    """Submit `partitions`, and yield each when its shard is written."""
    # Pickled here, so that Dask neither searches a partition for futures nor unpickles it on the scheduler.
    tasks = [pickle.dumps((step_file, partition)) for partition in partitions]
    futures = client.map(process_partition, tasks, key=f"precedent-{uuid.uuid4().hex}", pure=False)
    partitions_by_key = {future.key: partition for future, partition in zip(futures, partitions, strict=True)}
    try:
        for future in as_completed(futures, loop=client.loop):
            future.result()
            yield partitions_by_key[future.key]
            future.release()  # or the scheduler would run it again when the worker that holds its result dies
    finally:
        for future in futures:
            future.release()
    client.run(release_step, step_file.path, on_error="ignore")


@contextmanager
def _convert_cluster_errors(client: Client) -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise InputError(
            f"{error.allowed_failures + 1} workers in a row died on one partition, probably for lack of memory; "
            f"give each worker more, and {_RESUME_REMEDY}"
        ) from error
    except (CancelledError, OSError) as error:
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        raise InputError(f"the connection to the Dask scheduler was lost; {_RESUME_REMEDY}") from error
    except ImportError as error:
        raise InputError(f"the cluster lacks a module ({error}); install this environment on every node") from error


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def _remove_stale_shards(output: Path) -> None:
    """Delete the shards that interrupted runs with other input or options left beside `output`."""
    work_root = Path(f"{output.resolve()}.work")
    for shard_directory in list(work_root.glob(f"*/{_SHARD_DIRECTORY}")):
        with suppress(OSError):  # includes the lock's Timeout, while that run is alive
            with FileLock(shard_directory.parent / "lock", timeout=0):
                pass
            shutil.rmtree(shard_directory.parent)
    _remove_if_empty(work_root)


@contextmanager
def open_dask_executor(cluster: int | str, output: Path, identity: Any) -> Iterator[DaskExecutor]:
    """Yield an executor whose files are beside `output`. If the block fails, its shards stay for the next run.

    Args:
        cluster: A number of local workers, or a scheduler's address.
        output: The job's output. Every worker must see its directory under the same path.
        identity: JSON of all that decides the results, besides the spooled rows, the memories and Precedent's code.
    """
    import_extra("distributed", "cluster")
    with open_scratch_directory(output) as scratch_directory, ExitStack() as stack:
        yield DaskExecutor(scratch_directory, cluster, output, identity, stack)
    _remove_stale_shards(output)
