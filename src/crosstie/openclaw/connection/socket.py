"""One connection to a Gateway, from its handshake to its end."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from crosstie import trace
from crosstie.acp import Json, frames
from crosstie.acp.values import as_count, as_object, as_text
from crosstie.errors import ConnectionLostError, UsageError
from crosstie.openclaw.connection.handshake import MIB, CallError, Hello, where
from crosstie.openclaw.settings import GatewayTarget

log = logging.getLogger(__name__)

CALL_SECONDS = 60
MISSED_TICKS = 2  # OpenClaw's own rule for a dead link
TICK_SLACK_SECONDS = 5


class Event(NamedTuple):
    name: str
    payload: Json = {}  # noqa: RUF012 - never changed
    size: int = 0


# Not from the Gateway: its listeners learn of the link's state through the same door.
CONNECTED = Event("link connected")
GAP = Event("link missed events")


class Socket:
    """`on_event` must not block: a listener that lags keeps its own queue."""

    def __init__(
        self, wire: ClientConnection, target: GatewayTarget, on_event: Callable[[Event], None]
    ) -> None:
        self.target = target
        self.hello = Hello({})
        self.challenge: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self.clock_offset = 0.0
        """Seconds by which the Gateway's clock is ahead of ours."""
        self._wire = wire
        self._on_event = on_event
        self._ids = itertools.count(1)
        self._awaited: dict[str, asyncio.Future[Json | None]] = {}
        self._last_seq = 0
        self._last_heard = time.monotonic()
        self._end_reason = ""
        self._watchdog = asyncio.create_task(self._watch_ticks())
        self.ended = asyncio.create_task(self._read())

    @property
    def alive(self) -> bool:
        return not self._end_reason

    async def call(self, method: str, params: Json, timeout: float = CALL_SECONDS) -> Any:
        """Raises CallError, or ConnectionLostError when it is not known whether the call ran."""
        request = {"type": "req", "id": str(next(self._ids)), "method": method, "params": params}
        data = self._encoded(request)
        if not self.alive:
            raise self.lost()
        log.debug("Calling the Gateway's %s.", method)
        trace.record("gateway", "out", request)
        reply = self._awaited[str(request["id"])] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(timeout):
                await self._wire.send(data, text=True)
                response = await reply
        except TimeoutError:
            raise ConnectionLostError(
                f"The {where(self.target)} did not answer {method} within {timeout:g} s."
            ) from None
        except ConnectionClosed as error:
            self.drop(_close_reason(error))
            response = None
        finally:
            del self._awaited[str(request["id"])]
        if response is None:
            raise self.lost()
        if response.get("ok") is not True:
            error_body = as_object(response.get("error"))
            message = trace.without_secrets(as_text(error_body.get("message")))
            raise CallError(method, {**error_body, "message": message})
        return response.get("payload")

    def lost(self) -> ConnectionLostError:
        return ConnectionLostError(f"Lost the {where(self.target)}: {self._end_reason}.")

    def drop(self, reason: str) -> None:
        """End it at once, and wake all that waits. Safe to repeat."""
        self._end_reason = self._end_reason or reason
        self._wire.transport.abort()
        self._watchdog.cancel()
        for reply in self._awaited.values():
            if not reply.done():
                reply.set_result(None)

    async def close(self) -> None:
        self._end_reason = self._end_reason or "the connection was closed"
        try:
            await self._wire.close()
        finally:
            self.drop("")
        await asyncio.wait([self.ended])

    def _encoded(self, request: Json) -> bytes:
        try:
            data = frames.encode(request)
        except ValueError as error:
            raise UsageError(f"That cannot be sent as JSON: {error}.") from None
        if len(data) > self.hello.max_payload:
            raise UsageError(
                f"The message has {len(data) / MIB:.1f} MiB, and the Gateway takes at most "
                f"{self.hello.max_payload / MIB:.1f} MiB. Send less at once."
            )
        return data

    async def _read(self) -> None:
        reason = "the connection was closed"
        try:
            while True:
                data = await self._wire.recv(decode=False)
                self._last_heard = time.monotonic()
                self._receive(data)
        except ConnectionClosed as error:
            reason = _close_reason(error)
        finally:
            self.drop(reason)

    def _receive(self, data: bytes) -> None:
        frame: Json = {}
        with contextlib.suppress(ValueError):
            frame = as_object(frames.decode(data))
        trace.record("gateway", "in", frame)
        if frame.get("type") == "event":
            self._event(frame, len(data))
        elif frame.get("type") == "res":
            reply = self._awaited.get(as_text(frame.get("id")))
            if reply and not reply.done():
                reply.set_result(frame)
        elif not frame:
            log.warning("The Gateway sent a frame that is no JSON object; ignoring it.")

    def _event(self, frame: Json, size: int) -> None:
        event = Event(as_text(frame.get("event")), as_object(frame.get("payload")), size)
        if seq := as_count(frame.get("seq")):
            if self._last_seq and seq > self._last_seq + 1:
                self._on_event(GAP)
            self._last_seq = seq
        if event.name != "connect.challenge":
            self._on_event(event)
        elif not self.challenge.done():
            if stamp := as_count(event.payload.get("ts")):
                self.clock_offset = stamp / 1000 - time.time()
            self.challenge.set_result(event.payload)

    async def _watch_ticks(self) -> None:
        """Pings alone would miss a dead Gateway behind a proxy that answers them."""
        while True:
            await asyncio.sleep(min(self.hello.tick_seconds, TICK_SLACK_SECONDS))
            limit = MISSED_TICKS * self.hello.tick_seconds + TICK_SLACK_SECONDS
            if time.monotonic() - self._last_heard > limit:
                self.drop(f"it sent nothing for {limit:g} s")


def _close_reason(error: ConnectionClosed) -> str:
    if error.rcvd:
        reason = trace.without_secrets(error.rcvd.reason)
        return f"it closed the connection ({error.rcvd.code} {reason}".rstrip() + ")"
    return error.sent.reason if error.sent and error.sent.reason else "the connection broke"
