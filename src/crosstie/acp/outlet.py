"""Writes to a descriptor without blocking the event loop.

A thread does the blocking calls, because asyncio's pipes work neither on Windows consoles nor on
plain files, and would leave a shared terminal in non-blocking mode.
"""

import asyncio
import contextlib
import os
import queue
import select
import threading
from collections.abc import Callable

MAX_UNWRITTEN_BYTES = 1024 * 1024  # past this, `drain` waits for the reader


class Outlet:
    """`gone` is set once nothing more can be written; `error` then says why, if a write failed."""

    def __init__(self, descriptor: int) -> None:
        self.gone = asyncio.Event()
        self.error: OSError | None = None
        self._loop = asyncio.get_running_loop()
        self._descriptor = os.dup(descriptor)
        self._queue: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # Each counter has one writer: the loop, the thread, the loop.
        self._queued = 0
        self._written = 0
        self._waiting = 0
        self._progress = asyncio.Event()
        threading.Thread(target=self._write_forever, daemon=True).start()

    @property
    def full(self) -> bool:
        return self._queued - self._written > MAX_UNWRITTEN_BYTES

    def put(self, data: bytes) -> None:
        if data and not self.gone.is_set():
            self._queued += len(data)
            self._queue.put(data)

    async def drain(self, down_to: int = MAX_UNWRITTEN_BYTES) -> None:
        """Wait until the reader has taken all but `down_to` bytes, or has gone."""
        self._waiting += 1
        try:
            while self._queued - self._written > down_to and not self.gone.is_set():
                self._progress.clear()
                await self._progress.wait()
        finally:
            self._waiting -= 1

    def watch_reader(self) -> None:
        """Block the calling thread until the reader has gone. Linux only."""
        watcher = select.poll()
        watcher.register(self._descriptor, select.POLLERR | select.POLLHUP)
        watcher.poll()
        self._in_loop(self._lose_reader)

    def _write_forever(self) -> None:
        try:
            with open(self._descriptor, "wb", buffering=0, closefd=False) as output:
                while True:
                    pieces = [self._queue.get() for _ in range(self._queue.qsize() or 1)]
                    data = memoryview(b"".join(pieces))
                    while data:
                        count = output.write(data)
                        if count is None:  # a process that shares it has made it non-blocking
                            select.select([], [output], [])
                            continue
                        data = data[count:]
                        self._written += count
                    if self._waiting:  # waking the loop for each chunk would double its cost
                        self._in_loop(self._progress.set)
        except OSError as error:
            self.error = error
            self._in_loop(self._lose_reader)

    def _lose_reader(self) -> None:
        self.gone.set()
        self._progress.set()

    def _in_loop(self, callback: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed: the process is exiting
            self._loop.call_soon_threadsafe(callback)
