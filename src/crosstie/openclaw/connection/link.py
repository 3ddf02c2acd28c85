"""A connection to a Gateway that comes back after it drops."""

import asyncio
import contextlib
import logging
import random
from collections.abc import Awaitable, Callable, Iterator

from crosstie.acp import Json
from crosstie.acp.values import as_object
from crosstie.errors import ConnectionLostError, CrosstieError
from crosstie.openclaw.connection.socket import CALL_SECONDS, CONNECTED, GAP, Event, Socket

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.1
LONGEST_RETRY_SECONDS = 5

Listener = Callable[[Event], None]


def backoff() -> Iterator[float]:
    """Pauses between tries, spread so that many bridges do not return at the same moment."""
    pause = FIRST_RETRY_SECONDS
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(pause * 2, LONGEST_RETRY_SECONDS)


class Link:
    """Listeners get the Gateway's events, CONNECTED for each new socket, and GAP for each loss."""

    def __init__(self, connect: Callable[[Listener], Awaitable[Socket]]) -> None:
        self._connect = connect
        self._listeners: list[Listener] = []
        self._socket: Socket | None = None
        self._attempt: asyncio.Task[Socket] | None = None
        self._keeper: asyncio.Task[None] | None = None
        self._closed = False

    @property
    def current(self) -> Socket | None:
        return self._socket if self._socket and self._socket.alive else None

    @contextlib.contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def warm_up(self) -> asyncio.Task[Socket]:
        """Start an attempt to connect unless one is under way."""
        if not self._attempt or self._attempt.done():
            self._attempt = asyncio.create_task(self._open())
            self._attempt.add_done_callback(_note_failure)
        return self._attempt

    async def socket(self) -> Socket:
        """The live socket, after at most one attempt to get one."""
        if self.current:
            return self.current
        if not self._closed:
            attempt = self.warm_up()
            await asyncio.wait([attempt])  # others share it, so our cancel must not reach it
            if not attempt.cancelled():
                return attempt.result()
        raise ConnectionLostError("The link to the Gateway was closed.")

    async def call(self, method: str, params: Json, timeout: float = CALL_SECONDS) -> Json:
        return as_object(await (await self.socket()).call(method, params, timeout))

    async def call_through_outage(self, method: str, params: Json, seconds: float) -> Json:
        """For calls that are safe to repeat: tries again for `seconds` while the link is down."""
        deadline = asyncio.get_running_loop().time() + seconds
        pauses = backoff()
        while True:
            try:
                return await self.call(method, params)
            except ConnectionLostError:
                if self._closed or asyncio.get_running_loop().time() > deadline:
                    raise
            await asyncio.sleep(next(pauses))

    async def close(self) -> None:
        self._closed = True
        if tasks := [task for task in (self._keeper, self._attempt) if task]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        if self._socket:
            await self._socket.close()

    async def _open(self) -> Socket:
        self._socket = socket = await self._connect(self._tell)
        if self._keeper:
            self._keeper.cancel()
        self._keeper = asyncio.create_task(self._replace_when_lost(socket))
        self._tell(CONNECTED)
        return socket

    async def _replace_when_lost(self, socket: Socket) -> None:
        await asyncio.wait([socket.ended])
        log.warning("%s Reconnecting.", socket.lost())
        self._tell(GAP)
        for pause in backoff():
            await asyncio.sleep(pause)
            try:
                await self.socket()
            except ConnectionLostError:
                continue
            except CrosstieError as error:
                log.warning("%s", error)  # trying a refused credential again only locks us out
            return

    def _tell(self, event: Event) -> None:
        for listener in list(self._listeners):
            listener(event)


def _note_failure(attempt: asyncio.Task[Socket]) -> None:
    if not attempt.cancelled() and attempt.exception():
        log.debug("%s", attempt.exception())
