"""Any agent that speaks ACP v1, as a child process or over WebSocket."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crosstie.agents.launch import AgentCommand
    from crosstie.backend import Backend


def create_backend(agent: AgentCommand) -> Backend:
    # The agent table imports `quirks`, and must not pay for the rest.
    from crosstie.agents.drivers.acp.backend import AcpBackend

    return AcpBackend(agent)
