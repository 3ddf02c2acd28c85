"""Opens the WebSocket itself: TCP, TLS and the upgrade, with each failure put into words."""

import hashlib
import os
import ssl
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException

from crosstie._version import __version__
from crosstie.openclaw.connection.handshake import MIB, RefusedError, Step, UnreachableError, where
from crosstie.openclaw.settings import GatewayTarget

MAX_FRAME_BYTES = 64 * MIB
PING_SECONDS = 10
PONG_SECONDS = 25  # a busy Gateway blocks its event loop for seconds at a time
CLOSE_SECONDS = 1


class _Direct(connect):
    def process_redirect(self, exc: Exception) -> Exception | str:
        """A credential goes only to the address that it was configured for."""
        return exc


async def dial(target: GatewayTarget) -> ClientConnection:
    class Pinned(ClientConnection):
        async def handshake(self, *args: Any, **kwargs: Any) -> None:
            _check_pin(self, target)  # before the upgrade request, whose URL may hold a secret
            await super().handshake(*args, **kwargs)

    step: Step = "protocol"
    try:
        return await _Direct(
            target.url,
            ssl=_tls_context(target),
            create_connection=Pinned,
            additional_headers=target.headers,
            proxy=None,
            compression=None,
            user_agent_header=f"crosstie/{__version__}",
            open_timeout=None,
            ping_interval=PING_SECONDS,
            ping_timeout=PONG_SECONDS,
            close_timeout=CLOSE_SECONDS,
            max_size=MAX_FRAME_BYTES,
        )
    except ssl.SSLCertVerificationError as error:
        raise RefusedError(
            f"The certificate of the {where(target)} is not trusted: {error.verify_message}. "
            "If it is self-signed, put its SHA-256 fingerprint into gateway.remote.tlsFingerprint.",
            "tls",
        ) from None
    except ssl.SSLError as error:
        cause = f"TLS failed ({error.reason}). If the Gateway has no TLS, use ws://"
        step = "tls"
    except InvalidStatus as error:
        cause = f"it answered HTTP {error.response.status_code}. Check the URL and any proxy"
    except (WebSocketException, EOFError, ValueError):
        cause = "what answers there is no WebSocket server. Check the port, and ws:// or wss://"
    except OSError as error:
        number = error.errno or 0
        reason = os.strerror(number) if number > 0 else error.strerror or "no connection"
        cause = f"{reason}. Start it with `openclaw gateway run`, or correct the URL"
        step = "reach"
        if isinstance(error, ConnectionResetError) and target.url.startswith("wss:"):
            cause = "it hung up in the TLS handshake. If the Gateway has no TLS, use ws://"
            step = "tls"
    raise UnreachableError(f"Cannot reach the {where(target)}: {cause}.", step)


def _tls_context(target: GatewayTarget) -> ssl.SSLContext | None:
    if not target.url.startswith("wss:"):
        return None
    if not target.tls_fingerprint:
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE  # the pin takes its place
    return context


def _check_pin(connection: ClientConnection, target: GatewayTarget) -> None:
    if not target.tls_fingerprint:
        return
    certificate = connection.transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
    found = hashlib.sha256(certificate or b"").hexdigest()
    if found != target.tls_fingerprint:
        raise RefusedError(
            f"The certificate of the {where(target)} has the fingerprint {found}, not the pinned "
            f"{target.tls_fingerprint}. If you replaced it, update gateway.remote.tlsFingerprint.",
            "tls",
        )
