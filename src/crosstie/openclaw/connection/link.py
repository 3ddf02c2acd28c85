"""A connection to a Gateway that comes back after it drops."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from crosstie.acp import Json
from crosstie.acp.values import as_object
from crosstie.errors import ConnectionLostError, CrosstieError
from crosstie.openclaw.connection.handshake import CallError
from crosstie.openclaw.connection.socket import CALL_SECONDS, CONNECTED, GAP, Event, Socket

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.1
LONGEST_RETRY_SECONDS = 5
OUTAGE_SECONDS = 120  # how long a turn waits for its Gateway to come back

T = TypeVar("T")
Listener = Callable[[Event], None]


def backoff() -> Iterator[float]:
    """Pauses between tries, spread so that many bridges do not return at the same moment."""
    pause = FIRST_RETRY_SECONDS
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(pause * 2, LONGEST_RETRY_SECONDS)


async def through_outage(
    work: Callable[[], Awaitable[T]],
    seconds: float,
    on_failure: Callable[[CrosstieError], Awaitable[None]] | None = None,
) -> T:
    """For work that is safe to repeat: tries again while the Gateway is away or restarting."""
    deadline = asyncio.get_running_loop().time() + seconds
    pauses = backoff()
    while True:
        try:
            return await work()
        except (ConnectionLostError, CallError) as error:
            passing = not isinstance(error, CallError) or error.temporary
            if not passing or asyncio.get_running_loop().time() > deadline:
                raise
            if on_failure:
                await on_failure(error)
        await asyncio.sleep(next(pauses))


class Link:
    """`tell` gets the Gateway's events, CONNECTED for each new socket, and GAP for each loss."""

    def __init__(self, connect: Callable[[Listener], Awaitable[Socket]], tell: Listener) -> None:
        self._connect = connect
        self._tell = tell
        self._socket: Socket | None = None
        self._attempt: asyncio.Task[Socket] | None = None
        self._keeper: asyncio.Task[None] | None = None
        self._closed = False

    @property
    def current(self) -> Socket | None:
        return self._socket if self._socket and self._socket.alive else None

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
        socket.ended.add_done_callback(lambda _: self._tell(GAP))
        if self._keeper:
            self._keeper.cancel()
        self._keeper = asyncio.create_task(self._replace_when_lost(socket))
        self._tell(CONNECTED)
        return socket

    async def _replace_when_lost(self, socket: Socket) -> None:
        await asyncio.wait([socket.ended])
        log.warning("%s Reconnecting.", socket.lost())
        for pause in backoff():
            await asyncio.sleep(pause)
            try:
                await self.socket()
            except ConnectionLostError:
                continue
            except CrosstieError as error:
                log.warning("%s", error)  # trying a refused credential again only locks us out
            return


def _note_failure(attempt: asyncio.Task[Socket]) -> None:
    if not attempt.cancelled() and attempt.exception():
        log.debug("%s", attempt.exception())
