"""This process's stdin and stdout as a transport. Threads do the blocking calls; see outlet.py."""

import asyncio
import contextlib
import io
import logging
import os
import sys
import threading
from collections.abc import AsyncIterator

from crosstie.acp.outlet import Outlet
from crosstie.acp.transport import LineTransport

READ_BYTES = 256 * 1024
MAX_CHUNKS_READ_AHEAD = 4
LOG_FLUSH_SECONDS = 1


class StdioTransport(LineTransport):
    """Takes over descriptors 0 and 1, so that no stray print or child can touch the protocol."""

    def __init__(self) -> None:
        super().__init__(self._next_chunk, self._put)
        self.output = Outlet(1)
        self._input = os.dup(0)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        if sys.platform != "win32":
            os.set_blocking(self._input, True)
        self._loop = asyncio.get_running_loop()
        self._chunks: asyncio.Queue[bytes] = asyncio.Queue()
        self._read_permits = threading.Semaphore(MAX_CHUNKS_READ_AHEAD)
        threading.Thread(target=self._read_forever, daemon=True).start()

    async def _next_chunk(self) -> bytes:
        chunk = await self._chunks.get()
        self._read_permits.release()
        return chunk

    async def _put(self, data: bytes) -> None:
        if self.output.gone.is_set():
            raise BrokenPipeError
        self.output.put(data)
        if self.output.full:
            await self.output.drain()

    def _read_forever(self) -> None:
        with contextlib.suppress(OSError):
            while self._read_permits.acquire() and (chunk := os.read(self._input, READ_BYTES)):
                self._deliver(chunk)
        self._deliver(b"")
        if sys.platform == "linux":
            # Tells an editor that died from one that only closed our input and still listens.
            self.output.watch_reader()

    def _deliver(self, chunk: bytes) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed: the process is exiting
            self._loop.call_soon_threadsafe(self._chunks.put_nowait, chunk)


@contextlib.asynccontextmanager
async def unblocked_log() -> AsyncIterator[None]:
    """Keep a client that never reads our stderr from stalling us: its log lines are dropped."""
    stream = _LossyStream()
    handlers = [each for each in logging.root.handlers if type(each) is logging.StreamHandler]
    for handler in handlers:
        handler.setStream(stream)
    try:
        yield
    finally:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stream.outlet.drain(0), LOG_FLUSH_SECONDS)


class _LossyStream(io.TextIOBase):
    def __init__(self) -> None:
        self.outlet = Outlet(2)

    def write(self, text: str) -> int:
        if not self.outlet.full:
            self.outlet.put(text.encode(errors="replace"))
        return len(text)
