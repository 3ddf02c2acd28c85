"""What a JSON-RPC peer needs from a link, and that link over a pair of byte streams."""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import Protocol

from crosstie.acp.frames import LineSplitter, Oversized
from crosstie.errors import ConnectionLostError


class Transport(Protocol):
    async def receive(self) -> bytes | Oversized | None:
        """The next frame, or None once the peer has stopped sending."""

    async def send(self, frame: bytes) -> None:
        """Send frames whole and in the order of the calls; wait while the peer lags.

        Raises ConnectionLostError.
        """


class LineTransport:
    """One frame per line. `read` returns empty bytes at the end of the stream."""

    def __init__(
        self, read: Callable[[], Awaitable[bytes]], write: Callable[[bytes], Awaitable[None]]
    ) -> None:
        self._read = read
        self._write = write
        self._splitter = LineSplitter()
        self._lines: deque[bytes | Oversized] = deque()
        self._ended = False

    async def receive(self) -> bytes | Oversized | None:
        while not self._lines:
            if self._ended:
                return None
            data = await self._read()
            self._ended = not data
            self._lines.extend(self._splitter.feed(data))
        return self._lines.popleft()

    async def send(self, frame: bytes) -> None:
        try:
            await self._write(frame + b"\n")
        except OSError as error:
            raise ConnectionLostError("The other side has closed its input.") from error
