"""The person at the terminal, as the `Host` of one session."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from crosstie.acp import Json, codes, frames, updates
from crosstie.acp.values import as_object, as_objects
from crosstie.permissions import REQUEST_PERMISSION, Permissions, allow, deny
from crosstie.terminal import forms
from crosstie.terminal.escapes import cleaned
from crosstie.terminal.screen import Screen
from crosstie.terminal.text import one_line
from crosstie.terminal.view import Piece, View, line

if TYPE_CHECKING:
    from crosstie.terminal.keyboard import Keyboard

INTERRUPT_SECONDS = 1  # for a Ctrl-C to withdraw the question; if it is ignored, we ask again

_NO_FORM: Json = {"action": "cancel"}
_DECLINED: Json = {"action": "decline"}
_STOP_REASONS = {
    "max_tokens": "The answer was cut off at the model's length limit.",
    "max_turn_requests": "The agent stopped at its limit of steps for one turn.",
    "refusal": "The agent refused to go on.",
    "cancelled": "The turn was cancelled.",
}


def has_terminal() -> bool:
    return os.isatty(0) and os.isatty(2)


class TerminalHost:
    """`interrupt` is called for a Ctrl-C at a question, which raises no signal."""

    def __init__(
        self,
        screen: Screen,
        cwd: str,
        policy: str,
        interrupt: Callable[[], object],
        *,
        as_json: bool = False,
    ) -> None:
        self.has_terminal = has_terminal()
        self.commands: list[str] = []
        self.denied_unasked = False
        self._screen = screen
        self._view = View(cwd)
        self._policy = policy
        self._permissions = Permissions(policy, cwd, self._ask if self.has_terminal else None)
        self._interrupt = interrupt
        self._json_emoji = frames.EmojiJoiner() if as_json else None
        self._questions: set[asyncio.Task[Json]] = set()
        self._one_question = asyncio.Lock()
        self._in_turn = False

    @property
    def capabilities(self) -> Json:
        asking: Json = {"elicitation": {"form": {}}} if self.has_terminal else {}
        return {"session": {"notices": {}}, **asking}

    @functools.cached_property
    def keyboard(self) -> Keyboard:
        from crosstie.terminal.keyboard import Keyboard

        return Keyboard(self._screen)

    async def update(self, update: Json) -> None:
        self._permissions.observe(update)
        if commands := as_objects(update.get("availableCommands")):
            self.commands = [f"/{one_line(command.get('name'))}" for command in commands]
        if self._json_emoji is None:
            return await self._screen.show(self._view.update(update))
        if text := updates.chunk_text(update):
            content = {**update["content"], "text": self._json_emoji.feed(text)}
            update = {**update, "content": content}
        elif self.has_terminal:
            self._view.update(update)  # a later question shows what the call's updates said
        return await self._screen.show([json_line(update)])

    async def request(self, method: str, params: Json) -> Any:
        if method == REQUEST_PERMISSION:
            return await self._question(self._permit(params), updates.NO_CHOICE)
        if method != "elicitation/create":
            raise codes.method_not_found(method)
        if not self.has_terminal or params.get("mode", "form") != "form":
            return _DECLINED
        return await self._question(self._fill_form(params), _NO_FORM)

    def begin_turn(self) -> None:
        self._in_turn = True

    def stop_asking(self) -> None:
        """Withdraw the open questions, and allow nothing more until the next turn."""
        self._in_turn = False
        for question in self._questions:
            question.cancel()

    async def end_turn(self) -> None:
        self.stop_asking()
        if self._questions:
            await asyncio.wait(self._questions)
        self._screen.put(self._view.end_turn())

    async def _question(self, asking: Coroutine[Any, Any, Json], withdrawn: Json) -> Json:
        if not self._in_turn:
            asking.close()
            return withdrawn
        question = asyncio.create_task(asking)
        self._questions.add(question)
        question.add_done_callback(self._questions.discard)
        try:
            await asyncio.wait([question])
        finally:
            question.cancel()
        return withdrawn if question.cancelled() else question.result()

    async def _permit(self, params: Json) -> Json:
        response = await self._permissions.answer(params)
        if response != allow(params) and not (self._policy == "ask" and self.has_terminal):
            self.denied_unasked = True
            title = self._view.title(as_object(params.get("toolCall")))
            cause = (
                "no terminal to ask at"
                if self._policy == "ask"
                else f"--permissions {self._policy}"
            )
            await self._screen.show([line(f"Denied: {title} ({cause})", "yellow")])
        return response

    async def _ask(self, params: Json) -> Json:
        options = as_objects(params.get("options"))
        menu = [f"  {n}. {one_line(o.get('name'))}" for n, o in enumerate(options, 1)]
        answers = {"": deny(params), "n": deny(params), "no": deny(params)}
        if any(option.get("kind") == "allow_once" for option in options):
            answers |= {"y": allow(params), "yes": allow(params)}
        for number, option in enumerate(options, 1):
            outcome = {"outcome": "selected", "optionId": option.get("optionId")}
            answers[str(number)] = {"outcome": outcome}
        label = f"Allow? [{'y/' if 'y' in answers else ''}N, or a number] "
        async with self._one_question:
            await self._present(
                [*self._view.question(as_object(params.get("toolCall"))), *map(line, menu)]
            )
            with contextlib.suppress(EOFError):
                while (typed := (await self._read(label)).strip().lower()) not in answers:
                    pass
                return answers[typed]
        return deny(params)

    async def _fill_form(self, params: Json) -> Json:
        fields = forms.fields(params.get("requestedSchema"))
        message = line(cleaned(str(params.get("message") or "The agent has a question.")), "yellow")
        async with self._one_question:
            await self._present([message, line("(Ctrl-D declines.)", "dim")])
            try:
                if not fields:
                    agreed = (await self._read("Accept? [y/N] ")).strip().lower() in ("y", "yes")
                    return {"action": "accept", "content": {}} if agreed else _DECLINED
                values = {field.name: await self._fill(field) for field in fields}
            except EOFError:
                return _DECLINED
        return {"action": "accept", "content": {k: v for k, v in values.items() if v is not None}}

    async def _fill(self, field: forms.Field) -> Any:
        await self._screen.show(map(line, field.help()))
        while True:
            try:
                return field.parse(await self._read(f"{field.label}: "))
            except ValueError as error:
                await self._screen.show([line(str(error), "red")])

    async def _present(self, question: list[Piece]) -> None:
        self.keyboard.discard_typed()
        await self._screen.show(question)

    async def _read(self, label: str) -> str:
        while (typed := await self.keyboard.read_answer(label)) is None:
            self._interrupt()
            await asyncio.sleep(INTERRUPT_SECONDS)
        return typed


def json_line(message: Json) -> Piece:
    return Piece("answer", f"{frames.encode(message).decode()}\n")


def shortfall(response: object) -> str | None:
    """Why a turn's answer is not whole, if it is not."""
    reason = as_object(response).get("stopReason")
    if reason == "end_turn":
        return None
    return _STOP_REASONS.get(str(reason), f"The turn ended with the stop reason {reason!r}.")
