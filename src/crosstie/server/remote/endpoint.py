"""`/acp/NAME`: an agent as ACP over WebSocket, one frame per text message."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from starlette.websockets import WebSocket, WebSocketDisconnect

from crosstie import catalog
from crosstie.acp.transport import Transport
from crosstie.backend import Backend
from crosstie.errors import ConnectionLostError, CrosstieError, RateLimitError
from crosstie.server.model import new_id
from crosstie.server.remote.confined import ConfinedBackend, Remembered
from crosstie.server.service import Service
from crosstie.server.web.wire import error_response

MAX_CONNECTIONS = 32

ServeAcp = Callable[[Transport, Callable[[], Backend]], Awaitable[None]]
"""The bridge, which the command hands in, as one front does not import another."""


class RemoteAcp:
    """Each connection gets a back end of its own, which ends with it."""

    def __init__(self, service: Service, serve_acp: ServeAcp) -> None:
        self._service = service
        self._serve_acp = serve_acp
        self._remembered: Remembered = {}
        self._connections = 0

    async def handle(self, socket: WebSocket) -> None:
        try:
            self._service.check_open()
            name = catalog.canonical_name(socket.path_params["name"])
            if self._connections >= MAX_CONNECTIONS:
                raise RateLimitError(f"{MAX_CONNECTIONS} ACP connections are open. Close one.")
        except CrosstieError as error:
            await socket.send_denial_response(error_response(socket.scope, error))
            return
        self._connections += 1
        try:
            await socket.accept(headers=[(b"acp-connection-id", new_id("").encode())])
            await self._serve_acp(
                _SocketTransport(socket),
                lambda: ConfinedBackend(name, self._service, self._remembered),
            )
        finally:
            self._connections -= 1


class _SocketTransport:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._sending = asyncio.Lock()

    async def receive(self) -> bytes | None:
        # ACP's transport ignores binary messages.
        while (message := await self._socket.receive())["type"] != "websocket.disconnect":
            if (text := message.get("text")) is not None:
                return str(text).encode()
        return None

    async def send(self, frame: bytes) -> None:
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # the latter once it is closed
            async with self._sending:
                return await self._socket.send_text(frame.decode())
        raise ConnectionLostError("The client has closed the connection.")
