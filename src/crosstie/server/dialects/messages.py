"""Anthropic's Messages."""

import math
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from crosstie.acp import Json, frames
from crosstie.acp.updates import THOUGHT, text_block
from crosstie.server.dialects import Dialect, parts
from crosstie.server.failures import Failure
from crosstie.server.model import (
    Ending,
    Message,
    Request,
    Tool,
    ToolCall,
    ToolChoice,
    Usage,
    new_id,
)

_REFUSED_UNLESS: dict[str, list[Any]] = {"mcp_servers": [[]], "container": []}
_BYTES_PER_TOKEN = 4
_IMAGE_TOKENS = 1600
_STOP_REASONS = {
    "end": "end_turn",
    "stop_sequence": "stop_sequence",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "refusal": "refusal",
}
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}


class _Message(Struct):
    role: Literal["user", "assistant", "system"]
    content: str | list[Json]


class _Result(Struct):
    tool_use_id: str
    content: parts.Content = None
    is_error: bool | None = None


class _Tool(Struct):
    name: str
    input_schema: Json
    description: str | None = None


class _Choice(Struct):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class _Output(Struct):
    format: Json | None = None
    effort: str | None = None


class _Metadata(Struct):
    user_id: str | None = None


class _Body(Struct):
    model: str
    messages: list[_Message]
    system: parts.Content = None
    stream: bool | None = None
    tools: list[Json] | None = None
    tool_choice: _Choice | None = None
    stop_sequences: list[str] | None = None
    thinking: Json | None = None
    output_config: _Output | None = None
    output_format: Json | None = None
    metadata: _Metadata | None = None


def error_body(failure: Failure) -> Json:
    usual = "invalid_request_error" if failure.status < 500 else "api_error"
    kind = _ERROR_TYPES.get(failure.status, usual)
    return {"type": "error", "error": {"type": kind, "message": failure.message}}


def token_estimate(data: Json) -> Json:
    """The reply to `count_tokens`. No agent lends its tokenizer, so this goes by size."""
    parts.checked(data, _Body)
    size = sum(_size(data.get(name)) for name in ("system", "messages", "tools"))
    return {"input_tokens": math.ceil(size / _BYTES_PER_TOKEN), "estimated": True}


def _size(value: object) -> int:
    match value:
        case {"type": "image"}:
            return _IMAGE_TOKENS * _BYTES_PER_TOKEN
        case dict():
            return sum(len(key) + _size(item) for key, item in value.items())
        case list():
            return sum(map(_size, value))
    return len(str(value or "").encode(errors="replace"))


class Messages(Dialect):
    def __init__(self, data: Json) -> None:
        body = parts.checked(data, _Body)
        parts.refuse(data, _REFUSED_UNLESS)
        self.request = _request(body)
        # A client that did not ask for thinking takes the first block for the answer.
        self._shows_thoughts = (body.thinking or {}).get("type") not in (None, "disabled")
        self._head: Json = {"id": new_id("msg_"), "type": "message", "role": "assistant"}
        self._blocks: list[Json] = []
        self._open: str | None = None
        self._pieces: list[str] = []

    def begin(self, agent: str) -> list[Json]:
        self._head["model"] = agent
        message = {**self.whole(Ending()), "stop_reason": None}
        return [{"type": "message_start", "message": message}]

    def update(self, update: Json) -> list[Json]:
        kind = "thinking" if update["sessionUpdate"] == THOUGHT else "text"
        if kind == "thinking" and not self._shows_thoughts:
            return []
        events = []
        if kind != self._open:
            events = self._close_block()
            self._open = kind
            events.append(self._event("start", content_block=_text_like(kind, "")))
        text = update["content"]["text"]
        self._pieces.append(text)
        return [*events, self._event("delta", delta={"type": f"{kind}_delta", kind: text})]

    def end(self, ending: Ending) -> list[Json]:
        events = self._close_block()
        for call in ending.calls:
            block = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
            arguments = frames.encode(call.arguments).decode()
            events += [
                self._event("start", content_block={**block, "input": {}}),
                self._event("delta", delta={"type": "input_json_delta", "partial_json": arguments}),
                self._event("stop"),
            ]
            self._blocks.append(block)
        closing = {"type": "message_delta", "delta": _stop(ending), "usage": _usage(ending.usage)}
        return [*events, closing, {"type": "message_stop"}]

    def fail(self, failure: Failure) -> list[Json]:
        return [error_body(failure)]

    def whole(self, ending: Ending) -> Json:
        content = list(self._blocks)
        return {**self._head, "content": content, **_stop(ending), "usage": _usage(ending.usage)}

    def _close_block(self) -> list[Json]:
        if self._open is None:
            return []
        stop = self._event("stop")
        self._blocks.append(_text_like(self._open, "".join(self._pieces)))
        self._open, self._pieces = None, []
        return [stop]

    def _event(self, step: str, **fields: Json) -> Json:
        return {"type": f"content_block_{step}", "index": len(self._blocks), **fields}


