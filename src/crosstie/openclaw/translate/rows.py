"""Reads the rows of a session's history."""

from crosstie.acp import Json
from crosstie.acp.values import as_object, as_objects, as_text
from crosstie.openclaw.translate.text import is_silence

CUT_MARK = "\n...(truncated)..."
RECOVERY = "main_session_restart_recovery"


def meta(row: Json) -> Json:
    return as_object(row.get("__openclaw"))


def row_id(row: Json) -> str:
    return as_text(meta(row).get("id"))


def is_cut(row: Json) -> bool:
    return meta(row).get("truncated") is True and bool(row_id(row))


def run_id(row: Json) -> str:
    return as_text(meta(row).get("runId"))


def prompt_id(row: Json) -> str:
    """The idempotency key of the prompt that a row is, or that a command's reply answers."""
    key = as_text(row.get("idempotencyKey")) or as_text(meta(row).get("idempotencyKey"))
    return key.removesuffix(":user")


def is_recovery(row: Json) -> bool:
    """Whether this is the message with which a restarted Gateway resumes a turn."""
    return as_object(row.get("provenance")).get("sourceTool") == RECOVERY


def is_from_a_person(row: Json) -> bool:
    """The Gateway's own notes to the agent are user rows too."""
    kind = as_object(row.get("provenance")).get("kind")
    return row.get("role") == "user" and kind in (None, "external_user")


def blocks(row: Json, kind: str) -> list[Json]:
    return [block for block in as_objects(row.get("content")) if block.get("type") == kind]


def texts(row: Json) -> list[str]:
    found = [as_text(block.get("text")) for block in blocks(row, "text")]
    found = found or [as_text(row.get("content")) or as_text(row.get("text"))]
    # A reply with media holds its text twice.
    return [text for text in dict.fromkeys(found) if text.strip()]


def answer_texts(row: Json) -> list[str]:
    return [text for text in texts(row) if not is_silence(text)]


def thoughts(row: Json) -> list[str]:
    return [text for block in blocks(row, "thinking") if (text := as_text(block.get("thinking")))]


def preamble_id(row: Json) -> str:
    return as_text(as_object(row.get("openclawStreamFallback")).get("itemId"))


def results(row: Json) -> list[Json]:
    """A result is a row of its own, or for a wrapped call a block beside the call."""
    return [row] if row.get("role") == "toolResult" else blocks(row, "toolResult")
