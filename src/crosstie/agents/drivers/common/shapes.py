"""ACP's shapes that the native drivers build alike. No I/O."""

from collections.abc import Iterable
from datetime import UTC, datetime

from crosstie.acp import Json, updates
from crosstie.acp.values import as_count, as_objects, as_text
from crosstie.backend import Launch

MAX_TITLE_CHARS = 200
MAX_CARD_CHARS = 256 * 1024  # of a tool's output; the model still gets all of it
LAST_TIMESTAMP = 32_503_680_000  # the year 3000; no later time is a real one

_STEP_STATUS = {"in_progress": "in_progress", "inProgress": "in_progress", "completed": "completed"}


def title(text: str) -> str:
    """One short line."""
    line = " ".join(text[: 4 * MAX_TITLE_CHARS].split())
    return line if len(line) <= MAX_TITLE_CHARS else line[: MAX_TITLE_CHARS - 1] + "…"


def output(text: str) -> list[Json]:
    """A card's content for what a tool printed."""
    if (cut := len(text) - MAX_CARD_CHARS) > 0:
        text = f"[{cut} characters are left out]\n{text[cut:]}"
    return [updates.tool_text(text)] if text else []


def plan(steps: Iterable[tuple[object, object]]) -> Json:
    return updates.plan(
        (as_text(text), _STEP_STATUS.get(as_text(status), "pending")) for text, status in steps
    )


def usage(fresh: int, cache_read: int, cache_write: int, written: int, thought: int) -> Json:
    """`fresh` is the input that no cache took part in; `written` includes `thought`."""
    return {
        "inputTokens": fresh,
        "cachedReadTokens": cache_read,
        "cachedWriteTokens": cache_write,
        "outputTokens": written,
        "thoughtTokens": thought,
        "totalTokens": fresh + cache_read + cache_write + written,
    }


def session_info(session_id: str, cwd: str, name: str, updated: object) -> Json:
    """An entry of `session/list`. `updated` is in whole seconds since 1970."""
    moment = datetime.fromtimestamp(min(as_count(updated), LAST_TIMESTAMP), UTC)
    entry = {"sessionId": session_id, "cwd": cwd, "updatedAt": moment.isoformat()}
    return entry | ({"title": title(name)} if name.strip() else {})


def named_values(pairs: object) -> dict[str, str]:
    """ACP lists an MCP server's variables and headers as objects with a name and a value."""
    return {as_text(pair.get("name")): as_text(pair.get("value")) for pair in as_objects(pairs)}


def terminal_login(name: str, *args: str) -> Json:
    return {"id": "login", "name": f"Log in to {name}", "type": "terminal", "args": list(args)}


def agent_capabilities(launch: Launch, *, sse: bool, deletes: bool) -> Json:
    history = ["list", "resume", *(["delete"] if deletes else [])] if launch.own_tools else []
    return {
        "loadSession": launch.own_tools,
        "promptCapabilities": {"image": True, "embeddedContext": True},
        "mcpCapabilities": {"http": True, "sse": sse},
        "sessionCapabilities": {name: {} for name in (*history, "additionalDirectories", "close")},
        "auth": {"logout": {}},
    }
