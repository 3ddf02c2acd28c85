"""The Gateway's side of one prompt: handing it over once, finding it again, and stopping it."""

import asyncio
import contextlib
import time
import uuid
from collections.abc import Callable

from crosstie.acp import Json
from crosstie.acp.values import as_count, as_object
from crosstie.errors import CrosstieError
from crosstie.openclaw.connection.handshake import CallError
from crosstie.openclaw.connection.link import OUTAGE_SECONDS, through_outage
from crosstie.openclaw.connection.operator import Operator
from crosstie.openclaw.connection.socket import Event
from crosstie.openclaw.history import History, read_history, with_whole_rows
from crosstie.openclaw.translate import rows
from crosstie.openclaw.translate.standing import Standing, read_standing

CLOCK_SLACK_SECONDS = 60
PLACING_SECONDS = 2


class SentPrompt:
    def __init__(self, operator: Operator, key: str, params: Json) -> None:
        self.id = str(uuid.uuid4())
        self.runs = [self.id]
        """The ids under which it has run, the current one last."""
        self.accepted = False
        self.answered = False
        """The Gateway has said that it is done with it, which it also says when it queues it."""
        self.tried = False
        self._operator = operator
        self._key = key
        # By default, a prompt to a busy session would be mixed into the other client's turn.
        self._params = params | {"sessionKey": key, "queueMode": "followup"}
        self._sending: asyncio.Future[object] | None = None
        self._placed = asyncio.Event()
        self._not_before_ms = 0.0

    @property
    def fate(self) -> str:
        if self.accepted:
            return "The prompt was accepted, and its answer will be in the session's history."
        if self.tried:
            return "The prompt may or may not have arrived; the session's history will tell."
        return "The prompt has not been delivered."

    def hear(self, event: Event) -> None:
        if event.payload.get("runId") == self.id:
            self._placed.set()

    async def send(self) -> None:
        """Safe to repeat, as the Gateway knows a prompt by its id."""
        await self._operator.subscribe(self._key)
        socket = await self._operator.socket()
        if not self.tried:
            self._not_before_ms = (time.time() + socket.clock_offset - CLOCK_SLACK_SECONDS) * 1000
        was_tried, self.tried = self.tried, True
        params = self._params | {"idempotencyKey": self.id}
        self._sending = asyncio.ensure_future(socket.call("chat.send", params))
        try:
            reply = as_object(await asyncio.shield(self._sending))  # `abort` waits for it
        except CallError:
            self.tried = was_tried
            raise
        self.accepted, self._params = True, {}
        self.answered = self.answered or reply.get("status") not in ("started", "in_flight")

    async def standing(self) -> Standing:
        await self._operator.subscribe(self._key, foreign_tools=True)
        status = await self._operator.call("agent.wait", {"runId": self.runs[-1], "timeoutMs": 0})
        history = await self.history()
        recent = [row for row in history.rows if not self._is_older(row)]
        recent = await with_whole_rows(self._operator, self._key, recent)
        standing = read_standing(self.runs, status, history.newest_page, recent)
        self.runs[:] = standing.runs
        self.accepted = self.accepted or standing.state != "untraced"
        return standing

    async def history(self, back_to: Callable[[Json], bool] = lambda row: False) -> History:
        """No further back than this prompt."""
        return await read_history(
            self._operator,
            self._key,
            back_to=lambda row: self._is_start(row) or back_to(row),
            prompt_id=self.id,
        )

    async def abort(self) -> None:
        """Stops this prompt only, whether it runs or waits, as soon as the link allows."""
        if self._sending:
            with (
                self._operator.watching(self.hear, self.id),
                contextlib.suppress(CrosstieError, TimeoutError),
            ):
                await self._sending
                # OpenClaw 2026.9: an abort before the prompt has its place in the queue makes the
                # next prompt break the turn that another client is running.
                await asyncio.wait_for(self._placed.wait(), PLACING_SECONDS)
        if self.tried:
            await through_outage(self._abort, OUTAGE_SECONDS)

    async def _abort(self) -> None:
        known = list(self.runs)
        if not await self._abort_any(known):
            await self.standing()  # it may have gone on under a new id
            await self._abort_any(self.runs[len(known) :])

    async def _abort_any(self, runs: list[str]) -> bool:
        for run in runs:
            reply = await self._operator.call("chat.abort", {"sessionKey": self._key, "runId": run})
            if reply.get("aborted"):
                return True
        return False

    def _is_start(self, row: Json) -> bool:
        return self._is_older(row) or (row.get("role") == "user" and rows.prompt_id(row) == self.id)

    def _is_older(self, row: Json) -> bool:
        written = as_count(rows.meta(row).get("recordTimestampMs"))
        return 0 < written < self._not_before_ms
