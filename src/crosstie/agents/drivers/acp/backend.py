"""An ACP agent: how it is started, and how its sessions are opened."""

import functools
import re

from crosstie._version import __version__
from crosstie.acp import PROTOCOL_VERSION, Json, updates
from crosstie.acp.frames import LineSplitter
from crosstie.acp.values import as_object, as_objects, as_text, as_texts
from crosstie.agents.drivers.acp.quirks import Quirks
from crosstie.agents.drivers.acp.session import AcpSession, agent_capabilities, offers
from crosstie.agents.drivers.acp.setup import protocol_arguments, setup_for
from crosstie.agents.drivers.acp.translate import explain
from crosstie.agents.drivers.common.link import Link, ProcessLink
from crosstie.agents.drivers.common.rpc import Connection, RpcBackend
from crosstie.agents.drivers.common.session import closed_on_failure
from crosstie.agents.launch import AgentCommand
from crosstie.backend import Capabilities, Host, Session, SessionOptions
from crosstie.errors import AgentError, UnsupportedError

MAX_LOG_LINE_BYTES = 8192  # a longer line on stderr is not searched for a retry


class AcpBackend(RpcBackend):
    def __init__(self, agent: AgentCommand) -> None:
        super().__init__(agent)
        quirks = agent.program.quirks
        self._quirks = quirks if isinstance(quirks, Quirks) else Quirks()
        self._setup = setup_for(agent, self._quirks)

    async def start(self, client_capabilities: Json) -> Capabilities:
        self._client = client_capabilities
        connection = await self._connected()
        logins = as_objects(as_object(connection.hello).get("authMethods"))
        remote = self._agent.spec.url  # its terminal is not ours, nor our loopback its
        offered = agent_capabilities(connection)
        if self._quirks.drops_images:
            prompts = as_object(offered.get("promptCapabilities")) | {"image": False}
            offered = offered | {"promptCapabilities": prompts}
        return Capabilities(
            acp=offered,
            auth_methods=[way for way in logins if not (remote and way.get("type") == "terminal")],
            mcp_tools=self._offers_mcp_tools() and not remote,
            system_prompt=offers(connection, "systemPrompt"),
            shared_process=True,
        )

    async def new_session(self, options: SessionOptions, host: Host) -> Session:
        async with self._opening() as connection:
            session = AcpSession(connection, host, self._quirks, self._client)
            opened = await connection.request("session/new", _params(connection, options))
            session.id = as_text(opened.get("sessionId"))
            if not session.id:
                raise AgentError(f"{self._agent.spec.name} opened a session without an id.")
            connection.adopt(session)
        async with closed_on_failure(session):
            await self._configure(session, opened, options)
        return session

    async def load_session(
        self, session_id: str, options: SessionOptions, host: Host, *, replay: bool
    ) -> Session:
        async with self._opening() as connection:
            resumes = not replay and offers(connection, "resume")
            if not resumes and not agent_capabilities(connection).get("loadSession"):
                raise UnsupportedError(f"{self._agent.spec.name} cannot reopen a session.")
            session = AcpSession(connection, host, self._quirks, self._client)
            session.id, session.hide_history = session_id, not replay
            connection.adopt(session)
            async with closed_on_failure(session):
                params = {"sessionId": session_id, **_params(connection, options)}
                method = "session/resume" if resumes else "session/load"
                await self._configure(session, await connection.request(method, params), options)
                await session.flush()
        return session

    async def list_sessions(self, cwd: str | None, cursor: str | None) -> Json:
        params = {name: value for name, value in {"cwd": cwd, "cursor": cursor}.items() if value}
        page = await (await self._connected()).request("session/list", params)
        return page | {"sessions": as_objects(page.get("sessions"))}

    async def delete_session(self, session_id: str) -> None:
        await (await self._connected()).request("session/delete", {"sessionId": session_id})

    async def authenticate(self, params: Json) -> Json:
        # The user may be busy in a browser for any length of time.
        return await (await self._connected()).request("authenticate", params, unlimited=True)

    async def logout(self) -> None:
        await (await self._connected()).request("logout", {})

    def terminal_login(self, method: Json) -> tuple[list[str], dict[str, str]]:
        agent = self._agent
        args = [*protocol_arguments(agent, self._quirks), *as_texts(method.get("args"))]
        env = {name: as_text(value) for name, value in as_object(method.get("env")).items()}
        return [agent.executable, *args], agent.environment() | env

    def _offers_mcp_tools(self) -> bool:
        trust = self._agent.environment(self._setup.env).get(self._quirks.trust_variable or "")
        return self._quirks.mcp_tools or trust == "true"

    async def _configure(self, session: AcpSession, opened: Json, options: SessionOptions) -> None:
        has_tools = self._agent.launch.own_tools or options.mcp_servers
        chat_mode = None if has_tools else self._quirks.chat_mode
        await session.configure(opened, chat_mode or self._setup.mode)
        if options.mcp_servers and self._quirks.mcp_note and not self._offers_mcp_tools():
            session.post([updates.notice("info", self._quirks.mcp_note)])

    async def _connect(self) -> Connection:
        agent = self._agent
        link: Link
        if agent.spec.url:
            from crosstie.agents.drivers.acp.remote import RemoteLink

            link = await RemoteLink.open(agent.spec)
        else:
            child = await agent.start(self._setup.args, env=self._setup.env)
            link = ProcessLink(agent.spec, child)
        connection = Connection(agent, link, "sessionId", functools.partial(explain, agent.spec))
        if link.child and (pattern := self._quirks.retry_report):
            link.child.on(
                "stderr",
                functools.partial(_read_log, connection, pattern, LineSplitter(MAX_LOG_LINE_BYTES)),
            )
        return connection

    async def _greet(self, connection: Connection) -> Json:
        params = {
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": self._client,
            "clientInfo": {"name": "crosstie", "title": "Crosstie", "version": __version__},
        }
        hello = await connection.request("initialize", params)
        if (version := hello.get("protocolVersion")) != PROTOCOL_VERSION:
            raise AgentError(
                f"{self._agent.spec.name} speaks ACP version {str(version)[:20]}, "
                f"and Crosstie speaks version {PROTOCOL_VERSION}."
            )
        return hello


def _read_log(connection: Connection, pattern: str, splitter: LineSplitter, data: bytes) -> None:
    for line in splitter.feed(data):
        found = isinstance(line, bytes) and re.search(pattern, line.decode(errors="replace"))
        session = found and connection.sessions.get(found.groupdict().get("session", ""))
        if found and isinstance(session, AcpSession):
            session.retrying(found["reason"])


def _params(connection: Connection, options: SessionOptions) -> Json:
    params: Json = {"cwd": options.cwd, "mcpServers": list(options.mcp_servers)}
    if options.additional_directories:
        params["additionalDirectories"] = list(options.additional_directories)
    if options.system_prompt and offers(connection, "systemPrompt"):
        content = [updates.text_block(options.system_prompt)]
        params["systemPrompt"] = {"mode": "append", "content": content}
    if options.meta:
        params["_meta"] = options.meta
    return params
