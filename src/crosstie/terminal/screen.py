"""Puts the answer on stdout and all else on stderr, without blocking the event loop."""

import asyncio
import contextlib
import logging
import os
import sys
from collections.abc import AsyncIterator, Coroutine, Iterable, Iterator
from typing import Any, TypeVar

from crosstie.acp.outlet import MAX_UNWRITTEN_BYTES, Outlet
from crosstie.errors import CrosstieError
from crosstie.terminal.text import printable
from crosstie.terminal.view import Piece, line

FLUSH_SECONDS = 2  # for the reader to take the last output after an interrupt or a timeout

T = TypeVar("T")

_COLOURS = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


class Screen:
    def __init__(self) -> None:
        self._stdout = Outlet(1)
        # One outlet for one terminal or file keeps the two streams in order.
        self._stderr = self._stdout if os.path.sameopenfile(1, 2) else Outlet(2)
        self._coloured = _takes_colour()
        self._unfinished: str | None = None  # the kind of piece that left the cursor mid-line
        self._held: list[Piece] | None = None
        self._held_chars = 0
        self.arrived = asyncio.Event()
        """Set while output is being held."""
        self._released = asyncio.Event()

    async def show(self, pieces: Iterable[Piece]) -> None:
        """Waits while the reader lags, which slows the agent down."""
        self.put(pieces)
        while self._held_chars > MAX_UNWRITTEN_BYTES:
            self._released.clear()
            await self._released.wait()
        for outlet in (self._stdout, self._stderr):
            if outlet.full:
                await outlet.drain()

    def put(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            if not piece.text:
                continue
            if self._held is None:
                self._write(piece)
            else:
                self._held.append(piece)
                self._held_chars += len(piece.text)
                self.arrived.set()

    def log(self, text: str) -> None:
        """A line from a source that cannot be slowed; dropped while the reader lags."""
        if not self._stderr.full and self._held_chars <= MAX_UNWRITTEN_BYTES:
            self.put([line(text)])

    async def flush(self) -> None:
        """End the line, and wait until all output has been taken."""
        self._end_line()
        await self._stdout.drain(0)
        await self._stderr.drain(0)

    async def while_read(self, work: Coroutine[Any, Any, T]) -> T:
        """The result of `work`, which is cancelled if stdout takes no more, as after `| head`."""
        task, gone = asyncio.create_task(work), asyncio.create_task(self._stdout.gone.wait())
        try:
            await asyncio.wait([task, gone], return_when=asyncio.FIRST_COMPLETED)
        finally:
            gone.cancel()
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        self.check_stdout()
        return task.result()

    def check_stdout(self) -> None:
        """Raises BrokenPipeError if its reader has left, and CrosstieError for any other fault."""
        if isinstance(error := self._stdout.error, ConnectionError):
            raise BrokenPipeError from error
        if error:
            raise CrosstieError(f"Cannot write to stdout: {error.strerror}.") from error

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        """Keep output back while a line is being edited."""
        self._held = []
        try:
            yield
        finally:
            self.release()
            self._held = None

    def release(self) -> None:
        held, self._held, self._held_chars = self._held or [], [], 0
        for piece in held:
            self._write(piece)
        self.arrived.clear()
        self._released.set()

    def _write(self, piece: Piece) -> None:
        outlet = self._stdout if piece.kind == "answer" else self._stderr
        text = f"{piece.text}\n" if piece.kind == "line" else piece.text
        if outlet is self._stderr:
            if self._unfinished != piece.kind:
                self._end_line()
            self._unfinished = None if text.endswith("\n") else piece.kind
        elif self._unfinished:
            self._end_line()
        if self._coloured and piece.style in _COLOURS:
            text = f"\x1b[{_COLOURS[piece.style]}m{piece.text}\x1b[0m{text[len(piece.text) :]}"
        outlet.put(text.encode(errors="replace"))

    def _end_line(self) -> None:
        if self._unfinished:
            self._stderr.put(b"\n")
            self._unfinished = None


@contextlib.asynccontextmanager
async def open_screen() -> AsyncIterator[Screen]:
    """A screen that also takes the log, so that no log line lands in the middle of another."""
    screen, logger = Screen(), logging.getLogger("crosstie")
    handler = _LogLines(screen)
    logger.addHandler(handler)
    logger.propagate = False
    patience = None  # a pager may take as long as it likes
    try:
        yield screen
    except (asyncio.CancelledError, TimeoutError):
        patience = FLUSH_SECONDS
        raise
    finally:
        logger.propagate = True
        logger.removeHandler(handler)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await screen.flush()


class _LogLines(logging.Handler):
    def __init__(self, screen: Screen) -> None:
        super().__init__()
        self._screen = screen
        self._loop = asyncio.get_running_loop()

    def emit(self, record: logging.LogRecord) -> None:
        text = f"crosstie: {printable(self.format(record))}"
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            self._loop.call_soon_threadsafe(self._screen.log, text)
        else:
            self._screen.log(text)


def _takes_colour() -> bool:
    if not os.isatty(2) or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    return sys.platform != "win32" or "WT_SESSION" in os.environ
