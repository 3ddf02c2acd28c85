"""OpenAI's Chat Completions."""

import time
from typing import Any, Literal

from msgspec import Struct

from crosstie.acp import Json, frames
from crosstie.acp.updates import MESSAGE, THOUGHT
from crosstie.server.dialects import Dialect, openai, parts
from crosstie.server.failures import Failure
from crosstie.server.model import Ending, Message, Request, Tool, ToolCall, Usage, new_id

_REFUSED_UNLESS: dict[str, list[Any]] = {
    "n": [1],
    "logprobs": [False],
    "top_logprobs": [0],
    "logit_bias": [{}],
    "modalities": [["text"]],
    "audio": [],
    "functions": [[]],
    "web_search_options": [],
}
_FIELDS = {MESSAGE: "content", THOUGHT: "reasoning_content"}
_FINISH_REASONS = {
    "end": "stop",
    "stop_sequence": "stop",
    "tool_calls": "tool_calls",
    "length": "length",
    "refusal": "content_filter",
}


class _Invocation(Struct):
    name: str
    arguments: str | None = None


class _Call(Struct):
    id: str
    function: _Invocation


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: parts.Content = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None


class _Body(Struct):
    model: str
    messages: list[_Message]
    stream: bool | None = None
    stream_options: Json | None = None
    tools: list[Json] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None
    stop: str | list[str] | None = None
    response_format: Json | None = None
    reasoning_effort: str | None = None
    user: str | None = None
    safety_identifier: str | None = None


class Chat(Dialect):
    def __init__(self, data: Json) -> None:
        body = parts.checked(data, _Body)
        parts.refuse(data, _REFUSED_UNLESS)
        self.request = _request(body)
        self._streams_usage = bool((body.stream_options or {}).get("include_usage"))
        self._head: Json = {"id": new_id("chatcmpl-"), "created": int(time.time())}
        self._pieces: dict[str, list[str]] = {MESSAGE: [], THOUGHT: []}

    def begin(self, agent: str) -> list[Json]:
        self._head["model"] = agent
        return [self._delta({"role": "assistant", "content": ""})]

    def update(self, update: Json) -> list[Json]:
        kind, text = update["sessionUpdate"], update["content"]["text"]
        if not self.request.stream:
            self._pieces[kind].append(text)
        return [self._delta({_FIELDS[kind]: text})]

    def end(self, ending: Ending) -> list[Json]:
        events = [
            self._delta({"tool_calls": [{"index": index, **_call(call)}]})
            for index, call in enumerate(ending.calls)
        ]
        events.append(self._delta({}, _FINISH_REASONS[ending.finish]))
        if self._streams_usage:
            events.append({**events[-1], "choices": [], "usage": _usage(ending.usage)})
        return events

    def fail(self, failure: Failure) -> list[Json]:
        return [openai.error_body(failure)]

    def whole(self, ending: Ending) -> Json:
        text = "".join(self._pieces[MESSAGE])
        message: Json = {"role": "assistant", "content": text, "refusal": None}
        if thoughts := "".join(self._pieces[THOUGHT]):
            message["reasoning_content"] = thoughts
        if ending.calls:
            message |= {"content": text or None, "tool_calls": list(map(_call, ending.calls))}
        finish = _FINISH_REASONS[ending.finish]
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": finish}
        usage = _usage(ending.usage)
        return {**self._head, "object": "chat.completion", "choices": [choice], "usage": usage}

    def encode(self, events: list[Json], *, last: bool = False) -> bytes:
        lines = [*map(frames.encode, events), *([b"[DONE]"] if last else [])]
        return b"".join(b"data: %b\n\n" % line for line in lines)

    def _delta(self, delta: Json, finish_reason: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return {**self._head, "object": "chat.completion.chunk", "choices": [choice]}


def _request(body: _Body) -> Request:
    system: list[Json] = []
    messages = []
    for message in body.messages:
        blocks = parts.blocks_of(message.content, openai.block_of)
        if message.role == "system" or message.role == "developer":
            system += blocks
            continue
        calls = [
            ToolCall(call.id, call.function.name, parts.arguments_of(call.function.arguments))
            for call in message.tool_calls or ()
        ]
        messages.append(Message(message.role, blocks, calls, message.tool_call_id or ""))
    stop = [body.stop] if isinstance(body.stop, str) else body.stop or []
    return Request(
        model=body.model,
        messages=parts.without_empty_reply(messages),
        system=parts.system_text(system),
        tools=list(map(_tool, body.tools or ())),
        tool_choice=openai.choice_of(body.tool_choice, body.parallel_tool_calls),
        stop=stop,
        json_schema=openai.schema_of(body.response_format),
        effort=body.reasoning_effort,
        user=body.safety_identifier or body.user or "",
        stream=bool(body.stream),
    )


def _tool(tool: Json) -> Tool:
    if tool.get("type") != "function":
        raise parts.unsupported("A tool", tool, " Only `function` tools can be offered.")
    function = parts.checked(tool.get("function"), openai.Function, "tool")
    return parts.tool_of(function.name, function.description, function.parameters)


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": frames.encode(call.arguments).decode()}
    return {"id": call.id, "type": "function", "function": function}


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }
