"""claude's tool calls as ACP's cards. No I/O."""

from crosstie.acp import Json, updates
from crosstie.acp.values import as_count, as_object, as_objects, as_text
from crosstie.agents.drivers.common import shapes

# A tool's kind, the start of its title, and the input that completes the title.
_TOOLS = {
    "Bash": ("execute", "", "command"),
    "PowerShell": ("execute", "", "command"),
    "Read": ("read", "Read", "file_path"),
    "Write": ("edit", "Write", "file_path"),
    "Edit": ("edit", "Edit", "file_path"),
    "NotebookEdit": ("edit", "Edit", "notebook_path"),
    "Glob": ("search", "Find", "pattern"),
    "Grep": ("search", "Search for", "pattern"),
    "WebFetch": ("fetch", "Fetch", "url"),
    "WebSearch": ("fetch", "Search the web for", "query"),
    "Agent": ("think", "Delegate", "description"),
    "Task": ("think", "Delegate", "description"),
    "Skill": ("other", "Use the skill", "skill"),
    "ExitPlanMode": ("switch_mode", "Carry out the plan", ""),
    "AskUserQuestion": ("other", "Ask a question", ""),
}
_ALLOWLIST_NAMES = {"WebSearch": "web_search"}


def card(call_id: str, name: str, arguments: Json) -> Json:
    kind, verb, key = _TOOLS.get(name, ("other", name, ""))
    call: Json = {
        "toolCallId": call_id,
        "name": _ALLOWLIST_NAMES.get(name, name),
        # Never shortened: the user approves a command by its title.
        "title": f"{verb} {as_text(arguments.get(key))}".strip() or name,
        "kind": kind,
        "status": "pending",
        "rawInput": arguments,
    }
    if key.endswith("_path") and (path := as_text(arguments.get(key))):
        line = as_count(arguments.get("offset"))
        call["locations"] = [{"path": path, **({"line": line} if line else {})}]
    if content := _preview(name, arguments, None):
        call["content"] = content
    return call


def ending(name: str, arguments: Json, result: Json, details: Json) -> Json:
    """The update for a `tool_result` block. `details` is the `tool_use_result` beside it."""
    failed = result.get("is_error") is True
    replaced = details.get("originalFile")
    preview = [] if failed else _preview(name, arguments, as_text(replaced) or None)
    return {
        "sessionUpdate": "tool_call_update",
        "toolCallId": result["tool_use_id"],
        "status": "failed" if failed else "completed",
        "content": preview or _output(result.get("content")),
    }


def content_blocks(content: object) -> list[Json]:
    """The text and images in a message or a result, as ACP's blocks."""
    blocks = []
    for block in [updates.text_block(content)] if isinstance(content, str) else as_objects(content):
        source = as_object(block.get("source"))
        if block.get("type") == "text" and as_text(block.get("text")):
            blocks.append(updates.text_block(block["text"]))
        elif block.get("type") == "image" and as_text(source.get("data")):
            kind = as_text(source.get("media_type"))
            blocks.append({"type": "image", "data": source["data"], "mimeType": kind})
    return blocks


def _preview(name: str, arguments: Json, replaced: str | None) -> list[Json]:
    path = as_text(arguments.get("file_path"))
    if name == "Write" and path:
        return [updates.tool_diff(path, replaced, as_text(arguments.get("content")))]
    if name == "Edit" and path:
        old, new = as_text(arguments.get("old_string")), as_text(arguments.get("new_string"))
        return [updates.tool_diff(path, old or None, new)]
    return shapes.output(as_text(arguments.get("plan"))) if name == "ExitPlanMode" else []


def _output(content: object) -> list[Json]:
    items: list[Json] = []
    for block in content_blocks(content):
        is_text = block["type"] == "text"
        items += (
            shapes.output(block["text"]) if is_text else [{"type": "content", "content": block}]
        )
    return items
