"""Works out which Gateway to reach, and with which credential. OpenClaw's files are only read."""

from crosstie.openclaw.settings.resolve import (
    configured_editor_tools,
    gateway_configured,
    resolve_gateway,
)
from crosstie.openclaw.settings.target import GatewayTarget

__all__ = ["GatewayTarget", "configured_editor_tools", "gateway_configured", "resolve_gateway"]
