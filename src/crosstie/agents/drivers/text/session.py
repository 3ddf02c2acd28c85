"""A session of a program that prints text: starting it, and following its output."""

import asyncio
import contextlib
import json
import re
from collections.abc import Sequence
from typing import Literal

from crosstie import trace
from crosstie.acp import Json, updates
from crosstie.agents.drivers.common import options as config_options
from crosstie.agents.drivers.common.failures import QUOTED_CHARS, failure, not_logged_in, quoted
from crosstie.agents.drivers.common.prompts import is_guarded
from crosstie.agents.drivers.common.session import DriverSession
from crosstie.agents.drivers.text import command
from crosstie.agents.drivers.text.memory import MAX_TRANSCRIPT_CHARS, Memory
from crosstie.agents.drivers.text.readers.base import Question, Reader
from crosstie.agents.launch import AgentCommand
from crosstie.backend import Host, SessionOptions
from crosstie.errors import (
    AgentError,
    AgentTimeoutError,
    ConnectionLostError,
    CrosstieError,
    UsageError,
)
from crosstie.process import Child

SILENT_SECONDS = 600  # a turn with no output for this long fails
SETTLE_SECONDS = 0.15  # a model can write a question too, but quiet follows a real one

Ending = Literal["exit", "ready", "quiet", "error"]

_EXCEPTION = re.compile(r"^[\w.]+(?:Error|Exception): (?!Traceback).*", re.M)


