"""One end of a JSON-RPC 2.0 conversation.

Notifications are handled one at a time, in order, before the next frame is read. So a result never
overtakes the updates before it and a slow handler slows the sender, but a notification's handler
must never wait for an answer from the same peer. Each request runs in a task of its own.
"""

import asyncio
import contextlib
import itertools
import logging
import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from crosstie import trace
from crosstie.acp import Json, codes, frames
from crosstie.acp.codes import RpcError
from crosstie.acp.frames import Oversized
from crosstie.acp.transport import Transport
from crosstie.errors import ConnectionLostError, CrosstieError, UsageError

log = logging.getLogger(__name__)

MAX_REQUESTS_IN_FLIGHT = 1024
CANCEL_REQUEST = "$/cancel_request"

_LEADING_ID = re.compile(rb'\s*\{[^{\[]*?"id"\s*:\s*(-?\d{1,18}|"[\w.:-]*")\s*,')
_RESPONSE_KEY = re.compile(rb'[^{]*\{[^{\[]*?"(result|error)"\s*:')

RequestId = int | str
Handler = Callable[[str, Json], Awaitable[Any]]


class Reply(NamedTuple):
    """A handler's result, with work that must wait until the result has been sent."""

    result: Any
    then: Callable[[], Awaitable[None]]


