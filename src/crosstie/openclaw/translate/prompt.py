"""An ACP prompt as the params of `chat.send`, and a stored message as the user wrote it."""

import re
from collections.abc import Collection, Sequence
from urllib.parse import unquote

from crosstie.acp import Json
from crosstie.acp.content import block_text
from crosstie.acp.values import as_count, as_object, as_text
from crosstie.errors import UsageError
from crosstie.openclaw.connection.handshake import MIB, Hello

MAX_TITLE_CHARS = 60

# `/status`, `/model: x` or `/skill:name`, but not `/usr/bin/env fails`.
_COMMAND = re.compile(r"\s*/[\w.@:-]+(\s|$)")
_RESET = re.compile(r"\s*(/(?:new|reset)):?(?:\s++|\Z)(?!soft\b)((\S*)\s*(.*))", re.S | re.I)
_CONTEXT = re.compile(
    r"\A(?:\[Source Receipt\]\n.*?\n\[/Source Receipt\]\s*"
    r"|\[(?:Working directory|Editor tools): [^\n]*\](?:\n+|\Z))+",
    re.S,
)
_CONTEXT_IN_TITLE = re.compile(
    r"\A(?:\[Source Receipt\].*?(?:\[/Source Receipt\]|\Z)\s*"
    r"|\[(?:Working directory|Editor tools):[^\]]*\]?\s*)+",
    re.I,
)


def is_command(text: str) -> bool:
    return bool(_COMMAND.match(text))


def split_reset(text: str, model_names: Collection[str]) -> tuple[str, str]:
    """`/new` or `/reset` with its model, and the prompt after it. Else nothing, and all of it.

    A reset drops the session's folder and node, which must be back before a prompt runs.
    """
    if not (found := _RESET.fullmatch(text)):
        return "", text
    command, all_words, first_word, other_words = found.groups()
    if command.lower() == "/new" and first_word.lower() in model_names:
        return f"{command} {first_word}", other_words
    return command, all_words


def message(blocks: Sequence[Json], hello: Hello) -> tuple[str, list[Json]]:
    """The text and the attachments. Raises UsageError for what the Gateway would not take."""
    texts, attachments = [], []
    for block in blocks:
        resource = as_object(block.get("resource"))
        if block.get("type") in ("image", "audio"):
            attachments.append(_attachment(block, as_text(block.get("data")), hello))
        elif "blob" in resource:
            attachments.append(_attachment(resource, as_text(resource["blob"]), hello))
        else:
            texts.append(block_text(block))
    text = "\n".join(texts)
    if not text.strip() and not attachments:
        raise UsageError("The prompt is empty.")
    return text, attachments


def _attachment(source: Json, data: str, hello: Hello) -> Json:
    mime_type = as_text(source.get("mimeType")) or "application/octet-stream"
    kind = "image" if mime_type.startswith("image/") else "file"
    limit = hello.max_image_bytes if kind == "image" else hello.max_attachment_bytes
    size = len(data.rstrip("=")) * 3 // 4
    if size > limit:
        raise UsageError(
            f"The {kind} has {size / MIB:.1f} MiB, and the Gateway takes at most "
            f"{limit / MIB:.1f} MiB. Send a smaller one."
        )
    name = unquote(as_text(source.get("uri")).rpartition("/")[2])[:200]
    attachment = {"type": kind, "mimeType": mime_type, "content": data}
    return {**attachment, "fileName": name} if name else attachment


def with_context(text: str, cwd: str, tools: str) -> str:
    """A command must stay at the very start of its message, so it gets none."""
    notes = {"Working directory": cwd, "Editor tools": tools}
    lines = [f"[{name}: {' '.join(note.splitlines())}]" for name, note in notes.items() if note]
    return text if is_command(text) or not lines else "\n".join([*lines, "", text])


def without_context(text: str) -> str:
    return _CONTEXT.sub("", text)


def title(text: str) -> str:
    """From a first prompt, or from the Gateway's own shortening of one."""
    line = _CONTEXT_IN_TITLE.sub("", " ".join(without_context(text)[:1000].split()))
    return line if len(line) <= MAX_TITLE_CHARS else line[: MAX_TITLE_CHARS - 1] + "…"


def turn_settings(meta: Json) -> Json:
    """What `openclaw acp` reads from a prompt's `_meta`."""
    settings = {
        "thinking": as_text(meta.get("thinking")) or as_text(meta.get("thinkingLevel")),
        "deliver": meta.get("deliver") is True,
        "timeoutMs": as_count(meta.get("timeoutMs")),
    }
    return {name: value for name, value in settings.items() if value}


def provenance(mode: str, session_id: str, key: str, cwd: str, host_name: str) -> Json:
    """The fields and values are those of `openclaw acp`, as agents are taught to read them."""
    if mode == "off":
        return {}
    origin = {
        "kind": "external_user",
        "originSessionId": session_id,
        "sourceChannel": "acp",
        "sourceTool": "openclaw_acp",
    }
    if mode == "meta":
        return {"systemInputProvenance": origin}
    facts = {
        "bridge": "openclaw-acp",
        "originHost": host_name,
        "originCwd": cwd,
        "acpSessionId": session_id,
        "originSessionId": session_id,
        "targetSession": key,
    }
    lines = [f"{name}={' '.join(value.splitlines())}" for name, value in facts.items()]
    receipt = "\n".join(["[Source Receipt]", *lines, "[/Source Receipt]"])
    return {"systemInputProvenance": origin, "systemProvenanceReceipt": receipt}