class TextSession(DriverSession):
    def __init__(
        self, agent: AgentCommand, options: SessionOptions, host: Host, memory: Memory
    ) -> None:
        super().__init__(agent, host)
        self.id = memory.id
        self.closed = False
        self.released = False
        self._options = options
        self._memory = memory
        self._quirks = command.quirks_of(agent)
        self._modes = command.offered_modes(agent)
        self._mode = self._modes[0] if self._modes else None
        self._child: Child | None = None
        self._dismissed = False  # the child was ended by us
        self._interrupted = False
        self._answer: list[str] = []
        self._answer_chars = 0
        self._acted = False
        self._mcp_unused = bool(options.mcp_servers) and not self._quirks.mcp_args

    async def open(self) -> None:
        """Do what has to be done before the first turn."""

    def describe(self) -> Json:
        if not self._mode:
            return {}
        choices = map(config_options.choice, self._modes)
        option = config_options.select("mode", "Mode", "mode", self._mode, choices)
        return config_options.describe([option])

    async def set_mode(self, mode_id: str) -> None:
        if not self._modes:
            await super().set_mode(mode_id)
        if mode_id not in self._modes:
            raise UsageError(f"Unknown mode {mode_id!r}; choose from {', '.join(self._modes)}.")
        self._mode = mode_id

    async def set_config_option(self, config_id: str, value: str | bool) -> list[Json]:
        if config_id != "mode" or not self._modes:
            raise UsageError(f"{self.agent.spec.name} has no option {config_id!r}.")
        await self.set_mode(str(value))
        options: list[Json] = self.describe()["configOptions"]
        return options

    def _templates(self) -> list[str]:
        resume, mcp = bool(self._memory.conversation), bool(self._options.mcp_servers)
        return command.templates(self.agent, mode=self._mode, resume=resume, mcp=mcp)

    def _defused(self, prompt: str) -> str:
        return command.defused(prompt, self._quirks, mentions=not is_guarded(self.agent.launch))

    def _keeps_history(self) -> bool:
        return bool(command.placeholders(self._templates()) & {"conversation", "history_file"})

    async def _start(self, prompt: str | None = None) -> Child:
        templates, memory = self._templates(), self._memory
        wanted = command.placeholders(templates)
        values = {
            "model": self.agent.variant or "",
            "cwd": self._options.cwd,
            "conversation": memory.conversation or memory.id,
        }
        if prompt is not None:
            values["prompt"] = prompt
        if prompt is not None and "prompt_file" in wanted:
            values["prompt_file"] = memory.write("prompt.txt", prompt)
        if "history_file" in wanted:
            history = memory.folder / "history.md"
            values["history_file"] = str(
                history if history.exists() else memory.write(history.name, "")
            )
        if "mcp_file" in wanted:
            settings = command.mcp_settings(self._options.mcp_servers)
            values["mcp_file"] = memory.write("mcp.json", json.dumps(settings))
        env = {k: v for k, v in command.ENVIRONMENT.items() if k not in self.agent.spec.env}
        arguments = command.filled(templates, values)
        self._child = child = await self.agent.start(
            arguments, env=env, cwd=self._options.cwd, endless_input=self._quirks.eof_means_yes
        )
        self._dismissed = False
        if self._interrupted or self.closed:
            await self._stop_child()
        return child

    def _begin_turn(self) -> None:
        self._interrupted = self._acted = False
        self._answer, self._answer_chars = [], 0
        if self._mcp_unused:
            self._mcp_unused = False
            title = f"{self.agent.spec.name} cannot use the MCP servers of this session."
            self.post([updates.notice("warning", title)])

    def _send(self, child: Child, text: str, *, last: bool = False) -> None:
        """Does not wait, as the program may write before it has read all."""

        async def write() -> None:
            with contextlib.suppress(BrokenPipeError):  # its exit tells why
                await child.write(text.encode())
            if last:
                child.close_stdin()

        trace.record(self.agent.spec.name, "out", text)
        self._spawn(write())

    async def _follow(self, child: Child, reader: Reader, idle: float | None = None) -> Ending:
        """Pass its output on until the answer ends. `idle` seconds of quiet end it too."""
        data: bytes | None = None
        while True:
            if data == b"":
                return "exit"
            if data:
                trace.record(self.agent.spec.name, "in", data)
                await self._relay(reader.feed(data))
            if reader.error:
                return "error"
            question = reader.question
            if reader.ready and not self._quirks.asks:
                return "ready"
            if reader.ready or question:
                data = await read_within(child, SETTLE_SECONDS)
                if data is None and question:
                    data = await self._reply(child, reader, question)
                elif data is None:
                    return "ready"
            elif idle and reader.answered:
                if (data := await read_within(child, idle)) is None:
                    return "quiet"
            elif (data := await read_within(child, SILENT_SECONDS)) is None:
                raise AgentTimeoutError(
                    f"{self.agent.spec.name} printed nothing for {SILENT_SECONDS} s. Run it in a"
                    f" terminal to see whether it waits for something.{quoted(reader.tail)}"
                )

    async def _reply(self, child: Child, reader: Reader, question: Question) -> bytes | None:
        """Reply to a question. If more output comes first it was none, and that is returned."""
        allowed = False
        if (call := question.tool_call) and self.agent.launch.own_tools:
            self._acted = True
            self.post([{"sessionUpdate": "tool_call", "status": "pending", **call}])
            asking = asyncio.create_task(self.ask_permission(call, "allow_once", "reject_once"))
            reading = asyncio.create_task(child.read())
            try:
                await asyncio.wait([asking, reading], return_when=asyncio.FIRST_COMPLETED)
            finally:
                asking.cancel()
                reading.cancel()
            real = not reading.done()
            allowed = real and asking.result() == "allow_once"
            card = {"sessionUpdate": "tool_call_update", "toolCallId": call["toolCallId"]}
            self.post([{**card, "status": "completed" if allowed else "failed"}])
            if not real:
                return reading.result()
        await self._relay(reader.replied(allowed))
        self._send(child, "y\n" if allowed else "n\n")
        return None

    async def _relay(self, batch: Sequence[Json]) -> None:
        for update in batch:
            self._acted |= update["sessionUpdate"] == "tool_call"
            if self._answer_chars <= MAX_TRANSCRIPT_CHARS:
                self._answer.append(updates.chunk_text(update))
                self._answer_chars += len(self._answer[-1])
        self.post(batch)
        await self.make_room()

    async def _conclude(self, prompt: str, child: Child, reader: Reader, ending: Ending) -> Json:
        """The turn's response. Raises the cause if it failed."""
        if ending == "exit" and not await child.exits_within(self._quirks.idle_seconds):
            ending = "quiet"  # it has closed its output, and lingers
            await child.stop()
        await self._relay(reader.finish())
        self._memory.conversation = reader.conversation or self._memory.conversation
        if self._interrupted:
            return {}
        if ending == "exit" and child.returncode:
            raise self._exit_error(child, reader)
        if reader.needs_key:
            raise not_logged_in(self.agent.spec, reader.error or "")
        if reader.error:
            raise failure(self.agent.spec, reader.error)
        if not (reader.answered or self._acted or reader.response["stopReason"] != "end_turn"):
            words = quoted(reader.tail + child.stderr_tail)
            raise failure(self.agent.spec, f"It gave no answer.{words}")
        self._memory.add_turn(prompt, "".join(self._answer))
        return reader.response

    def _exit_error(self, child: Child, reader: Reader) -> CrosstieError:
        spec, stderr = self.agent.spec, child.stderr_tail.strip()
        if not child.exit_signal:
            # The source lines in a traceback name errors that did not happen.
            raised = _EXCEPTION.findall(stderr)[-1:]
            said = reader.error or (
                raised[0] if raised else (stderr or reader.tail)[-QUOTED_CHARS:]
            )
            error = failure(spec, said)
            if not isinstance(error, AgentError) or raised or reader.error:
                return error
        return ConnectionLostError(
            child.describe_exit(spec.name) + ("" if stderr else quoted(reader.tail))
        )

    async def _stop_child(self) -> None:
        self._dismissed = True
        if self._child:
            await self._child.stop(at_once=self._quirks.eof_means_yes)

    async def _interrupt(self) -> None:
        self._interrupted = True
        await self._stop_child()

    async def _release(self) -> None:
        self.closed = True
        await self._stop_child()
        self._tidy()
        self.released = True

    def _tidy(self) -> None:
        self._memory.erase()


async def read_within(child: Child, seconds: float) -> bytes | None:
    """The next output, which is empty at its end; None if there is none in time."""
    try:
        async with asyncio.timeout(seconds):
            return await child.read()
    except TimeoutError:
        return None
