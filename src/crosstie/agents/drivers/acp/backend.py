"""An ACP agent: how it is started, and how its sessions are opened."""

import functools

from crosstie._version import __version__
from crosstie.acp import PROTOCOL_VERSION, Json, updates
from crosstie.acp.values import as_objects, as_text
from crosstie.agents.drivers.acp.quirks import Quirks, Setup
from crosstie.agents.drivers.acp.session import AcpSession, agent_capabilities, offers
from crosstie.agents.drivers.acp.translate import explain
from crosstie.agents.drivers.common.link import Link, ProcessLink
from crosstie.agents.drivers.common.options import has_flag
from crosstie.agents.drivers.common.rpc import Connection, RpcBackend
from crosstie.agents.launch import AgentCommand
from crosstie.backend import Capabilities, Host, Session, SessionOptions
from crosstie.errors import AgentError, UnsupportedError


class AcpBackend(RpcBackend):
    def __init__(self, agent: AgentCommand) -> None:
        super().__init__(agent)
        quirks = agent.program.quirks
        self._quirks = quirks if isinstance(quirks, Quirks) else Quirks()
        self._setup = setup_for(agent, self._quirks)

    async def start(self, client_capabilities: Json) -> Capabilities:
        self._client = client_capabilities
        connection = await self._connected()
        offered = agent_capabilities(connection)
        return Capabilities(
            acp=offered,
            auth_methods=as_objects((connection.hello or {}).get("authMethods")),
            # A server on this host is out of a remote agent's reach.
            mcp_tools=self._quirks.mcp_tools and not self._agent.spec.url,
            system_prompt=offers(connection, "systemPrompt"),
            shared_process=True,
        )

    async def new_session(self, options: SessionOptions, host: Host) -> Session:
        connection = await self._connected()
        session = AcpSession(connection, host, self._quirks, self._client)
        with connection.opening():
            opened = await connection.request("session/new", _params(connection, options))
            session.id = as_text(opened.get("sessionId"))
            if not session.id:
                raise AgentError(f"{self._agent.spec.name} opened a session without an id.")
            connection.adopt(session)
        try:
            await session.configure(opened, self._setup.mode)
        except BaseException:
            await session.close()
            raise
        return session

    async def load_session(
        self, session_id: str, options: SessionOptions, host: Host, *, replay: bool
    ) -> Session:
        connection = await self._connected()
        resumes = not replay and offers(connection, "resume")
        if not resumes and not agent_capabilities(connection).get("loadSession"):
            raise UnsupportedError(f"{self._agent.spec.name} cannot reopen a session.")
        session = AcpSession(connection, host, self._quirks, self._client)
        session.id, session.hide_history = session_id, not replay
        connection.adopt(session)
        try:
            params = {"sessionId": session_id, **_params(connection, options)}
            method = "session/resume" if resumes else "session/load"
            await session.configure(await connection.request(method, params), self._setup.mode)
            await session.flush()
        except BaseException:
            await session.close()
            raise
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

    async def _connect(self) -> Connection:
        agent = self._agent
        link: Link
        if agent.spec.url:
            from crosstie.agents.drivers.acp.remote import RemoteLink

            link = await RemoteLink.open(agent.spec)
        else:
            child = await agent.start(self._setup.args, env=self._setup.env)
            link = ProcessLink(agent.spec, child)
        return Connection(agent, link, "sessionId", functools.partial(explain, agent.spec))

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


def setup_for(agent: AgentCommand, quirks: Quirks) -> Setup:
    """All the arguments, the added variables and the mode with which to run the agent."""
    args, inherited = agent.args, agent.environment()
    if quirks.protocol_flags and not has_flag(args, *quirks.protocol_flags):
        flag = quirks.protocol_flags[0]
        args.insert(len(args) if flag.startswith("-") else 0, flag)
    env = {name: value for name, value in quirks.env.items() if name not in inherited}
    decided = has_flag(args, *quirks.own_choice) or any(map(inherited.get, quirks.own_choice))
    steps = [] if decided else [quirks.asking]
    if not agent.launch.own_tools:
        steps = [quirks.asking, quirks.toolless]
    mode = None
    for step in steps:
        args += step.args
        env |= step.env
        mode = step.mode or mode
    return Setup(args=tuple(args), env=env, mode=mode)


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
