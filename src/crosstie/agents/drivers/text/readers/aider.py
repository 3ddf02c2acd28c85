"""Aider, whose banner, questions, answer, errors and footer all share stdout.

It exits with 0 whatever happened. The footer `Tokens: ...` is the one sign that the model answered.
"""

import os
import re

from crosstie.acp import Json, updates
from crosstie.agents.drivers.text.readers.base import (
    MAX_HELD_CHARS,
    LineReader,
    Question,
    may_start,
)

MAX_RETRIES = 3  # of a failing model request; aider itself would go on for over a minute

_QUESTION = re.compile(r"(.*?) \(Y\)es/\(N\)o.* \[(?:Yes|No)\]: ")
_FOOTER = re.compile(r"Tokens: ([\d.]+k?) sent, .*?([\d.]+k?) received\.")
_RULES = ("--------------\n", "------------\n")
_HEADINGS = {"► **THINKING**\n": updates.THOUGHT, "► **ANSWER**\n": updates.MESSAGE}
_TROUBLE = ("litellm.", "Traceback (most recent call last):", "Empty response received from LLM")
_NO_KEY = "No LLM model was specified and no API keys were provided."
_ADD_FILE = "Add file to the chat?"
_EDITS = ("Create new file?", "Allow edits to file that has not been added to the chat?")


class AiderReader(LineReader):
    def __init__(self) -> None:
        super().__init__()
        self._phase = "start"  # then banner, opening, answer, doubt or footer
        self._kind = updates.MESSAGE
        self._held: list[str] = []
        self._held_chars = 0
        self._edits_files = True
        self._footer_seen = False
        self._retries = 0
        self._call_id = os.urandom(6).hex()

    @property
    def question(self) -> Question | None:
        if not (asked := _QUESTION.fullmatch(self._line[-500:])):
            return None
        path = self._held[-1].strip() if self._held else ""
        if asked[1] == _ADD_FILE and not self._edits_files:
            name, title = "read", f"read: {path}"
        elif asked[1] == _ADD_FILE:  # it edits a file in the chat without asking again
            name, title = "edit", f"Let Aider read and edit {path}"
        elif asked[1] in _EDITS:
            name, title = "edit", f"Let Aider write {path}"
        else:
            return Question()
        call = {"toolCallId": self._call_id, "title": title, "name": name, "kind": name}
        return Question({**call, "rawInput": {"path": path}})

    def replied(self, allowed: bool) -> list[Json]:
        self._line, self._call_id = "", os.urandom(6).hex()
        if self._held[-2:-1] == ["\n"] or self._phase == "opening":
            del self._held[-2:]  # the question's subject
        if self._phase == "footer":
            self._release_as_notice()
        return self._taken()

    def _holds(self, start: str) -> bool:
        if self._phase == "opening":
            # A question opens with an empty line and a file's name.
            return bool(self._held) or may_start(start, "\n", "Model ", *self._own_prefixes())
        return (
            self._phase != "answer" or bool(self._held) or may_start(start, *self._own_prefixes())
        )

    def _own_prefixes(self) -> tuple[str, ...]:
        return ("Tokens: ", "Model ", "Retrying in ", *_RULES, *_TROUBLE)

    def _stream(self, text: str) -> None:
        self._phase = "answer"
        self._release()
        self._say(text, self._kind)

    def _whole_line(self, line: str) -> None:
        if self._phase in ("start", "banner"):
            self._banner_line(line)
        elif footer := _FOOTER.match(line):
            self._release()
            self._count(*footer.groups())
            self._break()
            self._phase, self._kind, self._footer_seen = "footer", updates.MESSAGE, True
        elif re.fullmatch(r"Model \S+ has hit a token limit!\n", line):
            self.response = {"stopReason": "max_tokens"}
            self._release()
            self._phase, self._footer_seen = "footer", True
        elif re.fullmatch(r"Retrying in [\d.]+ seconds\.\.\.\n", line):
            self._retry()
        elif line in _HEADINGS and self._held[-1:] and self._held[-1] in _RULES:
            self._held.pop()
            self._release()
            self._kind = _HEADINGS[line]
            self._phase = "answer" if self._phase == "opening" else self._phase
        elif line.startswith(_TROUBLE) and self._phase != "footer":
            self._phase = "doubt"  # an error, unless a footer shows that the model wrote it
            self._hold(line)
        elif self._phase in ("doubt", "footer") or self._opens_question(line):
            self._hold(line)
        elif line in _RULES:
            self._stream("")
            self._hold(line)
        else:
            self._stream(line)

    def _opens_question(self, line: str) -> bool:
        return self._phase == "opening" and (
            self._held == ["\n"] or (line, self._held) == ("\n", [])
        )

    def _banner_line(self, line: str) -> None:
        if line.startswith(_NO_KEY):
            self.error, self.needs_key = _NO_KEY, True
        elif line.startswith("Aider v"):
            self._phase = "banner"
        elif self._phase == "banner" and " with ask edit format" in line:
            self._edits_files = False
        elif self._phase == "banner" and line == "\n":
            self._phase = "opening"

    def _retry(self) -> None:
        reason = "".join(self._held).strip() or self.tail
        self._held, self._held_chars = [], 0
        self._retries += 1
        # A retry would say again what has been said.
        if self.answered or self._retries > MAX_RETRIES or "RateLimitError" in reason:
            self.error = reason
        elif self._phase == "doubt":
            self._phase = "answer"

    def _hold(self, line: str) -> None:
        self._held.append(line)
        self._held_chars += len(line)
        if self._held_chars > MAX_HELD_CHARS:
            self._stream("")

    def _release(self) -> None:
        self._say("".join(self._held), self._kind)
        self._held, self._held_chars = [], 0

    def _release_as_notice(self) -> None:
        lines = [line for line in self._held if line.strip() and not line.startswith("Cost: ")]
        self._held, self._held_chars = [], 0
        if lines and self.response["stopReason"] == "end_turn":
            self._post(updates.notice("info", lines[0].strip(), "".join(lines[1:]).strip()))

    def _count(self, sent: str, received: str) -> None:
        usage = self.response.setdefault("usage", {"inputTokens": 0, "outputTokens": 0})
        usage["inputTokens"] += _tokens(sent)
        usage["outputTokens"] += _tokens(received)
        usage["totalTokens"] = usage["inputTokens"] + usage["outputTokens"]

    def _end(self) -> None:
        super()._end()
        trouble = [i for i, line in enumerate(self._held) if line.startswith(_TROUBLE)]
        if trouble or not self._footer_seen:
            reason = "".join(self._held[trouble[0] :]) if trouble else self.tail
            self.error = self.error or reason.strip() or None
        else:
            self._release_as_notice()


def _tokens(text: str) -> int:
    """Aider rounds: `2.4k`."""
    try:
        return round(float(text[:12].removesuffix("k")) * (1000 if text.endswith("k") else 1))
    except ValueError:
        return 0
