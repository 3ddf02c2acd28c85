"""The listening socket, and the server's life from its start to its drained end."""

import asyncio
import contextlib
import errno
import os
import socket
from collections.abc import AsyncIterator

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

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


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


class _Connection(HttpToolsProtocol):
    """uvicorn would buffer a request's head for ever, and no key has been shown by then."""

    _head_bytes = 0
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._end_head()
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
        self._await_head()

    def on_headers_complete(self) -> None:
        self._end_head()
        super().on_headers_complete()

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
