"""Waiting for a condition instead of for a length of time."""

import os
import time

IN_LAB = bool(os.environ.get("RDMA_LAB"))
# Only a failing test waits this long. The lab's emulated CPU is many times slower.
PATIENCE_SECONDS = 120 if IN_LAB else 60
# In the lab, frequent polls would take the CPU from what they wait for.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = (0.2, 1) if IN_LAB else (0.01, 0.25)


def wait_for(condition, what="the condition", *, timeout=PATIENCE_SECONDS):
    """Call `condition` until it returns something true, and return that."""
    deadline = time.monotonic() + timeout
    pause = _FIRST_PAUSE_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}; last saw {result!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
    return result


def wait_until_equal(read, expected, what="a value", *, timeout=PATIENCE_SECONDS):
    """Call `read` until it returns `expected`; a failure shows both values."""
    seen = None

    def matches():
        nonlocal seen
        seen = read()
        return seen == expected

    try:
        wait_for(matches, timeout=timeout)
    except AssertionError as error:
        raise AssertionError(f"expected {what} to reach {expected!r}; last saw {seen!r}") from error
