"""Turns the signals that ask a process to end into an orderly stop."""

import asyncio
import contextlib
import signal
from collections.abc import Coroutine
from typing import Any

EXIT_SIGNAL_BASE = 128

TERMINATION = tuple(getattr(signal, n) for n in ("SIGTERM", "SIGHUP") if hasattr(signal, n))


async def until_signal(work: Coroutine[Any, Any, int], *numbers: signal.Signals) -> int:
    """The exit status of `work`, or of the signal that cancelled it.

    Only the first signal cancels, so that a second cannot cut the clean-up short.
    """
    task = asyncio.create_task(work)
    received: list[int] = []

    def stop(number: int) -> None:
        received.append(number)
        if not task.cancelling():
            task.cancel()

    for number in numbers:
        # On Windows there are no handlers, and asyncio.run itself turns Ctrl-C into a cancel.
        with contextlib.suppress(NotImplementedError):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(number, stop, number)
    try:
        return await task
    except asyncio.CancelledError:
        if not received:
            raise
        return EXIT_SIGNAL_BASE + received[0]
