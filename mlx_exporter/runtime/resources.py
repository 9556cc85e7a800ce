"""Tunes this process's use of resources: its heap, and its limit on open files."""

import asyncio
import ctypes
import gc
import resource
import time
from contextlib import suppress

_LIBC = ctypes.CDLL(None)
_M_ARENA_MAX = -8
_TIDY_SECONDS = 30
# Of CPU. Less work leaves too little behind to be worth a collection.
_WORK_TO_TIDY_SECONDS = 0.1

_DESCRIPTORS = 8192


def prepare_heap() -> None:
    """Call it before any thread starts."""
    # glibc gives each thread a heap, which keeps its own peak. Under the GIL that gains nothing.
    with suppress(AttributeError):  # Other C libraries have neither the habit nor the call.
        _LIBC.mallopt(_M_ARENA_MAX, 1)
    gc.freeze()  # A storm would make the collector walk every module again and again.


async def trim_heap_periodically() -> None:
    """Only a full collection empties Python's free lists, which pin the pages of past storms."""
    tidied_at = time.process_time()
    while True:
        await asyncio.sleep(_TIDY_SECONDS)
        if time.process_time() - tidied_at > _WORK_TO_TIDY_SECONDS:
            gc.collect()
            with suppress(AttributeError):  # glibc keeps the gaps in its heap until it is asked.
                _LIBC.malloc_trim(0)
            tidied_at = time.process_time()


def allow_descriptors() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _DESCRIPTORS:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, _DESCRIPTORS), hard))
