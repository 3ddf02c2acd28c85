"""The listening socket, and the server's life from its start to its drained end."""

import asyncio
import contextlib
import errno
import os
import socket
import sys
from collections.abc import AsyncIterator

import httptools
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from crosstie.acp.frames import MAX_FRAME_BYTES
from crosstie.errors import ConfigError
from crosstie.server.dashboard import Dashboard
from crosstie.server.remote.endpoint import ServeAcp
from crosstie.server.service import Service
from crosstie.server.settings import Settings
from crosstie.server.web import mcp
from crosstie.server.web.app import create_app
from crosstie.server.web.exchange import STALL_SECONDS

IDLE_CONNECTION_SECONDS = 75  # longer than clients and balancers keep theirs, so they close first
LAST_BYTES_SECONDS = 10  # for replies and ACP connections to end once the agents have
HEAD_SECONDS = 60  # for a request's line and headers to arrive
MAX_HEAD_BYTES = 64 * 1024
MAX_CONNECTIONS = 4096

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_FULL = b"HTTP/1.1 503 Too Many Connections\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"


def listen(host: str, port: int) -> socket.socket:
    try:
        # IPv4 first: `localhost` is often both, and 127.0.0.1 is what most clients try.
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else "no such host"
        flag = "--port" if number in (errno.EADDRINUSE, errno.EACCES) else "--host"
        message = f"Cannot listen on {host} port {port}: {reason}. Choose another {flag}."
        raise ConfigError(message) from error
    # Connections inherit both. The second frees one whose client never reads its last bytes.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if option := getattr(socket, "TCP_USER_TIMEOUT", None):
        listener.setsockopt(socket.IPPROTO_TCP, option, STALL_SECONDS * 1000)
    return listener


def local_url(listener: socket.socket) -> str:
    """How a program on this host reaches the server."""
    host, port = listener.getsockname()[:2]
    host = _WILDCARDS.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextlib.asynccontextmanager
async def serving(
    listener: socket.socket, settings: Settings, key: str, serve_acp: ServeAcp
) -> AsyncIterator[Service]:
    """Serve during the block. To end gently, await the service's `drain` before leaving it.

    The socket listens until the very end, as a turn that is draining may still call a tool.
    """
    service = Service(settings, local_url(listener) + mcp.PATH)
    dashboard = Dashboard(service)
    server = _Server(
        uvicorn.Config(
            create_app(service, key, serve_acp, dashboard),
            http=_Connection,
            ws="websockets-sansio",
            ws_max_size=MAX_FRAME_BYTES,
            ws_per_message_deflate=False,
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=IDLE_CONNECTION_SECONDS,
            timeout_graceful_shutdown=LAST_BYTES_SECONDS,
        )
    )
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield service
    finally:
        try:
            await asyncio.gather(dashboard.close(), service.close())
        finally:
            server.should_exit = True
            await running


class _Http1(HttpToolsProtocol):
    """Passes over an offer of HTTP/2, which Java's client makes with every request.

    httptools drops the body of a request with `Upgrade`, so it is parsed again without that.
    """

    _body_start: int | None = None

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        while self._body_start is not None:
            lines = [b"%b %b HTTP/1.1" % (self.parser.get_method(), self.url)]
            lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
            data = b"\r\n".join([*lines, b"", data[self._body_start :]])
            self.parser, self._body_start = httptools.HttpRequestParser(self), None
            super().data_received(data)

    def on_headers_complete(self) -> None:
        if not self._declines_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self._declines_upgrade():
            super().on_message_complete()

    def _declines_upgrade(self) -> bool:
        return self.parser.should_upgrade() and self._get_upgrade() not in (None, b"websocket")

    def _unsupported_upgrade_warning(self) -> None:
        """uvicorn calls this while it handles the parser's exception, which has the position."""
        if (stop := sys.exception()) and self._get_upgrade() is not None:
            self._body_start = stop.args[0]


class _Connection(_Http1):
    """Bounds what a client that has shown no key can hold. uvicorn would wait for it for ever."""

    _head_bytes = 0
    _head_timer: asyncio.TimerHandle | None = None
    _idle_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()
        if len(self.connections) > MAX_CONNECTIONS:
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._end_head()
        self._end_idling()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        awaited = self._head_timer
        super().data_received(data)
        if awaited and awaited is self._head_timer:  # so all of `data` belongs to one head
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response(f"The headers are over {MAX_HEAD_BYTES >> 10} KiB.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._end_idling()
        self._await_head()

    def on_headers_complete(self) -> None:
        self._end_head()
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        # Any byte stops uvicorn's own timer for good, even one that begins no request.
        if self._is_idle() and not (self._head_timer or self._idle_timer):
            self._idle_timer = self.loop.call_later(self.timeout_keep_alive, self.transport.close)

    def _is_idle(self) -> bool:
        return not self.transport.is_closing() and (not self.cycle or self.cycle.response_complete)

    def _end_idling(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        self._idle_timer = None

    def _make_room(self) -> None:
        for other in self.connections:
            if other is not self and isinstance(other, _Connection) and other._is_idle():
                other.transport.close()
                return
        self.transport.write(_FULL)
        self.transport.close()

    def _await_head(self) -> None:
        if self._head_timer is None:
            self._head_timer = self.loop.call_later(HEAD_SECONDS, self.transport.abort)

    def _end_head(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
        self._head_bytes, self._head_timer = 0, None


class _Server(uvicorn.Server):
    def capture_signals(self) -> contextlib.AbstractContextManager[None]:  # type: ignore[override]
        """The command takes the signals, since uvicorn would stop listening at the first."""
        return contextlib.nullcontext()
