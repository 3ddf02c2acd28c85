"""The agents that Crosstie knows without being told, in order of preference."""

from crosstie.agents.builtin import protocol, text
from crosstie.agents.spec import GATEWAY_DRIVER, AgentSpec, Program

_OPENCLAW = AgentSpec(
    id="openclaw",
    name="OpenClaw",
    provider_alias="openclaw",
    programs=(Program(binary="openclaw", driver=GATEWAY_DRIVER, packages=("openclaw",)),),
    install_command="npm install -g openclaw",
)

AGENTS = {spec.id: spec for spec in (_OPENCLAW, *protocol.AGENTS, *text.AGENTS)}
