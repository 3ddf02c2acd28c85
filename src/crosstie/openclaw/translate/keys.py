"""Which Gateway session the flags and a request's `_meta` ask for, and the keys of new ones."""

import hashlib
import re
import uuid

from msgspec import Struct

from crosstie.acp import Json
from crosstie.acp.values import as_text
from crosstie.backend import GatewayOptions

ISOLATED = "acp-bridge:"  # under `acp:`, a Gateway fails the turns of a guarded session

_SECOND_OPENING = re.compile(r"#crosstie-\d+\Z")


class Wish(Struct, frozen=True, kw_only=True):
    key: str
    label: str
    from_meta: bool
    reset: bool
    must_exist: bool
    prefix_cwd: bool


def read_wish(options: GatewayOptions, meta: Json) -> Wish:
    """The names in `_meta`, and their precedence, are those of `openclaw acp`."""

    def text(*names: str) -> str:
        return next(filter(None, (as_text(meta.get(name)).strip() for name in names)), "")

    def switch(default: bool, *names: str) -> bool:
        return next((meta[name] for name in names if isinstance(meta.get(name), bool)), default)

    key, label = text("sessionKey", "session", "key"), text("sessionLabel", "label")
    from_meta = bool(key or label)
    return Wish(
        key=key if from_meta else (options.session or "").strip(),
        label=label if from_meta else (options.session_label or "").strip(),
        from_meta=from_meta,
        reset=switch(options.reset_session, "resetSession", "reset"),
        must_exist=switch(options.require_existing, "requireExistingSession", "requireExisting"),
        prefix_cwd=switch(options.prefix_cwd, "prefixCwd"),
    )


def folder_mark(cwd: str) -> str:
    """How an isolated key begins. It finds a folder's sessions on a Gateway without that folder."""
    folder = cwd.rstrip("/\\").encode(errors="replace")
    return ISOLATED + hashlib.sha256(folder).hexdigest()[:8]


def isolated_key(agent_id: str, cwd: str) -> str:
    return f"agent:{agent_id}:{folder_mark(cwd)}{str(uuid.uuid4())[8:]}"


def agent_of(key: str) -> str:
    parts = key.lower().split(":", 2)
    return parts[1] if len(parts) == 3 and parts[0] == "agent" else ""


def session_id(key: str, opening: int) -> str:
    """ACP needs an id of its own for each opening of one key."""
    return key if opening == 1 else f"{key}#crosstie-{opening}"


def key_of(session_id: str) -> str:
    return _SECOND_OPENING.sub("", session_id)
