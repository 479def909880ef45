"""Compiling inner loops with numba. The code is cached, and the first compilation is logged."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba.core import event
from numba.core.runtime import rtsys
from numba.extending import register_jitable

log = logging.getLogger(__name__)

_PROJECT_PREFIXES = ("qe_data.", "qe_models.")
# With numpy's rules a division cannot raise, which lets numba drop most of its reference counting.
_NUMBA_OPTIONS = {"no_cfunc_wrapper": True, "error_model": "numpy"}
_CACHED_MESSAGE = "Compiling code for this machine. That takes up to a minute, and only the first time."
_UNCACHED_MESSAGE = "Compiling code for this machine, as on every run: no cache is writable. Set NUMBA_CACHE_DIR."


def _ignore_stale_index(cache_file: Any) -> None:
    """Treat a cache index as empty if it names a class that an upgrade has renamed.

    numba unpickles the argument types in an index before it compares the source's timestamp.
    """
    load_index = cache_file._load_index

    def load_valid_index() -> Any:
        try:
            return load_index()
        except AttributeError, ImportError:
            return {}

    cache_file._load_index = load_valid_index


def _load_without_compiler(cache: Any) -> None:
    """Load cached code with only numba's runtime. By default it imports its whole compiler and SciPy, for 0.4 s."""

    def load_overload(signature: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with cache._guard_against_spurious_io_errors():
            return cache._load_overload(signature, target_context)

    cache.load_overload = load_overload


def compile_kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a `function` that Python calls. It is cached beside its source, or else in the user's cache directory."""
    if function is None:
        return partial(compile_kernel, **options)
    if numba.config.DISABLE_JIT:
        return function
    kernel = numba.njit(function, nogil=True, **_NUMBA_OPTIONS, **options)
    try:
        kernel.enable_caching()
        _ignore_stale_index(kernel._cache._cache_file)
        _load_without_compiler(kernel._cache)
    except RuntimeError:  # no cache directory is writable
        _notice.text = _notice.text and _UNCACHED_MESSAGE
    return kernel


def register_subroutine(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Mark a `function` that only compiled code calls. It is compiled and cached as a part of each caller."""
    if function is None:
        return partial(register_subroutine, **options)
    return register_jitable(**_NUMBA_OPTIONS, **options)(function)


class _CompilationNotice(event.Listener):
    text = _CACHED_MESSAGE

    def on_start(self, compilation: event.Event) -> None:
        if self.text and compilation.data["dispatcher"].py_func.__module__.startswith(_PROJECT_PREFIXES):
            log.info(self.text)
            self.text = ""

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _notice := _CompilationNotice())
