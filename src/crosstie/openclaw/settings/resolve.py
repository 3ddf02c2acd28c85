"""Chooses the Gateway: `--url`, else the environment, else config.toml, else openclaw.json."""

import contextlib
import os
import re
from urllib.parse import parse_qsl, unquote, urlsplit

from crosstie import trace
from crosstie.backend import GatewayOptions
from crosstie.config.document import read_config
from crosstie.config.paths import config_file
from crosstie.config.text import read_text
from crosstie.errors import ConfigError
from crosstie.openclaw.settings import credentials
from crosstie.openclaw.settings.credentials import Credentials
from crosstie.openclaw.settings.environment import (
    DEFAULT_PORT,
    Environment,
    Found,
    Installation,
    user_path,
    variable,
)
from crosstie.openclaw.settings.json5file import read_openclaw_config
from crosstie.openclaw.settings.source import Source
from crosstie.openclaw.settings.target import (
    ALLOW_INSECURE,
    GatewayTarget,
    normal_fingerprint,
    require_private_if_plain,
    same_server,
    websocket_url,
)

_URL = "OPENCLAW_GATEWAY_URL"
_PORT = "OPENCLAW_GATEWAY_PORT"
_REMOTE_URL = "gateway.remote.url"
_FINGERPRINT = "gateway.remote.tlsFingerprint"


def resolve_gateway(options: GatewayOptions) -> GatewayTarget:
    """Reads files and may run a secret provider, so it blocks. Raises ConfigError."""
    explicit = credentials.from_flags(options)
    process = Environment()
    if options.url and options.url.strip():
        return _overridden(Found(options.url, "--url"), explicit, process, options)
    if url := process.find(_URL):
        return _overridden(url, explicit or credentials.from_environment(process), process, options)
    if own := _own_source(options):
        return _from_source(own, explicit, None)
    installation = Installation(options.profile)
    source = _openclaw_source(installation)
    stored = source.environment
    if url := stored.find(_URL):
        return _overridden(url, explicit or credentials.from_environment(stored), stored, options)
    return _from_source(source, explicit, installation)


def gateway_configured(options: GatewayOptions) -> bool:
    """Whether anything names a Gateway. Settings that cannot be read count, so that it is said."""
    flags = (options.url, options.token, options.token_file, options.password)
    if any((*flags, options.password_file, options.profile)):
        return True
    if any(variable(f"OPENCLAW_GATEWAY_{name}") for name in ("URL", "PORT", "TOKEN", "PASSWORD")):
        return True
    try:
        return os.path.exists(Installation(None).config_file) or bool(_own_source(options))
    except ConfigError:
        return True


def configured_editor_tools() -> frozenset[str]:
    config = read_config()
    if not config:
        return frozenset()
    from crosstie.config.keys import checked_table

    return frozenset(checked_table(config, "bridge").get("editor_tools", ()))


def _own_source(options: GatewayOptions) -> Source | None:
    # A profile is OpenClaw's, and a flag says more than a file.
    config = {} if options.profile else read_config()
    if not config:
        return None
    from crosstie.config.keys import checked_table

    gateway = checked_table(config, "gateway")
    if all(value == {} for value in gateway.values()):
        return None
    return Source(config_file(), config | {"gateway": gateway}, Environment())


def _openclaw_source(installation: Installation) -> Source:
    path = installation.config_file
    source = Source(path, read_openclaw_config(path) or {}, installation.environment())
    source.adopt_inline_variables()
    return source


def _overridden(
    url: Found, found: Credentials, environment: Environment, options: GatewayOptions
) -> GatewayTarget:
    url = _checked(url, environment)
    pin = _pin_for(url.value, options) if url.value.startswith("wss:") else None
    return _target(url, found, pin, {})


def _pin_for(url: str, options: GatewayOptions) -> str | None:
    """A pin is no secret, so it holds for its server however that was named."""
    for load in (_own_source, lambda _: _openclaw_source(Installation(options.profile))):
        pinned = None
        # A file that is not in use must not stand in the way of the flag.
        with contextlib.suppress(ConfigError):
            source = load(options)
            if source and same_server(url, websocket_url(source.text(_REMOTE_URL) or "", "")):
                pinned = source
        if pinned and (pin := _pin(pinned)):
            return pin
    return None


