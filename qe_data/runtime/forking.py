"""Mapping over forked processes, so that the Python share of a job does not wait for one interpreter lock."""

import math
import mmap
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from typing import Any
lazy import multiprocessing
lazy from concurrent.futures import process

lazy import numpy as np
lazy from numpy.typing import DTypeLike

from qe_data.runtime.threads import get_thread_count

_MAX_WORKERS = 16  # each has caches of its own
_task: tuple[Callable[[Any], Any], Sequence[Any]]  # in a worker: the function and the items


def count_fork_workers(item_count: int) -> int:
    """Return how many processes `map_in_forks` uses. With 1, it forks none.

    Forking is safe only on Linux, with no other Python thread, and without the state of torch or of a GPU.
    """
    has_gpu_index = "faiss" in sys.modules and sys.modules["faiss"].get_num_gpus()
    if sys.platform != "linux" or threading.active_count() > 1 or "torch" in sys.modules or has_gpu_index:
        return 1
    return max(1, min(item_count, get_thread_count(), _MAX_WORKERS))


def allocate_shared(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return an array of zeros that later forks share with this process, so that they fill one cache together."""
    count = math.prod(shape)
    return np.frombuffer(mmap.mmap(-1, max(1, count * np.dtype(dtype).itemsize)), dtype, count).reshape(shape)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _start_worker(function: Callable[[Any], Any], items: Sequence[Any]) -> None:
    global _task
    _task = function, items
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and kills the workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _process_item(index: int) -> Any:
    function, items = _task
    return function(items[index])


def map_in_forks[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], may_fork: bool = True
) -> Generator[Result]:
    """Yield `function` of each of `items`, in order. Workers inherit both; only the results are pickled."""
    if not may_fork or (worker_count := count_fork_workers(len(items))) == 1:
        yield from map(function, items)
        return
    context = multiprocessing.get_context("fork")
    with process.ProcessPoolExecutor(worker_count, context, _start_worker, (function, items)) as executor:
        try:
            yield from executor.map(_process_item, range(len(items)))
        except process.BrokenProcessPool as error:
            raise ChildProcessError(
                "a worker process was killed, perhaps for lack of memory; set OMP_NUM_THREADS=1 to use one process"
            ) from error
        except BaseException:
            executor.kill_workers()
            raise
