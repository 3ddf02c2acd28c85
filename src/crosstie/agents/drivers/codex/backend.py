"""Starts codex's app server, and opens its threads as sessions."""

import contextlib
import functools
from collections.abc import AsyncIterator

from crosstie._version import __version__
from crosstie.acp import Json
from crosstie.acp.values import as_object, as_objects, as_text, as_texts
from crosstie.agents.drivers.codex import requests
from crosstie.agents.drivers.codex.session import CodexSession
from crosstie.agents.drivers.codex.settings import CONFIGURED, Settings, model_option
from crosstie.agents.drivers.codex.translate import explain
from crosstie.agents.drivers.common import shapes
from crosstie.agents.drivers.common.failures import not_logged_in
from crosstie.agents.drivers.common.link import ProcessLink
from crosstie.agents.drivers.common.options import find_value
from crosstie.agents.drivers.common.prompts import is_guarded, refuse_history_without_tools
from crosstie.agents.drivers.common.rpc import Connection, RpcBackend
from crosstie.agents.drivers.common.session import closed_on_failure
from crosstie.backend import Capabilities, Host, Session, SessionOptions
from crosstie.errors import AgentError

PAGE_SESSIONS = 50
PAGE_TURNS = 20

_UNUSED_NOTIFICATIONS = ["turn/diff/updated"]  # the turn's whole diff, again after every step


class CodexBackend(RpcBackend):
    async def start(self, client_capabilities: Json) -> Capabilities:
        self._client = client_capabilities
        await self._connected()
        return Capabilities(
            acp=shapes.agent_capabilities(self._agent.launch, sse=False, deletes=True),
            auth_methods=[shapes.terminal_login(self._agent.spec.name, "login")],
            mcp_tools=True,
            system_prompt=True,
            shared_process=True,
        )

    async def new_session(self, options: SessionOptions, host: Host) -> Session:
        return await self._open("thread/start", {}, options, host)

    async def load_session(
        self, session_id: str, options: SessionOptions, host: Host, *, replay: bool
    ) -> Session:
        connection = await self._with_history()
        if earlier := connection.sessions.get(session_id):
            await earlier.close()  # codex ignores new settings for a thread that is in use
        thread = {"threadId": session_id}
        session = await self._open("thread/resume", thread | {"excludeTurns": True}, options, host)
        async with closed_on_failure(session):
            if replay:
                params = {"itemsView": "full", "sortDirection": "asc", "limit": PAGE_TURNS}
                async for turns in _pages(connection, "thread/turns/list", thread | params):
                    await session.replay(turns)
        return session

    async def list_sessions(self, cwd: str | None, cursor: str | None) -> Json:
        params = {"cwd": cwd, "cursor": cursor, "limit": PAGE_SESSIONS, "sortKey": "updated_at"}
        page = await (await self._with_history()).request("thread/list", params)
        sessions = [
            shapes.session_info(
                as_text(thread.get("id")),
                as_text(thread.get("cwd")),
                as_text(thread.get("name")) or as_text(thread.get("preview")),
                thread.get("updatedAt"),
            )
            for thread in as_objects(page.get("data"))
        ]
        more = as_text(page.get("nextCursor"))
        return {"sessions": sessions} | ({"nextCursor": more} if more else {})

    async def delete_session(self, session_id: str) -> None:
        await (await self._with_history()).request("thread/delete", {"threadId": session_id})

    async def check_login(self, cwd: str) -> None:
        account = await (await self._connected()).request("account/read", {})
        if account.get("requiresOpenaiAuth") and not account.get("account"):
            raise not_logged_in(self._agent.spec)

    async def logout(self) -> None:
        await (await self._connected()).request("account/logout", None)

    def terminal_login(self, method: Json) -> tuple[list[str], dict[str, str]]:
        return [self._agent.executable, *as_texts(method.get("args"))], self._agent.environment()

    async def _connect(self) -> Connection:
        agent = self._agent
        link = ProcessLink(agent.spec, await agent.start(requests.arguments(agent)))
        return Connection(agent, link, "threadId", functools.partial(explain, agent.spec))

    async def _greet(self, connection: Connection) -> Json:
        params = {
            "clientInfo": {"name": "crosstie", "title": "Crosstie", "version": __version__},
            "capabilities": {"optOutNotificationMethods": _UNUSED_NOTIFICATIONS},
        }
        hello = await connection.request("initialize", params)
        await connection.notify("initialized", {})
        return hello

    async def _with_history(self) -> Connection:
        refuse_history_without_tools(self._agent)
        return await self._connected()

    async def _open(
        self, method: str, params: Json, options: SessionOptions, host: Host
    ) -> CodexSession:
        agent = self._agent
        mode = CONFIGURED if requests.user_chose_approvals(agent) else "ask"
        async with self._opening() as connection:
            await self.check_login(options.cwd)
            models: list[Json] = []
            with contextlib.suppress(AgentError):  # the configured model works without the list
                async for page in _pages(connection, "model/list", {}):
                    models += page
            params |= requests.thread(agent, options, await self._guard(connection, options))
            if agent.variant:
                params["model"] = find_value(model_option(models, ""), agent.variant)
            opened = await connection.request(method, params)
            settings = Settings(opened, models, mode if agent.launch.own_tools else None)
            session = CodexSession(connection, host, self._client, settings)
            session.id = as_text(as_object(opened.get("thread")).get("id"))
            if not session.id:
                raise AgentError(f"{agent.spec.name} opened a thread without an id.")
            connection.adopt(session)
        return session

    async def _guard(self, connection: Connection, options: SessionOptions) -> Json:
        """The config that keeps the user's own MCP servers and skills from a stranger's prompt."""
        config: Json = {}
        if not self._agent.launch.own_tools:
            read = await connection.request("config/read", {"cwd": options.cwd})
            names = as_object(as_object(read.get("config")).get("mcp_servers"))
            config |= requests.servers_off(names, options.mcp_servers)
        if is_guarded(self._agent.launch):  # `$name` anywhere in a prompt attaches that skill
            found = await connection.request("skills/list", {"cwds": [options.cwd]})
            config["skills.config"] = [
                {"path": skill.get("path"), "enabled": False}
                for entry in as_objects(found.get("data"))
                for skill in as_objects(entry.get("skills"))
            ]
        return config


async def _pages(connection: Connection, method: str, params: Json) -> AsyncIterator[list[Json]]:
    cursors: set[str] = set()
    while True:
        page = await connection.request(method, params)
        yield as_objects(page.get("data"))
        cursor = as_text(page.get("nextCursor"))
        if not cursor or cursor in cursors:
            return
        cursors.add(cursor)
        params = params | {"cursor": cursor}
