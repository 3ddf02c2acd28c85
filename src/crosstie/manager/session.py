"""One of a manager's sessions, from its start to the end of its processes."""

import asyncio
import codecs
import inspect
import logging
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from crosstie import catalog
from crosstie.acp import Json
from crosstie.backend import Backend, Launch, Session, SessionOptions
from crosstie.errors import (
    AgentTimeoutError,
    ConnectionLostError,
    CrosstieError,
    SessionNotAliveError,
    UnsupportedError,
)
from crosstie.manager.events import AcpEvent, Listeners
from crosstie.permissions import REQUEST_PERMISSION, Permissions, allow, deny
from crosstie.process import Child

log = logging.getLogger(__name__)

MAX_BUFFER_BYTES = 1024 * 1024  # of stdout and of stderr; the oldest output goes first

Decider = Callable[[Json], bool | Awaitable[bool]]
Sink = Callable[[Json], Awaitable[None]]


class AcpSession:
    """A conversation with one agent. `AcpManager.spawn` makes it."""

    def __init__(self, keeper: "Keeper") -> None:
        self._keeper = keeper
        self.agent_id = keeper.name.partition("/")[0]
        self.id = f"acp-{self.agent_id}-{time.time_ns() // 10**6}-{os.urandom(4).hex()}"
        self.created_at = datetime.now(UTC)
        self.last_response: Json | None = None
        """How the last turn ended: ACP's `stopReason`, and `usage` where it is known."""

    def __repr__(self) -> str:
        return f"<AcpSession {self.id} alive={self.alive}>"

    @property
    def process(self) -> Child | None:
        """Its latest process, with `pid` and `returncode`. None if the agent has started none."""
        return self._keeper.child

    @property
    def alive(self) -> bool:
        return self._keeper.alive

    @property
    def stdout_buffer(self) -> str:
        """The end of what its processes printed, protocol and all."""
        return self._keeper.output["stdout"].decode(errors="replace")

    @property
    def stderr_buffer(self) -> str:
        return self._keeper.output["stderr"].decode(errors="replace")


