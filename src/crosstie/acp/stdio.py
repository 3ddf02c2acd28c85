"""This process's stdin and stdout as a transport.

Threads do the blocking calls, because asyncio's pipes work neither on Windows consoles nor on
plain files, and would leave a shared terminal in non-blocking mode.
"""

import asyncio
import contextlib
import os
import queue
import select
import sys
import threading
from collections.abc import Callable

from crosstie.acp.transport import LineTransport

READ_BYTES = 256 * 1024
MAX_CHUNKS_READ_AHEAD = 4
MAX_UNWRITTEN_BYTES = 1024 * 1024  # past this, senders wait for the client to read


class StdioTransport(LineTransport):
    """Takes over descriptors 0 and 1, so that no stray print or child can touch the protocol."""

    def __init__(self) -> None:
        super().__init__(self._next_chunk, self._enqueue)
        self.reader_gone = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._input, self._output = _claim_standard_streams()
        self._chunks: asyncio.Queue[bytes] = asyncio.Queue()
        self._read_permits = threading.Semaphore(MAX_CHUNKS_READ_AHEAD)
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._unwritten = 0
        self._progress = asyncio.Event()
        for job in (self._read_forever, self._write_forever):
            threading.Thread(target=job, daemon=True).start()

    async def flush(self, down_to: int = 0) -> None:
        """Wait until the client has taken the output, or has gone."""
        while self._unwritten > down_to and not self.reader_gone.is_set():
            self._progress.clear()
            await self._progress.wait()

    async def _next_chunk(self) -> bytes:
        chunk = await self._chunks.get()
        self._read_permits.release()
        return chunk

    async def _enqueue(self, data: bytes) -> None:
        if self.reader_gone.is_set():
            raise BrokenPipeError
        self._unwritten += len(data)
        self._outbox.put(data)
        if self._unwritten > MAX_UNWRITTEN_BYTES:
            await self.flush(down_to=MAX_UNWRITTEN_BYTES)

    def _written(self, count: int) -> None:
        self._unwritten -= count
        self._progress.set()

    def _lose_reader(self) -> None:
        self.reader_gone.set()
        self._progress.set()

    def _read_forever(self) -> None:
        with contextlib.suppress(OSError):
            while self._read_permits.acquire() and (chunk := os.read(self._input, READ_BYTES)):
                self._in_loop(self._chunks.put_nowait, chunk)
        self._in_loop(self._chunks.put_nowait, b"")
        if sys.platform == "linux":
            # Tells an editor that died from one that only closed our input and still listens.
            watcher = select.poll()
            watcher.register(self._output, select.POLLERR | select.POLLHUP)
            watcher.poll()
            self._in_loop(self._lose_reader)

    def _write_forever(self) -> None:
        with contextlib.suppress(OSError), open(self._output, "wb", closefd=False) as output:
            while True:
                count = output.write(self._outbox.get())
                for _ in range(self._outbox.qsize()):
                    count += output.write(self._outbox.get())
                output.flush()
                self._in_loop(self._written, count)
        self._in_loop(self._lose_reader)

    def _in_loop(self, callback: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed: the process is exiting
            self._loop.call_soon_threadsafe(callback, *arguments)


def _claim_standard_streams() -> tuple[int, int]:
    own = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    if sys.platform != "win32":
        for descriptor in own:
            os.set_blocking(descriptor, True)
    return own
