"""What a request asks for and what its reply holds, whichever dialect carries them."""

import re
import secrets
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from crosstie.acp import Json
from crosstie.acp.values import as_count, as_object
from crosstie.errors import UsageError

MAX_TOOLS = 512
MAX_STOP_SEQUENCES = 16
MAX_STOP_LENGTH = 256
MAX_MODEL_LENGTH = 200

_TOOL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")


class Tool(Struct, frozen=True):
    name: str
    description: str
    schema: Json


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: Json


class Message(Struct, frozen=True):
    role: Literal["user", "assistant", "tool"]
    blocks: Sequence[Json]
    """ACP content blocks: text and images."""
    calls: Sequence[ToolCall] = ()
    call_id: str = ""
    """The call that a tool message answers."""
    is_error: bool = False


class ToolChoice(Struct, frozen=True, kw_only=True):
    required: bool = False
    allowed: frozenset[str] | None = None
    """The tools that may be called now; None is all of them."""
    parallel: bool = True

    def allows(self, name: str) -> bool:
        return self.allowed is None or name in self.allowed


class Request(Struct, frozen=True, kw_only=True):
    model: str
    messages: Sequence[Message]
    system: str = ""
    tools: Sequence[Tool] = ()
    tool_choice: ToolChoice = ToolChoice()
    stop: Sequence[str] = ()
    json_schema: Json | None = None
    effort: str | None = None
    user: str = ""
    """The client's name for its end user. Two users never share a session."""
    stream: bool = False

    def __post_init__(self) -> None:
        if not self.model.strip() or len(self.model) > MAX_MODEL_LENGTH:
            raise UsageError("`model` must name an agent, a route or `auto`; see GET /v1/models.")
        if not self.model.strip().isprintable():
            raise UsageError("`model` holds a control character.")
        if len(self.stop) > MAX_STOP_SEQUENCES or any(len(s) > MAX_STOP_LENGTH for s in self.stop):
            raise UsageError(
                f"At most {MAX_STOP_SEQUENCES} stop sequences of {MAX_STOP_LENGTH} characters each."
            )
        _check_messages(self.messages)
        _check_tools(self.tools, self.tool_choice)


class Usage(Struct, frozen=True):
    """Token counts. `input` includes the cached ones, and `output` the reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0

    @classmethod
    def from_acp(cls, usage: object) -> "Usage":
        def count(name: str) -> int:
            return as_count(as_object(usage).get(f"{name}Tokens"))

        given, output = count("input"), count("output")
        read, write = count("cachedRead"), count("cachedWrite")
        # Agents differ on whether `inputTokens` holds the cached ones; their total tells.
        apart = given < read + write or count("total") >= given + read + write + output
        return cls(given + read + write if apart else given, output, read, write, count("thought"))

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, n) + getattr(other, n) for n in self.__struct_fields__))


Finish = Literal["end", "stop_sequence", "tool_calls", "length", "refusal"]


class Ending(Struct, frozen=True):
    """All that a reply holds beside its streamed text and thoughts."""

    finish: Finish = "end"
    calls: Sequence[ToolCall] = ()
    usage: Usage = Usage()
    stop_sequence: str | None = None


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def _check_messages(messages: Sequence[Message]) -> None:
    if not messages:
        raise UsageError("The request holds no user message.")
    if messages[-1].role == "assistant":
        raise UsageError(
            "The last message must be the user's or a tool result: "
            "an agent cannot continue a reply that the client began."
        )
    if messages[-1].role == "user" and not messages[-1].blocks:
        raise UsageError("The last message is empty.")
    called: set[str] = set()
    for message in messages:
        called.update(call.id for call in message.calls)
        if message.role == "tool" and message.call_id not in called:
            raise UsageError(f"The tool result {message.call_id[:80]!r} follows no such call.")


def _check_tools(tools: Sequence[Tool], choice: ToolChoice) -> None:
    if len(tools) > MAX_TOOLS:
        raise UsageError(f"At most {MAX_TOOLS} tools are allowed.")
    names: set[str] = set()
    for tool in tools:
        if not _TOOL_NAME.fullmatch(tool.name):
            raise UsageError(
                f"The tool name {tool.name[:140]!r} must be 1 to 128 letters, digits, _, . or -."
            )
        if tool.name in names:
            raise UsageError(f"Two tools are named {tool.name!r}.")
        names.add(tool.name)
    if unknown := (choice.allowed or frozenset()) - names:
        raise UsageError(f"`tool_choice` names {min(unknown)[:140]!r}, which is not in `tools`.")
    if choice.required and not any(map(choice.allows, names)):
        raise UsageError("`tool_choice` demands a call, but there is no tool to call.")
