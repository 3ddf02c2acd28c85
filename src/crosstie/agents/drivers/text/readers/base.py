"""What all readers do: decode, drop terminal codes, and trim the answer's ends."""

import codecs
import re
from abc import ABC, abstractmethod
from typing import NamedTuple

from crosstie.acp import Json, updates

MAX_HELD_CHARS = 256 * 1024  # past this, text that might have been a footer is passed on
TAIL_CHARS = 2000

_CODE = (
    r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|\([0-B]|[=>78])"
)
_UNFINISHED = r"(?:\x1b(?:\[[0-?]{0,64}[ -/]{0,4}|\][^\x07\x1b\n]{0,2048}\x1b?|\()?|\r)\Z"
_DROPPED = re.compile(rf"({_UNFINISHED})|{_CODE}|\r(?=\n)|[\x07\ufeff]")


class Question(NamedTuple):
    """The program waits for a yes or a no. With no tool call to show, the reply is no."""

    tool_call: Json | None = None


class Reader(ABC):
    """Takes one turn's output in pieces of any size, and returns ACP updates."""

    has_ready_sign = False
    """The program shows when it is ready for the next prompt."""

    def __init__(self) -> None:
        self.answered = False
        self.error: str | None = None
        """Once set, the turn has failed, though the program may go on."""
        self.needs_key = False
        self.response: Json = {"stopReason": "end_turn"}
        self.conversation: str | None = None
        self.tail = ""
        """The end of all that it printed."""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._spaces = {updates.MESSAGE: "", updates.THOUGHT: ""}
        self._begun: set[str] = set()
        self._updates: list[Json] = []

    @property
    def ready(self) -> bool:
        """The output so far ends as it does when the program waits for the next prompt."""
        return False

    @property
    def question(self) -> Question | None:
        """The output so far ends as it does when the program asks."""
        return None

    def feed(self, data: bytes) -> list[Json]:
        text = self._unfinished + self._decoder.decode(data)
        self._unfinished = ""
        if text := _DROPPED.sub(self._drop, text):
            self.tail = (self.tail + text[-TAIL_CHARS:])[-TAIL_CHARS:]
            self._take(text)
        return self._taken()

    def replied(self, allowed: bool) -> list[Json]:
        """`question` was a real one, and has had its reply."""
        return []

    def finish(self) -> list[Json]:
        if rest := self._decoder.decode(b"", final=True):
            self._take(rest)
        self._end()
        return self._taken()

    @abstractmethod
    def _take(self, text: str) -> None: ...

    @abstractmethod
    def _end(self) -> None: ...

    def _say(self, text: str, kind: str = updates.MESSAGE) -> None:
        """Blank lines at the start are dropped, and white space waits for what follows it."""
        body = text.rstrip()
        if not body:
            self._spaces[kind] = (self._spaces[kind] + text)[-TAIL_CHARS:]
            return
        lead, self._spaces[kind] = self._spaces[kind], text[len(body) :]
        body = lead + body
        if kind not in self._begun:
            self._begun.add(kind)
            body = body[body.rfind("\n", 0, len(body) - len(body.lstrip())) + 1 :]
        self.answered |= kind == updates.MESSAGE
        if self._updates and self._updates[-1]["sessionUpdate"] == kind:
            self._updates[-1]["pieces"].append(body)
        else:
            self._updates.append({"sessionUpdate": kind, "pieces": [body]})

    def _break(self, kind: str = updates.MESSAGE) -> None:
        """What is said next starts a new paragraph."""
        self._spaces[kind] = "\n\n"

    def _post(self, update: Json) -> None:
        self._updates.append(update)

    def _taken(self) -> list[Json]:
        taken, self._updates = self._updates, []
        return [
            updates.chunk(u["sessionUpdate"], "".join(u["pieces"])) if "pieces" in u else u
            for u in taken
        ]

    def _drop(self, match: re.Match[str]) -> str:
        self._unfinished = match[1] or ""
        return ""


class LineReader(Reader):
    """For output in which some lines are the program's own, and the others stream."""

    def __init__(self) -> None:
        super().__init__()
        self._line = ""
        self._streaming = False

    @abstractmethod
    def _holds(self, start: str) -> bool:
        """Whether a line that starts so has to be seen whole."""

    @abstractmethod
    def _whole_line(self, line: str) -> None:
        """Take a line that was held, with its line break."""

    def _stream(self, text: str) -> None:
        self._say(text)

    def _take(self, text: str) -> None:
        for piece in re.findall(r"[^\n]*\n|[^\n]+", text):
            complete = piece.endswith("\n")
            line, self._line = self._line + piece, ""
            if self._streaming or len(line) > MAX_HELD_CHARS or not self._holds(line):
                self._streaming = not complete
                self._stream(line)
            elif complete:
                self._whole_line(line)
            else:
                self._line = line

    def _end(self) -> None:
        line, self._line = self._line, ""
        if line:
            self._whole_line(line)


def may_start(start: str, *prefixes: str) -> bool:
    """Whether a line that begins with `start` has, or may yet get, one of the prefixes."""
    return any(start.startswith(prefix) or prefix.startswith(start) for prefix in prefixes)
