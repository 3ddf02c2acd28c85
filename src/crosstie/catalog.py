"""Lists the agents, and turns a name into a `Backend`. Each back end is imported on demand."""

from crosstie.backend import Backend, GatewayOptions, Launch
from crosstie.errors import UnknownAgentError


def open_backend(
    name: str, *, launch: Launch | None = None, gateway: GatewayOptions | None = None
) -> Backend:
    """`name` is an id or provider alias, with an optional variant: `claude/opus`."""
    agent, _, variant = name.strip().partition("/")
    if agent.lower() == "openclaw":
        from crosstie.openclaw.backend import GatewayBackend

        return GatewayBackend(gateway or GatewayOptions(), agent_id=variant or None)
    if agent.lower() == "demo":
        from crosstie.demo import DemoBackend

        return DemoBackend(launch or Launch())
    raise UnknownAgentError(f"Unknown agent: {agent}")
