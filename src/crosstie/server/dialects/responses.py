"""OpenAI's Responses."""

import itertools
import time
from typing import Any, NamedTuple

from msgspec import Struct

from crosstie.acp import Json, frames
from crosstie.acp.updates import MESSAGE, THOUGHT, text_block
from crosstie.server.dialects import Dialect, openai, parts
from crosstie.server.dialects.responses_input import extended, offered
from crosstie.server.dialects.stored import History, StoredResponses
from crosstie.server.failures import Failure
from crosstie.server.model import Ending, Request, ToolCall, Usage, new_id

_REFUSED_UNLESS: dict[str, list[Any]] = {
    "background": [False],
    "conversation": [],
    "prompt": [],
    "top_logprobs": [0],
}
_INCOMPLETE = {"length": "max_output_tokens", "refusal": "content_filter"}


class _TextItem(NamedTuple):
    """The names by which an item that holds streamed text goes."""

    id_prefix: str
    item: Json
    parts: str
    part: Json
    part_event: str
    text_event: str
    text_fields: Json


_TEXT_ITEMS = {
    MESSAGE: _TextItem(
        "msg_",
        {"type": "message", "role": "assistant"},
        "content",
        {"type": "output_text", "annotations": []},
        "content_part",
        "output_text",
        {"logprobs": []},
    ),
    THOUGHT: _TextItem(
        "rs_",
        {"type": "reasoning"},
        "summary",
        {"type": "summary_text"},
        "reasoning_summary_part",
        "reasoning_summary_text",
        {},
    ),
}


class _Text(Struct):
    format: Json | None = None


class _Reasoning(Struct):
    effort: str | None = None


class _Body(Struct):
    model: str
    input: str | list[Json]
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool | None = None
    stream: bool | None = None
    tools: list[Json] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None
    text: _Text | None = None
    reasoning: _Reasoning | None = None
    metadata: dict[str, str] | None = None
    user: str | None = None
    safety_identifier: str | None = None


