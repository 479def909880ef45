"""Returning freed memory to the system, between two stages of a command that allocate in different ways."""

import ctypes
import gc
import platform

import pyarrow as pa

_M_MMAP_THRESHOLD = -3  # from malloc.h
_MIN_MAPPED_BYTES = 1 << 20


def release_freed_memory() -> None:
    """Release what the allocators have kept. With glibc, later arrays of over 1 MiB are also released when freed.

    By default glibc serves arrays of up to 32 MiB from its heap, which small live objects keep from shrinking.
    """
    gc.collect()
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _MIN_MAPPED_BYTES)
        libc.malloc_trim(0)
