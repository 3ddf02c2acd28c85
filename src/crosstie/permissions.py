"""The one permission policy, for every front that answers an agent's requests itself.

    permissions = Permissions("ask", cwd, ask=ask_the_user)
    permissions.observe(update)           # in Host.update
    await permissions.answer(params)      # in Host.request, for REQUEST_PERMISSION

The allowlist goes by a tool's name. `kind` only picks an icon, and is never read.
"""

import os
import re
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from crosstie.acp import Json
from crosstie.acp.updates import NO_CHOICE
from crosstie.acp.values import as_object, as_objects
from crosstie.errors import UsageError

REQUEST_PERMISSION = "session/request_permission"
POLICIES = ("ask", "read", "all", "none")
MAX_OPEN_CALLS = 256  # remembered for requests that name a call only by its id
MAX_PATH_CHARS = 4096  # a longer path is not resolved, and so not approved

Asker = Callable[[Json], Awaitable[Json]]
"""Takes a request's params and returns ACP's response; see `allow` and `deny`."""

_SEARCHES = ("search", "web_search", "memory_search")
_EVIDENCE = ("name", "title", "_meta", "rawInput", "locations")
_PATH_KEY = re.compile(r"(paths?|files?|filename|dir|directory|folder|cwd|root)$", re.I)
_NAMED_TITLE = re.compile(r"\s*(?:([\w.-]+)\s*:(.*)|(\w+)\s*)", re.S | re.A)
_TITLE_PATH = re.compile(r"(?:^|,)\s*(?:file_?)?path\s*:\s*", re.I)
_SHELL_SYNTAX = re.compile(r"[;&|<>`$\r\n]")
_NAMES_PROGRAM = re.compile(r"\s*[\w.-]+(?:\s+:|:[^ ])")  # `search:/run` is a path, too


class Permissions:
    """One session's policy. Without `ask`, the policy `ask` acts as `read`."""

    def __init__(self, policy: str, cwd: str, ask: Asker | None = None) -> None:
        if policy not in POLICIES:
            raise UsageError(f"Unknown permissions {policy!r}; choose from {', '.join(POLICIES)}.")
        self._policy = policy
        self._cwd = cwd
        self._ask = ask if policy == "ask" else None
        self._calls: dict[str, Json] = {}

    def observe(self, update: Json) -> None:
        """Note what an update says of a tool call, as a later request need not repeat it."""
        if update.get("sessionUpdate") not in ("tool_call", "tool_call_update"):
            return
        call_id = str(update.get("toolCallId"))
        known = self._calls.pop(call_id, {})
        if update.get("status") not in ("completed", "failed"):
            self._calls[call_id] = known | _present(update, _EVIDENCE)
        if len(self._calls) > MAX_OPEN_CALLS:
            del self._calls[next(iter(self._calls))]

    def whole_call(self, params: Json) -> Json:
        """A request's tool call, with what its updates said."""
        call = as_object(params.get("toolCall"))
        return self._calls.get(str(call.get("toolCallId")), {}) | _present(call, tuple(call))

    async def answer(self, params: Json) -> Json:
        if self._policy == "all":
            return allow(params)
        if self._policy == "none":
            return deny(params)
        call = self.whole_call(params)
        # "Always" would also approve later calls that the allowlist never saw.
        if is_read_only(call, self._cwd) and _option(params, "allow_once"):
            return allow(params)
        return await self._ask({**params, "toolCall": call}) if self._ask else deny(params)


def allow(params: Json) -> Json:
    """The response that allows the call, only this once where the agent offers that."""
    return _response(_option(params, "allow_once") or _option(params, "allow_always"))


def deny(params: Json) -> Json:
    return _response(_option(params, "reject_once") or _option(params, "reject_always"))


def is_read_only(call: Json, cwd: str) -> bool:
    """Whether the allowlist covers a tool call: a read inside `cwd`, or a search."""
    name = tool_name(call)
    if name != "read" and name not in _SEARCHES:
        return False
    if any(key in as_object(call.get("rawInput")) for key in ("command", "cmd")):
        return False
    if any(item.get("type") == "diff" for item in as_objects(call.get("content"))):
        return False
    paths = list(_paths(call, name))
    return (bool(paths) or name != "read") and all(_is_inside(path, cwd) for path in paths)


def tool_name(call: Json) -> str | None:
    """The name that the call's `name`, `_meta.toolName` and title agree on, in lower case."""
    claims = [call.get("name"), as_object(call.get("_meta")).get("toolName")]
    claims = [claim for claim in claims if claim is not None]
    title = str(call.get("title") or "")
    # Some agents use a shell command as its own title, and the model writes that command.
    if not claims and (_SHELL_SYNTAX.search(title) or _NAMES_PROGRAM.match(title)):
        return None
    if named := _NAMED_TITLE.fullmatch(title):
        claims.append(named[1] or named[3])
    names = {str(claim).strip().lower() for claim in claims}
    return names.pop() if len(names) == 1 else None


def _paths(call: Json, name: str) -> Iterator[object]:
    """Every path that the call mentions; all of them must pass."""
    for key, value in as_object(call.get("rawInput")).items():
        if _PATH_KEY.search(key) and value not in (None, ""):
            yield from value if isinstance(value, list) else [value]
    for location in as_objects(call.get("locations")):
        yield location.get("path")
    named = _NAMED_TITLE.fullmatch(str(call.get("title") or ""))
    detail = (named[2] or "").strip() if named else ""
    _, *keyed = _TITLE_PATH.split(detail)
    for text in keyed:  # `read: path: a.txt, limit: 5`, where the comma may be part of the name
        yield from (text, text.partition(",")[0])
    if detail and not keyed and name == "read":
        yield detail


def _is_inside(path: object, cwd: str) -> bool:
    if not isinstance(path, str) or not path.strip() or len(path) > MAX_PATH_CHARS:
        return False
    # Tools differ in what they trim, so each reading must be inside.
    readings = {path, path.strip(), path.strip().lstrip("@"), path.strip().strip("\"'`")}
    try:
        root = Path(os.path.realpath(cwd))
        return all(
            Path(os.path.realpath(form)).is_relative_to(root)
            for reading in readings
            for joined in [os.path.join(cwd, os.path.expanduser(_local(reading)))]
            for form in (joined, os.path.normpath(joined))  # `..` after or before symlinks
        )
    except (OSError, ValueError):
        return False


def _local(path: str) -> str:
    """A path for a `file:` URL. Raises ValueError for any other URL."""
    if not re.match(r"file:|[a-z][a-z0-9+.-]+://", path, re.I):
        return path
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    url = urlsplit(path)
    if url.scheme != "file" or url.netloc not in ("", "localhost") or url.query or url.fragment:
        raise ValueError("not a local file")
    return url2pathname(url.path)


def _option(params: Json, kind: str) -> Json | None:
    options = as_objects(params.get("options"))
    return next((o for o in options if o.get("kind") == kind and "optionId" in o), None)


def _response(option: Json | None) -> Json:
    if option is None:
        return NO_CHOICE
    return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}


def _present(call: Json, keys: tuple[str, ...]) -> Json:
    return {key: call[key] for key in keys if call.get(key) is not None}
