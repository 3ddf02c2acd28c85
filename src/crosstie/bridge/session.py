"""One session as the client has it open: the order of its updates, and the queue of its turns."""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Sequence
from typing import Any

from crosstie.acp import Json, codes
from crosstie.acp.capabilities import may_ask
from crosstie.acp.peer import Peer
from crosstie.acp.updates import CANCELLED
from crosstie.backend import Session
from crosstie.bridge.adapter import Adapter
from crosstie.errors import AgentError, ConnectionLostError, CrosstieError, UsageError

log = logging.getLogger(__name__)

MAX_HELD_UPDATES = 10_000  # sent by a back end before the client knows the session
ANNOUNCE_SECONDS = 10  # how long a request to the client waits for the same
CANCEL_SECONDS = 15  # after this, a turn that ignores its cancel is abandoned


class OpenSession:
    """The `Host` of a back end's session. Updates are held until `announce`, unless `replaying`."""

    def __init__(
        self, peer: Peer, client: Json, cwd: str, session_id: str = "", *, replaying: bool = False
    ) -> None:
        self.id = session_id
        self.adapter = Adapter(client, cwd)
        self._peer = peer
        self._client = client
        self._session: Session | None = None
        self._held: deque[Json] | None = None if replaying else deque()
        self._overflowed = False
        self._settled = asyncio.Event()  # announced, or closed before that
        self._closed = False
        self._turn_lock = asyncio.Lock()  # fair, so prompts run in the order of their arrival
        self._cancels = 0
        self._deadline: asyncio.Timeout | None = None  # of the running turn
        self._cancelling: asyncio.Task[None] | None = None

    async def attach(self, session: Session) -> Json:
        """Take over the back end's session, and return what the client is told about it."""
        self._session = session
        self.id = self.id or session.id
        if self._closed:
            await session.close()
            raise not_open(self.id)
        if self._overflowed:
            raise AgentError(f"The agent sent over {MAX_HELD_UPDATES} updates while opening.")
        return self.adapter.settings(session.describe())

    async def announce(self) -> None:
        """The client now knows the session: send what was held back."""
        while self._held:
            await self._send(self._held.popleft())
        self._held = None
        self._settled.set()

    async def ready(self) -> Session:
        """The back end's session, once it is open. A client need not wait for that to use it."""
        await self._settled.wait()
        if self._closed or self._session is None:
            raise not_open(self.id)
        return self._session

    async def update(self, update: Json) -> None:
        if self._held is None:
            await self._send(update)
        elif len(self._held) < MAX_HELD_UPDATES:
            self._held.append(update)
        elif self._session is None:
            self._overflowed = True
        else:
            await self._settled.wait()
            await self._send(update)

    async def request(self, method: str, params: Json) -> Any:
        if not may_ask(self._client, method, params):
            raise codes.method_not_found(method)
        if self._held is not None:
            # Bounded, because the back end may be waiting for this answer to finish opening.
            try:
                await asyncio.wait_for(self.ready(), ANNOUNCE_SECONDS)
            except TimeoutError:
                raise UsageError("The client cannot be asked before the session is open.") from None
        if isinstance(params.get("toolCall"), dict):
            params = {**params, "toolCall": self.adapter.tool_call(params["toolCall"])}
        return await self._peer.request(method, {**params, "sessionId": self.id})

    async def prompt(self, blocks: Sequence[Json], meta: Json | None) -> Json:
        cancels = self._cancels
        async with self._turn_lock:
            if cancels != self._cancels:
                return CANCELLED
            session = await self.ready()
            if self._cancelling:  # a cancel meant for the last turn must not hit this one
                await asyncio.wait([self._cancelling])
            if cancels != self._cancels:
                return CANCELLED
            self.adapter.begin_turn()
            try:
                async with asyncio.timeout(None) as self._deadline:
                    response = await session.prompt(blocks, meta)
            except (CrosstieError, TimeoutError) as error:
                if cancels == self._cancels:
                    raise
                log.debug("The cancelled turn ended with: %r", error)
                response = {}
            finally:
                self._deadline = None
                self.adapter.end_turn(cancelled=cancels != self._cancels)
            return response if cancels == self._cancels else {**response, **CANCELLED}

    def cancel(self) -> None:
        """Stop the running turn and those that wait. Returns at once, so frames keep being read."""
        self._cancels += 1
        if self._session and self._deadline and self._deadline.when() is None:
            self._deadline.reschedule(asyncio.get_running_loop().time() + CANCEL_SECONDS)
            self._cancelling = asyncio.create_task(_pass_on_cancel(self._session))

    async def close(self) -> None:
        """End the turns, so that their results go out first, then the session. Safe to repeat."""
        self.cancel()
        try:
            if self._deadline:
                async with self._turn_lock:
                    pass
        finally:
            self.drop()
            if self._session:
                await self._session.close()

    def drop(self) -> None:
        """Send nothing more and wake whatever waits, leaving the session to its back end."""
        self._closed = True
        self._held = None
        self._settled.set()
        if self._cancelling:
            self._cancelling.cancel()

    async def _send(self, update: Json) -> None:
        fitted = None if self._closed else self.adapter.update(update)
        if fitted is None:
            return
        try:
            await self._peer.notify("session/update", {"sessionId": self.id, "update": fitted})
        except ConnectionLostError:
            self.cancel()
        except UsageError as error:
            log.warning("Dropped an update. %s", error)


def not_open(session_id: str) -> codes.RpcError:
    reason = f"Session {session_id[:200]} is not open. Start a new one, or load it."
    return codes.RpcError(codes.RESOURCE_NOT_FOUND, reason, {"sessionId": session_id})


async def _pass_on_cancel(session: Session) -> None:
    with contextlib.suppress(TimeoutError):
        try:
            async with asyncio.timeout(CANCEL_SECONDS):
                await session.cancel()
        except CrosstieError as error:
            log.warning("The cancel did not reach the agent: %s", error)
