"""Tool calls written into the answer, for agents that offer no MCP tools to their model."""

import json
import re
from collections.abc import Sequence

from crosstie.acp import frames
from crosstie.server.model import Request, Tool, ToolCall, new_id
from crosstie.server.text.schemas import FaultyAnswerError, check_arguments, compact

# Not <tool_call>, which some agents and models' servers take out of the text for themselves.
OPEN, CLOSE = "<client_call>", "</client_call>"

_CALL_START = re.compile(re.escape(OPEN) + r"\s*(?:```(?:json)?\s*)?(?=\{)")


def instructions(tools: Sequence[Tool]) -> str:
    listing = "\n".join(
        compact({"name": tool.name, "description": tool.description, "parameters": tool.schema})
        for tool in tools
    )
    return (
        f"The user's program can run these tools for you:\n{listing}\n"
        "To call one, write this in your reply, with arguments that fit its parameters:\n"
        f'{OPEN}{{"name":"TOOL","arguments":{{...}}}}{CLOSE}\n'
        "Write one such block per call, then end your reply. The results come in the next message; "
        "never make them up. If you need no tool, just answer."
    )


def parse_calls(text: str, request: Request) -> list[ToolCall]:
    """The calls in `text`, checked. There are none where the tag is only mentioned."""
    calls, position = [], 0
    while start := _CALL_START.search(text, position):
        try:
            call, position = json.JSONDecoder().raw_decode(text, start.end())
            frames.encode(call)
        except (ValueError, RecursionError):
            raise FaultyAnswerError(f"A {OPEN} block does not hold valid JSON") from None
        calls.append(_checked(call.get("name"), call.get("arguments", {}), request))
    return calls if request.tool_choice.parallel else calls[:1]


def _checked(name: object, arguments: object, request: Request) -> ToolCall:
    tool = next((tool for tool in request.tools if tool.name == name), None)
    if tool is None or not request.tool_choice.allows(tool.name):
        raise FaultyAnswerError(f"No tool named {str(name)[:140]!r} can be called now")
    if not isinstance(arguments, dict):
        raise FaultyAnswerError(f"The arguments of {tool.name} are not a JSON object")
    check_arguments(arguments, tool)
    return ToolCall(new_id("call_"), tool.name, arguments)
