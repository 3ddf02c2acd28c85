"""The life of a session and of its turns, whatever the protocol."""

import asyncio
import contextlib
import logging
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from typing import Any

from crosstie.acp import Json, updates
from crosstie.acp.updates import CANCELLED
from crosstie.agents.drivers.common.outbox import Outbox
from crosstie.agents.launch import AgentCommand
from crosstie.backend import Host, Session
from crosstie.errors import (
    AgentError,
    AgentTimeoutError,
    CrosstieError,
    SessionNotAliveError,
    UsageError,
)
from crosstie.permissions import REQUEST_PERMISSION

log = logging.getLogger(__name__)

INTERRUPT_AGAIN_SECONDS = 1  # agents miss a cancel that arrives before their turn is under way
WIND_DOWN_SECONDS = 15  # how long a prompt waits for an abandoned turn before it to end
CLOSE_SECONDS = 3  # how long closing waits for the agent to let go of the session
STALL_SECONDS = 5  # how long a host with a full backlog may hold up other sessions' turns
TOOL_CALL_SECONDS = 24 * 3600  # for a tool of a session's MCP server; a person may be behind it


class _Turn:
    def __init__(self) -> None:
        self.outcome: Json | Exception = CANCELLED
        self.settled = asyncio.Event()
        self.over = asyncio.Event()
        """The agent has ended it too. Until then, what it says after `settled` is for nobody."""
        self.cancelled = False

    def settle(self, outcome: Json | Exception) -> None:
        if not self.settled.is_set():
            self.outcome = outcome
            self.settled.set()


