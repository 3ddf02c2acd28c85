"""An ACP agent on another host: one frame per WebSocket text message."""

import ipaddress
import logging
from urllib.parse import urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from crosstie import trace
from crosstie.acp import frames
from crosstie.agents.spec import AgentSpec
from crosstie.errors import (
    ConfigError,
    ConnectionLostError,
    CrosstieError,
    NotLoggedInError,
    RateLimitError,
    UnavailableError,
)

log = logging.getLogger(__name__)

CONNECT_SECONDS = 15
PING_SECONDS = 20
PONG_SECONDS = 60  # a link that is silent for this long after a ping counts as lost
CLOSE_SECONDS = 2

_SCHEMES = {"ws": "ws", "wss": "wss", "http": "ws", "https": "wss"}


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc  # the token goes only to the URL that stands beside it


class RemoteLink:
    child = None

    def __init__(self, socket: ClientConnection, label: str) -> None:
        self._socket = socket
        self._label = label
        self._reason = ""

    @classmethod
    async def open(cls, spec: AgentSpec) -> "RemoteLink":
        key = f"agents.{spec.id}"
        try:
            url = urlsplit((spec.url or "").strip())
            url = url._replace(scheme=_SCHEMES[url.scheme])
        except (KeyError, ValueError):
            raise ConfigError(f"{key}.url must be a ws:// or wss:// URL.") from None
        # Without the parts of a URL that can hold a secret.
        label = f"{spec.name} at {url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
        local = _is_loopback(url.hostname or "")
        token = (spec.token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise ConfigError(f"{key}.token holds a character that cannot be sent in a header.")
        trace.hide(token)
        if url.scheme == "ws" and not local:
            log.warning("The link to %s is not encrypted; prefer wss://.", label)
        try:
            socket = await _Connect(
                url.geturl(),
                additional_headers={"Authorization": f"Bearer {token}"} if token else None,
                proxy=None if local else True,
                compression=None,
                max_size=frames.MAX_FRAME_BYTES,
                open_timeout=CONNECT_SECONDS,
                ping_interval=PING_SECONDS,
                ping_timeout=PONG_SECONDS,
                close_timeout=CLOSE_SECONDS,
            )
        except InvalidStatus as error:
            raise _refusal(label, key, error.response.status_code) from error
        except (OSError, WebSocketException, ValueError, ImportError) as error:
            reason = str(error).replace(url.geturl(), "the URL") or type(error).__name__
            raise UnavailableError(f"Cannot reach {label}: {reason}. Check {key}.url.") from None
        return cls(socket, label)

    async def receive(self) -> bytes | None:
        try:
            return await self._socket.recv(decode=False)
        except ConnectionClosed as error:
            self._reason = str(error)
            return None

    async def send(self, frame: bytes) -> None:
        try:
            await self._socket.send(frame, text=True)
        except ConnectionClosed as error:
            self._reason = str(error)
            raise await self.loss(starting=False) from error

    def note_junk(self, line: bytes) -> None:
        log.debug("%s sent %r", self._label, line[:200])

    def last_words(self) -> str:
        return ""

    async def loss(self, *, starting: bool) -> CrosstieError:
        return ConnectionLostError(f"The link to {self._label} has closed ({self._reason}).")

    async def close(self) -> None:
        await self._socket.close()


def _refusal(label: str, key: str, status: int) -> CrosstieError:
    reason = f"{label} refused the connection with HTTP {status}."
    if status in (401, 403):
        return NotLoggedInError(f"{reason} Set {key}.token to that server's key.")
    if status == 429:
        return RateLimitError(reason)
    return UnavailableError(f"{reason} Check {key}.url.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
