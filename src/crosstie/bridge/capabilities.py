"""What each side is told that the other can do. No I/O."""

from crosstie._version import __version__
from crosstie.acp import PROTOCOL_VERSION, Json
from crosstie.acp.capabilities import advertised
from crosstie.acp.values import as_object
from crosstie.backend import Capabilities

LOGIN_FLAG = "--login"

# Whatever else an agent or a client offers needs methods that the seam cannot carry.
_RELAYED = ("loadSession", "promptCapabilities", "mcpCapabilities", "_meta")
_RELAYED_FOR_SESSIONS = ("list", "resume", "delete", "additionalDirectories", "_meta")
_NOT_RELAYED_TO_AGENTS = ("nes", "subagents")

BEFORE_START = Capabilities(acp={"promptCapabilities": {"embeddedContext": True}})
"""What is promised for a back end that could not start."""


def offers(backend: Capabilities, action: str) -> bool:
    """`action` is load, resume, list or delete."""
    path = ("loadSession",) if action == "load" else ("sessionCapabilities", action)
    return advertised(backend.acp, *path)


def for_backend(client: Json, *, local: bool) -> Json:
    hidden = _NOT_RELAYED_TO_AGENTS if local else (*_NOT_RELAYED_TO_AGENTS, "auth")
    return {name: value for name, value in client.items() if name not in hidden}


def initialize_result(backend: Capabilities, client: Json, *, local: bool) -> Json:
    """Only a `local` client may log the agent out, or start its login in a terminal."""
    offered = _only(backend.acp, _RELAYED)
    sessions = _only(backend.acp.get("sessionCapabilities"), _RELAYED_FOR_SESSIONS)
    sessions["close"] = {}
    if backend.system_prompt:
        sessions["systemPrompt"] = {}
    offered["sessionCapabilities"] = sessions
    if "mcpCapabilities" in offered:
        offered["mcpCapabilities"] = _only(offered["mcpCapabilities"], ("http", "sse", "_meta"))
    if local and advertised(backend.acp, "auth", "logout"):
        offered["auth"] = {"logout": {}}
    has_terminal = local and advertised(client, "auth", "terminal")
    logins = [way for way in backend.auth_methods if has_terminal or way.get("type") != "terminal"]
    return {
        "protocolVersion": PROTOCOL_VERSION,
        "agentCapabilities": offered,
        "authMethods": list(map(_through_us, logins)),
        "agentInfo": {"name": "crosstie", "title": "Crosstie", "version": __version__},
    }


def _through_us(login: Json) -> Json:
    """A client adds a terminal login's arguments to our command line, not to the agent's."""
    if login.get("type") != "terminal":
        return login
    return {**login, "args": [f"{LOGIN_FLAG}={login.get('id')}"], "env": {}}


def _only(capabilities: object, names: tuple[str, ...]) -> Json:
    return {name: value for name, value in as_object(capabilities).items() if name in names}
