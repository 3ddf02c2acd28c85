"""What each side is told that the other can do. No I/O."""

from typing import Any

from crosstie._version import __version__
from crosstie.acp import PROTOCOL_VERSION, Json
from crosstie.backend import Capabilities

# A relayed agent may offer these, but the seam has no way to carry them.
_NOT_RELAYED = {"auth", "nes", "providers", "subagents"}
_RELAYED_FOR_SESSIONS = ("list", "resume", "delete", "additionalDirectories", "_meta")

BEFORE_START = Capabilities(acp={"promptCapabilities": {"embeddedContext": True}})
"""What is promised for a back end that could not start."""

_REQUEST_GATES = {
    "fs/read_text_file": ("fs", "readTextFile"),
    "fs/write_text_file": ("fs", "writeTextFile"),
}


def advertised(capabilities: Json, *path: str) -> bool:
    """ACP says yes with `true` or with an object, even an empty one."""
    value: Any = capabilities
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value is True or isinstance(value, dict)


def may_ask(client: Json, method: str, params: Json) -> bool:
    if method.startswith("terminal/"):
        return advertised(client, "terminal")
    if method == "elicitation/create":
        return advertised(client, "elicitation", str(params.get("mode", "form")))
    return advertised(client, *_REQUEST_GATES.get(method, ()))


def offers(backend: Capabilities, action: str) -> bool:
    """`action` is load, resume, list or delete."""
    path = ("loadSession",) if action == "load" else ("sessionCapabilities", action)
    return advertised(backend.acp, *path)


def for_backend(client: Json) -> Json:
    return _without(client, _NOT_RELAYED)


def initialize_result(backend: Capabilities) -> Json:
    offered = _without(backend.acp, _NOT_RELAYED)
    sessions = _without(offered.get("sessionCapabilities"), set())
    sessions = {name: sessions[name] for name in _RELAYED_FOR_SESSIONS if name in sessions}
    sessions["close"] = {}
    if backend.system_prompt:
        sessions["systemPrompt"] = {}
    offered["sessionCapabilities"] = sessions
    if "mcpCapabilities" in offered:
        offered["mcpCapabilities"] = _without(offered["mcpCapabilities"], {"acp"})
    return {
        "protocolVersion": PROTOCOL_VERSION,
        "agentCapabilities": offered,
        # For a terminal login the client would add the agent's arguments to our command line.
        "authMethods": [way for way in backend.auth_methods if way.get("type") != "terminal"],
        "agentInfo": {"name": "crosstie", "title": "Crosstie", "version": __version__},
    }


def _without(capabilities: object, names: set[str]) -> Json:
    if not isinstance(capabilities, dict):
        return {}
    return {name: value for name, value in capabilities.items() if name not in names}
