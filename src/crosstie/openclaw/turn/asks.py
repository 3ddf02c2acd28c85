"""Takes a turn's approvals and questions to the user, and the answers to the Gateway."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from functools import partial

from crosstie.acp import Json, updates
from crosstie.acp.values import as_object, as_objects, as_text
from crosstie.backend import Host
from crosstie.errors import CrosstieError
from crosstie.openclaw.connection.handshake import APPROVALS, QUESTIONS, CallError
from crosstie.openclaw.connection.link import OUTAGE_SECONDS, through_outage
from crosstie.openclaw.connection.operator import Operator
from crosstie.openclaw.connection.socket import Event
from crosstie.openclaw.translate import asks
from crosstie.openclaw.translate.cards import Cards
from crosstie.permissions import REQUEST_PERMISSION

log = logging.getLogger(__name__)

MAX_OPEN_ASKS = 100  # further ones are left to expire

QUESTION = "question"
_SCOPES = {"exec.approval": APPROVALS, "plugin.approval": APPROVALS, QUESTION: QUESTIONS}


class Asks:
    """`asked_later` says of an exec request that the user is asked when its command arrives."""

    def __init__(
        self,
        operator: Operator,
        host: Host,
        cards: Cards,
        *,
        key: str,
        runs: list[str],
        forms: bool,
        asked_later: Callable[[Json], bool],
    ) -> None:
        self._operator = operator
        self._host = host
        self._cards = cards
        self._key = key
        self._runs = runs
        self._forms = forms
        self._asked_later = asked_later
        self._stopped = False
        self._seen: set[str] = set()
        self._open: dict[str, tuple[str, asyncio.Task[None]]] = {}

    def take(self, event: Event, *, running: bool) -> None:
        kind, _, stage = event.name.rpartition(".")
        ask_id = as_text(event.payload.get("id"))
        if kind in _SCOPES and stage == "requested":
            self._begin(kind, event.payload, running=running)
        elif kind in _SCOPES and stage == "resolved":
            self._seen.add(ask_id)
            self._withdraw(ask_id)

    async def backfill(self) -> None:
        """After a gap: ask what was missed, and take back what has been settled elsewhere."""
        socket = await self._operator.socket()
        for kind in (kind for kind, scope in _SCOPES.items() if socket.hello.allows(scope)):
            with contextlib.suppress(CallError):
                reply = await socket.call(f"{kind}.list", {})
                waiting = as_objects(reply) or as_objects(as_object(reply).get("questions"))
                ids = [record.get("id") for record in waiting]
                for ask_id, (open_kind, _) in list(self._open.items()):
                    if open_kind == kind and ask_id not in ids:
                        self._withdraw(ask_id)
                for record in waiting:
                    self._begin(kind, record, running=True)

    def stop(self) -> None:
        """Nothing is asked or granted after this."""
        self._stopped = True
        for _, task in self._open.values():
            task.cancel()

    async def refuse_unanswered(self) -> None:
        for ask_id, (kind, _) in list(self._open.items()):
            with contextlib.suppress(CallError):  # the end of its run has mostly settled it
                await self._operator.call(f"{kind}.resolve", {"id": ask_id, **_refusal(kind)})

    def _begin(self, kind: str, record: Json, *, running: bool) -> None:
        ask_id, request = as_text(record.get("id")), as_object(record.get("request")) or record
        run = as_text(request.get("runId"))
        ours = run in self._runs if run else running and request.get("sessionKey") == self._key
        has_room = not self._stopped and len(self._open) < MAX_OPEN_ASKS
        if ours and has_room and ask_id and ask_id not in self._seen:
            self._seen.add(ask_id)
            self._open[ask_id] = kind, asyncio.create_task(self._relay(kind, ask_id, request))

    def _withdraw(self, ask_id: str) -> None:
        if ask_id in self._open:
            self._open.pop(ask_id)[1].cancel()

    async def _relay(self, kind: str, ask_id: str, request: Json) -> None:
        call = self._cards.latest(as_text(request.get("toolCallId")))
        call = call or next(reversed(self._cards.unfinished()), None)
        card_id = call.id if call else ask_id
        try:
            if kind == QUESTION:
                answers = await self._answers(as_objects(request.get("questions")), card_id)
                reply = {"answers": {"answers": answers}} if answers else _refusal(kind)
            else:
                reply = {"decision": await self._decision(kind, request, card_id)}
        except CrosstieError as error:
            log.warning("The user could not be asked, which counts as a no. %s", error)
            reply = _refusal(kind)
        if not await self._deliver(kind, ask_id, reply) and "answers" in reply:
            await self._deliver(kind, ask_id, _refusal(kind))
        self._open.pop(ask_id, None)

    async def _deliver(self, kind: str, ask_id: str, reply: Json) -> bool:
        resolve = partial(self._operator.call, f"{kind}.resolve", {"id": ask_id, **reply})
        try:
            await through_outage(resolve, OUTAGE_SECONDS)
        except CrosstieError as error:
            log.warning("The answer was not taken. %s", error)
            return False
        return True

    async def _decision(self, kind: str, request: Json, card_id: str) -> str:
        if kind == "exec.approval" and self._asked_later(request):
            return asks.ALLOW_ONCE
        params = asks.approval_request(kind.partition(".")[0], request, card_id)
        return asks.decision(params, await self._host.request(REQUEST_PERMISSION, params))

    async def _answers(self, questions: list[Json], card_id: str) -> Json | None:
        if any(question.get("isSecret") for question in questions):
            return await self._skip(questions, "It asks for a secret; use OpenClaw's Control UI.")
        if self._forms:
            response = await self._host.request("elicitation/create", asks.form(questions))
            return asks.form_answers(questions, response)
        answers = {}
        for question in questions:
            if not (params := asks.choice_request(question, card_id)):
                return await self._skip(questions, "Answer it in your next message.")
            label = asks.chosen_label(params, await self._host.request(REQUEST_PERMISSION, params))
            if label is None:
                return None
            answers[as_text(question.get("questionId"))] = [label]
        return answers

    async def _skip(self, questions: list[Json], advice: str) -> Json | None:
        title = f"The agent has a question that cannot be asked here. {advice}"
        text = "\n".join(map(asks.question_text, questions))
        await self._host.update(updates.notice("warning", title, text))
        return None


def _refusal(kind: str) -> Json:
    return {"cancel": True} if kind == QUESTION else {"decision": asks.DENY}
