"""One JSON-RPC connection to an agent, shared by all of its sessions."""

import asyncio
import contextlib
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from crosstie.acp import Json, codes
from crosstie.acp.frames import Oversized
from crosstie.acp.peer import Peer
from crosstie.acp.values import as_object, as_text
from crosstie.agents.drivers.common.link import Link, answer_in_time, too_long
from crosstie.agents.drivers.common.session import CLOSE_SECONDS, DriverSession
from crosstie.agents.launch import AgentCommand
from crosstie.backend import Backend, Host
from crosstie.errors import (
    ConnectionLostError,
    CrosstieError,
    NotLoggedInError,
    SessionNotAliveError,
)
from crosstie.process import Child

MAX_EARLY_NOTIFICATIONS = 1000  # for a session whose id is not known yet


class RpcSession(DriverSession):
    def __init__(self, connection: "Connection", host: Host) -> None:
        super().__init__(connection.agent, host)
        self.id = ""
        self.delegates: set[str] = set()
        """The ids of its subagents, whose requests it answers."""
        self._connection = connection

    @property
    def process(self) -> Child | None:
        return self._connection.link.child

    @abstractmethod
    def notified(self, method: str, params: Json) -> None: ...

    @abstractmethod
    async def requested(self, method: str, params: Json) -> Any: ...


class Connection:
    """`session_key` is the member of params that names a session.

    `explain` turns the agent's error replies into Crosstie's errors.
    """

    def __init__(
        self,
        agent: AgentCommand,
        link: Link,
        session_key: str,
        explain: Callable[[codes.RpcError], CrosstieError],
    ) -> None:
        self.agent = agent
        self.link = link
        self.hello: Json | None = None
        """The agent's reply to `initialize`."""
        self.logged_out = False
        self.sessions: dict[str, RpcSession] = {}
        self._session_key = session_key
        self._explain = explain
        self._opening = 0
        self._early: list[tuple[str, Json]] = []
        self._lost: CrosstieError | None = None
        self.send = link.send
        self._peer = Peer(
            self,
            agent.spec.name,
            on_request=self._requested,
            on_notification=self._notified,
            on_junk=link.note_junk,
            announce_cancel=False,
        )
        self._reader = asyncio.create_task(self._read())

    @property
    def alive(self) -> bool:
        return self._lost is None and (self.link.child is None or self.link.child.alive)

    @property
    def usable(self) -> bool:
        """Agents read their login as they start, so one made in a terminal needs a new process."""
        return self.alive and bool(not self.logged_out or self.sessions or self._opening)

    async def receive(self) -> bytes | Oversized | None:
        """The link's next frame, for the peer. A turn must not end well with a part missing."""
        frame = await self.link.receive()
        if isinstance(frame, Oversized):
            named = [s for s in self.sessions.values() if f'"{s.id}"'.encode() in frame.head]
            for session in named or self.sessions.values():
                session.fail_turn(too_long(self.agent.spec))
        return frame

    async def request(self, method: str, params: Any, *, unlimited: bool = False) -> Json:
        starting = self.hello is None
        limit = answer_in_time(self.agent.spec, self.link, method, starting=starting)
        try:
            async with contextlib.nullcontext() if unlimited else limit:
                return as_object(await self._peer.request(method, params))
        except codes.RpcError as error:
            raise self._explain(error) from error
        except ConnectionLostError as error:
            raise self._lost or await self.link.loss(starting=starting) from error

    async def notify(self, method: str, params: Json) -> None:
        with contextlib.suppress(ConnectionLostError):  # the next request tells why
            await self._peer.notify(method, params)

    async def let_go(self, session: RpcSession, method: str | None) -> None:
        """Forget a session, and tell the agent so with `method`, if it has one."""
        if self.sessions.get(session.id) is not session:
            return
        del self.sessions[session.id]
        if method and self.alive:
            with contextlib.suppress(CrosstieError, TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    await self._peer.request(method, {self._session_key: session.id})

    @contextlib.contextmanager
    def opening(self) -> Iterator[None]:
        """Meanwhile, keep what arrives for unknown sessions: it may be for the new one."""
        self._opening += 1
        try:
            yield
        finally:
            self._opening -= 1
            if not self._opening:
                self._early.clear()

    def adopt(self, session: RpcSession) -> None:
        if earlier := self.sessions.get(session.id):
            earlier.lose(SessionNotAliveError("It was opened again."))
        self.sessions[session.id] = session
        session.others_busy = lambda: any(
            s.busy for s in self.sessions.values() if s is not session
        )
        early, self._early = self._early, []
        for method, params in early:
            if params[self._session_key] == session.id:
                session.notified(method, params)
            else:
                self._early.append((method, params))

    async def close(self) -> None:
        """Safe to repeat."""
        self._lost = self._lost or SessionNotAliveError(f"{self.agent.spec.name} was closed.")
        sessions = list(self.sessions.values())
        for session in sessions:
            session.lose(self._lost)
        try:
            await asyncio.gather(self.link.close(), *(session.close() for session in sessions))
        finally:
            self._reader.cancel()
        await asyncio.wait([self._reader])

    async def _read(self) -> None:
        try:
            with contextlib.suppress(ConnectionLostError):
                await self._peer.run()
            self._lost = self._lost or await self.link.loss(starting=self.hello is None)
            for session in self.sessions.values():
                session.lose(self._lost)
            await self.link.close()
        finally:
            await self._peer.close()

    def _session(self, params: Json) -> RpcSession | None:
        return self.sessions.get(as_text(params.get(self._session_key)))

    async def _notified(self, method: str, params: Json) -> None:
        if session := self._session(params):
            session.notified(method, params)
            await session.make_room()
        elif self._opening and self._session_key in params:
            self._early.append((method, params))
            del self._early[:-MAX_EARLY_NOTIFICATIONS]

    async def _requested(self, method: str, params: Json) -> Any:
        if self._opening and not self._session(params):
            await asyncio.sleep(0)  # the reply that names the session may be just ahead
        asker = as_text(params.get(self._session_key))
        parents = (session for session in self.sessions.values() if asker in session.delegates)
        if session := self._session(params) or next(parents, None):
            return await session.requested(method, params)
        raise codes.method_not_found(method)


class RpcBackend(Backend):
    """Keeps one connection, and makes a new one for the next session once that is lost."""

    def __init__(self, agent: AgentCommand) -> None:
        self._agent = agent
        self._client: Json = {}
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()
        self._closed = False

    @abstractmethod
    def _connect(self) -> Awaitable[Connection]: ...

    @abstractmethod
    async def _greet(self, connection: Connection) -> Json:
        """Run the handshake and return the agent's reply."""

    async def close(self) -> None:
        self._closed = True
        if self._connection:
            await self._connection.close()

    async def _connected(self) -> Connection:
        async with self._connecting:
            if self._connection and self._connection.usable:
                return self._connection
            if self._connection:
                await self._connection.close()
            self._refuse_if_closed()
            connection = self._connection = await self._connect()
            try:
                self._refuse_if_closed()
                connection.hello = await self._greet(connection)
            except BaseException:
                await connection.close()
                raise
            return connection

    @contextlib.asynccontextmanager
    async def _opening(self) -> AsyncIterator[Connection]:
        """The connection on which to open a session."""
        connection = await self._connected()
        with connection.opening():
            try:
                yield connection
            except NotLoggedInError:
                connection.logged_out = True
                raise
            connection.logged_out = False

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise SessionNotAliveError(f"{self._agent.spec.name} was closed.")
