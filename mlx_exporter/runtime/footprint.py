"""Keeps the daemon's resident memory small and level. The `soak` benchmark shows each gain."""

import asyncio
import ctypes
import gc
import sys
import time
from contextlib import suppress
from importlib import import_module
from typing import Any

_LIBC = ctypes.CDLL(None)
_M_ARENA_MAX = -8
# As many as Python's table of interned strings has room for, at its size after the imports.
_NAMES = 22_000
_TIDY_SECONDS = 30
# Of CPU. Less work leaves too little behind to be worth a collection.
_WORK_TO_TIDY_SECONDS = 0.1


class _StandIn(type):
    """An empty class whose attributes are more such classes: enough to import and derive from."""

    def __getattr__(cls, name: str) -> "_StandIn":
        if name.startswith("__"):
            raise AttributeError(name)
        return _StandIn(name, (), {})


def import_without(library: str, *unused: str) -> None:
    """Import a library, but not these modules that it asks for. Others still get the real ones."""
    stand_ins: dict[str, Any] = {
        name: _StandIn(name, (), {}) for name in unused if name not in sys.modules
    }
    sys.modules.update(stand_ins)
    try:
        with suppress(Exception):  # A release that needs more of them is imported as usual later.
            import_module(library)
    finally:
        for name in stand_ins:
            del sys.modules[name]


def prepare() -> None:
    """Call it before any thread starts."""
    # glibc gives each thread a heap, which keeps its own peak. Under the GIL that gains nothing.
    with suppress(AttributeError):  # Other C libraries have neither the habit nor the call.
        _LIBC.mallopt(_M_ARENA_MAX, 1)
    # pathlib interns each name that it meets, so that table is copied sooner or later: 0.9 MiB.
    # If that happens now, the old one's space is used again.
    for _ in range(_NAMES):
        sys.intern("passing name".upper())
    gc.freeze()  # A storm would make the collector walk every module again and again.


async def keep_tidy() -> None:
    """Only a full collection empties Python's free lists, which pin the pages of past storms."""
    tidied_at = time.process_time()
    while True:
        await asyncio.sleep(_TIDY_SECONDS)
        if time.process_time() - tidied_at > _WORK_TO_TIDY_SECONDS:
            gc.collect()
            with suppress(AttributeError):  # glibc keeps the gaps in its heap until it is asked.
                _LIBC.malloc_trim(0)
            tidied_at = time.process_time()
