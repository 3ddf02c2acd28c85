"""A back end as a remote ACP client may use it: within the server's workspace and permissions."""

import math
import re
import time
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from crosstie.acp import Json, codes
from crosstie.acp.content import block_text
from crosstie.acp.updates import text_block
from crosstie.acp.values import as_object, as_objects, as_text
from crosstie.backend import Backend, Capabilities, Host, Session, SessionOptions
from crosstie.errors import NotFoundError, RateLimitError, UnsupportedError, UsageError
from crosstie.permissions import REQUEST_PERMISSION, Permissions
from crosstie.process import Child
from crosstie.server.model import new_id
from crosstie.server.service import Service
from crosstie.server.text.transcript import is_command

MAX_PROCESSES = 16  # sessions on one connection, where each holds a process
MAX_SHARED = 256  # the same where they share one
MAX_REMEMBERED = 10_000  # sessions that remote clients can list and reopen

# The client's files and terminals are on another host than the agent's folder.
_NOT_LENT = ("fs", "terminal", "auth")
_HARMLESS_OPTIONS = ("model", "thought_level")
_LIMITED_UPDATES = ("current_mode_update", "available_commands_update")
# Agents fill such placeholders in a server's URL or headers from this host's variables and files.
_PLACEHOLDER = re.compile(r"\$[{A-Za-z_]|\{(env|file):")

Remembered = dict[tuple[str, str], None]
"""The agent and id of each session that was opened remotely, oldest first."""


class ConfinedBackend(Backend):
    """The host's own sessions stay out of reach: they were opened under other rules."""

    def __init__(self, name: str, service: Service, remembered: Remembered) -> None:
        self._name = name
        self._agent = name.partition("/")[0]
        self._service = service
        self._remembered = remembered
        self._inner = service.workspace.open_backend(name)
        self._sessions: set[_Session] = set()
        self._most = MAX_PROCESSES

    async def start(self, client_capabilities: Json) -> Capabilities:
        lent = {k: v for k, v in _without_meta(client_capabilities).items() if k not in _NOT_LENT}
        offered = await self._inner.start(lent)
        self._most = MAX_SHARED if offered.shared_process else MAX_PROCESSES
        return replace(offered, auth_methods=())

    async def new_session(self, options: SessionOptions, host: Host) -> Session:
        return await self._open(options, host)

    async def load_session(
        self, session_id: str, options: SessionOptions, host: Host, *, replay: bool
    ) -> Session:
        self._check_known(session_id)
        return await self._open(options, host, session_id, replay)

    async def list_sessions(self, cwd: str | None, cursor: str | None) -> Json:
        here = cwd if cwd and self._service.workspace.holds(cwd) else None
        page = await self._inner.list_sessions(here, cursor)
        listed = as_objects(page.get("sessions"))
        known = [
            s for s in listed if (self._agent, as_text(s.get("sessionId"))) in self._remembered
        ]
        return {**page, "sessions": known}

    async def delete_session(self, session_id: str) -> None:
        self._check_known(session_id)
        await self._inner.delete_session(session_id)

    async def close(self) -> None:
        try:
            await self._inner.close()
        finally:
            for session in list(self._sessions):
                session.forget()

    def _check_known(self, session_id: str) -> None:
        if (self._agent, session_id) not in self._remembered:
            raise NotFoundError("No such session was opened through this server since it started.")

    async def _make_room(self) -> None:
        """Editors seldom close a session, and another Crosstie keeps many for follow-ups."""
        while len(self._sessions) >= self._most:
            oldest = min(self._sessions, key=lambda session: session.idle_since)
            if oldest.idle_since == math.inf:
                raise RateLimitError(f"{self._most} sessions are busy. Wait for one.")
            await oldest.close()

    async def _open(
        self, options: SessionOptions, host: Host, session_id: str = "", replay: bool = False
    ) -> Session:
        workspace = self._service.workspace
        servers = list(map(_checked_server, options.mcp_servers))
        await self._make_room()
        allowed = SessionOptions(
            cwd=workspace.claim(options.cwd),
            additional_directories=list(filter(workspace.holds, options.additional_directories)),
            mcp_servers=servers,
            system_prompt=options.system_prompt,
        )
        session = _Session(self._name, self._service, allowed.cwd, host, self._sessions)
        try:
            if session_id:
                inner = await self._inner.load_session(session_id, allowed, session, replay=replay)
            else:
                inner = await self._inner.new_session(allowed, session)
        except BaseException:
            session.forget()
            raise
        session.attach(inner)
        self._remembered[self._agent, inner.id] = None
        if len(self._remembered) > MAX_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        return session


