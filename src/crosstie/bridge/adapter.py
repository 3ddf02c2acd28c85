"""Fits one session's updates and options to what the client advertised. No I/O but the log."""

import logging
import os
import re
from collections import defaultdict
from typing import Any

from crosstie.acp import Json, updates
from crosstie.acp.capabilities import advertised
from crosstie.acp.frames import EmojiJoiner
from crosstie.acp.values import as_text

log = logging.getLogger(__name__)

_CHUNKS = (updates.MESSAGE, updates.THOUGHT, updates.USER_MESSAGE)
_CALLS = ("tool_call", "tool_call_update")
# Updates that have no older form, by their name in `clientCapabilities.session`.
_ON_REQUEST = {
    "compaction_update": "compaction",
    "compaction_summary_chunk": "compaction",
    "cursor_update": "cursors",
    "prompt_suggestions_update": "promptSuggestions",
}
_SUBAGENTS = ("subagent_update", "session_message", "session_message_chunk")
_SWITCH = {"true": True, "false": False}
_SWITCH_CHOICES = [{"value": "true", "name": "On"}, {"value": "false", "name": "Off"}]
_NOT_RELATIVE = re.compile(r"[/\\~]|[A-Za-z][\w+.-]*:")  # on any system, as agents can be remote


class Adapter:
    def __init__(self, client: Json, cwd: str) -> None:
        self._client = client
        self._cwd = cwd
        self._after_cancel = False
        self._joiners: defaultdict[str, EmojiJoiner] = defaultdict(EmojiJoiner)
        self._switches: list[object] = []  # ids of the boolean options
        self._in_message = False

    def update(self, update: Json) -> Json | None:
        """The update as this client can take it; None if nothing of it is left."""
        kind = as_text(update.get("sessionUpdate"))
        if self._after_cancel and kind in (*_CHUNKS, *_CALLS):
            return None  # ACP: a cancelled turn says nothing after its result
        if kind in _CHUNKS:
            return self._chunk(kind, update)
        if kind == "notice" and not advertised(self._client, "session", "notices"):
            return self._notice_as_text(update)
        if kind in _CALLS:
            return self.tool_call(update)
        if kind == "config_option_update":
            return self.settings(update)
        if kind in ("plan_update", "plan_removed") and not advertised(self._client, "plan"):
            return _as_whole_plan(update.get("plan"))
        if kind in _ON_REQUEST and not advertised(self._client, "session", _ON_REQUEST[kind]):
            return None
        return None if kind in _SUBAGENTS else update

    def begin_turn(self) -> None:
        self._after_cancel = False

    def end_turn(self, *, cancelled: bool = False) -> None:
        self._after_cancel = cancelled
        self._joiners.clear()
        self._in_message = False

    def tool_call(self, call: Json) -> Json:
        hidden = ("session",) if advertised(self._client, "terminal") else ("session", "terminal")
        return call | {
            name: [self._with_absolute_path(item) for item in items if _type(item) not in hidden]
            for name in ("content", "locations")
            if isinstance(items := call.get(name), list)
        }

    def settings(self, message: Json) -> Json:
        """`message` with its `configOptions`, if it has any, in a form that the client knows."""
        options = message.get("configOptions")
        if not isinstance(options, list):
            return message
        self._switches = [option.get("id") for option in options if _type(option) == "boolean"]
        if advertised(self._client, "session", "configOptions", "boolean"):
            return message
        return {**message, "configOptions": [_as_select(option) for option in options]}

    def option_value(self, config_id: str, value: str | bool) -> str | bool:
        """Undo `settings` for a value that the client chose."""
        if isinstance(value, str) and config_id in self._switches:
            return _SWITCH.get(value, value)
        return value

    def _with_absolute_path(self, item: Any) -> Any:
        path = item.get("path") if isinstance(item, dict) else None
        if not isinstance(path, str) or _NOT_RELATIVE.match(path):
            return item
        return {**item, "path": os.path.normpath(os.path.join(self._cwd, path))}

    def _chunk(self, kind: str, update: Json) -> Json | None:
        self._in_message = kind == updates.MESSAGE or self._in_message
        text = updates.chunk_text(update, kind)
        mended = text and self._joiners[kind].feed(text)
        if mended == text:
            return update
        return {**update, "content": {**update["content"], "text": mended}} if mended else None

    def _notice_as_text(self, notice: Json) -> Json | None:
        severity = notice.get("severity")
        text = updates.notice_text(notice)
        log.warning("%s", text)
        if severity not in ("warning", "error") or self._after_cancel:
            return None
        gap, self._in_message = "\n\n" if self._in_message else "", False
        return updates.chunk(updates.MESSAGE, f"{gap}{str(severity).title()}: {text}\n\n")


def _type(item: object) -> object:
    return item.get("type") if isinstance(item, dict) else None


def _as_select(option: Any) -> Any:
    if _type(option) != "boolean":
        return option
    current = "true" if option.get("currentValue") else "false"
    return {**option, "type": "select", "currentValue": current, "options": _SWITCH_CHOICES}


def _as_whole_plan(plan: object) -> Json:
    match plan:
        case {"entries": list(entries)}:
            return {"sessionUpdate": "plan", "entries": entries}
        case {"content": str(markdown)}:
            return updates.plan([(markdown, "pending")])
    return updates.plan([])