class Responses(Dialect):
    def __init__(self, data: Json, stored: StoredResponses) -> None:
        body = parts.checked(data, _Body)
        parts.refuse(data, _REFUSED_UNLESS)
        earlier = stored.get(body.previous_response_id) if body.previous_response_id else History()
        given = body.input
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        self._history = extended(earlier, items)
        self._stored = None if body.store is False else stored
        tools = list(offered(body.tools or ()))
        self._offered = {each.tool.name: each for each in tools}
        instructions = [text_block(body.instructions)] if body.instructions else []
        self.request = Request(
            model=body.model,
            messages=parts.without_empty_reply(self._history.messages),
            system=parts.system_text([*instructions, *self._history.system]),
            tools=[each.tool for each in tools],
            tool_choice=openai.choice_of(body.tool_choice, body.parallel_tool_calls),
            json_schema=openai.schema_of((body.text or _Text()).format),
            effort=(body.reasoning or _Reasoning()).effort,
            user=body.safety_identifier or body.user or "",
            stream=bool(body.stream),
        )
        self._head = _head(body)
        self._numbers = itertools.count()
        self._output: list[Json] = []
        self._open: _TextItem | None = None
        self._item_id = ""
        self._pieces: list[str] = []

    def begin(self, agent: str) -> list[Json]:
        self._head["model"] = agent
        response = self._response("in_progress")
        return [self._event(step, response=response) for step in ("created", "in_progress")]

    def update(self, update: Json) -> list[Json]:
        kind, text = _TEXT_ITEMS[update["sessionUpdate"]], update["content"]["text"]
        events = [] if kind is self._open else [*self._close_text(), *self._open_text(kind)]
        self._pieces.append(text)
        delta = self._part_event(kind, f"{kind.text_event}.delta", delta=text, **kind.text_fields)
        return [*events, delta]

    def end(self, ending: Ending) -> list[Json]:
        events = self._close_text()
        for call in ending.calls:
            events += self._call_events(call)
        if self._stored:
            self._stored.put(self._head["id"], extended(self._history, self._output))
        response = self.whole(ending)
        return [*events, self._event(response["status"], response=response)]

    def fail(self, failure: Failure) -> list[Json]:
        # codex reads `response.failed`; the official package raises only for an `error` member.
        error = openai.error_body(failure)["error"]
        code = failure.code if failure.status == 429 else "server_error"
        response = self._response("failed", error={"code": code, "message": failure.message})
        failed = self._event("failed", response=response)
        numbered = {"type": "error", "sequence_number": next(self._numbers)}
        return [failed, {**error, **numbered, "error": error}]

    def whole(self, ending: Ending) -> Json:
        usage = _usage(ending.usage)
        if reason := _INCOMPLETE.get(ending.finish):
            return self._response("incomplete", usage=usage, incomplete_details={"reason": reason})
        return self._response("completed", usage=usage)

    def _open_text(self, kind: _TextItem) -> list[Json]:
        self._open, self._item_id = kind, new_id(kind.id_prefix)
        return [
            self._item_added({**kind.item, kind.parts: []}),
            self._part_event(kind, f"{kind.part_event}.added", part={**kind.part, "text": ""}),
        ]

    def _close_text(self) -> list[Json]:
        kind, text = self._open, "".join(self._pieces)
        if kind is None:
            return []
        self._open, self._pieces = None, []
        part = {**kind.part, "text": text}
        return [
            self._part_event(kind, f"{kind.text_event}.done", text=text, **kind.text_fields),
            self._part_event(kind, f"{kind.part_event}.done", part=part),
            self._item_done({**kind.item, kind.parts: [part]}),
        ]

    def _call_events(self, call: ToolCall) -> list[Json]:
        tool = self._offered[call.name]
        if tool.free_text:
            kind, field, value = "custom_tool_call", "input", str(call.arguments.get("input", ""))
        else:
            kind, field = "function_call", "arguments"
            value = frames.encode(call.arguments).decode()
        item = {"type": kind, "call_id": call.id, "name": tool.name}
        item |= {"namespace": tool.namespace} if tool.namespace else {}
        self._item_id = new_id("ctc_" if tool.free_text else "fc_")
        return [
            self._item_added({**item, field: ""}),
            self._item_event(f"{kind}_{field}.delta", delta=value),
            self._item_event(f"{kind}_{field}.done", name=tool.name, **{field: value}),
            self._item_done({**item, field: value}),
        ]

    def _item_added(self, item: Json) -> Json:
        item = {"id": self._item_id, **item, "status": "in_progress"}
        return self._event("output_item.added", output_index=len(self._output), item=item)

    def _item_done(self, item: Json) -> Json:
        item = {"id": self._item_id, **item, "status": "completed"}
        self._output.append(item)
        return self._event("output_item.done", output_index=len(self._output) - 1, item=item)

    def _part_event(self, kind: _TextItem, step: str, **fields: Any) -> Json:
        return self._item_event(step, **{f"{kind.parts}_index": 0}, **fields)

    def _item_event(self, step: str, **fields: Any) -> Json:
        return self._event(step, item_id=self._item_id, output_index=len(self._output), **fields)

    def _event(self, step: str, **fields: Any) -> Json:
        return {"type": f"response.{step}", "sequence_number": next(self._numbers), **fields}

    def _response(self, status: str, **fields: Any) -> Json:
        return {**self._head, "status": status, "output": list(self._output), **fields}


def _head(body: _Body) -> Json:
    return {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": body.model,
        "instructions": body.instructions,
        "previous_response_id": body.previous_response_id,
        "store": body.store is not False,
        "tools": body.tools or [],
        "tool_choice": body.tool_choice or "auto",
        "parallel_tool_calls": body.parallel_tool_calls is not False,
        "metadata": body.metadata or {},
        "error": None,
        "incomplete_details": None,
        "usage": None,
    }


def _usage(usage: Usage) -> Json:
    cached = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
    return {
        "input_tokens": usage.input,
        "input_tokens_details": cached,
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.input + usage.output,
    }
