"""From a Gateway's address to a socket that it has accepted."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import Any

from crosstie.acp.values import as_object, as_texts
from crosstie.openclaw.connection import handshake
from crosstie.openclaw.connection.dial import dial
from crosstie.openclaw.connection.handshake import CallError, Hello, Role, UnreachableError, where
from crosstie.openclaw.connection.identity import Device
from crosstie.openclaw.connection.socket import Event, Socket
from crosstie.openclaw.settings import GatewayTarget

log = logging.getLogger(__name__)

CONNECT_SECONDS = 20  # also how long a Gateway that is starting is waited for
STARTING_RETRY_SECONDS = 0.5


async def log_in(
    target: GatewayTarget, role: Role, device: Device, on_event: Callable[[Event], None]
) -> Socket:
    """Raises RefusedError, or ConnectionLostError where trying again may help."""
    shared = {"token": target.token, "password": target.password}
    auth = {kind: secret for kind, secret in shared.items() if secret}
    source, scopes = target.credential_source, role.scopes
    if not auth:
        token, granted = device.token(target.url)
        if token:
            auth, scopes = {"deviceToken": token}, granted
            source = f"the device token in {device.token_file(target.url)}"
    trouble = f"did not answer within {CONNECT_SECONDS} s. Check that it runs, and the URL"
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            while True:
                try:
                    return await _attempt(target, role, device, on_event, auth, scopes)
                except CallError as error:
                    approved = as_texts(error.details.get("approvedScopes"))
                    if error.temporary and not error.code.startswith("AUTH"):
                        trouble = f"is not ready ({error.reason}). Try again shortly"
                        await asyncio.sleep(max(error.retry_after, STARTING_RETRY_SECONDS))
                    elif handshake.WRITE in approved and scopes is role.scopes:
                        scopes = approved  # paired with less than we would like, but enough
                    else:
                        raise handshake.explain_refusal(error, target, source) from error
    except TimeoutError:
        raise UnreachableError(f"The {where(target)} {trouble}.", "reach") from None


async def _attempt(
    target: GatewayTarget,
    role: Role,
    device: Device,
    on_event: Callable[[Event], None],
    auth: dict[str, str],
    scopes: Sequence[str],
) -> Socket:
    socket = Socket(await dial(target), target, on_event)
    try:
        either: list[asyncio.Future[Any]] = [socket.challenge, socket.ended]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not socket.challenge.done():
            raise UnreachableError(str(socket.lost()), "protocol")
        params = handshake.connect_params(role, device, socket.challenge.result(), auth, scopes)
        hello = socket.hello = Hello(as_object(await socket.call("connect", params)))
        if hello.protocol != handshake.PROTOCOL:
            raise handshake.wrong_protocol(target, hello.protocol)
    except BaseException:
        socket.drop("the handshake failed")
        raise
    if hello.device_token:
        device.keep_token(target.url, hello.device_token, hello.scopes)
    log.debug("Connected to the %s as %s.", where(target), role.name)
    return socket
