"""The manager: sessions by id."""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Self

from crosstie import catalog
from crosstie.acp import Json, updates
from crosstie.backend import Launch
from crosstie.errors import AgentError, SessionNotAliveError, UsageError
from crosstie.manager.events import Listener, Listeners
from crosstie.manager.session import AcpSession, Decider, Keeper
from crosstie.permissions import POLICIES

log = logging.getLogger(__name__)

DEFAULT_TIMEOUT = 120
MAX_UNREAD_UPDATES = 256  # past this, an agent waits for the reader of its stream
MAX_ANSWER_CHARS = 64 * 1024 * 1024

Path = str | os.PathLike[str]
Prompt = str | Sequence[Json]


class AcpManager:
    """Starts agents and talks to them. Leaving `async with` ends all of its sessions.

    `permissions` answers an agent that wants to use a tool: "none", "read", "all", or a function,
    plain or async, that takes ACP's request and returns True to allow it.
    """

    def __init__(self, permissions: str | Decider = "none") -> None:
        if isinstance(permissions, str):
            permissions = permissions.strip().lower()
        if not callable(permissions) and permissions not in POLICIES:
            raise UsageError(
                f"Unknown permissions {permissions!r}; give none, read, all or a function."
            )
        self._permissions = permissions
        self._listeners = Listeners()
        self._keepers: dict[str, Keeper] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.kill_all()

    async def spawn(
        self,
        agent_id: str,
        binary: Path | None = None,
        args: Sequence[Path] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> AcpSession:
        """Start an agent, and return once it is ready for a prompt.

        `args` replace the agent's `spawn_args`; its driver adds what the protocol needs. `env` is
        added to this process's variables. Raises UnknownAgentError, or an UnavailableError.
        """
        name = catalog.canonical_name(agent_id)
        folder = os.path.abspath(os.path.expanduser(os.curdir if cwd is None else cwd))
        if not os.path.isdir(folder):
            raise UsageError(f"Cannot work in {folder}: there is no such folder.")
        launch = Launch(
            binary=os.fspath(binary) if binary else None,
            args=_arguments(args),
            env=_variables(env),
            cwd=folder,
            permissions="ask" if callable(self._permissions) else self._permissions,
        )
        keeper = Keeper(name, launch, folder, self._permissions, self._listeners)
        self._keepers[keeper.session.id] = keeper
        keeper.task.add_done_callback(lambda _: self._keepers.pop(keeper.session.id))
        try:
            await keeper.opened()
        except BaseException:
            await keeper.end()
            raise
        return keeper.session

    async def send_prompt(
        self, session_id: str, prompt: Prompt, timeout: float | None = DEFAULT_TIMEOUT
    ) -> str:
        """The agent's answer to text, or to a list of ACP content blocks.

        After `timeout` seconds the session is ended, and this raises AgentTimeoutError.
        """
        pieces: list[str] = []
        size, after_call = 0, False
        async with contextlib.aclosing(self.stream(session_id, prompt, timeout)) as stream:
            async for update in stream:
                if text := updates.chunk_text(update):
                    if after_call and pieces and "\n" not in (pieces[-1][-1], text[0]):
                        text = f"\n\n{text}"  # or the sentences around a call would run together
                    pieces.append(text)
                    size, after_call = size + len(text), False
                elif update.get("sessionUpdate") == "tool_call":
                    after_call = True
                elif update.get("sessionUpdate") == "notice":
                    level = logging.INFO if update.get("severity") == "info" else logging.WARNING
                    log.log(level, "%s", updates.notice_text(update))
                if size > MAX_ANSWER_CHARS:
                    raise AgentError(
                        f"The answer has over {MAX_ANSWER_CHARS} characters; use stream."
                    )
        return "".join(pieces)

    async def stream(
        self, session_id: str, prompt: Prompt, timeout: float | None = DEFAULT_TIMEOUT
    ) -> AsyncGenerator[Json, None]:
        """Like `send_prompt`, but yields each ACP update. Leaving the loop cancels the turn."""
        keeper, blocks = self._living(session_id), _blocks(prompt)
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise UsageError("timeout is a number of seconds above 0, or None.")
        unread: list[Json] = []
        arrived, taken = asyncio.Event(), asyncio.Event()

        async def take(update: Json) -> None:
            unread.append(update)
            arrived.set()
            if len(unread) >= MAX_UNREAD_UPDATES and not turn.done():
                taken.clear()
                await taken.wait()

        turn = asyncio.create_task(keeper.run_turn(blocks, timeout, take))
        turn.add_done_callback(lambda _: arrived.set())
        turn.add_done_callback(lambda _: taken.set())
        try:
            while unread or not turn.done():
                await arrived.wait()
                arrived.clear()
                batch, unread = unread, []
                taken.set()
                for update in batch:
                    yield update
            turn.result()
        finally:
            turn.cancel()
            await asyncio.gather(turn, return_exceptions=True)

    async def send_input(self, session_id: str, data: str | bytes) -> None:
        """Write to the agent's stdin as it is, with no line break added."""
        raw = data.encode(errors="replace") if isinstance(data, str) else data
        await self._living(session_id).write(raw, DEFAULT_TIMEOUT)

    async def cancel(self, session_id: str) -> None:
        """Stop the running turn, if any. Its `send_prompt` returns the text so far."""
        await self._living(session_id).cancel()

    async def kill(self, session_id: str) -> bool:
        """End a session and wait until its processes are gone. False if it was not alive."""
        if not (keeper := self._keepers.get(session_id)):
            return False
        was_alive = keeper.alive
        await keeper.end()
        return was_alive

    async def kill_all(self) -> None:
        """End all sessions, also those that are still starting."""
        await asyncio.gather(*(keeper.end() for keeper in self._keepers.values()))

    def get_session(self, session_id: str) -> AcpSession | None:
        """None once the session has ended."""
        keeper = self._keepers.get(session_id)
        return keeper.session if keeper and keeper.alive else None

    def get_active_sessions(self) -> list[AcpSession]:
        return [keeper.session for keeper in self._keepers.values() if keeper.alive]

    def on(self, event: str, listener: Listener) -> None:
        """Call `listener`, plain or async, with an AcpEvent: stdout, stderr, exit or error."""
        self._listeners.add(event, listener)

    def off(self, event: str, listener: Listener) -> None:
        self._listeners.remove(event, listener)

    def _living(self, session_id: str) -> Keeper:
        if not isinstance(session_id, str):
            raise UsageError("Give the session's id, as in `session.id`.")
        keeper = self._keepers.get(session_id)
        if not (keeper and keeper.alive):
            raise SessionNotAliveError(f"Session {session_id} is not alive")
        return keeper


def _blocks(prompt: Prompt) -> list[Json]:
    if isinstance(prompt, str) and prompt.strip():
        return [updates.text_block(prompt)]
    if prompt and isinstance(prompt, list | tuple) and all(isinstance(b, dict) for b in prompt):
        return list(prompt)
    raise UsageError("A prompt is text that is not empty, or a list of ACP content blocks.")


def _arguments(args: Sequence[Path] | None) -> list[str] | None:
    if args is None:
        return None
    if isinstance(args, str) or not all(isinstance(arg, str | os.PathLike) for arg in args):
        raise UsageError('args is a list of strings, such as ["--model", "opus"].')
    return [os.fspath(arg) for arg in args]


def _variables(env: Mapping[str, str] | None) -> dict[str, str]:
    for name, value in (env or {}).items():
        if not (isinstance(name, str) and isinstance(value, str)):
            raise UsageError(f"The variable {name} in env must be a string.")
    return dict(env or {})
