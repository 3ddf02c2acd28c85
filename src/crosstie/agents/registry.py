"""Which agents exist: the built-in ones, then config.toml's, then the program's own."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from crosstie.agents.builtin import AGENTS
from crosstie.agents.custom import custom_spec
from crosstie.agents.spec import AgentSpec
from crosstie.config.document import read_config
from crosstie.config.paths import config_file
from crosstie.errors import ConfigError, UnknownAgentError


class Registry:
    """A wrong entry breaks only its own agent, and is kept in `faults`."""

    def __init__(self, table: object, from_python: Iterable[AgentSpec] = ()) -> None:
        if not isinstance(table, Mapping):
            raise ConfigError("agents is a table, with entries such as [agents.my-cli].")
        self.specs = dict(AGENTS)
        self.configured: set[str] = set()
        self.faults: dict[str, str] = {}
        for written, entry in table.items():
            agent_id = str(written).strip().lower()
            try:
                if agent_id in self.configured:
                    raise ConfigError(f"agents.{agent_id} is defined twice.")
                self.configured.add(agent_id)
                self.specs[agent_id] = custom_spec(written, entry)
            except ConfigError as error:
                self.specs.pop(agent_id, None)
                self.faults[agent_id] = str(error)
        for spec in from_python:
            self.specs[spec.id] = spec
            self.faults.pop(spec.id, None)

    def find(self, name: str) -> AgentSpec:
        """By id, else by provider alias, where the user's own agents come first."""
        key = name.strip().lower()
        if key in self.faults:
            raise ConfigError(f"{config_file()}: {self.faults[key]}")
        if key in self.specs:
            return self.specs[key]
        for spec in sorted(self.specs.values(), key=lambda spec: not spec.is_custom):
            if spec.provider_alias == key:
                return spec
        raise UnknownAgentError(f"Unknown agent: {name.strip()}")


_from_python: tuple[AgentSpec, ...] = ()
_current: tuple[object, Registry] | None = None


def current_registry() -> Registry:
    """The same object until config.toml, the program's agents or the search path change."""
    global _current
    path = config_file()
    try:
        stat = os.stat(path)
        saved = (stat.st_ino, stat.st_size, stat.st_mtime_ns)
    except OSError:
        saved = None
    key = (path, saved, _from_python, os.environ.get("PATH"), os.path.expanduser("~"))
    current = _current
    if current is None or current[0] != key:
        current = _current = key, Registry(_agents_table(), _from_python)
    return current[1]


def set_python_agents(entries: Iterable[Mapping[str, Any]]) -> None:
    """Replace the program's own agents. If one is wrong, raise ConfigError and change nothing."""
    global _from_python
    specs: dict[str, AgentSpec] = {}
    for entry in entries:
        spec = custom_spec(entry.get("id"), {k: v for k, v in entry.items() if k != "id"})
        if specs.setdefault(spec.id, spec) is not spec:
            raise ConfigError(f"The agent {spec.id} is defined twice.")
    _from_python = tuple(specs.values())


def _agents_table() -> object:
    config = read_config()
    for name in config:
        if name != "agents" and name.strip().lower() in ("agent", "agents"):
            raise ConfigError(f"{config_file()}: [{name}] is not a setting. Did you mean [agents]?")
    return config.get("agents", {})
