"""The running server apart from HTTP: its agents, its live sessions, and its orderly end."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Protocol

from msgspec import Struct

from crosstie import trace
from crosstie.errors import ConfigError, CrosstieError, UnavailableError, UnsupportedError
from crosstie.process import Child
from crosstie.server.dialects.stored import StoredResponses
from crosstie.server.failures import HttpError
from crosstie.server.model import Ending, Request, Usage
from crosstie.server.routing import Router, Target, all_failed
from crosstie.server.sessions.attempt import Attempt, Output
from crosstie.server.sessions.fingerprints import Fingerprints
from crosstie.server.sessions.loops import LoopGuard
from crosstie.server.sessions.pool import Pool, QueueFullError
from crosstie.server.sessions.toolbox import Toolboxes
from crosstie.server.settings import Settings
from crosstie.server.workspace import Workspace

log = logging.getLogger(__name__)

SWEEP_SECONDS = 5


class Finished(Struct, frozen=True, kw_only=True):
    """One request to one of the three APIs, after its last byte."""

    dialect: str
    """chat, responses or messages."""
    agent: str | None
    """The one that answered, or the last that was tried, with its variant."""
    status: int
    """That of the error, also in mid-stream; 499 if the client left."""
    error: str | None
    error_code: str | None
    first_token_seconds: float | None
    seconds: float
    usage: Usage


class LiveSession(Struct, frozen=True, kw_only=True):
    id: str
    agent: str
    state: str
    """running, parked, idle, spare or remote."""
    opened_at: float
    """In Unix time."""
    pid: int | None
    """Of its process, which other sessions may share."""


class Remote(Protocol):
    """A session of a remote ACP client."""

    agent: str
    opened_at: float

    @property
    def process(self) -> Child | None: ...

    async def close(self) -> None: ...


class Service:
    def __init__(self, settings: Settings, mcp_url: str) -> None:
        self.settings = settings
        self.router = Router(settings.routes)
        self.workspace = Workspace(settings)
        self.toolboxes = Toolboxes(mcp_url)
        self.loops = LoopGuard()
        self.stored = StoredResponses()
        self.remote_sessions: dict[str, Remote] = {}
        self.observers: list[Callable[[Finished], None]] = []
        """Each is called with every finished request."""
        self.is_draining = False
        self.in_flight = 0
        self._quiet = asyncio.Event()
        self._pools: dict[str, Pool] = {}
        self._deadlines: set[asyncio.Timeout] = set()
        self._is_closed = False
        self._sweeper = asyncio.create_task(self._keep_sweeping())

    @contextlib.contextmanager
    def admitted(self) -> Iterator[None]:
        """Count the block as work that `drain` waits for. Raises HttpError while draining."""
        self.check_open()
        self.in_flight += 1
        try:
            yield
        finally:
            self.in_flight -= 1
            if self.is_draining and not self.in_flight:
                self._quiet.set()

    def check_open(self) -> None:
        if self.is_draining:
            raise HttpError(503, "shutting_down", "The server is shutting down.")

    async def answer(self, request: Request, output: Output) -> Ending:
        try:
            async with asyncio.timeout(self.settings.timeout) as deadline:
                self._deadlines.add(deadline)
                return await self._first_answer(request, output)
        except TimeoutError:
            if not deadline.expired():
                raise
            if self._is_closed:
                self.check_open()
            message = f"{output.agent or request.model} took over {self.settings.timeout:g} s."
            raise HttpError(504, "timeout", f"{message} The limit is serve.timeout.") from None
        finally:
            self._deadlines.discard(deadline)

    def finished(self, request: Finished) -> None:
        if pool := self._pools.get((request.agent or "").partition("/")[0]):
            pool.tidy()
        for observer in self.observers:
            observer(request)

    def sessions(self) -> list[LiveSession]:
        """Oldest first."""
        found = [
            _live(each.id, each.worker.name, pool.state_of(each), each.opened_at, each.process)
            for pool in self._pools.values()
            for each in pool.conversations
        ]
        found += [
            _live(session_id, each.agent, "remote", each.opened_at, each.process)
            for session_id, each in self.remote_sessions.items()
        ]
        return sorted(found, key=lambda session: session.opened_at)

    async def stop_session(self, session_id: str) -> bool:
        """Whether there was such a session. A request that is using it gets an error."""
        if remote := self.remote_sessions.get(session_id):
            await remote.close()
            return True
        for pool in self._pools.values():
            for conversation in pool.conversations:
                if conversation.id == session_id:
                    pool.stop(conversation)
                    return True
        return False

    async def drain(self) -> None:
        """Take no new work, and wait for what is in flight."""
        self.is_draining = True
        if self.in_flight:
            await self._quiet.wait()

    async def close(self) -> None:
        """Fail the requests that still run, and end every process."""
        self.is_draining = self._is_closed = True
        self._sweeper.cancel()
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(0)
        while self._deadlines:
            await asyncio.sleep(0)
        await asyncio.gather(*(pool.close() for pool in self._pools.values()))
        self.workspace.close()

    async def _first_answer(self, request: Request, output: Output) -> Ending:
        if self._is_closed:
            self.check_open()
        targets = await self.router.targets(request.model)
        prints = Fingerprints(request)
        # A tool's result goes to the agent that waits for it, even if a better one is back.
        targets.sort(key=lambda target: not self._pool(target).is_waiting_for(target.name, prints))
        failures: dict[str, CrosstieError] = {}
        for target in targets:
            output.agent = target.name
            attempt = Attempt(target.name, request, prints, self._pool(target), self.loops, output)
            try:
                return await attempt.run()
            except CrosstieError as error:
                is_unfit = isinstance(error, UnavailableError | ConfigError | UnsupportedError)
                if output.is_committed or (attempt.has_opened and not is_unfit):
                    raise
                log.info("%s cannot answer: %s", target.name, trace.without_secrets(str(error)))
                failures[target.name] = error
                is_too_much = attempt.has_opened and isinstance(error, UnsupportedError)
                if not is_too_much and not isinstance(error, QueueFullError):
                    self.router.rest(target, error)
        raise all_failed(request.model, failures)

    def _pool(self, target: Target) -> Pool:
        if target.agent not in self._pools:
            self._pools[target.agent] = Pool(
                target.agent, self.settings, self.workspace, self.toolboxes
            )
        return self._pools[target.agent]

    async def _keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(min(SWEEP_SECONDS, self.settings.idle_seconds / 2))
            for pool in self._pools.values():
                pool.sweep()


def _live(id: str, agent: str, state: str, opened_at: float, process: Child | None) -> LiveSession:
    pid = process.pid if process else None
    return LiveSession(id=id, agent=agent, state=state, opened_at=opened_at, pid=pid)
