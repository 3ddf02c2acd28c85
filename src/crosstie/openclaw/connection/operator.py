"""The link that all of a bridge's sessions share, and the routing of its events to them."""

import asyncio
import contextlib
import logging
from collections.abc import Coroutine, Iterator
from typing import Any

from crosstie.acp.values import as_object, as_text
from crosstie.backend import GatewayOptions
from crosstie.errors import CrosstieError
from crosstie.openclaw.connection import handshake
from crosstie.openclaw.connection.identity import Device
from crosstie.openclaw.connection.link import Link, Listener
from crosstie.openclaw.connection.login import log_in
from crosstie.openclaw.connection.socket import GAP, Event, Socket
from crosstie.openclaw.settings import GatewayTarget, resolve_gateway

log = logging.getLogger(__name__)

LAST_ERRANDS_SECONDS = 3  # for aborts and the like to get out when the bridge stops


class Operator(Link):
    def __init__(self, options: GatewayOptions) -> None:
        super().__init__(self._log_in, self._route)
        self._options = options
        self._target: GatewayTarget | None = None
        self._watchers: dict[str, list[Listener]] = {}
        self._subscribed: set[str] = set()  # on the current socket; "" stands for all sessions
        self._errands: set[asyncio.Task[None]] = set()

    async def connect(self) -> Socket:
        """For what the user asks: while the link is down, the settings are read anew."""
        if not self.current:
            self._target = None
        return await self.socket()

    @contextlib.contextmanager
    def watching(self, listener: Listener, *names: str) -> Iterator[None]:
        """Events that name one of these session keys or run ids, and each GAP."""
        for name in names:
            self._watchers.setdefault(name, []).append(listener)
        try:
            yield
        finally:
            for name in names:
                self._watchers[name].remove(listener)
                if not self._watchers[name]:
                    del self._watchers[name]

    async def subscribe(self, key: str, *, foreign_tools: bool = False) -> None:
        """A run's tool events go to the socket that began it, unless `foreign_tools` is asked."""
        socket = await self.socket()
        subscribed = self._subscribed
        if key not in subscribed:
            await socket.call("sessions.messages.subscribe", {"key": key})
            subscribed.add(key)
        if foreign_tools and "" not in subscribed:
            await socket.call("sessions.subscribe", {})
            subscribed.add("")

    def unsubscribe(self, key: str) -> None:
        if self.current and key in self._subscribed:
            self._subscribed.remove(key)
            self.errand(self.current.call("sessions.messages.unsubscribe", {"key": key}))

    def errand(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[None]:
        """Run what nobody need wait for, but what should get done even if its caller is gone."""

        async def run() -> None:
            try:
                await work
            except CrosstieError as error:
                log.debug("%s", error)

        task = asyncio.create_task(run())
        self._errands.add(task)
        task.add_done_callback(self._errands.discard)
        task.add_done_callback(lambda _: work.close())  # if it was cancelled before it began
        return task

    async def close(self) -> None:
        try:
            if self._errands:
                await asyncio.wait(self._errands, timeout=LAST_ERRANDS_SECONDS)
        finally:
            for task in self._errands:
                task.cancel()
            await super().close()

    async def _log_in(self, on_event: Listener) -> Socket:
        # A working target is kept, as resolving it may run the user's password manager.
        known, self._target = self._target, None
        target, device = await asyncio.to_thread(
            lambda: (known or resolve_gateway(self._options), Device())
        )
        try:
            socket = await log_in(target, handshake.OPERATOR, device, on_event)
        except handshake.RefusedError:
            raise
        except CrosstieError:
            self._target = known
            raise
        try:
            handshake.require_scope(socket.hello, target, handshake.WRITE, "chat")
        except CrosstieError:
            socket.drop("it lacks a scope")
            raise
        self._target, self._subscribed = target, set()
        return socket

    def _route(self, event: Event) -> None:
        if event is GAP or event.name.endswith(".resolved"):  # which need not name its session
            groups = list(self._watchers.values())
        else:
            about = as_object(event.payload.get("request")) or event.payload
            names = (as_text(about.get("sessionKey")), as_text(about.get("runId")))
            groups = [self._watchers[name] for name in names if name in self._watchers]
        for listener in dict.fromkeys(listener for group in groups for listener in group):
            listener(event)
