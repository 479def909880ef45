"""Thread counts, a threaded map, and the OpenMP settings that let FAISS and torch share a process."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

_is_forked = False


def get_thread_count() -> int:
    """Return OMP_NUM_THREADS, or else the number of cores that this process may use. A forked child gets 1."""
    if _is_forked:
        return 1
    requested = os.environ.get("OMP_NUM_THREADS", "")
    return int(requested) if requested.isdecimal() and int(requested) else os.process_cpu_count() or 1


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], max_workers: int
) -> list[Result]:
    """Return `function` of each of `items`, in order, computed by up to `max_workers` threads.

    A single item runs in the calling thread, as starting a pool would add to a small request's latency.
    """
    if len(items) == 1 or max_workers == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(max_workers) as executor:
        return list(executor.map(function, items))


def _use_one_thread() -> None:
    """OpenMP's threads do not survive a fork, as in `Dataset.map(num_proc=2)`, and a child would wait for them."""
    global _is_forked
    _is_forked = True
    for module, setter in (("faiss", "omp_set_num_threads"), ("torch", "set_num_threads")):
        if module in sys.modules:
            getattr(sys.modules[module], setter)(1)


def avoid_openmp_clash() -> None:
    """Set the environment so that the OpenMP runtimes of FAISS and torch can coexist. Call this before either loads.

    On Windows and macOS the second runtime to load aborts the process. On macOS worker threads also crash
    (pytorch/pytorch#149201). Variables that the user has set are kept.
    """
    if sys.platform in ("darwin", "win32"):
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    if sys.platform == "darwin":
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_use_one_thread)
