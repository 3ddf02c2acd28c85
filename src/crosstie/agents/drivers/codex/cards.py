"""The items of a codex turn that are tool calls, as ACP's cards. No I/O."""

import re
import shlex

from crosstie.acp import Json, updates
from crosstie.acp.values import as_object, as_objects, as_text
from crosstie.agents.drivers.common import shapes

MAX_UNWRAPPED_CHARS = 20_000  # a longer command keeps its shell in the title, as shlex is slow

# An item's name, kind, the start of its title, and the field that completes the title.
_PLAIN = {
    "webSearch": ("web_search", "fetch", "Search the web for", "query"),
    "imageView": ("view_image", "read", "View", "path"),
    "imageGeneration": ("image_generation", "other", "Make an image", ""),
    "collabAgentToolCall": ("agent", "think", "Delegate", "prompt"),
    "dynamicToolCall": ("tool", "other", "Call", "tool"),
}
_KIND_OF_ACTION = {"read": "read", "listFiles": "search", "search": "search"}
_HUNK = re.compile(r"^@@.*\n", re.M)
_SHELL = re.compile(r"(?:/usr)?(?:/bin/)?(?:ba|z)?sh -l?c ")


def card(item: Json, *, done: bool) -> Json | None:
    """None for an item that is no tool call."""
    match as_text(item.get("type")):
        case "commandExecution":
            fields = command(item)
        case "fileChange":
            fields = _file_change(as_objects(item.get("changes")))
        case "mcpToolCall":
            fields = _mcp_call(item)
        case item_type if item_type in _PLAIN:
            name, kind, verb, key = _PLAIN[item_type]
            title = shapes.title(f"{verb} {as_text(item.get(key))}")
            fields = {"name": name, "kind": kind, "title": title}
        case _:
            return None
    failed = item.get("status") in ("failed", "declined")
    status = "in_progress" if not done else "failed" if failed else "completed"
    return {"toolCallId": as_text(item.get("id")), "status": status, **fields}


def command(item: Json) -> Json:
    """For an item, or for a request to approve one."""
    line, actions = as_text(item.get("command")), as_objects(item.get("commandActions"))
    kinds = {_KIND_OF_ACTION.get(as_text(action.get("type")), "execute") for action in actions}
    return {
        "name": "exec_command",
        "kind": kinds.pop() if len(kinds) == 1 else "execute",
        "title": _without_shell(line) or "Run a command",
        "rawInput": {"command": line, "cwd": as_text(item.get("cwd"))},
        "content": shapes.output(as_text(item.get("aggregatedOutput"))),
    }


def mcp_name(server: object, tool: object) -> str:
    return f"mcp__{as_text(server)}__{as_text(tool)}"


def _without_shell(line: str) -> str:
    if len(line) > MAX_UNWRAPPED_CHARS or not _SHELL.match(line):
        return line
    try:
        words = shlex.split(line)
    except ValueError:
        return line
    return words[2] if len(words) == 3 else line


def _file_change(changes: list[Json]) -> Json:
    paths = [as_text(change.get("path")) for change in changes]
    moves = [as_text(as_object(change.get("kind")).get("move_path")) for change in changes]
    paths += filter(None, moves)
    return {
        "name": "apply_patch",
        "kind": "edit",
        "title": f"Edit {', '.join(paths)}",
        "locations": [{"path": path} for path in paths],
        "content": [diff for change in changes for diff in _diffs(change)],
    }


def _diffs(change: Json) -> list[Json]:
    """codex sends a new or deleted file whole, and a changed one as a unified diff."""
    path, text = as_text(change.get("path")), as_text(change.get("diff"))
    kind = as_object(change.get("kind")).get("type")
    if kind == "add":
        return [updates.tool_diff(path, None, text)]
    if kind == "delete":
        return [updates.tool_diff(path, text, "")]
    return [
        updates.tool_diff(path, _side(hunk, "-"), _side(hunk, "+"))
        for hunk in _HUNK.split(text)[1:]
    ]


def _side(hunk: str, sign: str) -> str:
    return "".join(f"{line[1:]}\n" for line in hunk.split("\n") if line.startswith((" ", sign)))


def _mcp_call(item: Json) -> Json:
    name = mcp_name(item.get("server"), item.get("tool"))
    blocks = as_objects(as_object(item.get("result")).get("content"))
    text = "\n".join(filter(None, (as_text(block.get("text")) for block in blocks)))
    return {
        "name": name,
        "kind": "other",
        "title": name,
        "rawInput": item.get("arguments"),
        "content": shapes.output(as_text(as_object(item.get("error")).get("message")) or text),
    }
