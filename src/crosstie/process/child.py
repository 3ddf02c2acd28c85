"""One child process, from its start to the end of all that it started."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, cast

from crosstie import trace
from crosstie.errors import CrosstieError
from crosstie.process import guard
from crosstie.process.failures import start_error
from crosstie.process.reaper import MARK_VARIABLE

STDERR_TAIL_BYTES = 64 * 1024
QUOTED_STDERR_CHARS = 2000
UNREAD_BYTES = 256 * 1024  # past this, a child that writes waits for its reader
UNREAD_BYTES_AT_END = 4 * 1024 * 1024  # room for its last words, so that it can exit
DRAIN_SECONDS = 0.25  # how long after its exit a grandchild may hold the pipes

Event = Literal["stdout", "stderr", "exit"]

_log = logging.getLogger(__name__)


class Child:
    """A process with pipes, in a session of its own. Create it with `await Child.start(...)`.

    When it exits, whatever it left running is ended too.
    """

    def __init__(self, argv: Sequence[str]) -> None:
        self.argv = tuple(argv)
        self.pid = 0
        self.returncode: int | None = None
        """None while it runs; minus the signal's number if a signal ended it."""
        self._loop = asyncio.get_running_loop()
        self._mark = os.urandom(8).hex()
        self._transport: asyncio.SubprocessTransport
        self._endless_input: asyncio.WriteTransport | None = None
        self._listeners: dict[Event, list[Callable[[Any], None]]] = {}
        self._unread = bytearray()
        self._stderr = bytearray()
        self._open_outputs = {1, 2}
        self._readable = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()
        self._exited = asyncio.Event()  # and its output has all arrived
        self._tree_gone = asyncio.Event()
        self._stopping = False
        self._hurry = threading.Event()

    @classmethod
    async def start(
        cls,
        argv: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: str | None = None,
        on_start: Callable[[Child], None] | None = None,
        endless_input: bool = False,
    ) -> Child:
        """Start `argv`, with no shell. `env` is its whole environment.

        `on_start` is called before any output is delivered. With `endless_input` it never sees
        EOF, not even if Crosstie is killed. Raises NotInstalledError, NotExecutableError or
        UsageError.
        """
        child = cls(argv)
        # Shielded, as asyncio would answer a cancel by killing the process but not its tree.
        starting = asyncio.ensure_future(child._spawn(env, cwd, on_start, endless_input))
        try:
            await asyncio.shield(starting)
        except asyncio.CancelledError:
            with contextlib.suppress(CrosstieError):
                await starting
                await child.stop()
            raise
        return child

    def __repr__(self) -> str:
        return f"<Child {self.argv[0]} pid={self.pid} returncode={self.returncode}>"

    @property
    def alive(self) -> bool:
        return self.returncode is None and not self._stopping

    @property
    def exit_signal(self) -> str | None:
        """The name of the signal that ended it, such as `SIGTERM`."""
        if self.returncode is None or self.returncode >= 0:
            return None
        try:
            return signal.Signals(-self.returncode).name
        except ValueError:
            return f"signal {-self.returncode}"

    @property
    def stderr_tail(self) -> str:
        return trace.without_secrets(self._stderr.decode(errors="replace"))

    def describe_exit(self, name: str) -> str:
        """For an error message: how it ended, and the end of its stderr. Call it after `wait`."""
        if self.returncode is None:
            how = "closed its output"
        elif self.exit_signal:
            how = f"was ended by {self.exit_signal}"
        else:
            how = f"exited with status {self.returncode}"
        tail = self.stderr_tail.strip()[-QUOTED_STDERR_CHARS:]
        return f"{name} {how}:\n{tail}" if tail else f"{name} {how}."

    def on(self, event: Event, listener: Callable[[Any], None]) -> None:
        """Call `listener` with each piece of output, as bytes, or at last with the return code."""
        self._listeners.setdefault(event, []).append(listener)

    async def read(self) -> bytes:
        """The next piece of stdout; empty at its end. Cancelling a read loses nothing."""
        while not self._unread and 1 in self._open_outputs:
            self._readable.clear()
            await self._readable.wait()
        data = bytes(self._unread)
        self._unread.clear()
        self._throttle()
        return data

    async def write(self, data: bytes) -> None:
        """Queue `data` whole, then wait while the child lags. Raises BrokenPipeError."""
        stdin = self._stdin
        if stdin.is_closing() or self.returncode is not None:
            raise BrokenPipeError(errno.EPIPE, "The process has closed its input")
        stdin.write(data)
        await self._writable.wait()

    def close_stdin(self) -> None:
        """Send EOF after all that was written."""
        self._stdin.close()

    async def wait(self) -> int:
        """Its return code, once it has exited and `stderr_tail` is complete."""
        await self._exited.wait()
        return cast(int, self.returncode)

    async def exits_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.wait(), seconds)
        return self.returncode is not None

    async def stop(self, *, at_once: bool = False) -> None:
        """EOF, then SIGTERM, then SIGKILL, for the whole tree; returns as soon as it is gone.

        `at_once` skips to SIGKILL. Safe to repeat. It goes on if the caller is cancelled.
        """
        if at_once:
            self._hurry.set()
        self._begin_stop()
        await self._tree_gone.wait()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(4 * DRAIN_SECONDS):  # unless even SIGKILL could not end it
                await self._exited.wait()

    @property
    def _stdin(self) -> asyncio.WriteTransport:
        stdin = self._endless_input or self._transport.get_pipe_transport(0)
        return cast(asyncio.WriteTransport, stdin)

    async def _spawn(
        self,
        env: Mapping[str, str],
        cwd: str | None,
        on_start: Callable[[Child], None] | None,
        endless_input: bool,
    ) -> None:
        argv = list(self.argv)
        if sys.platform == "win32":
            from crosstie.process.shims import windows_command

            argv = windows_command(argv, env.get("PATH"))
        if on_start:
            pipes = _Pipes(self, lambda: _notify(on_start, self))
        else:
            pipes = _Pipes(self, lambda: None)
        # A Crosstie that runs under another keeps its parent's marks.
        marks = f"{os.environ.get(MARK_VARIABLE, '')} {self._mark}".lstrip()
        options = {"env": {**env, MARK_VARIABLE: marks}, "cwd": cwd, **guard.DETACHED}
        guard.watch(self._mark)
        try:
            if endless_input and sys.platform != "win32":
                options |= await self._open_endless_input()
            await self._loop.subprocess_exec(lambda: pipes, *argv, **options)
        except (OSError, ValueError) as error:
            guard.release(self._mark)
            if self._endless_input:
                self._endless_input.close()
            raise start_error(error, argv[0], cwd) from error
        finally:
            if "stdin" in options:
                os.close(options["stdin"])

    async def _open_endless_input(self) -> dict[str, Any]:
        """Popen's options for an input pipe of which the child holds the writing end too."""
        reading, writing = os.pipe()
        self._endless_input, _ = await self._loop.connect_write_pipe(
            asyncio.BaseProtocol, os.fdopen(writing, "wb")
        )
        return {"stdin": reading, "pass_fds": [writing]}

    def _started(self, transport: asyncio.SubprocessTransport) -> None:
        self._transport = transport
        self.pid = transport.get_pid()
        guard.watch(self._mark, self.pid)

    def _received(self, descriptor: int, data: bytes) -> None:
        if descriptor == 1:
            self._unread += data
            self._readable.set()
            self._throttle()
        else:
            self._stderr += data
            del self._stderr[:-STDERR_TAIL_BYTES]
        self._emit("stdout" if descriptor == 1 else "stderr", data)

    def _throttle(self) -> None:
        stdout = cast(asyncio.ReadTransport, self._transport.get_pipe_transport(1))
        if len(self._unread) > (UNREAD_BYTES_AT_END if self._stopping else UNREAD_BYTES):
            stdout.pause_reading()
        else:
            stdout.resume_reading()

    def _pipe_closed(self, descriptor: int) -> None:
        self._open_outputs.discard(descriptor)
        (self._readable if descriptor else self._writable).set()
        if self.returncode is not None and not self._open_outputs:
            self._finish()

    def _process_exited(self) -> None:
        self.returncode = self._transport.get_returncode()
        self._begin_stop()
        if self._open_outputs:
            self._loop.call_later(DRAIN_SECONDS, self._finish)
        else:
            self._finish()

    def _finish(self) -> None:
        if self._exited.is_set():
            return
        if self._stdin.get_write_buffer_size():
            self._stdin.abort()
        self._stdin.close()
        self._transport.close()
        self._open_outputs.clear()
        for event in (self._exited, self._readable, self._writable):
            event.set()
        self._emit("exit", self.returncode)

    def _begin_stop(self) -> None:
        if self._stopping:
            return
        self._stopping = True
        self._throttle()
        wants_eof = self.returncode is None and not self._stdin.is_closing()
        # A thread, so that the tree ends even if the event loop does first.
        threading.Thread(target=self._end_tree, args=[wants_eof], name="crosstie-stop").start()

    def _end_tree(self, wants_eof: bool) -> None:
        from crosstie.process.tree import Tree

        try:
            Tree(self._mark, self.pid, self._hurry).end(self._send_eof if wants_eof else None)
            guard.release(self._mark)
        finally:
            self._call_on_loop(self._tree_gone.set)

    def _send_eof(self) -> None:
        self._call_on_loop(self.close_stdin)

    def _call_on_loop(self, callback: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(callback)

    def _emit(self, event: Event, value: object) -> None:
        for listener in self._listeners.get(event, ()):
            _notify(listener, value)


class _Pipes(asyncio.SubprocessProtocol):
    """Keeps asyncio's callbacks out of Child's public names."""

    def __init__(self, child: Child, on_start: Callable[[], None]) -> None:
        self._child = child
        self._on_start = on_start

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._child._started(cast(asyncio.SubprocessTransport, transport))
        self._on_start()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._child._received(fd, data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._child._pipe_closed(fd)

    def process_exited(self) -> None:
        self._child._process_exited()

    def pause_writing(self) -> None:
        self._child._writable.clear()

    def resume_writing(self) -> None:
        self._child._writable.set()


def _notify(listener: Callable[[Any], None], value: object) -> None:
    try:
        listener(value)
    except Exception:
        _log.exception("A listener of a child process failed.")
