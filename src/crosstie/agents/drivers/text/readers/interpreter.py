"""Open Interpreter 0.4 with `--plain`: a `> ` when it is ready, and a question before code."""

import os
import re

from crosstie.acp import Json
from crosstie.agents.drivers.text.readers.base import MAX_HELD_CHARS, Question, Reader, may_start

_READY = "\n> "
_QUESTION = "\nWould you like to run this code? (y/n)\n\n"
_FENCE = "\n```"
_ECHO = "{'type': 'code', "  # after a yes, it prints its own record of the code
_PADDING = " " * 1000 + "\n"  # and after the answer, the code again in a box as wide as COLUMNS


class InterpreterReader(Reader):
    has_ready_sign = True

    def __init__(self) -> None:
        super().__init__()
        self._held = "\n"
        self._code: list[str] = []  # what it printed since its last question
        self._code_chars = 0
        self._call_id = os.urandom(6).hex()
        self._line = ""  # its start waits while it may be the echo or part of the box
        self._streaming = False
        self._ran_code = self._in_box = False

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
        self._ran_code |= allowed
        return []

    def _take(self, text: str) -> None:
        text = self._held + text
        starts = range(max(0, len(text) - len(_QUESTION)), len(text) + 1)
        keep = next(
            i for i in starts if _READY.startswith(text[i:]) or _QUESTION.startswith(text[i:])
        )
        text, self._held = text[:keep], text[keep:]
        for piece in re.findall(r"[^\n]*\n|[^\n]+", text):
            self._show(piece)
        self._code_chars += len(text)
        if self._code_chars <= MAX_HELD_CHARS:
            self._code.append(text)

    def _show(self, piece: str) -> None:
        line, self._line = self._line + piece, ""
        complete = line.endswith("\n")
        doubtful = self._in_box or line.isspace() or may_start(line, _ECHO)
        if self._streaming or not (self._ran_code and doubtful) or len(line) > MAX_HELD_CHARS:
            self._streaming = not complete
            self._say(line)
        elif not complete:
            self._line = line
        else:
            self._in_box = line.endswith(_PADDING)
            if not (self._in_box or line.startswith(_ECHO)):
                self._say(line)

    def _end(self) -> None:
        self._show("\n" if self.ready else f"{self._held}\n")
        self._held = ""
