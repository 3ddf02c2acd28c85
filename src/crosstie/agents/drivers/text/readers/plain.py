"""Readers for programs whose output is the answer, with little around it."""

import re

from crosstie.acp import updates
from crosstie.agents.drivers.text.readers.base import LineReader, Reader, may_start

MAX_READY_CHARS = 80  # this much of the last line waits, in case it is the ready sign


class PlainReader(Reader):
    """All is answer, but for a ready sign at the very end."""

    def __init__(self, ready_pattern: str | None = None) -> None:
        super().__init__()
        self._pattern = re.compile(ready_pattern, re.M) if ready_pattern else None
        self.has_ready_sign = bool(ready_pattern)
        self._before = "\n\n"  # lets `^` and a leading `\n` in the pattern see what came before
        self._held = ""
        self._sign: int | None = None

    @property
    def ready(self) -> bool:
        return self._sign is not None

    def _take(self, text: str) -> None:
        if not self._pattern:
            self._say(text)
            return
        text = self._before + self._held + text
        end = len(text.rstrip())
        line = text.rfind("\n", 0, end) + 1
        signs = self._pattern.finditer(text, max(1, line - 1, end - MAX_READY_CHARS))
        sign = next((s for s in signs if s.end() >= end > 2 and s[0]), None)
        keep = max(2, len(text) - 2 * MAX_READY_CHARS, end - MAX_READY_CHARS, line)
        if not sign:
            keep = max(keep, text.rfind("\n") + 1)
        self._say(text[2:keep])
        self._before, self._held = text[keep - 2 : keep], text[keep:]
        self._sign = max(0, sign.start() - keep) if sign else None

    def _end(self) -> None:
        self._say(self._held[: self._sign])
        self._held = ""


class QReader(LineReader):
    """Amazon Q puts `> ` before its answer."""

    def _holds(self, start: str) -> bool:
        return not self.answered and may_start(start, "> ")

    def _whole_line(self, line: str) -> None:
        self._say(line.removeprefix("> "))


class ForgeReader(LineReader):
    """Forge reports each step on a line such as `● [12:00:00] Read README.md`."""

    _STEP = re.compile(r"[●⏺] \[\d\d:\d\d:\d\d[.\d]*\] (.*)", re.S)

    def _holds(self, start: str) -> bool:
        return may_start(start, "● [", "⏺ [")

    def _whole_line(self, line: str) -> None:
        if not (step := self._STEP.match(line)):
            self._say(line)
        elif step[1].startswith("ERROR"):
            self.error = step[1].removeprefix("ERROR").strip(": \n") or "ERROR"
        elif not step[1].startswith(("Initialize", "Continue", "Finished")):
            self._post(updates.notice("info", step[1].strip()))
