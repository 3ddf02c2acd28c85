"""Prompts that come from a pipe or a file."""

import asyncio
import contextlib
import threading

from crosstie.errors import UsageError

MAX_PROMPT_BYTES = 16 * 1024 * 1024


def read_all() -> str:
    """All of stdin as one prompt. Blocks."""
    with open(0, "rb", closefd=False) as stdin:
        return _decoded(stdin.read(MAX_PROMPT_BYTES + 1))


class PipedLines:
    """stdin, a line at a time. A thread reads, and only when a line is wanted."""

    def __init__(self) -> None:
        self._stdin = open(0, "rb", closefd=False)  # noqa: SIM115 - stdin is never closed

    async def read(self) -> str:
        """Raises EOFError at the end."""
        loop = asyncio.get_running_loop()
        lines: asyncio.Queue[bytes] = asyncio.Queue()

        def read_line() -> None:
            data = b""
            with contextlib.suppress(OSError):
                data = self._stdin.readline(MAX_PROMPT_BYTES + 1)
            with contextlib.suppress(RuntimeError):  # the loop has closed: the process is exiting
                loop.call_soon_threadsafe(lines.put_nowait, data)

        # Not the loop's executor, whose threads would keep the process from exiting.
        threading.Thread(target=read_line, daemon=True).start()
        if data := await lines.get():
            return _decoded(data).rstrip("\r\n")
        raise EOFError


def _decoded(data: bytes) -> str:
    if len(data) > MAX_PROMPT_BYTES:
        raise UsageError(f"The prompt on stdin is over the limit of {MAX_PROMPT_BYTES >> 20} MiB.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("The prompt on stdin is not UTF-8 text. Save it as UTF-8.") from None