class _Session(Session):
    """Stands between the client and the agent in both directions, so it is a `Host` too."""

    _inner: Session

    def __init__(
        self, agent: str, service: Service, folder: str, host: Host, siblings: set["_Session"]
    ) -> None:
        self.agent = agent
        self.opened_at = time.time()
        self.idle_since = math.inf
        self._handle = new_id("conv_")
        self._service = service
        self._folder = folder
        self._host = host
        self._siblings = siblings
        self._is_limited = service.settings.permissions != "all"
        self._permissions = Permissions(service.settings.permissions, folder)
        siblings.add(self)

    def attach(self, inner: Session) -> None:
        self.id, self._inner, self.idle_since = inner.id, inner, time.monotonic()
        self._service.remote_sessions[self._handle] = self

    def forget(self) -> None:
        self._siblings.discard(self)
        self._service.remote_sessions.pop(self._handle, None)
        self._service.workspace.release(self._folder)

    @property
    def process(self) -> Child | None:
        return self._inner.process

    def describe(self) -> Json:
        described = self._inner.describe()
        if not self._is_limited:
            return described
        options = self._offered(described.get("configOptions"))
        return {"configOptions": options} if options else {}

    async def prompt(self, blocks: Sequence[Json], meta: Json | None = None) -> Json:
        blocks = [_without_meta(block) for block in blocks]
        if self not in self._siblings:
            raise NotFoundError("The session was not found: the server has closed it. Load it.")
        self.idle_since = math.inf
        try:
            with self._service.admitted():
                return await self._inner.prompt(_inert(blocks) if self._is_limited else blocks)
        finally:
            self.idle_since = time.monotonic()

    async def cancel(self) -> None:
        await self._inner.cancel()

    async def set_mode(self, mode_id: str) -> None:
        if self._is_limited:
            raise _not_allowed("A mode")
        await self._inner.set_mode(mode_id)

    async def set_config_option(self, config_id: str, value: str | bool) -> list[Json]:
        offered = [option.get("id") for option in self.describe().get("configOptions", ())]
        if self._is_limited and config_id not in offered:
            raise _not_allowed("This option")
        return self._offered(await self._inner.set_config_option(config_id, value))

    async def close(self) -> None:
        self._siblings.discard(self)
        try:
            await self._inner.close()
        finally:
            self.forget()

    async def update(self, update: Json) -> None:
        self._permissions.observe(update)
        kind = update.get("sessionUpdate")
        if kind == "config_option_update":
            update = {**update, "configOptions": self._offered(update.get("configOptions"))}
        if not (self._is_limited and kind in _LIMITED_UPDATES):
            await self._host.update(update)

    async def request(self, method: str, params: Json) -> Any:
        if method == REQUEST_PERMISSION and self._is_limited:
            return await self._permissions.answer(params)
        if method.startswith(("fs/", "terminal/")):
            raise codes.method_not_found(method)
        return _without_meta(as_object(await self._host.request(method, params)))

    def _offered(self, options: object) -> list[Json]:
        return [
            option
            for option in as_objects(options)
            if not self._is_limited or option.get("category") in _HARMLESS_OPTIONS
        ]


def _not_allowed(what: str) -> UsageError:
    return UsageError(f"{what} can be set only if the server runs with `--permissions all`.")


def _checked_server(server: Json) -> Json:
    """Rebuilt from the known fields, so that no `command` rides along."""
    name, url = as_text(server.get("name")), as_text(server.get("url"))
    if server.get("type") not in ("http", "sse") or not re.match("https?://", url, re.I):
        raise UnsupportedError(
            f"The MCP server {name[:80]!r} is refused: over stdio it would be a command on the "
            "server's host. Only HTTP and SSE servers are allowed here."
        )
    headers = [
        {"name": as_text(header.get("name")), "value": as_text(header.get("value"))}
        for header in as_objects(server.get("headers"))
    ]
    if any(map(_PLACEHOLDER.search, [url, *(text for h in headers for text in h.values())])):
        raise UnsupportedError(f"The MCP server {name[:80]!r} holds a variable. Send its value.")
    return {"type": server["type"], "name": name, "url": url, "headers": headers}


def _inert(blocks: Sequence[Json]) -> list[Json]:
    """A prompt that names no file for the agent to open, and holds no command for it to run."""
    kept = [
        {key: value for key, value in block.items() if key != "uri"}
        if block.get("type") in ("image", "audio")
        else text_block(block_text(block))
        for block in blocks
    ]
    return [
        text_block(f"<user>\n{block['text']}\n</user>") if is_command([block]) else block
        for block in kept
    ]


def _without_meta(value: Json) -> Json:
    """`_meta` can carry an agent's own options, such as a permission mode or a session key."""
    stripped: Json = {}
    pending = [(value, stripped)]
    while pending:
        source, copy = pending.pop()
        for key, item in source.items():
            if key != "_meta":
                copy[key] = {} if isinstance(item, dict) else item
                pending += [(item, copy[key])] if isinstance(item, dict) else []
    return stripped
