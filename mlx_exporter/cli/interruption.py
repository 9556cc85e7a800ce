"""Lets a command that has started tests on other hosts end them before it exits."""

import asyncio
import signal
from collections.abc import Coroutine

_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def run_interruptibly(work: Coroutine[object, object, None]) -> int | None:
    """Run `work`, and return an exit status if a signal cancelled it.

    A second signal cancels its clean-up too.
    """
    received: list[int] = []
    # A signal that is already ignored, as under nohup, stays ignored.
    handled = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]

    async def main() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(work)

        def interrupt(number: int) -> None:
            received.append(number)
            task.cancel()

        for number in handled:
            loop.add_signal_handler(number, interrupt, number)
        await asyncio.wait([task])
        if not received:
            task.result()

    asyncio.run(main())
    return 128 + received[0] if received else None
