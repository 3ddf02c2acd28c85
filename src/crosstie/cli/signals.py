"""Turns the signals that ask a process to end into an orderly stop."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from typing import Any

EXIT_SIGNAL_BASE = 128

TERMINATION = tuple(getattr(signal, n) for n in ("SIGTERM", "SIGHUP") if hasattr(signal, n))


async def until_signal(
    work: Coroutine[Any, Any, int],
    *numbers: signal.Signals,
    take_interrupt: Callable[[], bool] = lambda: False,
) -> int:
    """The exit status of `work`, or of the signal that cancelled it.

    Only the first signal cancels, so that a second cannot cut the clean-up short. A SIGINT for
    which `take_interrupt` returns True cancels nothing.
    """
    task = asyncio.create_task(work)
    received: list[int] = []

    def stop(number: int) -> None:
        if not received and not (number == signal.SIGINT and take_interrupt()):
            received.append(number)
            task.cancel()

    on_signals(stop, *numbers)
    try:
        return await task
    except asyncio.CancelledError:
        if not received:
            raise
        return EXIT_SIGNAL_BASE + received[0]


def on_signals(handler: Callable[[int], None], *numbers: signal.Signals) -> None:
    """Call `handler` in the running loop with each of these signals that arrives."""
    loop = asyncio.get_running_loop()
    for number in numbers:
        if signal.getsignal(number) is signal.SIG_IGN:  # as under nohup
            continue
        try:
            loop.add_signal_handler(number, handler, number)
        except NotImplementedError:  # Windows
            signal.signal(number, lambda number, _: loop.call_soon_threadsafe(handler, number))


def interrupt() -> None:
    """For a Ctrl-C that a line editor has read as a key."""
    signal.raise_signal(signal.SIGINT)
