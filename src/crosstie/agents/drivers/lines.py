"""For any program that reads a line and prints an answer.

The answer ends at the program's ready sign, at its exit or, if it has no sign, after a quiet spell.
"""

import asyncio
import re
from collections.abc import Sequence

from crosstie.acp import Json, updates
from crosstie.agents.drivers.common.failures import names_login, not_logged_in, quoted
from crosstie.agents.drivers.common.link import START_SECONDS
from crosstie.agents.drivers.text import command
from crosstie.agents.drivers.text.backend import TextBackend
from crosstie.agents.drivers.text.readers import new_reader
from crosstie.agents.drivers.text.readers.plain import PlainReader
from crosstie.agents.drivers.text.session import SETTLE_SECONDS, TextSession, read_within
from crosstie.agents.launch import AgentCommand
from crosstie.backend import Backend
from crosstie.errors import AgentError, ConfigError, CrosstieError
from crosstie.process import Child
from crosstie.process.tree import cpu_seconds

STARTING_LOAD = 0.05  # a silent program that uses this share of a processor is still starting

_DIALOGUE = re.compile(r"\by/n\b|press (?:enter|return|any key)|[?:]\s*\Z", re.I)


def create_backend(agent: AgentCommand) -> Backend:
    if command.placeholders(agent.args) & {"prompt", "prompt_file"}:
        raise ConfigError(
            f"{agent.spec.name} takes its prompt as an argument."
            f" Run `crosstie config set agents.{agent.spec.id}.driver oneshot`."
        )
    return TextBackend(agent, LinesSession, reopens=False)


class LinesSession(TextSession):
    _idle_reader: asyncio.Task[None] | None = None
    _unasked: PlainReader | None = None  # what it printed between turns
    _fresh = True  # this process has had no prompt
    _greeted = False

    @property
    def process(self) -> Child | None:
        return None if self._dismissed else self._child

    async def open(self) -> None:
        self._read_while_idle(await self._launch())

    async def _run_turn(self, blocks: Sequence[Json], meta: Json | None) -> Json:
        self._begin_turn()
        prompt = command.plain_prompt(blocks)
        await self._stop_idle_reader()
        try:
            # There is no way to interrupt it but to end it, so the next turn starts another.
            child = self._child if self._child and self._child.alive else await self._launch()
            response = await self._converse(child, prompt)
        except BaseException:
            if self._child and self._child.alive:
                await self._stop_child()
            raise
        self._read_while_idle(child)
        return response

    async def _converse(self, child: Child, prompt: str) -> Json:
        lost_history = self._fresh and not self._keeps_history()
        whole = self._memory.with_transcript(prompt) if lost_history else prompt
        self._send(child, command.as_one_input(self._defused(whole), self._quirks))
        reader = new_reader(self._quirks)
        idle = None if reader.has_ready_sign else self._quirks.idle_seconds
        ending = await self._follow(child, reader, idle)
        if ending == "ready" and not self._greeted:
            await self._relay(reader.finish())
            if not reader.answered:  # its first ready sign, which came late
                reader = new_reader(self._quirks)
                ending = await self._follow(child, reader)
        self._fresh, self._greeted = False, True
        return await self._conclude(prompt, child, reader, ending)

    async def _launch(self) -> Child:
        child = await self._start()
        self._fresh, self._greeted = True, False
        if new_reader(self._quirks).has_ready_sign:
            try:
                async with asyncio.timeout(START_SECONDS):
                    await self._skip_banner(child)
            except TimeoutError:
                raise self._not_ready(child.stderr_tail) from None
        return child

    async def _skip_banner(self, child: Child) -> None:
        reader, worked = new_reader(self._quirks), 0.0
        while not (reader.ready and not self._quirks.asks):
            data = await read_within(
                child, SETTLE_SECONDS if reader.ready else self._quirks.idle_seconds
            )
            if data:
                reader.feed(data)
            elif data == b"":
                await child.exits_within(self._quirks.idle_seconds)
                raise self._exit_error(child, reader)
            elif reader.ready:
                break
            elif _DIALOGUE.search(reader.tail[-200:]):
                raise self._not_ready(reader.tail)
            elif self._quirks.ready_pattern:
                before, worked = worked, cpu_seconds(child.pid)
                if worked - before < STARTING_LOAD * self._quirks.idle_seconds:
                    return  # some show their sign only after an answer
        self._greeted = True

    def _not_ready(self, screen: str) -> CrosstieError:
        if names_login(screen):
            return not_logged_in(self.agent.spec, screen.strip())
        return AgentError(
            f"{self.agent.spec.name} does not get ready for a prompt."
            f" Run it once in a terminal, and answer what it asks.{quoted(screen)}"
        )

    def _read_while_idle(self, child: Child) -> None:
        """Output between turns belongs to no answer, and must not block the program."""
        reader = self._unasked = PlainReader(self._quirks.ready_pattern)

        async def read() -> None:
            while data := await child.read():
                reader.feed(data)

        self._idle_reader = self._spawn(read())

    async def _stop_idle_reader(self) -> None:
        task, reader = self._idle_reader, self._unasked
        self._idle_reader = self._unasked = None
        if not (task and reader):
            return
        await asyncio.sleep(0)  # lets it take what has arrived
        task.cancel()
        await asyncio.wait([task])
        self._greeted |= reader.ready
        if reader.answered and not self._fresh:
            title = f"{self.agent.spec.name} printed more after its last answer."
            self.post([updates.notice("warning", title, reader.tail.strip())])
