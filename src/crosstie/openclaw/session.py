"""One open session on a Gateway: its turns, its settings, and what the editor is told of both."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from crosstie.acp import Json, updates
from crosstie.backend import Host, Session
from crosstie.errors import CrosstieError, SessionNotAliveError, UsageError
from crosstie.openclaw.connection.handshake import ADMIN, Hello
from crosstie.openclaw.connection.operator import Operator
from crosstie.openclaw.status import Status
from crosstie.openclaw.translate import prompt
from crosstie.openclaw.translate.answer import Answer
from crosstie.openclaw.translate.ending import CANCELLED
from crosstie.openclaw.translate.options import THINKING
from crosstie.openclaw.translate.text import BREAK
from crosstie.openclaw.turn.asks import Asks
from crosstie.openclaw.turn.follower import Follower
from crosstie.openclaw.turn.sent import SentPrompt

if TYPE_CHECKING:
    from crosstie.openclaw.node.loan import Loan

ABORT_SECONDS = 5  # how long a cancelled turn waits for the Gateway to confirm it


class Manner(Struct, frozen=True, kw_only=True):
    """How a session's prompts are sent."""

    cwd: str
    tools_cwd: str
    """Where the Gateway runs the agent's tools."""
    prefix_cwd: bool
    provenance: str
    commands: bool
    forms: bool


class GatewaySession(Session):
    def __init__(
        self,
        operator: Operator,
        status: Status,
        host: Host,
        manner: Manner,
        *,
        session_id: str,
        loan: Loan | None,
        on_close: Callable[[GatewaySession], None],
    ) -> None:
        self.id = session_id
        self.key = status.key
        self._operator = operator
        self._status = status
        self._host = host
        self._manner = manner
        self._loan = loan
        self._on_close = on_close
        self._turn: asyncio.Task[Json] | None = None
        self._asks: Asks | None = None
        self._closed = False
        self._greeting = asyncio.create_task(status.greet(commands=manner.commands))

    def describe(self) -> Json:
        return self._status.settings.describe()

    async def prompt(self, blocks: Sequence[Json], meta: Json | None = None) -> Json:
        if self._closed:
            raise SessionNotAliveError(f"Session {self.id} is not alive")
        if self._turn:
            raise UsageError("This session is still answering. Wait for it, or cancel.")
        turn = self._turn = asyncio.create_task(self._run(blocks, meta or {}))
        try:
            await asyncio.wait([turn])
        finally:
            try:
                await self._stop_turn()
            finally:
                self._turn = None
        return {"stopReason": CANCELLED} if turn.cancelled() else turn.result()

    async def cancel(self) -> None:
        if self._turn and not self._turn.cancelling():
            if self._asks:
                self._asks.stop()
            self._turn.cancel()

    async def set_mode(self, mode_id: str) -> None:
        await self._status.change(THINKING, mode_id)

    async def set_config_option(self, config_id: str, value: str | bool) -> list[Json]:
        await self._status.change(config_id, value)
        return self._status.settings.config_options()

    async def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._greeting.cancel()
        try:
            await self._stop_turn()
        finally:
            self._on_close(self)
            if self._loan:
                await self._loan.close()

    async def _stop_turn(self) -> None:
        await self.cancel()
        if self._turn and not self._turn.done():
            await asyncio.wait([self._turn])

    async def _run(self, blocks: Sequence[Json], meta: Json) -> Json:
        hello = (await self._operator.connect()).hello
        text, attachments = prompt.message(blocks, hello)
        reset = ""
        if self._manner.commands:
            reset, text = prompt.split_reset(text, self._status.settings.model_names())
        if reset:
            response = await self._exchange(reset, [], hello, meta)
            await self._status.keep_folder(was_reset=True)
            if not text and not attachments:
                return response
            await self._host.update(updates.chunk(updates.MESSAGE, BREAK))
        await self._status.keep_folder(was_reset=False)
        return await self._exchange(text, attachments, hello, meta)

    async def _exchange(self, text: str, attachments: list[Json], hello: Hello, meta: Json) -> Json:
        answer = Answer(self._manner.tools_cwd)
        async with self._loan.lent(answer.cards) if self._loan else _NO_LOAN as tools:
            params = self._params(text, tools, hello) | prompt.turn_settings(meta)
            params |= {"attachments": attachments} if attachments else {}
            sent = SentPrompt(self._operator, self.key, params)
            await self._status.name_after(text)
            outcome = await self._follow(sent, answer)
        usage = await self._status.after_turn(sent.runs)
        if isinstance(outcome, CrosstieError):
            raise outcome
        return {"stopReason": outcome, **({"usage": usage} if usage else {})}

    async def _follow(self, sent: SentPrompt, answer: Answer) -> str | CrosstieError:
        asks = self._asks = Asks(
            self._operator,
            self._host,
            answer.cards,
            key=self.key,
            runs=sent.runs,
            forms=self._manner.forms,
            asked_later=self._loan.will_ask if self._loan else lambda request: False,
        )
        steered = self._loan.withhold if self._loan else lambda: None
        follower = Follower(self._operator, self.key, sent, answer, asks, self._host, steered)
        try:
            return await follower.run()
        except asyncio.CancelledError:
            asks.stop()
            aborting = self._operator.errand(self._abort(sent, asks))
            if self._operator.current:
                await asyncio.wait([aborting], timeout=ABORT_SECONDS)
            raise
        finally:
            asks.stop()
            for update in answer.cards.abandon():
                await self._host.update(update)

    async def _abort(self, sent: SentPrompt, asks: Asks) -> None:
        await sent.abort()
        await asks.refuse_unanswered()  # not before, or the agent would go on with the refusal

    def _params(self, text: str, tools: str, hello: Hello) -> Json:
        manner = self._manner
        message = prompt.with_context(text, manner.cwd if manner.prefix_cwd else "", tools)
        params: Json = {"message": message}
        if hello.allows(ADMIN):
            mode = "meta" if prompt.is_command(text) and manner.provenance != "off" else None
            origin = (self.id, self.key, manner.cwd, socket.gethostname())
            params |= prompt.provenance(mode or manner.provenance, *origin)
            params |= {} if manner.commands else {"suppressCommandInterpretation": True}
        elif not manner.commands and prompt.is_command(text):
            params["message"] = f"The user wrote:\n{message}"
        return params


_NO_LOAN = contextlib.nullcontext("")
