"""Starting a local Dask cluster, or connecting to a running scheduler."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

lazy import dask
lazy from distributed import Client, Nanny, Scheduler, SpecCluster
lazy from distributed.utils import silence_logging_cmgr

from qe_data.runtime.errors import InputError
from qe_data.runtime.threads import get_thread_count
lazy from qe_data.runtime.hardware import list_visible_gpus

log = logging.getLogger(__name__)

CONNECT_TIMEOUT_SECONDS = 10
_LOOPBACK = "127.0.0.1"
_LOCAL_CONFIG = {
    "distributed.scheduler.http.routes": [],  # Dask always opens an HTTP port; without routes it serves nothing
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.nanny.pre-spawn-environ": {},
}


def _build_worker_environments(worker_count: int) -> list[dict[str, str]]:
    """Return each worker's variables: its share of the cores and, if the job has loaded torch, one of the GPUs."""
    thread_count = str(max(1, get_thread_count() // worker_count))
    threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), thread_count)
    gpus = list_visible_gpus() if "torch" in sys.modules else []
    return [
        threads | ({"CUDA_VISIBLE_DEVICES": gpus[index % len(gpus)]} if gpus else {}) for index in range(worker_count)
    ]


@contextmanager
def _restore_environment() -> Iterator[None]:
    """Undo the changes of a nanny, which sets its worker's variables in this process."""
    variables = dict(os.environ)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(variables)


@contextmanager
def _start_local_cluster(worker_count: int, scratch_directory: Path) -> Iterator[SpecCluster]:
    server_options = {"host": _LOOPBACK, "dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    # Without a memory limit, as the resident size includes the pages of the index that all workers map.
    worker_options = server_options | {"nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    workers = {
        index: {"cls": Nanny, "options": worker_options | {"env": environment}}
        for index, environment in enumerate(_build_worker_environments(worker_count))
    }
    scheduler = {"cls": Scheduler, "options": server_options | {"port": 0}}
    with (
        _restore_environment(),
        dask.config.set(_LOCAL_CONFIG | {"temporary-directory": str(scratch_directory)}),
        SpecCluster(workers, scheduler, silence_logs=logging.CRITICAL) as cluster,
    ):
        yield cluster


def _connect_to_scheduler(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"--cluster {address}: no Dask scheduler answers there ({str(error).splitlines()[0]}); "
            "give the address that `dask scheduler` prints, or a number of local workers"
        ) from error


@contextmanager
def open_client(cluster: int | str, scratch_directory: Path) -> Iterator[Client]:
    """Yield a client of `cluster`: a number of local workers that are started for it, or a scheduler's address."""
    with ExitStack() as stack:
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))  # Dask logs a traceback for each lost connection
        if isinstance(cluster, int):
            local_cluster = stack.enter_context(_start_local_cluster(cluster, scratch_directory))
            yield stack.enter_context(Client(local_cluster, set_as_default=False))
            return
        client = stack.enter_context(_connect_to_scheduler(cluster))
        if not client.nthreads():
            log.info("The scheduler at %s has no workers yet; waiting for one.", cluster)
        yield client
