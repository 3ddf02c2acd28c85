"""One agent's try at one request."""

from collections.abc import Sequence
from typing import Protocol

from crosstie.acp import Json
from crosstie.acp.updates import MESSAGE, THOUGHT, text_block
from crosstie.errors import (
    ConnectionLostError,
    NotFoundError,
    NotLoggedInError,
    SessionNotAliveError,
    UnsupportedError,
)
from crosstie.server.model import Ending, Message, Request
from crosstie.server.sessions.conversation import Conversation
from crosstie.server.sessions.fingerprints import Fingerprints, Said
from crosstie.server.sessions.loops import LoopGuard
from crosstie.server.sessions.pool import Pool
from crosstie.server.text import transcript
from crosstie.server.text.answer import Answer
from crosstie.server.text.schemas import FaultyAnswerError


class Output(Protocol):
    """The reply to the client."""

    agent: str
    """Who is being asked."""
    is_committed: bool
    """There was output or a side effect, so the request must not run a second time."""

    def write(self, kind: str, text: str) -> None:
        """Take text or thought, without waiting. An error ends the request."""


class Attempt:
    def __init__(
        self,
        name: str,
        request: Request,
        prints: Fingerprints,
        pool: Pool,
        loops: LoopGuard,
        output: Output,
    ) -> None:
        self.has_opened = False
        self._name = name
        self._request = request
        self._prints = prints
        self._pool = pool
        self._loops = loops
        self._output = output
        self._answer = Answer(request, tools_by_prompt=False)
        self._said = Said()
        self._needs_gap = False

    async def run(self) -> Ending:
        async with self._pool.slot():
            conversation = self._continued() or await self._opened()
            was_kept = conversation.session is not None
            try:
                return await self._converse(conversation)
            except (ConnectionLostError, NotFoundError):
                if self._output.is_committed or not was_kept:
                    raise
            # A kept session is only a cache, and its process may have gone meanwhile.
            return await self._converse(await self._opened())

    @property
    def has_enough(self) -> bool:
        return self._answer.stop_sequence is not None

    def hear(self, kind: str, text: str) -> None:
        if kind == THOUGHT:
            self._write(kind, "" if self.has_enough else text)
            return
        if self._needs_gap and not text[0].isspace():
            text = f"\n\n{text}"
        self._needs_gap = False
        self._write(kind, self._answer.feed(text))

    def tool_used(self) -> None:
        self._output.is_committed = True
        self._needs_gap = self._said.ends_in_word

    def _continued(self) -> Conversation | None:
        conversation = self._pool.take(self._name, self._prints)
        if conversation and conversation.awaited:
            news = self._request.messages[self._prints.replies[conversation.fingerprint] :]
            answered = sorted(message.call_id if message.role == "tool" else "" for message in news)
            if answered != sorted(conversation.awaited):  # a turn can take results, and only those
                self._pool.discard(conversation)
                return None
        return conversation

    async def _opened(self) -> Conversation:
        await self._pool.room_to_open()
        return self._pool.open(self._name, self._request, self._prints)

    async def _converse(self, conversation: Conversation) -> Ending:
        was_new = conversation.is_new
        try:
            await conversation.opened()
            self.has_opened = True
            ending = await self._checked_reply(conversation)
        except BaseException as error:
            # A process reads its login when it starts.
            conversation.worker.retired |= isinstance(error, NotLoggedInError)
            self._pool.discard(conversation)
            raise
        if ending.finish == "stop_sequence":  # the session remembers more than the client got
            self._pool.discard(conversation)
        else:
            self._pool.keep(conversation, self._prints.after(self._said, ending.calls))
        if was_new:
            self._pool.order_spare(conversation, self._request, self._prints)
        return ending

    async def _checked_reply(self, conversation: Conversation) -> Ending:
        request = self._request
        seen = 0 if conversation.is_new else self._prints.replies[conversation.fingerprint]
        news, demands = request.messages[seen:], transcript.demands(request)
        has_images = any(block["type"] == "image" for each in news for block in each.blocks)
        if has_images and not conversation.worker.capabilities.images:
            raise UnsupportedError(f"{self._name} cannot take images.")
        if request.effort and conversation.is_new:
            await conversation.set_effort(request.effort)
        system = conversation.system if conversation.is_new else ""
        prompt = transcript.render(request.messages, seen, system=system, note=demands)
        first = await self._follow(conversation, prompt, news, demands)
        try:
            return self._finished(first)
        except FaultyAnswerError as fault:
            correction = text_block(f"{fault}. Write your reply again. {demands}".strip())
        second = await self._follow(conversation, [correction])
        try:
            return self._finished(Ending(second.finish, second.calls, first.usage + second.usage))
        except FaultyAnswerError as fault:
            raise FaultyAnswerError(f"{self._name} failed twice. {fault}.") from None

    async def _follow(
        self,
        conversation: Conversation,
        prompt: Sequence[Json],
        results: Sequence[Message] = (),
        demands: str = "",
    ) -> Ending:
        """Run a turn with `prompt`, or resume the parked one with `results`."""
        by_prompt, has_spoken = conversation.tools_by_prompt, bool(self._said.digest)
        self._answer = Answer(self._request, tools_by_prompt=by_prompt, repeats=has_spoken)
        choice = self._request.tool_choice
        with self._loops.watching(conversation, prompt):
            try:
                if conversation.awaited:
                    return await conversation.resume(results, demands, choice, self)
                return await conversation.prompt(prompt, choice, self)
            except ConnectionLostError as error:
                # An agent that may write can have done so without a word before it was lost.
                was_sent = not isinstance(error, SessionNotAliveError)
                self._output.is_committed |= was_sent and self._pool.may_write
                raise

    def _finished(self, ending: Ending) -> Ending:
        whole = ending.finish in ("end", "tool_calls") and not self.has_enough
        rest, calls = self._answer.finish(ending.calls, whole=whole)
        self._write(MESSAGE, rest)
        if self.has_enough:
            return Ending("stop_sequence", (), ending.usage, self._answer.stop_sequence)
        return Ending("tool_calls" if calls else ending.finish, calls, ending.usage)

    def _write(self, kind: str, text: str) -> None:
        if text:
            self._output.is_committed = True
            self._output.write(kind, text)
            if kind == MESSAGE:
                self._said.add(text)
