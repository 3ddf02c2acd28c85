"""A Gateway's address and credential, and the rules that an address must meet."""

import re
from urllib.parse import urlsplit

from msgspec import Struct

from crosstie.config.masking import display_url
from crosstie.errors import ConfigError

ALLOW_INSECURE = "OPENCLAW_ALLOW_INSECURE_PRIVATE_WS"

_SCHEMES = {"ws": "ws", "wss": "wss", "http": "ws", "https": "wss"}
_PRIVATE_SUFFIXES = (".local", ".ts.net")
_PRIVATE_NETWORKS = (
    *("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16"),
    *("100.64.0.0/10", "::1/128", "fe80::/10", "fec0::/10", "fc00::/7"),
)


class GatewayTarget(Struct, frozen=True, kw_only=True):
    url: str
    """Where to connect. It may hold secrets: show `display_url` instead."""
    url_source: str
    token: str | None = None
    password: str | None = None
    credential_source: str | None = None
    tls_fingerprint: str | None = None
    """SHA-256 of the certificate, in lower-case hex."""
    headers: dict[str, str] = {}
    """Secrets for a proxy in front of the Gateway, to send with the upgrade request."""

    @property
    def display_url(self) -> str:
        return display_url(self.url)

    def __repr__(self) -> str:
        return f"GatewayTarget({self.display_url!r}, from {self.url_source})"

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return [("url", self.display_url), ("url_source", self.url_source)]


def websocket_url(url: str, source: str) -> str:
    """`url` with a WebSocket scheme, as people also paste the address of the Control UI."""
    scheme, _, rest = url.strip().partition("://")
    result = f"{_SCHEMES.get(scheme.lower())}://{rest.partition('#')[0]}"
    try:
        parts = urlsplit(result)
        valid = scheme.lower() in _SCHEMES and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    # Parsers disagree on where a host with a backslash or a space ends.
    if not valid or re.search(r"[\s\\]", result) or not result.isprintable():
        raise ConfigError(
            f"{source} is not a Gateway URL. It should look like wss://gateway-host:18789."
        )
    return result


def same_server(url: str, other: str) -> bool:
    first, second = urlsplit(url), urlsplit(other)
    return (first.hostname, first.port or 443) == (second.hostname, second.port or 443)


def require_private_if_plain(url: str, source: str, *, allow_names: bool) -> None:
    """OpenClaw's rule: unencrypted only where the network is the user's own."""
    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".")
    if parts.scheme == "wss" or host in ("127.0.0.1", "localhost"):
        return
    private = _is_private_address(host)
    if private or (private is None and (allow_names or host.endswith(_PRIVATE_SUFFIXES))):
        return
    remedy = "Use wss://, or an SSH tunnel to ws://127.0.0.1."
    if private is None:
        remedy += f" If the name is on a network that you trust, set {ALLOW_INSECURE}=1."
    raise ConfigError(
        f"{display_url(url)} (from {source}) would carry your credential and your chats "
        f"unencrypted. {remedy}"
    )


def normal_fingerprint(text: str, source: str) -> str:
    digits = re.sub(r"^sha-?256( fingerprint)?\s*[:=]?|[\s:]", "", text.strip().lower())
    if not re.fullmatch(r"[0-9a-f]{64}", digits):
        raise ConfigError(f"{source} is not a SHA-256 fingerprint, which has 64 hex digits.")
    return digits


def _is_private_address(host: str) -> bool | None:
    """None if `host` is a name."""
    import ipaddress
    import socket

    try:
        # The resolver takes 0x08080808 and 8.8.2056 for addresses too.
        address = ipaddress.ip_address(host if ":" in host else socket.inet_aton(host))
    except (OSError, ValueError):
        return None
    address = getattr(address, "ipv4_mapped", None) or address
    return any(address in ipaddress.ip_network(network) for network in _PRIVATE_NETWORKS)
