"""Starts a claude process for each session."""

import asyncio
import uuid

from crosstie.acp import Json
from crosstie.acp.values import as_texts
from crosstie.agents.drivers.claude import requests
from crosstie.agents.drivers.claude.session import ClaudeSession
from crosstie.agents.drivers.claude.transcripts import Transcripts, batches
from crosstie.agents.drivers.common import shapes
from crosstie.agents.drivers.common.link import ProcessLink, answer_in_time
from crosstie.agents.drivers.common.prompts import refuse_history_without_tools
from crosstie.agents.drivers.common.session import closed_on_failure
from crosstie.agents.launch import AgentCommand
from crosstie.backend import Backend, Capabilities, Host, Session, SessionOptions
from crosstie.errors import AgentError, NotFoundError, SessionNotAliveError


class ClaudeBackend(Backend):
    def __init__(self, agent: AgentCommand) -> None:
        self._agent = agent
        self._client: Json = {}
        self._sessions: set[ClaudeSession] = set()
        self._closed = False

    async def start(self, client_capabilities: Json) -> Capabilities:
        self._client = client_capabilities
        return Capabilities(
            acp=shapes.agent_capabilities(self._agent.launch, sse=True, deletes=False),
            auth_methods=[shapes.terminal_login(self._agent.spec.name, "auth", "login")],
            mcp_tools=True,
            system_prompt=True,
        )

    async def new_session(self, options: SessionOptions, host: Host) -> Session:
        return await self._open(str(uuid.uuid4()), options, host, resume=False)

    async def load_session(
        self, session_id: str, options: SessionOptions, host: Host, *, replay: bool
    ) -> Session:
        path = await asyncio.to_thread(self._transcripts().find, session_id)
        if path is None:
            raise NotFoundError(f"{self._agent.spec.name} has no session {session_id[:80]}.")
        for earlier in [session for session in self._sessions if session.id == session_id]:
            await earlier.close()  # two processes would write to one transcript
        session = await self._open(session_id, options, host, resume=True)
        async with closed_on_failure(session):
            history = batches(path)
            try:
                while replay and (rows := await asyncio.to_thread(next, history, None)) is not None:
                    await session.replay(rows)
            except OSError as error:
                raise AgentError(f"Cannot read {path}: {error.strerror}.") from error
        return session

    async def list_sessions(self, cwd: str | None, cursor: str | None) -> Json:
        return await asyncio.to_thread(self._transcripts().page, cwd, cursor)

    async def logout(self) -> None:
        spec = self._agent.spec
        link = ProcessLink(spec, await self._agent.start(["auth", "logout"]))
        try:
            async with answer_in_time(spec, link, "auth logout", starting=True):
                while await link.receive() is not None:
                    pass
                if await link.child.wait():
                    raise AgentError(link.child.describe_exit(f"`{spec.id} auth logout`"))
        finally:
            await link.close()

    def terminal_login(self, method: Json) -> tuple[list[str], dict[str, str]]:
        return [self._agent.executable, *as_texts(method.get("args"))], self._agent.environment()

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*(session.close() for session in self._sessions))

    def _transcripts(self) -> Transcripts:
        refuse_history_without_tools(self._agent)
        return Transcripts(self._agent.environment())

    async def _open(
        self, session_id: str, options: SessionOptions, host: Host, *, resume: bool
    ) -> ClaudeSession:
        agent = self._agent
        args = requests.arguments(agent, options, session_id, resume=resume)
        child = await agent.start(args, env=requests.variables(agent.launch), cwd=options.cwd)
        session = ClaudeSession(agent, host, self._client, session_id, child)
        self._sessions.add(session)
        session.on_release = lambda: self._sessions.discard(session)
        async with closed_on_failure(session):
            if self._closed:
                raise SessionNotAliveError(f"{agent.spec.name} was closed.")
            await session.open(options)
        return session
