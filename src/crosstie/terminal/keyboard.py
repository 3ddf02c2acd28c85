"""Lines typed at a terminal, with line editing. Loaded only when there is a terminal."""

import asyncio
import contextlib
import sys
from collections.abc import Sequence

from prompt_toolkit import PromptSession
from prompt_toolkit.application import in_terminal
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.output import create_output

from crosstie.terminal.screen import Screen

GATHER_SECONDS = 0.05  # for a burst of output to arrive before the prompt is drawn again


class _Interrupt(Exception):
    """Stands in for KeyboardInterrupt, which would tear down the event loop."""


class Keyboard:
    """Both reads return None for Ctrl-C and raise EOFError for Ctrl-D."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._output = create_output(sys.stderr)
        self._prompts = self._editor()  # kept, for its history

    async def read_prompt(self, commands: Sequence[str]) -> str | None:
        self._prompts.completer = WordCompleter(list(commands), sentence=True)
        showing = asyncio.create_task(self._show_arrivals())
        try:
            return await self._read(self._prompts, "> ")
        finally:
            showing.cancel()

    async def read_answer(self, label: str) -> str | None:
        return await self._read(self._editor(), label)

    def discard_typed(self) -> None:
        """What was typed before a question appeared must not answer it."""
        clear_typeahead(self._prompts.input)
        if sys.platform == "win32":
            import msvcrt

            while msvcrt.kbhit():
                msvcrt.getwch()
        else:
            import termios

            with contextlib.suppress(termios.error):
                termios.tcflush(sys.stdin, termios.TCIFLUSH)

    def _editor(self) -> PromptSession[str]:
        return PromptSession(
            output=self._output,
            interrupt_exception=_Interrupt,
            complete_while_typing=False,
            reserve_space_for_menu=0,
        )

    async def _read(self, editor: PromptSession[str], label: str) -> str | None:
        with self._screen.holding():
            await self._screen.flush()
            try:
                return await editor.prompt_async(
                    label, handle_sigint=False, set_exception_handler=False
                )
            except _Interrupt:
                return None

    async def _show_arrivals(self) -> None:
        while await self._screen.arrived.wait():
            await asyncio.sleep(GATHER_SECONDS)
            async with in_terminal():
                self._screen.release()
                await self._screen.flush()
