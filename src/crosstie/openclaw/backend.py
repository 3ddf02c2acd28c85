"""An OpenClaw Gateway as a back end."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from crosstie.acp import Json, updates
from crosstie.acp.capabilities import advertised
from crosstie.acp.values import as_objects
from crosstie.backend import (
    Backend,
    Capabilities,
    GatewayOptions,
    Host,
    Launch,
    Session,
    SessionOptions,
)
from crosstie.errors import CrosstieError
from crosstie.openclaw.connection.handshake import ADMIN
from crosstie.openclaw.connection.operator import Operator
from crosstie.openclaw.directory import Directory, Found, folder_of
from crosstie.openclaw.session import GatewaySession, Manner
from crosstie.openclaw.settings import configured_editor_tools
from crosstie.openclaw.status import Status
from crosstie.openclaw.translate import keys
from crosstie.openclaw.translate.options import Settings

if TYPE_CHECKING:
    from crosstie.openclaw.node.lender import Lender
    from crosstie.openclaw.node.loan import Loan

log = logging.getLogger(__name__)

MODELS_SECONDS = 5  # past this, a session opens with only its current model on offer

_PERMISSION_MODES = {"ask": "guarded", "read": "read-only", "none": "read-only"}
_ACP = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "audio": False, "embeddedContext": True},
    "mcpCapabilities": {"http": True, "sse": True},
    "sessionCapabilities": {"list": {}, "resume": {}, "delete": {}, "additionalDirectories": {}},
}


class GatewayBackend(Backend):
    def __init__(self, options: GatewayOptions, launch: Launch, agent_id: str | None) -> None:
        self._options = options
        self._agent_id = agent_id
        self._launch = launch
        self._operator = Operator(options)
        mode = _PERMISSION_MODES.get(launch.permissions if launch.own_tools else "none")
        presets = {"permissionMode": mode} if mode else {}
        self._directory = Directory(self._operator, agent_id, presets)
        self._client: Json = {}
        self._sessions: list[GatewaySession] = []
        self._lender: Lender | None = None

    async def start(self, client_capabilities: Json) -> Capabilities:
        self._client = client_capabilities
        self._operator.warm_up()
        # `mcp_tools` is false, as a Gateway shows a node's tools to all of its sessions.
        return Capabilities(acp=_ACP, shared_process=True)

    async def new_session(self, options: SessionOptions, host: Host) -> Session:
        wish = keys.read_wish(self._options, options.meta)
        await self._operator.connect()
        finding = self._directory.find_or_create(wish, options.cwd)
        return await self._open(finding, wish, options, host)

    async def load_session(
        self, session_id: str, options: SessionOptions, host: Host, *, replay: bool
    ) -> Session:
        wish = keys.read_wish(self._options, options.meta)
        await self._operator.connect()
        finding = self._directory.find(session_id, wish)
        return await self._open(finding, wish, options, host, session_id, replay=replay)

    async def list_sessions(self, cwd: str | None, cursor: str | None) -> Json:
        await self._operator.connect()
        return await self._directory.page(cwd, cursor)

    async def delete_session(self, session_id: str) -> None:
        await self._operator.connect()
        await self._directory.delete(session_id)

    async def check_login(self, cwd: str) -> None:
        await self._operator.connect()

    async def close(self) -> None:
        try:
            await asyncio.gather(*(session.close() for session in list(self._sessions)))
            if self._lender:
                await self._lender.close()
        finally:
            await self._operator.close()

    async def _open(
        self,
        finding: Awaitable[Found],
        wish: keys.Wish,
        options: SessionOptions,
        host: Host,
        session_id: str = "",
        *,
        replay: bool = False,
    ) -> Session:
        listing = asyncio.create_task(self._models(keys.agent_of(session_id or wish.key)))
        try:
            found, models = await finding, await listing
        finally:
            listing.cancel()
        admin = (await self._operator.socket()).hello.allows(ADMIN)
        settings = Settings(found.row, models, admin=admin)
        status = Status(self._operator, settings, host, is_new=found.is_new)
        tools_cwd = folder_of(found.row) or await self._workspace(status.key) or options.cwd
        if replay:
            await status.replay(tools_cwd)
        await self._free_from_dead_node(found.row, host)
        loan = self._loan(status.key, options, host)
        if found.cwd_trouble and self._launch.own_tools:
            await host.update(_cwd_notice(found, tools_cwd, lent=bool(loan and loan.editor_tools)))
        if self._options.provenance != "off" and not admin:
            log.warning("Provenance is left out, as it needs the scope %s.", ADMIN)
        manner = Manner(
            cwd=options.cwd,
            tools_cwd=tools_cwd,
            prefix_cwd=wish.prefix_cwd,
            provenance=self._options.provenance,
            commands=self._launch.own_tools and self._launch.mentions,
            forms=advertised(self._client, "elicitation", "form"),
        )
        session = GatewaySession(
            self._operator,
            status,
            host,
            manner,
            session_id=session_id or self._unused_id(status.key),
            loan=loan,
            on_close=self._forget,
        )
        self._sessions.append(session)
        return session

    async def _models(self, agent_id: str) -> list[Json]:
        agent_id = agent_id or (self._agent_id or "").lower()
        params = {"agentId": agent_id} if agent_id else {}
        try:
            reply = await self._operator.call("models.list", params, MODELS_SECONDS)
        except CrosstieError as error:
            log.debug("%s", error)
            return []
        return as_objects(reply.get("models"))

    async def _workspace(self, key: str) -> str:
        with contextlib.suppress(CrosstieError):
            return (await self._directory.workspaces()).get(keys.agent_of(key), "")
        return ""

    async def _free_from_dead_node(self, row: Json, host: Host) -> None:
        if row.get("execNode"):
            from crosstie.openclaw.node.binding import free_from_dead_node

            await free_from_dead_node(self._operator, row, host)

    def _loan(self, key: str, options: SessionOptions, host: Host) -> Loan | None:
        wanted = self._options.editor_tools
        wanted = configured_editor_tools() if wanted is None else wanted
        if not wanted and not options.mcp_servers:
            return None
        from crosstie.openclaw.node.lender import Lender

        self._lender = self._lender or Lender(self._operator, wanted, self._client)
        return self._lender.lend(key, options, host)

    def _unused_id(self, key: str) -> str:
        used = {session.id for session in self._sessions}
        return next(i for n in itertools.count(1) if (i := keys.session_id(key, n)) not in used)

    def _forget(self, session: GatewaySession) -> None:
        self._sessions.remove(session)
        if all(other.key != session.key for other in self._sessions):
            self._operator.unsubscribe(session.key)


def _cwd_notice(found: Found, tools_cwd: str, *, lent: bool) -> Json:
    title = f"The agent's own tools run in {tools_cwd} on the Gateway's host, not in this project."
    remedy = "" if lent else " To let it work here, add --editor-tools files,terminal."
    cause = f"The Gateway cannot use this folder: {found.cwd_trouble.rstrip('.')}.{remedy}"
    return updates.notice("info" if lent else "warning", title, cause)
