"""Readers for programs that print one JSON event per line: Warp and ZCode."""

import os
from abc import abstractmethod
from collections import deque

from crosstie.acp import Json, frames, updates
from crosstie.acp.values import as_count, as_object, as_objects, as_text
from crosstie.agents.drivers.common.link import frame_in
from crosstie.agents.drivers.text.readers.base import Reader

MAX_OPEN_CALLS = 256

_WARP_KINDS = {
    "run_command": "execute",
    "read_files": "read",
    "edit_files": "edit",
    "grep": "search",
    "file_glob": "search",
    "search_codebase": "search",
}


class _EventReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._splitter = frames.LineSplitter()

    @abstractmethod
    def _event(self, event: Json) -> None: ...

    def _take(self, text: str) -> None:
        for line in self._splitter.feed(text.encode()):
            if isinstance(line, frames.Oversized):
                self.error = f"It printed a line of over {frames.MAX_FRAME_BYTES >> 20} MiB."
                continue
            try:
                event = frames.decode(frame_in(line))
            except ValueError:
                continue  # a banner or a warning; `tail` keeps it for an error message
            self._event(as_object(event))

    def _end(self) -> None:
        self._take("")


class WarpReader(_EventReader):
    """Calls have no ids: results come in the order of their calls."""

    def __init__(self) -> None:
        super().__init__()
        self._open_calls: deque[str] = deque(maxlen=MAX_OPEN_CALLS)
        self._todos: list[str] = []
        self._done: set[str] = set()

    def _event(self, event: Json) -> None:
        match event.get("type"):
            case "agent" | "agent_reasoning" as name:
                kind = updates.MESSAGE if name == "agent" else updates.THOUGHT
                self._say(frames.well_formed(as_text(event.get("text"))), kind)
                self._break(kind)
            case "system":
                self.conversation = as_text(event.get("conversation_id")) or self.conversation
            case "tool_call":
                self._call(event)
            case "tool_result" | "tool_error" | "tool_canceled" as name if self._open_calls:
                status = "completed" if name == "tool_result" else "failed"
                text = as_text(event.get("output") or event.get("diff") or event.get("error"))
                content = {"content": [updates.tool_text(text)]} if text else {}
                head = {"sessionUpdate": "tool_call_update", "status": status}
                self._post({**head, "toolCallId": self._open_calls.popleft(), **content})
            case "update_todos":
                self._todos, self._done = _titles(event.get("todo_list")), set()
                self._plan()
            case "complete_todos":
                self._done |= set(_titles(event.get("completed_todos"))).intersection(self._todos)
                self._plan()

    def _call(self, event: Json) -> None:
        tool = as_text(event.get("tool"))
        self._open_calls.append(os.urandom(6).hex())
        self._post(
            {
                "sessionUpdate": "tool_call",
                "toolCallId": self._open_calls[-1],
                "title": as_text(event.get("command") or event.get("title")) or tool or "tool",
                "kind": _WARP_KINDS.get(tool, "other"),
                "status": "in_progress",
                "rawInput": {k: v for k, v in event.items() if k not in ("type", "tool")},
            }
        )

    def _plan(self) -> None:
        states = ("completed" if title in self._done else "pending" for title in self._todos)
        self._post(updates.plan(zip(self._todos, states, strict=True)))


class ZcodeReader(_EventReader):
    """Text comes as deltas, and then again in the closing `result`."""

    def __init__(self) -> None:
        super().__init__()
        self._joiners = {kind: frames.EmojiJoiner() for kind in (updates.MESSAGE, updates.THOUGHT)}
        self._message: object = None

    def _event(self, event: Json) -> None:
        self.conversation = self.conversation or as_text(event.get("sessionId")) or None
        payload = as_object(event.get("payload"))
        if event.get("type") == "result":
            self._result(event)
        elif event.get("type") == "model.streaming" and (delta := as_text(payload.get("delta"))):
            if payload.get("kind") == "reasoning_delta":
                self._say(self._joiners[updates.THOUGHT].feed(delta), updates.THOUGHT)
            elif payload.get("kind") == "text_delta":
                if payload.get("assistantMessageId") != self._message:
                    self._message = payload.get("assistantMessageId")
                    self._break()
                self._say(self._joiners[updates.MESSAGE].feed(delta))

    def _result(self, event: Json) -> None:
        self.conversation = as_text(event.get("sessionId")) or self.conversation
        if not self.answered:
            self._say(frames.well_formed(as_text(event.get("response"))))
        usage = as_object(event.get("usage"))
        counts = {name: as_count(usage.get(name)) for name in ("inputTokens", "outputTokens")}
        if any(counts.values()):
            self.response["usage"] = {**counts, "totalTokens": sum(counts.values())}


def _titles(todos: object) -> list[str]:
    return [as_text(todo.get("title")) for todo in as_objects(todos)]
