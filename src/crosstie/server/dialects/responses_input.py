"""The items and tools of OpenAI's Responses, as our messages and tools."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from crosstie.acp import Json, frames
from crosstie.server.dialects import openai, parts
from crosstie.server.dialects.stored import History
from crosstie.server.model import Message, Tool, ToolCall

_FREE_TEXT = {"properties": {"input": {"type": "string"}}, "required": ["input"]}


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant"]
    content: parts.Content = None


class _Call(Struct):
    call_id: str
    name: str
    namespace: str | None = None
    arguments: str | None = None
    input: str | None = None


class _Result(Struct):
    call_id: str
    output: parts.Content = None


class _Namespace(Struct):
    name: str
    tools: list[Json]


class Offered(NamedTuple):
    """A tool, with what it takes to report a call to it in the client's own terms."""

    tool: Tool
    name: str
    namespace: str | None
    free_text: bool


def extended(history: History, items: list[Json]) -> History:
    system, messages = list(history.system), list(history.messages)
    for item in items:
        match item.get("type") or "message":
            case "message":
                message = parts.checked(item, _Message, "message")
                blocks = parts.blocks_of(message.content, openai.block_of)
                if message.role == "system" or message.role == "developer":
                    system += blocks
                else:
                    messages.append(Message(message.role, blocks))
            case "function_call" | "custom_tool_call":
                messages.append(Message("assistant", (), [_call(item)]))
            case "function_call_output" | "custom_tool_call_output":
                result = parts.checked(item, _Result, "tool result")
                blocks = parts.blocks_of(result.output, openai.block_of)
                messages.append(Message("tool", blocks, (), result.call_id))
            case "reasoning":
                pass
            case _:
                raise parts.unsupported("An input item", item)
    return History(system, messages, history.size + len(frames.encode(items)))


def offered(tools: Iterable[Json], namespace: str | None = None) -> Iterator[Offered]:
    for given in tools:
        kind = given.get("type")
        if kind == "namespace" and namespace is None:
            group = parts.checked(given, _Namespace, "tool")
            yield from offered(group.tools, group.name)
            continue
        if kind not in ("function", "custom"):
            raise parts.unsupported("A tool", given, openai.HOSTED_TOOL_ADVICE)
        function = parts.checked(given, openai.Function, "tool")
        description, schema = function.description or "", function.parameters
        if kind == "custom":
            schema = _FREE_TEXT
            description += "\nPass the tool's free-form text as the string `input`."
            match given.get("format"):
                case {"definition": str(grammar)}:
                    description += f" It must follow this grammar:\n{grammar}"
        tool = parts.tool_of(_flat_name(namespace, function.name), description, schema)
        yield Offered(tool, function.name, namespace, kind == "custom")


def _call(item: Json) -> ToolCall:
    call = parts.checked(item, _Call, "tool call")
    arguments = parts.arguments_of(call.arguments) if call.input is None else {"input": call.input}
    return ToolCall(call.call_id, _flat_name(call.namespace, call.name), arguments)


def _flat_name(namespace: str | None, name: str) -> str:
    return f"{namespace}__{name}" if namespace else name
