"""Tunes this process's use of resources: its heap, and its limit on open files."""

import asyncio
import ctypes
import gc
import resource
import time
from contextlib import suppress

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_REUSED_BYTES = 1024 * 1024
_TRIM_SECONDS = 30
# The heap is trimmed only after this much CPU time. Less work leaves too little garbage to be worth
# a collection.
_CPU_SECONDS_BEFORE_TRIM = 0.1

_DESCRIPTORS = 8192


def prepare_heap() -> None:
    """Keep the daemon's resident memory small. Call this before any thread starts."""
    with suppress(AttributeError):  # Other C libraries have no `mallopt`.
        # glibc gives each thread its own heap, and each heap stays at its peak size. Under the GIL,
        # one heap is as fast.
        _LIBC.mallopt(_M_ARENA_MAX, 1)
        # By default glibc returns the memory of each piece of a log to the kernel, and the next
        # piece takes a page fault for every 4 KiB.
        _LIBC.mallopt(_M_MMAP_THRESHOLD, _REUSED_BYTES)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, _REUSED_BYTES)
    # Without this, a burst of errors makes the collector walk every module again and again.
    gc.freeze()


async def trim_heap_periodically() -> None:
    """Return the memory that a burst of work has left behind to the system.

    Python's free lists keep such pages in use, and only a full collection empties them.
    """
    trimmed_at = time.process_time()
    while True:
        await asyncio.sleep(_TRIM_SECONDS)
        if time.process_time() - trimmed_at > _CPU_SECONDS_BEFORE_TRIM:
            gc.collect()
            # glibc returns free pages inside its heap only when asked.
            with suppress(AttributeError):
                _LIBC.malloc_trim(0)
            trimmed_at = time.process_time()


def allow_descriptors() -> None:
    """Raise the limit on open files: each of thousands of logs or hosts needs a descriptor."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _DESCRIPTORS:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, _DESCRIPTORS), hard))
