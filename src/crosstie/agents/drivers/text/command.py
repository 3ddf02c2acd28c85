"""The arguments and the prompt for one start of a text agent. No I/O.

An argument may hold {prompt}, {prompt_file}, {model}, {cwd}, {conversation}, {history_file} and
{mcp_file}. Each is filled in once, so what it brings is never read as a placeholder.
"""

import re
from collections.abc import Mapping, Sequence

from crosstie.acp import Json, frames
from crosstie.acp.content import prompt_text
from crosstie.agents.drivers.common.options import has_flag
from crosstie.agents.drivers.common.shapes import named_values
from crosstie.agents.launch import AgentCommand
from crosstie.agents.spec import TextQuirks
from crosstie.errors import UnsupportedError, UsageError

ENVIRONMENT = {
    "NO_COLOR": "1",
    "COLUMNS": "10000",  # against line breaks that are not the answer's
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8",
}

_PLACEHOLDER = re.compile(r"\{(prompt|prompt_file|model|cwd|conversation|history_file|mcp_file)\}")


def quirks_of(agent: AgentCommand) -> TextQuirks:
    quirks = agent.program.quirks
    return quirks if isinstance(quirks, TextQuirks) else TextQuirks()


def offered_modes(agent: AgentCommand) -> list[str]:
    """The modes that a session can take, its first mode first."""
    quirks = quirks_of(agent)
    if has_flag(agent.args, *quirks.mode_flags):
        return []
    return list(quirks.modes)[: None if agent.launch.own_tools else 1]


def check_model(agent: AgentCommand) -> None:
    if agent.variant and not quirks_of(agent).model_args:
        raise UnsupportedError(
            f"{agent.spec.name} cannot be told which model to use. Leave out /{agent.variant},"
            f" or set agents.{agent.spec.id}.model_args."
        )
    if agent.variant and agent.variant.startswith("-"):
        raise UsageError(f"{agent.variant} is not the name of a model.")


def templates(agent: AgentCommand, *, mode: str | None, resume: bool, mcp: bool) -> list[str]:
    quirks = quirks_of(agent)
    return [
        *(() if set(quirks.subcommand) <= set(agent.args) else quirks.subcommand),
        *agent.args,
        *(quirks.modes[mode] if mode else ()),
        *(() if agent.launch.own_tools else quirks.no_tools_args),
        *(quirks.model_args if agent.variant else ()),
        *(quirks.resume_args if resume else ()),
        *(quirks.mcp_args if mcp else ()),
        *quirks.args,
    ]


def placeholders(arguments: Sequence[str]) -> set[str]:
    return {name for argument in arguments for name in _PLACEHOLDER.findall(argument)}


def filled(arguments: Sequence[str], values: Mapping[str, str]) -> list[str]:
    result = []
    for template in arguments:
        argument = _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), template)
        # A parser takes `-x` for a flag and `@x` for a file of flags, but neither after a space.
        risky = template.startswith("{prompt}") and argument.startswith(("-", "@"))
        result.append(f" {argument}" if risky else argument)
    return result


def plain_prompt(blocks: Sequence[Json]) -> str:
    text = frames.well_formed(prompt_text(blocks))
    if not text.strip():
        raise UsageError("The prompt is empty.")
    return text


def defused(prompt: str, quirks: TextQuirks, *, mentions: bool) -> str:
    """The prompt in a form that the program cannot take for one of its own commands."""
    if quirks.file_mention and not mentions:
        prompt = re.sub(quirks.file_mention, "\\g<0>\N{WORD JOINER}", prompt)
    return f"Message: {prompt}" if prompt.lstrip().startswith(quirks.command_prefixes) else prompt


def as_one_input(prompt: str, quirks: TextQuirks) -> str:
    """For a program that would answer each line of the prompt apart."""
    if fence := quirks.multiline_fence:
        prompt = prompt.replace(fence, "'''")
        return f"{fence}\n{prompt}\n{fence}\n" if re.search(r"[\r\n]", prompt) else f"{prompt}\n"
    return " ".join(prompt.splitlines()) + "\n"


def mcp_settings(servers: Sequence[Json]) -> Json:
    """ACP's list of servers in the usual form of an `mcp.json`."""
    settings = {}
    for server in servers:
        entry: Json = {key: server[key] for key in ("command", "args", "url") if key in server}
        for key in ("env", "headers"):
            if values := named_values(server.get(key)):
                entry[key] = values
        settings[str(server.get("name"))] = entry
    return settings