def _from_source(
    source: Source, explicit: Credentials, installation: Installation | None
) -> GatewayTarget:
    mode = source.choice("gateway.mode", ("local", "remote"))
    if mode != "local" and (remote := source.text(_REMOTE_URL)):
        url = _checked(Found(remote, source.name(_REMOTE_URL)), source.environment)
        pin = _pin(source)
        if pin and not url.value.startswith("wss:"):
            raise ConfigError(f"{source.name(_FINGERPRINT)} needs a wss:// URL in {_REMOTE_URL}.")
        headers = credentials.for_proxy(source, url.value)
        return _target(url, explicit or credentials.for_remote(source), pin, headers)
    if mode == "remote":
        raise ConfigError(
            f"{source.name('gateway.mode')} is remote, but {_REMOTE_URL} is not set there."
        )
    port = _port(source, installation)
    tls = source.flag("gateway.tls.enabled")
    url = Found(f"{'wss' if tls else 'ws'}://127.0.0.1:{port.value}", port.source)
    pin = _certificate_pin(source, installation) if tls else None
    return _target(url, explicit or credentials.for_local(source), pin, {})


def _port(source: Source, installation: Installation | None) -> Found:
    found = source.environment.find(_PORT)
    if not found and installation and (forced := installation.forced_port()):
        return Found(str(forced), f"--profile {installation.profile}")
    if not found and source.is_set("gateway.port"):
        text = source.expand(str(source.raw("gateway.port")), "gateway.port")
        found = Found(text.strip().removesuffix(".0"), source.name("gateway.port"))
    if not found:
        port = installation.default_port() if installation else DEFAULT_PORT
        state = "names none" if os.path.exists(source.path) else "does not exist"
        return Found(str(port), f"the default port, as {source.path} {state}")
    # Docker Compose users write the variable as HOST:PORT.
    digits = found.value.rpartition(":")[2]
    if not re.fullmatch(r"[0-9]{1,5}", digits) or not 0 < int(digits) < 65536:
        raise ConfigError(f"{found.source} must be a port, from 1 to 65535.")
    return Found(str(int(digits)), found.source)


def _pin(source: Source) -> str | None:
    text = source.text(_FINGERPRINT)
    return normal_fingerprint(text, source.name(_FINGERPRINT)) if text else None


def _certificate_pin(source: Source, installation: Installation | None) -> str | None:
    """A local Gateway's certificate is self-signed, and lies on this machine."""
    import base64
    import hashlib

    if named := source.text("gateway.tls.certPath"):
        path = user_path(named)
    elif installation:
        path = installation.config_dir / "gateway" / "tls" / "gateway-cert.pem"
    else:
        return None
    pem = re.search(r"-----BEGIN CERTIFICATE-----([^-]+)-----END", read_text(path) or "")
    with contextlib.suppress(ValueError):
        if pem:
            return hashlib.sha256(base64.b64decode(pem[1])).hexdigest()
    raise ConfigError(
        f"{source.name('gateway.tls.enabled')} is true, but there is no certificate in {path}. "
        "Start the Gateway once, or correct gateway.tls.certPath."
    )


def _checked(url: Found, environment: Environment) -> Found:
    address = websocket_url(url.value, url.source)
    allowed = environment.find(ALLOW_INSECURE)
    require_private_if_plain(
        address, url.source, allow_names=allowed is not None and allowed.value == "1"
    )
    return Found(address, url.source)


def _target(
    url: Found, found: Credentials, pin: str | None, headers: dict[str, str]
) -> GatewayTarget:
    secrets = {kind: item.value for kind, item in found.items()}
    parts = urlsplit(url.value)
    in_url = [unquote(parts.password or ""), *(value for _, value in parse_qsl(parts.query))]
    for secret in (*secrets.values(), *headers.values(), parts.password or "", *in_url):
        trace.hide(secret)
    return GatewayTarget(
        url=url.value,
        url_source=url.source,
        token=secrets.get("token"),
        password=secrets.get("password"),
        credential_source=" and ".join(item.source for item in found.values()) or None,
        tls_fingerprint=pin,
        headers=headers,
    )
