"""The built-in agents that, in some or all of their releases, only print text."""

from crosstie.agents.spec import AgentSpec

AGENTS: tuple[AgentSpec, ...] = ()
