"""One session's updates on their way to its host.

Several sessions share one process and one reader, so the reader cannot wait for each host in turn.
"""

import asyncio
import logging
from collections import deque

from crosstie.acp import Json
from crosstie.backend import Host

log = logging.getLogger(__name__)

MAX_BACKLOG_BYTES = 8 * 1024 * 1024
UPDATE_BYTES = 512  # about what an update costs beside its text


class Outbox:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._backlog: deque[tuple[Json, int] | asyncio.Future[None]] = deque()
        self._bytes = 0
        self._pump: asyncio.Task[None] | None = None

    @property
    def full(self) -> bool:
        return self._bytes > MAX_BACKLOG_BYTES

    def put(self, update: Json) -> None:
        size = _size(update)
        self._bytes += size
        self._backlog.append((update, size))
        if self._pump is None:
            self._pump = asyncio.create_task(self._deliver())

    async def flush(self) -> None:
        """Wait until the host has taken all that was put so far."""
        if self._pump is not None:
            reached = asyncio.get_running_loop().create_future()
            self._backlog.append(reached)
            await reached

    def discard(self) -> None:
        """Drop what the host has not taken, and stop waiting for it."""
        for entry in self._backlog:
            if isinstance(entry, asyncio.Future) and not entry.done():
                entry.set_result(None)
        self._backlog.clear()
        self._bytes = 0
        pump, self._pump = self._pump, None
        if pump is not None and pump is not asyncio.current_task():
            pump.cancel()

    async def _deliver(self) -> None:
        me = asyncio.current_task()
        while self._backlog and self._pump is me:
            entry = self._backlog.popleft()
            if isinstance(entry, tuple):
                self._bytes -= entry[1]
                try:
                    await self._host.update(entry[0])
                except Exception:
                    log.exception("Failed to pass on an update.")
            elif not entry.done():
                entry.set_result(None)
        if self._pump is me:
            self._pump = None


def _size(update: Json) -> int:
    content = update.get("content")
    text = content.get("text") if isinstance(content, dict) else None
    return UPDATE_BYTES + len(text if isinstance(text, str) else repr(update))
