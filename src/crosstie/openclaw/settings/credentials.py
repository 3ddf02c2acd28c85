"""Which token and password go to a Gateway: the order of flags, variables and keys."""

import os
import re
from pathlib import Path

from crosstie.backend import GatewayOptions
from crosstie.config.text import read_text
from crosstie.errors import ConfigError
from crosstie.openclaw.settings.environment import Environment, Found
from crosstie.openclaw.settings.source import Source

MAX_SECRET_CHARACTERS = 16 * 1024
KINDS = ("token", "password")

Credentials = dict[str, Found]
"""By kind."""

_HEADERS = "gateway.remote.edgeAuth"
_HEADER_NAME = r"(?!(host|connection|upgrade|sec-websocket-.*)$)[a-z0-9_-]+"
_KINDS_BY_AUTH_MODE = {
    "token": ("token",),
    "password": ("password",),
    "trusted-proxy": ("password",),
    "none": (),
}


def from_flags(options: GatewayOptions) -> Credentials:
    found = {}
    for kind, text, file in (
        ("token", options.token, options.token_file),
        ("password", options.password, options.password_file),
    ):
        if text is not None and file is not None:
            raise ConfigError(f"Give --{kind} or --{kind}-file, not both.")
        if file is not None:
            found[kind] = _from_file(Path(os.path.expanduser(file.strip())), f"--{kind}-file")
        elif text and text.strip():
            found[kind] = Found(text.strip(), f"--{kind}")
    return found


def from_environment(environment: Environment) -> Credentials:
    return {
        kind: found
        for kind in KINDS
        if (found := environment.find(f"OPENCLAW_GATEWAY_{kind.upper()}"))
    }


def for_local(source: Source) -> Credentials:
    """The environment, then `gateway.auth`, then `gateway.remote` if `gateway.auth` has none."""
    mode = source.choice("gateway.auth.mode", tuple(_KINDS_BY_AUTH_MODE))
    kinds = _KINDS_BY_AUTH_MODE[mode] if mode else KINDS
    has_own = mode == "trusted-proxy" or any(source.is_set(f"gateway.auth.{k}") for k in kinds)
    table = "gateway.auth" if has_own else "gateway.remote"
    found = from_environment(source.environment)
    for kind in kinds:
        if kind not in found and source.is_set(f"{table}.{kind}"):
            found[kind] = _from_key(source, f"{table}.{kind}")
    return found


def for_remote(source: Source) -> Credentials:
    """As OpenClaw: the file's token beats the environment's, but its password does not."""
    found = from_environment(source.environment)
    if source.is_set("gateway.remote.token"):
        found["token"] = _from_key(source, "gateway.remote.token")
    if "password" not in found and source.is_set("gateway.remote.password"):
        found["password"] = _from_key(source, "gateway.remote.password")
    for kind in KINDS:
        key = f"gateway.auth.{kind}"
        if kind not in found and source.is_set(key):
            try:
                found[kind] = _from_key(source, key)
            except ConfigError:
                # The local Gateway's secret need not be at hand when the remote one's is.
                if not found:
                    raise
    return found


def for_proxy(source: Source, url: str) -> dict[str, str]:
    """The headers that a proxy in front of the remote Gateway asks for."""
    names = source.raw(_HEADERS) or {}
    if not isinstance(names, dict) or not all(re.fullmatch(_HEADER_NAME, n.lower()) for n in names):
        raise ConfigError(
            f"{source.name(_HEADERS)} must hold headers by name, and none of WebSocket's own."
        )
    if names and not url.startswith("wss:"):
        raise ConfigError(f"{source.name(_HEADERS)} needs a wss:// URL in gateway.remote.url.")
    headers = {name: _from_key(source, f"{_HEADERS}.{name}") for name in names}
    for header in headers.values():
        if not re.fullmatch(r"[ -~]+", header.value):
            raise ConfigError(f"{header.source} must be one line of ASCII text.")
    return {name: header.value for name, header in headers.items()}


def _from_key(source: Source, key: str) -> Found:
    value = source.raw(key)
    if isinstance(value, str) and re.fullmatch(r"\$[A-Z][A-Z0-9_]*", value.strip()):
        value = {"source": "env", "id": value.strip()[1:]}
    if isinstance(value, dict):
        from crosstie.openclaw.settings.secret_refs import resolve_reference

        return Found(resolve_reference(value, source, key), source.name(key))
    return Found(source.text(key) or "", source.name(key))


def _from_file(path: Path, flag: str) -> Found:
    text = read_text(path)
    if text is None:
        raise ConfigError(f"{flag} names {path}, which does not exist.")
    secret = text.strip()
    if not secret:
        raise ConfigError(f"{flag} names {path}, which is empty.")
    if len(secret.splitlines()) > 1 or len(secret) > MAX_SECRET_CHARACTERS:
        raise ConfigError(f"{flag} names {path}, which must hold only the secret, on one line.")
    return Found(secret, f"{flag} {path}")
