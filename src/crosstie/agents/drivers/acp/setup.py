"""The arguments, variables and mode with which an ACP agent is run."""

import os
import re

from crosstie.agents.drivers.acp.quirks import Quirks, Setup
from crosstie.agents.drivers.common.options import has_flag
from crosstie.agents.drivers.common.prompts import is_guarded
from crosstie.agents.launch import AgentCommand

_NAMES_ACP = re.compile(r"(--|--experimental-|--output-format=)?acp(=true)?|stdio")


def protocol_arguments(agent: AgentCommand, quirks: Quirks) -> list[str]:
    named = any(map(_NAMES_ACP.fullmatch, agent.args))
    return agent.args if named else [*quirks.protocol_args, *agent.args]


def setup_for(agent: AgentCommand, quirks: Quirks) -> Setup:
    args, inherited = protocol_arguments(agent, quirks), agent.environment()
    env = {name: value for name, value in quirks.always.env.items() if name not in inherited}
    steps = [Setup(args=quirks.always.args)]
    decided = has_flag(args, *quirks.own_choice) or any(map(inherited.get, quirks.own_choice))
    if is_guarded(agent.launch):
        steps += [quirks.asking, quirks.guarded]
    elif not decided:
        steps.append(quirks.asking)
        if not any(_is_present(sign, inherited) for sign in quirks.own_defaults):
            steps.append(quirks.defaults)
    if not agent.launch.own_tools:
        steps.append(quirks.toolless)
        # Trust lets a folder's own settings run commands, so only an empty one gets it.
        if quirks.trust_variable and _is_empty(agent.launch.cwd):
            env[quirks.trust_variable] = "true"
    mode = None
    for step in steps:
        args += [arg for arg in step.args if not has_flag(args, arg.partition("=")[0])]
        env |= step.env
        mode = step.mode or mode
    return Setup(args=tuple(args), env=env, mode=mode)


def _is_present(sign: str, variables: dict[str, str]) -> bool:
    return os.path.exists(sign) if os.path.isabs(sign) else bool(variables.get(sign))


def _is_empty(folder: str | None) -> bool:
    try:
        return folder is not None and not os.listdir(folder)
    except OSError:
        return False
