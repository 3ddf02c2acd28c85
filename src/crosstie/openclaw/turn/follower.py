"""Follows a prompt to its end: by its events, and by history where they are missed or unclear."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from crosstie.acp import Json, updates
from crosstie.acp.values import as_object, as_text
from crosstie.backend import Host
from crosstie.errors import AgentError, ConnectionLostError, CrosstieError
from crosstie.openclaw.connection.handshake import CallError, RefusedError
from crosstie.openclaw.connection.link import OUTAGE_SECONDS, through_outage
from crosstie.openclaw.connection.operator import Operator
from crosstie.openclaw.connection.socket import GAP, Event
from crosstie.openclaw.translate import ending, rows
from crosstie.openclaw.translate.answer import Answer
from crosstie.openclaw.translate.ending import Ending
from crosstie.openclaw.translate.standing import Standing, is_announcement
from crosstie.openclaw.turn.asks import Asks
from crosstie.openclaw.turn.inbox import Inbox
from crosstie.openclaw.turn.sent import SentPrompt

log = logging.getLogger(__name__)

SILENCE_SECONDS = 15  # before asking whether a run that was streaming still lives
POLL_SECONDS = 2  # the same, for a prompt that has not been seen to run
UNCLEAR_SECONDS = 60  # for the Gateway to show a trace of a prompt, or to resume it after a crash
PREAMBLE_SECONDS = 15  # how long text before a tool call waits for its exact form
OUTAGE_NOTICE_SECONDS = 5

T = TypeVar("T")

_ENDS = ("final", "aborted", "error")


class Follower:
    def __init__(
        self,
        operator: Operator,
        key: str,
        prompt: SentPrompt,
        answer: Answer,
        asks: Asks,
        host: Host,
        on_steered: Callable[[], None],
    ) -> None:
        self._operator = operator
        self._key = key
        self._prompt = prompt
        self._answer = answer
        self._asks = asks
        self._host = host
        self._on_steered: Callable[[], None] | None = on_steered
        self._inbox = Inbox()
        self._clock = asyncio.get_running_loop().time
        self._heard_at = self._checked_at = self._clock()
        self._unclear_since: float | None = None
        self._ending: Ending | None = None
        self._started = False
        self._flowing = False  # events of the current run arrive
        self._missed = False
        self._step_has_gap = False
        self._silent = False
        self._yielded = False
        self._failure_detail = ""
        self._run_error = ""
        self._likely_ending: Ending | None = None

    async def run(self) -> Ending:
        with (
            self._operator.watching(self._inbox.put, self._key, self._prompt.id),
            self._operator.watching(self._prompt.hear, self._prompt.id),
        ):
            try:
                await self._prompt.send()
            except ConnectionLostError:
                self._inbox.put(GAP)
            except CallError as error:
                if not error.temporary:
                    raise
                self._inbox.put(GAP)
            self._checked_at = 0 if self._prompt.answered else self._clock()
            while self._ending is None:
                await self._step()
        await self._show(self._answer.finish(silent=self._silent))
        return ending.END_TURN if self._silent else self._ending

    async def _step(self) -> None:
        holding = self._answer.holds_preamble
        pause = SILENCE_SECONDS if self._flowing and not holding else POLL_SECONDS
        event = await self._inbox.get(self._checked_at + pause)
        if event is GAP:
            self._missed, self._flowing = True, False
            await self._check()
        elif event:
            await self._take(event)
        elif holding:
            self._checked_at = self._clock()
            overdue = self._checked_at - self._heard_at > PREAMBLE_SECONDS
            if await self._restore_preambles() or overdue:
                await self._show(self._answer.show_preambles())
        elif self._likely_ending:
            await self._catch_up()
            self._ending = self._likely_ending
        else:
            await self._check()

    async def _take(self, event: Event) -> None:
        payload = event.payload
        if event.name == "session.message":
            row = as_object(payload.get("message"))
            if (
                self._flowing
                and rows.is_from_a_person(row)
                and rows.prompt_id(row) != self._prompt.id
            ):
                await self._steered()
        elif event.name == "chat.side_result" and payload.get("runId") == self._prompt.id:
            await self._side_result(payload)
        elif event.name not in ("chat", "agent", "session.tool"):
            self._asks.take(event, running=self._flowing)
        elif payload.get("runId") == self._prompt.runs[-1]:
            self._heard_at = self._checked_at = self._clock()
            self._unclear_since = None
            await (self._chat(payload) if event.name == "chat" else self._agent(payload))
        elif self._yielded and is_announcement(run := as_text(payload.get("runId"))):
            if run not in self._prompt.runs:
                self._prompt.runs.append(run)
                self._yielded = False
                await self._catch_up()
                await self._take(event)
        elif not self._flowing and (payload.get("state") in _ENDS or _phase(payload) == "start"):
            await self._check()  # the session has moved on, perhaps to our prompt

    async def _agent(self, event: Json) -> None:
        data = as_object(event.get("data"))
        if event.get("stream") != "run_status":
            self._started = self._flowing = True
        if _phase(event):
            detail = as_text(data.get("fallbackStepFromFailureDetail"))
            self._failure_detail = detail or self._failure_detail
            if data.get("phase") == "error" and not data.get("aborted"):
                self._run_error = as_text(data.get("error")) or "no reason given"
            self._silent |= as_object(data.get("terminalReply")).get("disposition") == "silent"
        elif event.get("stream") == "tool":
            if self._step_has_gap:  # only now does history hold what the model said before it
                self._step_has_gap = False
                with contextlib.suppress(CrosstieError):  # then the end of the turn shows it
                    history = (await self._prompt.standing()).rows
                    await self._show(self._answer.catch_up(history, {}))
            await self._restore_preambles()
        await self._show(self._answer.agent(event))

    async def _chat(self, event: Json) -> None:
        state = event.get("state")
        if state == "delta":
            self._started = self._flowing = True
            await self._show(self._answer.chat(event))
        elif state in _ENDS and ending.is_restart(event):
            self._missed, self._flowing = True, False
        elif state == "final" and "message" not in event and not self._started:
            self._prompt.answered = True  # an empty reply, or a place in the queue
            await self._check()
        elif state == "final" and event.get("yielded"):
            await self._show(self._answer.chat(event))
            self._yielded, self._flowing = True, False
            await self._host.update(updates.notice("info", "The agent waits for its subagents."))
        elif state == "final" and "message" not in event and not self._silent:
            self._await_last_word(ending.stop_reason(event.get("stopReason")))
        elif state == "aborted" and self._run_error:
            self._await_last_word(ending.of_error({"errorMessage": self._run_error}))
        elif state in _ENDS:
            await self._end(event)

    def _await_last_word(self, likely: Ending) -> None:
        """When a model says nothing, the Gateway ends the run twice: the second time with why."""
        self._likely_ending, self._flowing = likely, False

    async def _side_result(self, event: Json) -> None:
        """The answer to `/btw`, which is in no history."""
        text = as_text(event.get("text"))
        if event.get("isError"):
            self._ending = ending.of_error({"errorMessage": text})
        else:
            await self._show(self._answer.chat({"deltaText": text}))
            self._ending = ending.END_TURN

    async def _steered(self) -> None:
        if self._on_steered:
            self._on_steered()
            self._on_steered = None
            title = "Another client's message has joined this turn."
            await self._host.update(updates.notice("warning", title))

    async def _end(self, event: Json) -> None:
        await self._restore_preambles()
        if event["state"] == "error":
            self._ending = ending.of_error(event, self._failure_detail)
        elif event["state"] == "aborted":
            await self._show(self._answer.chat(event))
            self._ending = ending.of_abort(event)
        else:
            await self._show(self._answer.chat(event))
            self._ending = ending.stop_reason(event.get("stopReason"))
        if self._answer.caught_up:
            await self._catch_up()

    async def _catch_up(self) -> None:
        await self._show(self._answer.catch_up((await self._standing()).rows, {}))

    async def _check(self) -> None:
        """Ask the Gateway where the prompt stands."""
        run = self._prompt.runs[-1]
        standing = await self._standing_unless_draining()
        self._checked_at = self._clock()
        if not standing:
            return
        log.debug("The prompt is %s.", standing.state)
        if run != self._prompt.runs[-1]:
            self._missed, self._yielded = True, False
        if standing.steered:
            await self._steered()
        if standing.state == "ended" and not self._missed and self._inbox:
            return  # its last events tell more than history does
        if self._missed or standing.state == "ended":
            await self._show(self._answer.catch_up(standing.rows, standing.in_flight))
            self._step_has_gap = True
        if standing.state == "ended":
            self._ending = standing.ending
        elif standing.state in ("running", "queued"):
            self._unclear_since = None
            if standing.state == "running" and self._missed:
                self._started, self._missed = True, self._answer.history_lags
                await self._patiently(self._asks.backfill)
        elif standing.state == "untraced" and self._prompt.answered and not self._inbox:
            self._ending = ending.END_TURN
        else:
            await self._without_trace(standing)

    async def _without_trace(self, standing: Standing) -> None:
        if not self._prompt.accepted:
            await self._patiently(self._prompt.send)
            return
        self._unclear_since = self._unclear_since or self._clock()
        waited = self._clock() - self._unclear_since
        if standing.state == "yielded":
            self._ending = ending.END_TURN if waited > SILENCE_SECONDS else None
        elif waited > UNCLEAR_SECONDS:
            did = "never ran it" if standing.state == "untraced" else "did not finish it"
            self._operator.errand(self._prompt.abort())
            self._ending = AgentError(
                f"The Gateway accepted the prompt but {did}. Its log may say why. Send it again."
            )

    async def _standing_unless_draining(self) -> Standing | None:
        """A Gateway that is shutting down answers no questions, but its runs go on to their end."""
        if not self._missed and self._clock() - self._heard_at < OUTAGE_SECONDS:
            try:
                return await self._prompt.standing()
            except CallError as error:
                if not error.temporary:
                    raise
                return None
            except CrosstieError:
                self._missed = True
        return await self._standing()

    async def _standing(self) -> Standing:
        return await self._patiently(self._prompt.standing)

    async def _patiently(self, work: Callable[[], Awaitable[T]]) -> T:
        began, told = self._clock(), False

        async def tell(error: CrosstieError) -> None:
            nonlocal told
            self._missed, self._unclear_since = True, None
            if not told and self._clock() - began > OUTAGE_NOTICE_SECONDS:
                told = True
                title = f"Waiting up to {OUTAGE_SECONDS} s for the Gateway. {self._prompt.fate}"
                await self._host.update(updates.notice("info", title, str(error)))

        try:
            return await through_outage(work, OUTAGE_SECONDS, tell)
        except (ConnectionLostError, RefusedError, CallError) as error:
            raise ConnectionLostError(f"{error} {self._prompt.fate}") from error

    async def _restore_preambles(self) -> bool:
        if self._answer.holds_preamble and self._operator.current:
            with contextlib.suppress(CrosstieError):  # then it is shown without its line breaks
                history = await self._prompt.history(back_to=self._answer.is_held)
                return self._answer.restore_preambles(history.rows)
        return False

    async def _show(self, found: Iterable[Json]) -> None:
        for update in found:
            await self._host.update(update)


def _phase(event: Json) -> str:
    data = as_object(event.get("data"))
    return as_text(data.get("phase")) if event.get("stream") == "lifecycle" else ""
