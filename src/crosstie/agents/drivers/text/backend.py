"""The back end of both text drivers. It has no process of its own; each session has."""

import asyncio

from crosstie.acp import Json, updates
from crosstie.agents.drivers.common.session import closed_on_failure
from crosstie.agents.drivers.text import command
from crosstie.agents.drivers.text.memory import Memory
from crosstie.agents.drivers.text.session import TextSession
from crosstie.agents.launch import AgentCommand
from crosstie.backend import Backend, Capabilities, Host, Session, SessionOptions
from crosstie.errors import SessionNotAliveError, UsageError


class TextBackend(Backend):
    def __init__(self, agent: AgentCommand, kind: type[TextSession], *, reopens: bool) -> None:
        command.check_model(agent)
        self._agent = agent
        self._kind = kind
        self._reopens = reopens
        self._sessions: list[TextSession] = []
        self._closed = False

    async def start(self, client_capabilities: Json) -> Capabilities:
        acp: Json = {"promptCapabilities": {"embeddedContext": True}}
        if self._reopens:
            acp |= {"loadSession": True, "sessionCapabilities": {"resume": {}}}
        return Capabilities(acp=acp)

    async def new_session(self, options: SessionOptions, host: Host) -> Session:
        return await self._open(options, host, Memory.new(self._agent.spec.id))

    async def load_session(
        self, session_id: str, options: SessionOptions, host: Host, *, replay: bool
    ) -> Session:
        if not self._reopens:
            return await super().load_session(session_id, options, host, replay=replay)
        if any(session.id == session_id and not session.closed for session in self._sessions):
            raise UsageError(f"Session {session_id} is open already.")
        memory = Memory.load(session_id, self._agent.spec.id)
        if replay and memory.cut:
            await host.update(updates.notice("info", "The earliest turns are not shown."))
        for prompt, answer in memory.turns if replay else ():
            await host.update(updates.chunk(updates.USER_MESSAGE, prompt))
            await host.update(updates.chunk(updates.MESSAGE, answer))
        return await self._open(options, host, memory)

    async def check_login(self, cwd: str) -> None:
        """These programs show that only in a turn."""

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*(session.close() for session in self._sessions))

    async def _open(self, options: SessionOptions, host: Host, memory: Memory) -> Session:
        if self._closed:
            raise SessionNotAliveError(f"{self._agent.spec.name} was closed.")
        session = self._kind(self._agent, options, host, memory)
        self._sessions = [*(other for other in self._sessions if not other.released), session]
        async with closed_on_failure(session):
            await session.open()
        return session
