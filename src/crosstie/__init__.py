"""Crosstie connects editors and programs to the AI agents that you already run.

Each name is imported when it is first used, so that the command starts quickly.
"""

from crosstie._version import __version__

TYPE_CHECKING = False  # importing `typing` for it would slow down every start
if TYPE_CHECKING:
    from crosstie.agents.detect import AgentInfo
    from crosstie.catalog import (
        detect_installed_agents,
        get_agent_by_id,
        get_available_agents,
        refresh_agent_cache,
        set_custom_agents,
    )
    from crosstie.errors import (
        AgentError,
        AgentTimeoutError,
        ConfigError,
        ConnectionLostError,
        CrosstieError,
        NotExecutableError,
        NotFoundError,
        NotInstalledError,
        NotLoggedInError,
        RateLimitError,
        SessionNotAliveError,
        UnavailableError,
        UnknownAgentError,
        UnsupportedError,
        UsageError,
    )
    from crosstie.manager import AcpEvent, AcpManager, AcpSession, acp_manager

__all__ = [
    "AcpEvent",
    "AcpManager",
    "AcpSession",
    "AgentError",
    "AgentInfo",
    "AgentTimeoutError",
    "ConfigError",
    "ConnectionLostError",
    "CrosstieError",
    "NotExecutableError",
    "NotFoundError",
    "NotInstalledError",
    "NotLoggedInError",
    "RateLimitError",
    "SessionNotAliveError",
    "UnavailableError",
    "UnknownAgentError",
    "UnsupportedError",
    "UsageError",
    "__version__",
    "acp_manager",
    "detect_installed_agents",
    "get_agent_by_id",
    "get_available_agents",
    "refresh_agent_cache",
    "set_custom_agents",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'crosstie' has no attribute {name!r}")
    import importlib

    if name.endswith("Error"):
        module = "errors"
    elif name.lower().startswith("acp"):
        module = "manager"
    else:
        module = "agents.detect" if name == "AgentInfo" else "catalog"
    value = globals()[name] = getattr(importlib.import_module(f"crosstie.{module}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
