"""What a manager tells its listeners."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from crosstie.errors import CrosstieError, UsageError

log = logging.getLogger(__name__)

EVENTS = ("stdout", "stderr", "exit", "error")
MAX_PENDING_CALLS = 10_000  # of async listeners; events past that are dropped


@dataclass(frozen=True)
class AcpEvent:
    """`stdout` and `stderr` set `data`; `exit` sets `code` or `signal`; `error` sets `error`."""

    session_id: str
    data: str = ""
    code: int | None = None
    signal: str | None = None
    error: CrosstieError | None = None


Listener = Callable[[AcpEvent], object]


class Listeners:
    def __init__(self) -> None:
        self._listeners: dict[str, list[Listener]] = {event: [] for event in EVENTS}
        self._pending: set[asyncio.Future[object]] = set()
        self._dropping = False

    def add(self, event: str, listener: Listener) -> None:
        if not callable(listener):
            raise UsageError("A listener is a function that takes the event.")
        self._of(event).append(listener)

    def remove(self, event: str, listener: Listener) -> None:
        if listener in self._of(event):
            self._of(event).remove(listener)

    def emit(self, event: str, details: AcpEvent) -> None:
        """A listener that fails is logged, and disturbs nothing else."""
        for listener in list(self._listeners[event]):
            try:
                result = listener(details)
                if inspect.isawaitable(result):
                    self._await_later(result)
            except Exception:
                log.exception("A listener for %s failed.", event)

    def _await_later(self, result: Awaitable[object]) -> None:
        future = asyncio.ensure_future(result)
        if len(self._pending) >= MAX_PENDING_CALLS:
            future.cancel()
            if not self._dropping:
                log.warning("An async listener cannot keep up, and misses events.")
            self._dropping = True
            return
        self._pending.add(future)
        future.add_done_callback(self._done)

    def _done(self, future: asyncio.Future[object]) -> None:
        self._pending.discard(future)
        if not future.cancelled() and future.exception():
            log.error("A listener failed.", exc_info=future.exception())

    def _of(self, event: str) -> list[Listener]:
        if event not in self._listeners:
            raise UsageError(f"Unknown event {event!r}; choose from {', '.join(EVENTS)}.")
        return self._listeners[event]
