"""For a program that answers one prompt and exits. Each turn starts it anew."""

import os
from collections.abc import Sequence

from crosstie.acp import Json, updates
from crosstie.agents.drivers.text import command
from crosstie.agents.drivers.text.backend import TextBackend
from crosstie.agents.drivers.text.readers import new_reader
from crosstie.agents.drivers.text.session import TextSession
from crosstie.agents.launch import AgentCommand
from crosstie.backend import Backend
from crosstie.errors import ConfigError, UsageError
from crosstie.process import Child


def create_backend(agent: AgentCommand) -> Backend:
    # Without its tools it serves other programs, whose conversations are not ours to keep.
    return TextBackend(agent, OneshotSession, reopens=agent.launch.own_tools)


class OneshotSession(TextSession):
    @property
    def process(self) -> Child | None:
        return self._child if self._child and self._child.alive else None

    async def open(self) -> None:
        if not os.path.isdir(self._options.cwd):
            raise UsageError(f"Cannot work in the folder {self._options.cwd}: it does not exist.")

    async def _run_turn(self, blocks: Sequence[Json], meta: Json | None) -> Json:
        self._begin_turn()
        prompt = command.plain_prompt(blocks)
        whole = prompt if self._keeps_history() else self._memory.with_transcript(prompt)
        whole = self._defused(whole)
        in_arguments = command.placeholders(self._templates()) & {"prompt", "prompt_file"}
        try:
            child = await self._start(whole)
            if not self._quirks.asks:
                self._send(child, "" if in_arguments else f"{whole}\n", last=True)
            reader = new_reader(self._quirks)
            response = await self._conclude(
                prompt, child, reader, await self._follow(child, reader)
            )
        except BaseException:
            await self._stop_child()
            raise
        finally:
            self._memory.remove("prompt.txt")
            self._memory.remove("mcp.json")
        self._save()
        return response

    def _save(self) -> None:
        try:
            if self.agent.launch.own_tools:
                self._memory.save()
        except ConfigError as error:
            self.post([updates.notice("warning", "This session cannot be reopened.", str(error))])

    def _tidy(self) -> None:
        if not (self.agent.launch.own_tools and (self._memory.turns or self._memory.cut)):
            self._memory.erase()