class Peer:
    """`name` labels the other side in messages and traces.

    `on_junk` takes the lines that are not JSON-RPC; without it they are answered with an error.
    `announce_cancel` sends `$/cancel_request` when a caller stops waiting for an answer.
    """

    def __init__(
        self,
        transport: Transport,
        name: str,
        *,
        on_request: Handler,
        on_notification: Handler,
        on_junk: Callable[[bytes], None] | None = None,
        announce_cancel: bool = True,
    ) -> None:
        self._transport = transport
        self._name = name
        self._on_request = on_request
        self._on_notification = on_notification
        self._on_junk = on_junk
        self._announce_cancel = announce_cancel
        self._ids = itertools.count(1)
        self._awaited: dict[RequestId, asyncio.Future[Any]] = {}
        self._cancellable: dict[RequestId, asyncio.Task[Any]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._ended = False

    async def run(self) -> None:
        """Handle frames until the other side stops sending; then fail our open requests."""
        try:
            while (frame := await self._transport.receive()) is not None:
                await self._handle_frame(frame)
        finally:
            self._end()

    async def finish(self) -> None:
        """Wait until every request that came in has been answered."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def close(self) -> None:
        """Cancel the handlers that still run and fail our open requests. Safe to repeat."""
        self._end()
        others = self._tasks - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def request(self, method: str, params: Json) -> Any:
        """Raises RpcError for the peer's error, ConnectionLostError if no answer can come."""
        if self._ended:
            raise self._lost()
        request_id = next(self._ids)
        answer = self._awaited[request_id] = asyncio.get_running_loop().create_future()
        try:
            await self._send({"id": request_id, "method": method, "params": params})
            outcome = await answer
        except asyncio.CancelledError:
            if self._announce_cancel and not self._ended:
                notice = {"method": CANCEL_REQUEST, "params": {"requestId": request_id}}
                self._spawn(self._send_if_possible(notice))
            raise
        finally:
            del self._awaited[request_id]
        if isinstance(outcome, CrosstieError):
            raise outcome
        return outcome

    async def notify(self, method: str, params: Json) -> None:
        await self._send({"method": method, "params": params})

    async def _handle_frame(self, frame: bytes | Oversized) -> None:
        if isinstance(frame, Oversized):
            return await self._handle_oversized(frame.head)
        try:
            message = frames.decode(frame)
        except ValueError as error:
            trace.record(self._name, "in", frame)
            return await self._refuse(frame, None, codes.PARSE_ERROR, f"Parse error: {error}")
        trace.record(self._name, "in", message)
        if not isinstance(message, dict):
            reason = "A frame must be one JSON object; batches are not part of ACP."
            return await self._refuse(frame, None, codes.INVALID_REQUEST, reason)
        request_id, method = _valid_id(message.get("id")), message.get("method")
        if method is None and ("result" in message or "error" in message):
            error_body = message.get("error")
            outcome = message.get("result") if error_body is None else codes.from_wire(error_body)
            return self._settle(request_id, outcome)
        if not isinstance(method, str) or (request_id is None and message.get("id") is not None):
            reason = "A request needs a method name, and an id that is a string or an integer."
            return await self._refuse(frame, request_id, codes.INVALID_REQUEST, reason)
        params = {} if message.get("params") is None else message["params"]
        if "id" in message:
            return await self._start_request(request_id, method, params)
        return await self._handle_notification(method, params)

    async def _handle_oversized(self, head: bytes) -> None:
        reason = f"The frame is larger than the limit of {frames.MAX_FRAME_BYTES >> 20} MiB."
        found = _LEADING_ID.match(head)
        request_id = None
        if found:
            with contextlib.suppress(ValueError):
                request_id = frames.decode(found[1])
        if _RESPONSE_KEY.match(head):
            self._settle(request_id, RpcError(codes.INVALID_REQUEST, reason))
        elif request_id is None:
            await self._refuse(head, None, codes.INVALID_REQUEST, reason)
        else:
            await self._send_error(request_id, RpcError(codes.INVALID_REQUEST, reason))

    async def _handle_notification(self, method: str, params: object) -> None:
        if not isinstance(params, dict):
            log.warning("Ignored %r from %s: its params are not an object.", method, self._name)
        elif method == CANCEL_REQUEST:
            request_id = _valid_id(params.get("requestId"))
            if request_id is not None and request_id in self._cancellable:
                self._cancellable.pop(request_id).cancel()
        else:
            try:
                await self._on_notification(method, params)
            except CrosstieError as error:
                log.warning("Ignored %r from %s: %s", method, self._name, error)
            except Exception:
                log.exception("Failed to handle %r from %s.", method, self._name)

    async def _start_request(self, request_id: RequestId | None, method: str, params: Any) -> None:
        if not isinstance(params, dict):
            await self._send_error(request_id, UsageError("params must be an object."))
        elif len(self._tasks) >= MAX_REQUESTS_IN_FLIGHT:
            reason = f"More than {MAX_REQUESTS_IN_FLIGHT} requests are in flight; wait for answers."
            await self._send_error(request_id, RpcError(codes.INTERNAL_ERROR, reason))
        else:
            self._spawn(self._answer(request_id, method, params))
            # Lets the handler begin, so that a cancel right behind the request finds it.
            await asyncio.sleep(0)

    async def _answer(self, request_id: RequestId | None, method: str, params: Json) -> None:
        task = asyncio.current_task()
        if request_id is not None and task is not None:
            self._cancellable[request_id] = task
        try:
            try:
                result = await self._on_request(method, params)
            finally:
                if request_id is not None:
                    self._cancellable.pop(request_id, None)
        except asyncio.CancelledError:
            await self._send_error(
                request_id, RpcError(codes.REQUEST_CANCELLED, "Request cancelled")
            )
        except CrosstieError as error:
            await self._send_error(request_id, error)
        except Exception as error:
            log.exception("Failed to handle %r from %s.", method, self._name)
            reason = f"Internal error in Crosstie ({type(error).__name__}); its stderr has details."
            await self._send_error(request_id, RpcError(codes.INTERNAL_ERROR, reason))
        else:
            await self._send_result(request_id, result)

    async def _send_result(self, request_id: RequestId | None, result: Any) -> None:
        value = result.result if isinstance(result, Reply) else result
        try:
            await self._send_if_possible({"id": request_id, "result": value})
        except UsageError as error:
            await self._send_error(request_id, RpcError(codes.INTERNAL_ERROR, str(error)))
        if isinstance(result, Reply):
            with contextlib.suppress(ConnectionLostError):
                await result.then()

    def _settle(self, request_id: RequestId | None, outcome: object) -> None:
        answer = None if request_id is None else self._awaited.get(request_id)
        if answer is None or answer.done():
            log.debug("%s answered %r, which nothing waits for.", self._name, request_id)
        else:
            answer.set_result(outcome)

    async def _refuse(
        self, frame: bytes, request_id: RequestId | None, code: int, reason: str
    ) -> None:
        if self._on_junk:
            self._on_junk(frame)
        else:
            await self._send_error(request_id, RpcError(code, reason))

    async def _send_error(self, request_id: RequestId | None, error: CrosstieError) -> None:
        body = codes.to_wire(error)
        try:
            await self._send_if_possible({"id": request_id, "error": body})
        except UsageError:  # a relayed error's data; the request still needs its answer
            await self._send_if_possible({"id": request_id, "error": {**body, "data": None}})

    async def _send_if_possible(self, message: Json) -> None:
        with contextlib.suppress(ConnectionLostError):
            await self._send(message)

    async def _send(self, message: Json) -> None:
        message = {"jsonrpc": "2.0", **message}
        try:
            frame = frames.encode(message)
        except ValueError as error:
            raise UsageError(f"The message cannot be sent as JSON: {error}.") from error
        trace.record(self._name, "out", message)
        await self._transport.send(frame)

    def _spawn(self, work: Any) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _end(self) -> None:
        self._ended = True
        for answer in self._awaited.values():
            if not answer.done():
                answer.set_result(self._lost())

    def _lost(self) -> ConnectionLostError:
        return ConnectionLostError(f"The connection to {self._name} has closed.")


def _valid_id(value: object) -> RequestId | None:
    return value if isinstance(value, int | str) and not isinstance(value, bool) else None
