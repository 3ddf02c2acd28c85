"""The variables that an agent's processes get."""

import os
from collections.abc import Mapping

from crosstie.agents.search import runnable_path
from crosstie.agents.spec import AgentSpec
from crosstie.process.environment import inherited_environment


def agent_environment(
    spec: AgentSpec, executable: str, *layers: Mapping[str, str]
) -> dict[str, str]:
    """Later ones win: inherited, the agent's entry, then `layers`."""
    variables = inherited_environment()
    variables.update((_variable_name(name), value) for name, value in spec.env.items())
    for name in spec.unset_env:
        variables.pop(_variable_name(name), None)
    for layer in layers:
        variables.update((_variable_name(name), value) for name, value in layer.items())
    variables["PATH"] = runnable_path(executable, variables.get("PATH"))
    return variables


def _variable_name(name: str) -> str:
    return name.upper() if os.name == "nt" else name
