"""The debug client: a conversation with an ACP agent, one line for each prompt."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Mapping, Sequence

from crosstie._version import __version__
from crosstie.acp import PROTOCOL_VERSION, updates
from crosstie.errors import AgentError, ConnectionLostError
from crosstie.terminal.escapes import cleaned
from crosstie.terminal.host import TerminalHost, shortfall
from crosstie.terminal.link import Link, open_link
from crosstie.terminal.piped import PipedLines
from crosstie.terminal.screen import Screen, open_screen
from crosstie.terminal.text import one_line
from crosstie.terminal.view import line

OPEN_SECONDS = 120  # for each of initialize and session/new
TWICE_SECONDS = 1  # a second Ctrl-C this soon after the first is not taken for a new turn's

_EXIT_WORDS = ("exit", "quit")


class Client:
    """`interrupt` is called for a Ctrl-C that raised no signal."""

    def __init__(self, cwd: str, interrupt: Callable[[], object]) -> None:
        self._cwd = cwd
        self._interrupt = interrupt
        self._screen: Screen
        self._host: TerminalHost
        self._link: Link
        self._session_id = ""
        self._cancel_wanted: asyncio.Future[None] | None = None  # of the running turn
        self._last_cancel = -math.inf

    def cancel_turn(self) -> bool:
        """Take a Ctrl-C. False if there is no turn left to cancel, so that it ends the client."""
        wanted, now = self._cancel_wanted, time.monotonic()
        if wanted is None or wanted.done():
            return False
        # Piped prompts follow each other at once, so there would always be a turn to cancel.
        if not self._host.has_terminal and now - self._last_cancel < TWICE_SECONDS:
            return False
        self._last_cancel = now
        wanted.set_result(None)
        self._host.stop_asking()
        return True

    async def run(self, argv: Sequence[str], env: Mapping[str, str]) -> bool:
        """Converse until `exit` or the end of input. False if a piped prompt failed."""
        async with open_screen() as self._screen:
            self._host = TerminalHost(self._screen, self._cwd, "ask", self._interrupt)
            async with open_link(argv, env, self._host, self._screen) as self._link:
                await self._open_session()
                succeeded = await self._screen.while_read(self._converse())
        self._screen.check_stdout()
        return succeeded or self._host.has_terminal

    async def _open_session(self) -> None:
        hello = await self._link.call(
            "initialize",
            {
                "protocolVersion": PROTOCOL_VERSION,
                "clientCapabilities": self._host.capabilities,
                "clientInfo": {"name": "crosstie", "title": "Crosstie", "version": __version__},
            },
            OPEN_SECONDS,
        )
        opening = {"cwd": self._cwd, "mcpServers": []}
        session_id = (await self._link.call("session/new", opening, OPEN_SECONDS)).get("sessionId")
        if not isinstance(session_id, str):
            version = hello.get("protocolVersion")
            raise AgentError(f"The agent (ACP version {version}) gave the session no id.")
        self._session_id = session_id
        greeting = [line(one_line(f"Session {session_id} in {self._cwd}"), "dim")]
        if self._host.has_terminal:
            greeting.append(
                line("Type a prompt. Ctrl-C cancels a turn; exit or Ctrl-D ends.", "dim")
            )
        self._screen.put(greeting)

    async def _converse(self) -> bool:
        succeeded, piped = True, None if self._host.has_terminal else PipedLines()
        with contextlib.suppress(EOFError):
            while (text := await self._next_prompt(piped)).strip().lower() not in _EXIT_WORDS:
                if text.strip():
                    succeeded &= await self._turn(text)
        return succeeded

    async def _next_prompt(self, piped: PipedLines | None) -> str:
        async def read() -> str | None:
            try:
                if piped:
                    return await piped.read()
                return await self._host.keyboard.read_prompt(self._host.commands) or ""
            except EOFError:
                return None

        reading = asyncio.create_task(read())
        try:
            await asyncio.wait([reading, self._link.reading], return_when="FIRST_COMPLETED")
        finally:
            reading.cancel()
            await asyncio.wait([reading])
        if reading.cancelled():
            raise await self._link.lost()
        if (text := reading.result()) is None:
            raise EOFError
        return text

    async def _turn(self, text: str) -> bool:
        request = {"sessionId": self._session_id, "prompt": [updates.text_block(text)]}
        self._host.begin_turn()
        turn = asyncio.create_task(self._link.call("session/prompt", request))
        wanted = self._cancel_wanted = asyncio.get_running_loop().create_future()
        try:
            await asyncio.wait([turn, wanted], return_when="FIRST_COMPLETED")
            if not turn.done():
                self._screen.put([line("Cancelling. Ctrl-C again ends the client.", "dim")])
                with contextlib.suppress(ConnectionLostError):
                    await self._link.peer.notify("session/cancel", {"sessionId": self._session_id})
            problem = shortfall(await turn)
        except AgentError as error:
            problem = f"Error: {error}"
        finally:
            self._cancel_wanted = None
            turn.cancel()
            await self._host.end_turn()
        if problem:
            self._screen.put([line(cleaned(problem), "yellow" if wanted.done() else "red")])
        return problem is None or wanted.done()
