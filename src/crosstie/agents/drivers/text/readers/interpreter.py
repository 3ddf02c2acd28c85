"""Open Interpreter 0.4 with `--plain`: a `> ` when it is ready, and a question before code."""

import os

from crosstie.acp import Json
from crosstie.agents.drivers.text.readers.base import MAX_HELD_CHARS, Question, Reader

_READY = "\n> "
_QUESTION = "\nWould you like to run this code? (y/n)\n\n"
_FENCE = "\n```"


class InterpreterReader(Reader):
    has_ready_sign = True

    def __init__(self) -> None:
        super().__init__()
        self._held = "\n"
        self._code: list[str] = []  # what it printed since its last question
        self._code_chars = 0
        self._call_id = os.urandom(6).hex()

    @property
    def ready(self) -> bool:
        return self._held == _READY

    @property
    def question(self) -> Question | None:
        if self._held != _QUESTION:
            return None
        if self._code_chars > MAX_HELD_CHARS:
            return Question()  # nobody should approve code that they are not shown
        # From the first fence on: the code itself may hold something like a fence.
        code = "".join(self._code).partition(_FENCE)[2]
        language, _, code = code.removesuffix(_FENCE).partition("\n")
        return Question(
            {
                "toolCallId": self._call_id,
                "title": f"Run {language[:40]} code",
                "name": "execute",
                "kind": "execute",
                "rawInput": {"language": language, "command": code},
            }
        )

    def replied(self, allowed: bool) -> list[Json]:
        self._held, self._code, self._code_chars = "\n", [], 0
        self._call_id = os.urandom(6).hex()
        return []

    def _take(self, text: str) -> None:
        text = self._held + text
        starts = range(max(0, len(text) - len(_QUESTION)), len(text) + 1)
        keep = next(
            i for i in starts if _READY.startswith(text[i:]) or _QUESTION.startswith(text[i:])
        )
        text, self._held = text[:keep], text[keep:]
        self._say(text)
        self._code_chars += len(text)
        if self._code_chars <= MAX_HELD_CHARS:
            self._code.append(text)

    def _end(self) -> None:
        if not self.ready:
            self._say(self._held)
        self._held = ""