class Keeper:
    """Owns a session's back end, and is its host.

    One task holds the back end open. So whatever ends that task ends the processes, and that
    includes the end of `asyncio.run`.
    """

    def __init__(
        self, name: str, launch: Launch, cwd: str, permissions: str | Decider, listeners: Listeners
    ) -> None:
        self.name = name
        self.session = AcpSession(self)
        self.alive = False
        self.child: Child | None = None
        self.output = {"stdout": bytearray(), "stderr": bytearray()}
        self._listeners = listeners
        self._decide = permissions if callable(permissions) else None
        self._policy = Permissions("none" if callable(permissions) else permissions, cwd)
        self._inner: Session | None = None
        self._sink: Sink | None = None
        self._turn = asyncio.Lock()
        self._opened = asyncio.Event()
        self._exited = asyncio.Event()
        self._failure: Exception | None = None
        self._ending = False
        self.task = asyncio.create_task(self._keep(replace(launch, on_child=self._adopt), cwd))
        self.task.add_done_callback(lambda _: self._opened.set())

    async def opened(self) -> None:
        await self._opened.wait()
        if self._inner is None:
            raise self._failure or self.not_alive()

    async def end(self) -> None:
        """Returns once its processes are gone. Safe to repeat, and to cancel."""
        self.alive = False
        if not self._ending:
            self._ending = True
            self.task.cancel()
        if not self.task.done():
            await asyncio.wait([self.task])

    def not_alive(self) -> SessionNotAliveError:
        return SessionNotAliveError(f"Session {self.session.id} is not alive")

    async def run_turn(self, blocks: Sequence[Json], timeout: float | None, sink: Sink) -> None:
        """Prompts take turns, and each one's time starts with its turn."""
        async with self._turn:
            if not (self.alive and self._inner):
                raise self.not_alive()
            self._sink, self.session.last_response = sink, None
            limit = asyncio.timeout(timeout)
            try:
                async with limit:
                    response = await self._inner.prompt(blocks)
            except (CrosstieError, TimeoutError) as error:
                if self._ending:
                    raise self.not_alive() from error
                if limit.expired():
                    raise await self._time_out(timeout) from None
                self._report(error)
                raise
            finally:
                self._sink = None
            if self._ending:
                raise self.not_alive()
            self.session.last_response = response

    async def cancel(self) -> None:
        if self._inner and self._sink:
            await self._inner.cancel()

    async def write(self, data: bytes, timeout: float) -> None:
        if not (child := self._inner and self._inner.process):
            raise UnsupportedError(f"{self.name} has no running process; use send_prompt.")
        try:
            await asyncio.wait_for(child.write(data), timeout)
        except BrokenPipeError:
            raise ConnectionLostError(f"{self.name} has closed its input.") from None
        except TimeoutError:
            raise await self._time_out(timeout) from None

    async def update(self, update: Json) -> None:
        self._policy.observe(update)
        if self._sink:
            await self._sink(update)

    async def request(self, method: str, params: Json) -> Any:
        if method != REQUEST_PERMISSION:
            raise UnsupportedError(f"A manager does not offer {method}.")
        if not self._decide:
            return await self._policy.answer(params)
        try:
            call = self._policy.whole_call(params)
            verdict = self._decide({**params, "toolCall": call, "sessionId": self.session.id})
            allowed = await verdict if inspect.isawaitable(verdict) else verdict
        except Exception:
            log.exception("The permission callback failed, so the call is denied.")
            return deny(params)
        return allow(params) if allowed is True else deny(params)

    async def _keep(self, launch: Launch, cwd: str) -> None:
        backend: Backend | None = None
        try:
            backend = await asyncio.to_thread(catalog.open_backend, self.name, launch=launch)
            await backend.start({})
            self._inner = await backend.new_session(SessionOptions(cwd=cwd), self)
            self.alive = True
            self._opened.set()
            if self.child and self.child.returncode is not None:
                self._child_exited(self.child)
            await self._exited.wait()
            async with self._turn:  # a turn in flight gets the rest of its answer, or the cause
                pass
        except Exception as error:
            self._failure = error
            self._report(error)
        finally:
            self.alive, self._ending = False, True
            if backend:
                await backend.close()

    async def _time_out(self, seconds: float | None) -> AgentTimeoutError:
        error = AgentTimeoutError(
            f"ACP timeout after {seconds:g} s. Session {self.session.id} was ended;"
            " spawn another, and give it a longer timeout."
        )
        self._report(error)
        await self.end()
        return error

    def _adopt(self, child: Child) -> None:
        self.child = child
        child.on("stdout", self._recorder("stdout"))
        child.on("stderr", self._recorder("stderr"))
        child.on("exit", lambda _: self._announce_exit(child))

    def _recorder(self, stream: str) -> Callable[[bytes], None]:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        buffer = self.output[stream]

        def record(data: bytes) -> None:
            buffer.extend(data)
            del buffer[:-MAX_BUFFER_BYTES]
            if text := decoder.decode(data):
                self._listeners.emit(stream, AcpEvent(self.session.id, data=text))

        return record

    def _announce_exit(self, child: Child) -> None:
        self._child_exited(child)
        code = None if child.exit_signal else child.returncode
        self._listeners.emit("exit", AcpEvent(self.session.id, code=code, signal=child.exit_signal))

    def _child_exited(self, child: Child) -> None:
        # A driver that ends a process on purpose, such as after each turn, no longer names it.
        if self.alive and self._inner and self._inner.process is child:
            self.alive = False
            self._exited.set()
            if child.returncode and not self._sink:
                self._report(ConnectionLostError(child.describe_exit(self.name)))

    def _report(self, error: Exception) -> None:
        if isinstance(error, CrosstieError):
            self._listeners.emit("error", AcpEvent(self.session.id, error=error))
