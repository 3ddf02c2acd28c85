"""The demo agent's sessions. They live in memory, for as long as the process runs."""

import asyncio
import os
from collections import deque
from collections.abc import Sequence

from crosstie.acp import Json, updates
from crosstie.backend import Backend, Capabilities, Host, Launch, Session, SessionOptions
from crosstie.demo import commands
from crosstie.demo.files import Folder
from crosstie.demo.turn import Turn
from crosstie.errors import NotFoundError, SessionNotAliveError, UsageError

MAX_SESSIONS_KEPT = 1000
MAX_HISTORY_CHARS = 256 * 1024  # per session; a replay says when its start was cut
MAX_TITLE_CHARS = 80

_CAPABILITIES = Capabilities(
    acp={
        "loadSession": True,
        "promptCapabilities": {"embeddedContext": True},
        "sessionCapabilities": {"list": {}, "resume": {}, "close": {}, "delete": {}},
    },
    system_prompt=True,  # so that no front mixes one into the command
    shared_process=True,
)


class History:
    def __init__(self, cwd: str) -> None:
        self.cwd = cwd
        self.title: str | None = None
        self._updates: deque[tuple[Json, int]] = deque()
        self._size = 0
        self._cut = False

    def add(self, update: Json) -> None:
        size = len(str(update))
        self._updates.append((update, size))
        self._size += size
        while self._size > MAX_HISTORY_CHARS:
            self._size -= self._updates.popleft()[1]
            self._cut = True

    def replay(self) -> list[Json]:
        kept = [update for update, _ in self._updates]
        if not self._cut:
            return kept
        cards = {u["toolCallId"] for u in kept if u["sessionUpdate"] == "tool_call"} | {None}
        mark = updates.chunk(updates.MESSAGE, "(The start of this session was not kept.)\n\n")
        return [mark, *(update for update in kept if update.get("toolCallId") in cards)]


class DemoSession(Session):
    def __init__(
        self, session_id: str, history: History, host: Host, client: Json, *, own_tools: bool
    ) -> None:
        self._own_tools = own_tools
        self.id = session_id
        self.closed = False
        self._history = history
        self._host = host
        self._turn = Turn(Folder(history.cwd), host, client, self._send)
        self._running: asyncio.Task[None] | None = None

    async def prompt(self, blocks: Sequence[Json], meta: Json | None = None) -> Json:
        if self.closed:
            raise SessionNotAliveError(f"Session {self.id} is not alive")
        running = self._running = asyncio.create_task(self._run(blocks))
        try:
            await asyncio.wait([running])
        except asyncio.CancelledError:
            running.cancel()
            await asyncio.wait([running])
            raise
        if running.cancelled():
            return {"stopReason": "cancelled"}
        running.result()
        return {"stopReason": "end_turn"}

    async def cancel(self) -> None:
        if self._running:
            self._running.cancel()

    async def close(self) -> None:
        self.closed = True
        await self.cancel()

    async def _run(self, blocks: Sequence[Json]) -> None:
        for block in blocks:
            self._history.add({"sessionUpdate": updates.USER_MESSAGE, "content": block})
        command = commands.parse(blocks)
        if command and not self._own_tools:
            return await self._send(updates.chunk(updates.MESSAGE, commands.TOOLS_OFF))
        if self._history.title is None:
            words = " ".join([command.name, *command.arguments]) if command else "Demo agent"
            title = self._history.title = " ".join(words[:MAX_TITLE_CHARS].split())
            await self._host.update({"sessionUpdate": "session_info_update", "title": title})
            if command:  # else the answer itself says so
                await self._host.update(updates.notice("info", commands.NO_MODEL))
        return await self._turn.run(command)

    async def _send(self, update: Json) -> None:
        self._history.add(update)
        await self._host.update(update)


class DemoBackend(Backend):
    def __init__(self, launch: Launch) -> None:
        self._own_tools = launch.own_tools
        self._client: Json = {}
        self._histories: dict[str, History] = {}
        self._sessions: dict[str, DemoSession] = {}

    async def start(self, client_capabilities: Json) -> Capabilities:
        self._client = client_capabilities
        return _CAPABILITIES

    async def new_session(self, options: SessionOptions, host: Host) -> Session:
        session_id = f"demo-{os.urandom(8).hex()}"
        return await self._open(session_id, History(_folder(options)), options, host)

    async def load_session(
        self, session_id: str, options: SessionOptions, host: Host, *, replay: bool
    ) -> Session:
        if session_id not in self._histories:
            raise NotFoundError("The demo agent forgets its sessions when it exits. Start anew.")
        history = self._histories[session_id]
        history.cwd = _folder(options)
        for update in history.replay() if replay else ():
            await host.update(update)
        return await self._open(session_id, history, options, host)

    async def list_sessions(self, cwd: str | None, cursor: str | None) -> Json:
        if cursor is not None:
            raise UsageError("The demo agent lists all its sessions at once; send no cursor.")
        return {
            "sessions": [
                {"sessionId": session_id, "cwd": history.cwd, "title": history.title}
                for session_id, history in reversed(self._histories.items())
                if cwd is None or os.path.normpath(cwd) == os.path.normpath(history.cwd)
            ]
        }

    async def delete_session(self, session_id: str) -> None:
        self._histories.pop(session_id, None)
        if session := self._sessions.pop(session_id, None):
            await session.close()

    async def close(self) -> None:
        for session in list(self._sessions.values()):
            await session.close()

    async def _open(
        self, session_id: str, history: History, options: SessionOptions, host: Host
    ) -> Session:
        if session_id not in self._histories and len(self._histories) >= MAX_SESSIONS_KEPT:
            oldest = next((s for s in self._sessions.values() if s.closed), None)
            if oldest is None:
                raise UsageError(f"{MAX_SESSIONS_KEPT} demo sessions are open. Close one first.")
            await self.delete_session(oldest.id)
        self._histories[session_id] = history
        session = DemoSession(session_id, history, host, self._client, own_tools=self._own_tools)
        self._sessions[session_id] = session
        await host.update(commands.AVAILABLE)
        if options.mcp_servers:
            await host.update(updates.notice("info", "The demo agent starts no MCP servers."))
        return session


def _folder(options: SessionOptions) -> str:
    if not os.path.isdir(options.cwd):
        raise UsageError(f"{options.cwd} is not a folder.")
    return options.cwd
