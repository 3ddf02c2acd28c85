"""Turns away foreign hosts, foreign pages and wrong keys before any route runs."""

import hmac
import socket
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from crosstie.server.failures import HttpError
from crosstie.server.settings import Settings
from crosstie.server.web.wire import error_response

LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "::1"})


def host_name(address: str) -> str:
    """The name in `host:port` or in a URL, in lower case; empty if there is none."""
    try:
        return (urlsplit(address if "://" in address else f"//{address}").hostname or "").rstrip(
            "."
        )
    except ValueError:
        return ""


def own_names(settings: Settings) -> frozenset[str]:
    """The names by which this server may be called."""
    names = {settings.host.lower(), *map(host_name, settings.allowed_hosts)}
    if settings.host.lower() not in LOOPBACK_NAMES:
        names.add(socket.gethostname().lower())
    return LOOPBACK_NAMES | (names - {""})


def allowed_origins(settings: Settings) -> list[str]:
    return [origin.lower().rstrip("/") for origin in settings.allowed_origins]


class Guard:
    """`keyless` are the paths that hold no data or check a secret of their own."""

    def __init__(self, app: ASGIApp, settings: Settings, key: str, keyless: Collection[str]):
        self._app = app
        self._names = own_names(settings)
        self._origins = allowed_origins(settings)
        self._key = key.encode()
        self._keyless = keyless

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._check(scope, Headers(scope=scope))
        except HttpError as refusal:
            await error_response(scope, refusal)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _check(self, scope: Scope, headers: Headers) -> None:
        host = headers.get("host", "").lower()
        # A page that points its own DNS name at this machine still sends that name.
        name, (reached, _) = host_name(host), scope.get("server") or (None, None)
        if name not in self._names and name != reached:
            advice = "If that is a name of this server, add it to serve.allowed_hosts."
            raise HttpError(403, "foreign_host", f"The Host {host[:200]!r} is refused. {advice}")
        origin = headers.get("origin")
        own = (f"http://{host}", f"https://{host}")
        if origin is not None and origin.lower() not in (*own, *self._origins):
            advice = "To let that page in, add it to serve.allowed_origins."
            message = f"The Origin {origin[:200]!r} is refused. {advice}"
            raise HttpError(403, "foreign_origin", message)
        if scope["path"] in self._keyless:
            return
        shown = (bearer_token(headers), headers.get("x-api-key", ""))
        if not any(hmac.compare_digest(key.encode(), self._key) for key in shown):
            raise HttpError(
                401,
                "invalid_api_key",
                f"The API key is {'wrong' if any(shown) else 'missing'}. Send the key of "
                "`crosstie serve` as `Authorization: Bearer KEY` or `x-api-key: KEY`; "
                "`crosstie serve --print-key` shows it.",
            )


def bearer_token(headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""
