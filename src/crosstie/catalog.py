"""Lists the agents, and turns a name into a `Backend`. Each back end is imported on demand.

A name is an id or a provider alias, in any letter case, with an optional variant: `claude/opus`.
The functions block, for a few milliseconds unless an unknown program has to be asked what it is.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from crosstie.backend import Backend, GatewayOptions, Launch
from crosstie.errors import ConfigError, UnknownAgentError, UsageError

if TYPE_CHECKING:
    from crosstie.agents.detect import AgentInfo, AgentReport, Survey
    from crosstie.agents.registry import Registry

GATEWAY = "openclaw"
DEMO = "demo"

_FOUND_NOT_SET = ("version", "installed", "is_custom", "isCustom")


def open_backend(
    name: str, *, launch: Launch | None = None, gateway: GatewayOptions | None = None
) -> Backend:
    """Raises UnknownAgentError, NotInstalledError, NotExecutableError or ConfigError."""
    agent_id, _, variant = canonical_name(name).partition("/")
    launch = launch or Launch()
    if agent_id == GATEWAY:
        from crosstie.openclaw.backend import GatewayBackend

        return GatewayBackend(gateway or GatewayOptions(), launch, agent_id=variant or None)
    if agent_id == DEMO:
        from crosstie.demo import DemoBackend

        return DemoBackend(launch)
    from crosstie.agents.opening import open_agent

    return open_agent(_registry().find(agent_id), variant or None, launch)


def canonical_name(name: str) -> str:
    """`ID` or `ID/VARIANT`. Raises UnknownAgentError, or ConfigError if its entry is wrong."""
    agent, _, variant = (part.strip() for part in name.partition("/"))
    agent_id = agent.lower() if agent.lower() in (GATEWAY, DEMO) else _registry().find(agent).id
    return f"{agent_id}/{variant}" if variant else agent_id


def agent_names() -> list[str]:
    """Every id, installed or not, with the demo agent's last."""
    return [*_registry().specs, DEMO]


def usable_agents() -> list[str]:
    """The ids that can take work, best first: a configured Gateway, then the installed agents."""
    return _survey().usable()


def default_agent() -> str:
    return GATEWAY if _gateway_configured() else _survey().first_usable() or DEMO


def inspect_agent(name: str, *, thorough: bool = True) -> AgentReport:
    """Raises as `canonical_name` does; the demo agent has no report.

    Unless `thorough`, the search stops at the copy that is used.
    """
    survey = _survey()
    return survey.report(survey.registry.find(name.partition("/")[0]), thorough=thorough)


def check_agents_config(table: object = None) -> None:
    """Raise ConfigError for the first wrong entry of `[agents]`, by default of config.toml."""
    from crosstie.agents.registry import Registry

    registry = _registry() if table is None else Registry(table)
    for fault in registry.faults.values():
        raise ConfigError(fault)


def detect_installed_agents() -> list[AgentInfo]:
    """Every known agent, installed or not. The result is cached for 60 s."""
    return _survey().infos()


def get_available_agents() -> list[AgentInfo]:
    """The agents that are installed."""
    return [agent for agent in detect_installed_agents() if agent.installed]


def get_agent_by_id(id: str) -> AgentInfo | None:
    """The agent with this id or provider alias, or None. No other agent is examined."""
    survey = _survey()
    try:
        return survey.info(survey.registry.find(id))
    except UnknownAgentError:
        return None


def set_custom_agents(agents: Iterable[Mapping[str, Any] | AgentInfo]) -> None:
    """Replace this process's custom agents. Those of config.toml stay, unless an id is the same.

    Each is a dict with `id` and the keys of an entry in config.toml. If one is wrong, this raises
    ConfigError and changes nothing.
    """
    from crosstie.agents.detect import AgentInfo
    from crosstie.agents.registry import set_python_agents

    entries = [vars(agent) if isinstance(agent, AgentInfo) else agent for agent in agents]
    if not all(isinstance(entry, Mapping) for entry in entries):
        raise UsageError('Give a list of dicts, such as [{"id": "my-cli", "binary": "mycli"}].')
    set_python_agents(
        {key: value for key, value in entry.items() if key not in _FOUND_NOT_SET}
        for entry in entries
    )


def refresh_agent_cache() -> list[AgentInfo]:
    """Forget what was found, in memory and on disk, and look again."""
    from crosstie.agents.detect import forget_everything

    forget_everything()
    return detect_installed_agents()


def _registry() -> Registry:
    from crosstie.agents.registry import current_registry

    return current_registry()


def _survey() -> Survey:
    from crosstie.agents.detect import current_survey

    return current_survey(_gateway_configured)


def _gateway_configured() -> bool:
    from crosstie.openclaw.settings import gateway_configured

    return gateway_configured(GatewayOptions())