class DriverSession(Session):
    """A subclass runs a turn, interrupts it and lets go of the session."""

    def __init__(self, agent: AgentCommand, host: Host) -> None:
        self.agent = agent
        self.others_busy: Callable[[], bool] = lambda: False
        """Whether other sessions' turns depend on the reader that feeds this one."""
        self._host = host
        self._outbox = Outbox(host)
        self._awaited: _Turn | None = None  # by a caller of `prompt`
        self._running: _Turn | None = None  # in the agent
        self._questions: set[asyncio.Task[Any]] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._ended: CrosstieError | None = None
        self._closing: asyncio.Task[None] | None = None

    @abstractmethod
    async def _run_turn(self, blocks: Sequence[Json], meta: Json | None) -> Json:
        """Return or raise only once the agent has ended the turn."""

    @abstractmethod
    async def _interrupt(self) -> None:
        """Ask the agent to end its turn. Repeated until it does."""

    @abstractmethod
    async def _release(self) -> None:
        """Free what the agent holds for this session. Called once."""

    @property
    def busy(self) -> bool:
        return self._running is not None

    async def prompt(self, blocks: Sequence[Json], meta: Json | None = None) -> Json:
        if self._awaited:
            raise UsageError("This session is already running a turn; wait for it or cancel it.")
        turn = self._awaited = _Turn()
        try:
            await self._wait_for_abandoned_turn()
            if self._ended:
                raise SessionNotAliveError(f"Session {self.id} is not alive. {self._ended}")
            self._running = turn
            self._spawn(self._work(turn, blocks, meta))
            await turn.settled.wait()
            await self._outbox.flush()
        except asyncio.CancelledError:
            self._outbox.discard()
            self._abandon(CANCELLED)
            raise
        finally:
            self._awaited = None
        if isinstance(turn.outcome, Exception):
            raise turn.outcome
        return dict(turn.outcome)

    async def cancel(self) -> None:
        if self._awaited:
            self._stop(self._awaited)

    async def close(self) -> None:
        if self._closing is None:
            self._closing = asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    def lose(self, reason: CrosstieError) -> None:
        """The agent is gone: fail the turn, and all later ones."""
        self._ended = self._ended or reason
        if turn := self._running:
            turn.settle(CANCELLED if turn.cancelled else reason)
            self._finish(turn)
        self._withdraw_questions()
        for task in self._tasks:
            task.cancel()

    def fail_turn(self, reason: CrosstieError) -> None:
        """End the turn for its caller now, though the agent would go on."""
        self._abandon(reason)

    def post(self, batch: Iterable[Json]) -> None:
        """Queue updates for the host."""
        if not self._ended and not (self._running and self._running.settled.is_set()):
            for update in batch:
                self._outbox.put(update)

    async def make_room(self) -> None:
        """Hold the reader, and so the agent, while the host is far behind."""
        while self._outbox.full:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._outbox.flush(), STALL_SECONDS)
            if self._outbox.full and self.others_busy():
                reason = AgentError("The answer was not read fast enough, so the turn was ended.")
                self._abandon(reason)
                if self._awaited:
                    self._awaited.outcome = reason  # also if the agent had just finished it
                self._outbox.discard()

    async def flush(self) -> None:
        await self._outbox.flush()

    async def ask(self, method: str, params: Json) -> Any:
        """Put a request to the host, after the updates before it. None if the turn ends first."""
        if self._ended or (self._running and self._running.cancelled):
            return None
        question = asyncio.create_task(self.relay(method, params))
        self._questions.add(question)
        try:
            await asyncio.wait([question])
        finally:
            self._questions.discard(question)
            question.cancel()
        return None if question.cancelled() else question.result()

    async def relay(self, method: str, params: Json) -> Any:
        """Like `ask`, for work that outlives a turn, such as releasing a terminal."""
        await self._outbox.flush()
        return await self._host.request(method, params)

    async def ask_permission(self, tool_call: Json, *kinds: str) -> str | None:
        """The kind that the user chose. Whatever goes wrong, nothing was chosen."""
        try:
            response = await self.ask(
                REQUEST_PERMISSION, updates.permission_request(tool_call, *kinds)
            )
        except CrosstieError as error:
            log.warning("Denied a tool call, as the question could not be put: %s", error)
            return None
        chosen = updates.selected_option(response)
        return chosen if chosen in kinds else None

    async def _wait_for_abandoned_turn(self) -> None:
        if self._running is None:
            return
        try:
            await asyncio.wait_for(self._running.over.wait(), WIND_DOWN_SECONDS)
        except TimeoutError:
            raise AgentTimeoutError(
                f"{self.agent.spec.name} is still at the turn that was cancelled. "
                "Start a new session."
            ) from None

    async def _work(self, turn: _Turn, blocks: Sequence[Json], meta: Json | None) -> None:
        try:
            response = {} if turn.cancelled else await self._run_turn(blocks, meta)
        except Exception as error:
            turn.settle(CANCELLED if turn.cancelled and isinstance(error, CrosstieError) else error)
        else:
            turn.settle(response | CANCELLED if turn.cancelled else response)
        self._finish(turn)

    def _finish(self, turn: _Turn) -> None:
        self._running = None
        turn.over.set()
        self._withdraw_questions()

    def _abandon(self, outcome: Json | Exception) -> None:
        if turn := self._running:
            turn.settle(outcome)
            self._stop(turn)

    def _stop(self, turn: _Turn) -> None:
        if not turn.cancelled:
            turn.cancelled = True
            self._spawn(self._keep_interrupting(turn))

    async def _keep_interrupting(self, turn: _Turn) -> None:
        while self._running is turn:
            with contextlib.suppress(CrosstieError, TimeoutError):
                async with asyncio.timeout(INTERRUPT_AGAIN_SECONDS):
                    await self._interrupt()
            if self._running is turn:
                # After the interrupt, or the agent would take it for a "no" and carry on.
                self._withdraw_questions()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(turn.over.wait(), INTERRUPT_AGAIN_SECONDS)

    def _withdraw_questions(self) -> None:
        for question in self._questions:
            question.cancel()

    async def _close(self) -> None:
        self._ended = self._ended or SessionNotAliveError("It was closed.")
        self._outbox.discard()
        self._abandon(CANCELLED)
        if self._running:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._running.over.wait(), CLOSE_SECONDS)
        try:
            await self._release()
        finally:
            self.lose(self._ended)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


@contextlib.asynccontextmanager
async def closed_on_failure(session: Session) -> AsyncIterator[None]:
    """For the steps between making a session and handing it to the caller."""
    try:
        yield
    except BaseException:
        await session.close()
        raise
