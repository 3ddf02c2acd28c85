"""Prompts that are not the local user's must not run commands or reach files. No I/O."""

import re
from collections.abc import Sequence

from crosstie.acp import Json, updates
from crosstie.acp.content import block_text
from crosstie.agents.launch import AgentCommand
from crosstie.backend import Launch
from crosstie.errors import UnsupportedError

PLAIN_SYSTEM_PROMPT = "You are a helpful assistant."  # or an agent would send its own
INVISIBLE = "\u2060"  # a word joiner: no agent trims it, and models read past it

_COMMAND_START = re.compile(r"[\s\ufeff]*[/!$]")


def is_guarded(launch: Launch) -> bool:
    return not (launch.own_tools and launch.mentions)


def defuse(blocks: Sequence[Json]) -> list[Json]:
    """The prompt as plain content: nothing that an agent would run, or fetch from a disk."""
    safe = []
    for block in blocks:
        if block.get("type") in ("resource", "resource_link"):
            block = updates.text_block(block_text(block))
        elif block.get("type") == "image":
            block = {name: value for name, value in block.items() if name != "uri"}
        if block.get("type") == "text" and _COMMAND_START.match(block_text(block)):
            block = updates.text_block(INVISIBLE + block["text"])
        safe.append(block)
    return safe


def refuse_history_without_tools(agent: AgentCommand) -> None:
    """Without its tools an agent serves other programs, which must not see the user's sessions."""
    if not agent.launch.own_tools:
        raise UnsupportedError(f"{agent.spec.name} keeps no sessions while its tools are off.")
