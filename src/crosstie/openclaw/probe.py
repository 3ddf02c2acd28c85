"""One handshake with a Gateway, to see whether a session could be opened."""

from msgspec import Struct

from crosstie.openclaw.connection import handshake
from crosstie.openclaw.connection.identity import Device
from crosstie.openclaw.connection.login import log_in
from crosstie.openclaw.settings import GatewayTarget

_PURPOSES = {
    handshake.APPROVALS: "approving commands",
    handshake.QUESTIONS: "answering the agent's questions",
    handshake.ADMIN: "running tools in the project's folder, reset and delete",
}


class GatewayReport(Struct, frozen=True, kw_only=True):
    version: str
    protocol: int
    device_id: str
    scopes: list[str]
    missing_scopes: dict[str, str]
    """The scopes that chat can do without, each with what it is needed for."""
    scope_remedy: str = handshake.GRANT_SCOPE


async def probe_gateway(target: GatewayTarget) -> GatewayReport:
    """Raises a CrosstieError that names the cause and the remedy. Spends no tokens."""
    device = Device()
    socket = await log_in(target, handshake.OPERATOR, device, lambda event: None)
    await socket.close()
    hello = socket.hello
    handshake.require_scope(hello, target, handshake.WRITE, "chat")
    return GatewayReport(
        version=hello.version,
        protocol=hello.protocol,
        device_id=device.id,
        scopes=hello.scopes,
        missing_scopes={scope: use for scope, use in _PURPOSES.items() if not hello.allows(scope)},
    )
