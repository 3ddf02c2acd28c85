"""One HTTP request to one of the three APIs, from its body to the last byte of its reply."""

import asyncio
import contextlib
import ipaddress
import time
from collections.abc import Callable, Iterator
from urllib.parse import quote

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.types import Receive, Scope, Send

from crosstie import trace
from crosstie.acp import Json
from crosstie.acp.updates import chunk
from crosstie.server.dialects import Dialect
from crosstie.server.failures import NO_RETRY, Failure, failure_of
from crosstie.server.model import Ending, Usage
from crosstie.server.service import Finished, Service
from crosstie.server.text.backlog import Backlog
from crosstie.server.text.schemas import check_schema
from crosstie.server.web.wire import (
    disconnection,
    error_response,
    json_response,
    parse_object,
    read_body,
)

KEEP_ALIVE_SECONDS = 10
STALL_SECONDS = 120  # for which a client may read nothing before it counts as gone
MAX_DELTA_CHARACTERS = 8192  # many clients refuse a line of over 64 KiB
CLIENT_LEFT = 499
AGENT_HEADER = "x-crosstie-agent"

_LINK = "http"
_KEEP_ALIVE = b": keep-alive\n\n"
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # for nginx
]


class Endpoint:
    """The ASGI app of one dialect."""

    def __init__(self, service: Service, name: str, parse: Callable[[Json], Dialect]) -> None:
        self.service = service
        self.name = name
        self.parse = parse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await _Exchange(self, scope, receive, send).run()


class _Exchange:
    """The agent writes into a backlog, and this task sends from it.

    A stream's status line waits for the first output, so that most errors get their own status.
    If a keep-alive has to go first, the stream's opening event still waits, and names the agent
    that does answer.
    """

    def __init__(self, endpoint: Endpoint, scope: Scope, receive: Receive, send: Send) -> None:
        self.agent = ""
        self.is_committed = False
        self._endpoint = endpoint
        self._service = endpoint.service
        self._scope, self._receive, self._send = scope, receive, send
        self._arrived = time.monotonic()
        self._first_token: float | None = None
        self._status = CLIENT_LEFT
        self._failure: Failure | None = None
        self._usage = Usage()
        self._backlog = Backlog()
        self._wake = asyncio.Event()
        self._has_begun = False
        self._is_streaming = False

    def write(self, kind: str, text: str) -> None:
        self._backlog.add(kind, text)
        self._wake.set()
        if self._first_token is None:
            self._first_token = time.monotonic() - self._arrived

    async def run(self) -> None:
        try:
            with self._service.admitted():
                await self._reply(await self._read())
        except ClientDisconnect:
            self._status = CLIENT_LEFT
        except Exception as error:
            failure = failure_of(error)
            self._status, self._failure = failure.status, failure
            response = error_response(self._scope, failure)
            may_have_begun = self.is_committed or failure.status in (502, 504)
            if may_have_begun and self._service.settings.permissions == "all":
                response.headers.update(NO_RETRY)  # the agent may have done half of the work
            trace.record(_LINK, "out", response.body)
            await response(self._scope, self._receive, self._send)
        finally:
            self._service.finished(
                Finished(
                    dialect=self._endpoint.name,
                    agent=self.agent or None,
                    status=self._status,
                    error=self._failure.message if self._failure else None,
                    error_code=self._failure.code if self._failure else None,
                    first_token_seconds=self._first_token,
                    seconds=time.monotonic() - self._arrived,
                    usage=self._usage,
                )
            )

    async def _read(self) -> Dialect:
        body = await read_body(HttpRequest(self._scope, self._receive))
        data = parse_object(body)
        trace.record(_LINK, "in", data)
        dialect = self._endpoint.parse(data)
        if dialect.request.json_schema is not None:
            check_schema(dialect.request.json_schema)
        headers = b"\n".join(value for _, value in self._scope["headers"])
        await self._service.loops.check(dialect.request, (body, headers), self._local_port())
        return dialect

    def _local_port(self) -> int | None:
        host, port = self._scope["client"]
        is_local = host == self._scope["server"][0] or ipaddress.ip_address(host).is_loopback
        return int(port) if is_local else None

    async def _reply(self, dialect: Dialect) -> None:
        work = asyncio.create_task(self._service.answer(dialect.request, self))
        gone = asyncio.create_task(disconnection(self._receive))
        work.add_done_callback(lambda _: self._wake.set())
        gone.add_done_callback(lambda _: work.cancel())
        try:
            while dialect.request.stream and not work.done():
                await self._stream_more(dialect, work)
            await asyncio.wait([work])
            if gone.done():
                raise ClientDisconnect
            await self._finish(dialect, work)
        finally:
            gone.cancel()
            work.cancel()
            await asyncio.gather(work, gone, return_exceptions=True)

    async def _stream_more(self, dialect: Dialect, work: asyncio.Task[Ending]) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                await self._wake.wait()
        if not self._wake.is_set():
            await self._stream(_KEEP_ALIVE)
        elif not work.done():
            self._wake.clear()
            await self._catch_up(dialect)

    async def _finish(self, dialect: Dialect, work: asyncio.Task[Ending]) -> None:
        streams = dialect.request.stream
        try:
            ending = work.result()
        except Exception as error:
            if not self._is_streaming and not (streams and self._first_token is not None):
                raise
            failure = failure_of(error)
            await self._catch_up(dialect)
            await self._stream_events(dialect, dialect.fail(failure), last=True)
            self._status, self._failure = failure.status, failure
            return
        self._usage = ending.usage
        if self._first_token is None and ending.calls:
            self._first_token = time.monotonic() - self._arrived
        await self._catch_up(dialect)
        events = dialect.end(ending)
        if streams:
            await self._stream_events(dialect, events, last=True)
        else:
            whole = dialect.whole(ending)
            trace.record(_LINK, "out", whole)
            response = json_response(whole, headers={AGENT_HEADER: self._agent_header()})
            await response(self._scope, self._receive, self._send)
        self._status = 200

    async def _catch_up(self, dialect: Dialect) -> None:
        for events in self._new_events(dialect):
            if dialect.request.stream:
                await self._stream_events(dialect, events)

    def _new_events(self, dialect: Dialect) -> Iterator[list[Json]]:
        if not self._has_begun:
            self._has_begun = True
            yield dialect.begin(self.agent or dialect.request.model)
        for kind, text in self._backlog.take():
            for at in range(0, len(text), MAX_DELTA_CHARACTERS):
                yield dialect.update(chunk(kind, text[at : at + MAX_DELTA_CHARACTERS]))

    async def _stream_events(
        self, dialect: Dialect, events: list[Json], *, last: bool = False
    ) -> None:
        for event in events:
            trace.record(_LINK, "out", event)
        # Thoughts that the client did not ask for yield no event, but must keep its stream alive.
        await self._stream(dialect.encode(events, last=last) or _KEEP_ALIVE, last=last)

    async def _stream(self, data: bytes, *, last: bool = False) -> None:
        if not self._is_streaming:
            self._is_streaming = True
            named = [(AGENT_HEADER.encode(), self._agent_header().encode())] * self._has_begun
            headers = _STREAM_HEADERS + named
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        try:
            async with asyncio.timeout(STALL_SECONDS):
                await self._send(
                    {"type": "http.response.body", "body": data, "more_body": not last}
                )
        except TimeoutError:
            raise ClientDisconnect from None

    def _agent_header(self) -> str:
        return quote(self.agent, safe="/:@[]")
