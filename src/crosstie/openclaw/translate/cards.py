"""The Gateway's tool calls as ACP tool cards: one card for each call, however often it is told."""

from collections.abc import Iterator

from crosstie.acp import Json, updates
from crosstie.acp.values import as_count, as_object, as_objects, as_text
from crosstie.openclaw.translate.call_ids import CallIds
from crosstie.openclaw.translate.diffs import absolute, diffs, path_argument

WRAPPER = "tool_call"  # the Gateway's tool for calling its other tools
MAX_TITLE_CHARS = 200

_KINDS = {
    "read": ("read", "ls", "view_image", "memory_get", "editor_read"),
    "edit": ("edit", "write", "apply_patch", "editor_write", "editor_edit"),
    "execute": ("exec", "bash", "process"),
    "search": ("search", "grep", "find", "web_search", "memory_search", "tool_search"),
    "fetch": ("web_fetch", "browser"),
    "think": ("progress_card", "update_plan"),
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names}
_SUBJECT_KEYS = ("command", "query", "pattern", "url", "action", "id")


def title(name: str, subject: str) -> str:
    line = " ".join(subject[: 2 * MAX_TITLE_CHARS].split())
    cut = line if len(line) <= MAX_TITLE_CHARS else line[:MAX_TITLE_CHARS] + "…"
    return f"{name}: {cut}" if cut else name


class Call:
    def __init__(self, card_id: str, name: str, arguments: Json) -> None:
        self.id = card_id
        self.wrapped = name == WRAPPER and bool(as_text(arguments.get("id")))
        self.name = arguments["id"].rpartition(":")[2] if self.wrapped else name
        self.arguments = as_object(arguments.get("args")) if self.wrapped else arguments
        self.done = False
        self.claimed = False
        self.content: list[Json] | None = None
        """Set by the editor's own tools, which know better what to show than the result does."""


class Cards:
    def __init__(self, cwd: str) -> None:
        self._cwd = cwd
        self._calls: dict[str, Call] = {}
        self.ids = CallIds()

    def find(self, call_id: str) -> Call | None:
        return self._calls.get(call_id)

    def latest(self, given_id: str) -> Call | None:
        """By the Gateway's id."""
        return self.find(self.ids.latest(given_id))

    def unfinished(self) -> list[Call]:
        return [call for key, call in self._calls.items() if key == call.id and not call.done]

    def start(self, call_id: str, name: str, arguments: Json, parent_id: str = "") -> list[Json]:
        if call_id in self._calls:
            return []
        parent = self._calls.get(parent_id)
        if parent and parent.wrapped:
            self._calls[call_id] = parent
            if parent.done or (parent.name, parent.arguments) == (name, arguments):
                return []
            parent.name, parent.arguments = name, arguments or parent.arguments
            return [{"sessionUpdate": "tool_call_update", **self._head(parent)}]
        call = self._calls[call_id] = Call(call_id, name or "tool", arguments)
        return [{"sessionUpdate": "tool_call", **self._head(call), "status": "in_progress"}]

    def progress(self, call_id: str, partial: Json) -> list[Json]:
        call, content = self._calls[call_id], list(_content(partial))
        if call.done or call.content or not content:
            return []
        return [{"sessionUpdate": "tool_call_update", "toolCallId": call.id, "content": content}]

    def finish(self, call_id: str, result: Json, *, failed: bool) -> list[Json]:
        call = self._calls[call_id]
        if call.done:
            return []
        details = as_object(result.get("details"))
        changes = [] if failed else diffs(call.name, call.arguments, details, self._cwd)
        call.done, call.arguments = True, {}
        update = {
            "sessionUpdate": "tool_call_update",
            "toolCallId": call.id,
            "status": "failed" if failed else "completed",
            "content": call.content or changes or list(_content(result)),
            "rawOutput": {key: result[key] for key in ("content", "details") if key in result},
        }
        if changes:
            line = as_count(details.get("firstChangedLine"))
            paths = dict.fromkeys(change["path"] for change in changes)
            update["locations"] = [_location(path, line) for path in paths]
        return [update]

    def abandon(self) -> list[Json]:
        """Close the cards whose result never came, so that no spinner stays."""
        calls = self.unfinished()
        for call in calls:
            call.done = True
        return [
            {"sessionUpdate": "tool_call_update", "toolCallId": call.id, "status": "failed"}
            for call in calls
        ]

    def _head(self, call: Call) -> Json:
        path = path_argument(call.arguments)
        subjects = (as_text(call.arguments.get(key)) for key in _SUBJECT_KEYS)
        head = {
            "toolCallId": call.id,
            "name": call.name,
            "title": title(call.name, next(filter(None, subjects), path)),
            "kind": _KIND_OF.get(call.name, "other"),
            "rawInput": call.arguments,
        }
        # The editor's own tools give their location themselves, as their folder may be another.
        if not path or path.startswith("~") or "://" in path or call.name.startswith("editor_"):
            return head
        line = as_count(call.arguments.get("offset"))
        return {**head, "locations": [_location(absolute(path, self._cwd), line)]}


def _location(path: str, line: int) -> Json:
    return {"path": path, "line": line} if 0 < line < 2**32 else {"path": path}


def image_block(block: Json) -> Json | None:
    data, mime_type = as_text(block.get("data")), as_text(block.get("mimeType"))
    return {"type": "image", "data": data, "mimeType": mime_type} if data and mime_type else None


def _content(result: Json) -> Iterator[Json]:
    if text := as_text(result.get("content")):
        yield updates.tool_text(text)
    for block in as_objects(result.get("content")):
        if text := as_text(block.get("text")):
            yield updates.tool_text(text)
        elif block.get("type") == "image" and (image := image_block(block)):
            yield {"type": "content", "content": image}