def _request(body: _Body) -> Request:
    system = parts.blocks_of(body.system, _block)
    messages: list[Message] = []
    for message in body.messages:
        if message.role == "system":
            system += parts.blocks_of(message.content, _block)
        else:
            messages += _messages(message.role, message.content)
    output = body.output_config or _Output()
    return Request(
        model=body.model,
        messages=parts.without_empty_reply(messages),
        system=parts.system_text(system),
        tools=list(map(_tool, body.tools or ())),
        tool_choice=_choice(body.tool_choice or _Choice()),
        stop=body.stop_sequences or (),
        json_schema=_schema(output.format or body.output_format),
        effort=output.effort,
        user=(body.metadata or _Metadata()).user_id or "",
        stream=bool(body.stream),
    )


def _messages(role: Literal["user", "assistant"], content: str | list[Json]) -> Iterator[Message]:
    """One message of theirs holds tool results too, each of which is a message of ours."""
    rest, calls, has_results = [], [], False
    for part in [text_block(content)] if isinstance(content, str) else content:
        match part:
            case {"type": "tool_use", "id": str(call_id), "name": str(name), "input": dict(given)}:
                calls.append(ToolCall(call_id, name, given))
            case {"type": "tool_result"}:
                result = parts.checked(part, _Result, "tool result")
                blocks = parts.blocks_of(result.content, _block)
                has_results = True
                yield Message("tool", blocks, (), result.tool_use_id, bool(result.is_error))
            case {"type": "thinking" | "redacted_thinking"}:
                pass
            case _:
                rest.append(part)
    blocks = parts.blocks_of(rest, _block)
    if blocks or calls or not has_results:
        yield Message(role, blocks, calls)


def _block(part: Json) -> Json:
    match part:
        case {"type": "text", "text": str(text)}:
            return text_block(text)
        case {"type": "document", "source": {"type": "text", "data": str(text)}}:
            return text_block(text)
        case {"type": "image", "source": {"media_type": str(media_type), "data": str(data)}}:
            return parts.image_block(media_type, data)
        case {"type": "image", "source": {"url": str(url)}}:
            return parts.image_from_url(url)
    raise parts.unsupported("Content", part, " Send text, or an image in base64.")


def _tool(tool: Json) -> Tool:
    if tool.get("type") not in (None, "custom"):
        raise parts.unsupported("A tool", tool, " Only tools with an `input_schema` are offered.")
    given = parts.checked(tool, _Tool, "tool")
    return parts.tool_of(given.name, given.description, given.input_schema)


def _choice(choice: _Choice) -> ToolChoice:
    allowed = {"none": frozenset[str](), "tool": frozenset([choice.name])}.get(choice.type)
    return ToolChoice(
        required=choice.type in ("any", "tool"),
        allowed=allowed,
        parallel=not choice.disable_parallel_tool_use,
    )


def _schema(output_format: Json | None) -> Json | None:
    match output_format:
        case None:
            return None
        case {"type": "json_schema", "schema": dict(schema)}:
            return schema
    raise parts.unsupported("An output format", output_format or {})


def _text_like(kind: str, text: str) -> Json:
    return {"type": kind, kind: text, **({"signature": ""} if kind == "thinking" else {})}


def _stop(ending: Ending) -> Json:
    return {"stop_reason": _STOP_REASONS[ending.finish], "stop_sequence": ending.stop_sequence}


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input - usage.cache_read - usage.cache_write,
        "output_tokens": usage.output,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
    }
