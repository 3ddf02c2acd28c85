"""Reads what a client or an agent has said that it can do."""

from typing import Any

from crosstie.acp import Json

_FILE_GATES = {"fs/read_text_file": "readTextFile", "fs/write_text_file": "writeTextFile"}


def advertised(capabilities: Json, *path: str) -> bool:
    """ACP says yes with `true` or with an object, even an empty one."""
    value: Any = capabilities
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value is True or isinstance(value, dict)


def may_ask(client: Json, method: str, params: Json) -> bool:
    """Whether a client with these capabilities takes the request."""
    if method.startswith("terminal/"):
        return advertised(client, "terminal")
    if method == "elicitation/create":
        return advertised(client, "elicitation", str(params.get("mode", "form")))
    if method in _FILE_GATES:
        return advertised(client, "fs", _FILE_GATES[method])
    return method == "session/request_permission"
