"""Builders and readers for the ACP shapes that several parts of Crosstie share."""

from collections.abc import Iterable
from typing import Literal

from crosstie.acp import Json

MESSAGE = "agent_message_chunk"
THOUGHT = "agent_thought_chunk"
USER_MESSAGE = "user_message_chunk"

CANCELLED: Json = {"stopReason": "cancelled"}
"""The response to a prompt that was cancelled."""
NO_CHOICE: Json = {"outcome": {"outcome": "cancelled"}}
"""The answer to a permission request that was withdrawn."""

_OPTION_NAMES = {
    "allow_once": "Allow",
    "allow_always": "Always allow",
    "reject_once": "Deny",
    "reject_always": "Always deny",
}


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def chunk(kind: str, text: str) -> Json:
    """A piece of streamed text; `kind` is MESSAGE, THOUGHT or USER_MESSAGE."""
    return {"sessionUpdate": kind, "content": {"type": "text", "text": text}}


def chunk_text(update: Json, kind: str = MESSAGE) -> str:
    """The text of an update of that kind, and an empty string for any other update."""
    if update.get("sessionUpdate") != kind:
        return ""
    content = update.get("content")
    text = content.get("text") if isinstance(content, dict) else None
    return text if isinstance(text, str) else ""


def notice(
    severity: Literal["info", "warning", "error"], title: str, description: str = ""
) -> Json:
    """Something for the user that is not the agent's answer. Each front finds a way to show it."""
    details = {"description": description} if description else {}
    return {"sessionUpdate": "notice", "severity": severity, "title": title, **details}


def notice_text(notice: Json) -> str:
    return "\n".join(str(notice[part]) for part in ("title", "description") if notice.get(part))


def plan(steps: Iterable[tuple[str, str]]) -> Json:
    """A whole plan, from each step's text and status."""
    entries = [{"content": text, "priority": "medium", "status": status} for text, status in steps]
    return {"sessionUpdate": "plan", "entries": entries}


def tool_text(text: str) -> Json:
    return {"type": "content", "content": text_block(text)}


def tool_diff(path: str, old_text: str | None, new_text: str) -> Json:
    """`path` is absolute; `old_text` is None for a new file."""
    return {"type": "diff", "path": path, "oldText": old_text, "newText": new_text}


def permission_request(tool_call: Json, *kinds: str) -> Json:
    """Params of `session/request_permission`, with one option per kind and the kind as its id."""
    options = [{"optionId": kind, "name": _OPTION_NAMES[kind], "kind": kind} for kind in kinds]
    return {"toolCall": tool_call, "options": options}


def selected_option(response: object) -> str | None:
    """The option id in an answer to a permission request; None unless one was clearly chosen."""
    outcome = response.get("outcome") if isinstance(response, dict) else None
    if isinstance(outcome, dict) and outcome.get("outcome") == "selected":
        option = outcome.get("optionId")
        return option if isinstance(option, str) else None
    return None
