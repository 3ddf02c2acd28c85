"""Keeps an agent's text from steering the terminal. No I/O."""

import re

from crosstie.acp.frames import EmojiJoiner
from crosstie.terminal.text import printable

MAX_SEQUENCE_CHARS = 512  # a longer escape sequence is spelled out, so that it can hide no text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # far quicker to look for than a token
_BODY = f"{{0,{MAX_SEQUENCE_CHARS}}}"
_CSI = rf"(?:\x1b\[|\x9b)[ -?]{_BODY}"
_STRING = rf"\x1b[\]PX^_][^\x00-\x1f]{_BODY}"
_TOKEN = re.compile(
    rf"(?P<sequence>{_CSI}[@-~]|{_STRING}(?:\x07|\x1b\\)|\x1b[()][0-~]|\x1b[78=>c])"
    rf"|(?P<unfinished>(?:{_CSI}|{_STRING}\x1b?|\x1b[()]?|\r)\Z)"
    r"|\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
)


class Cleaner:
    """For streamed prose and output: drops escape sequences, however the stream is cut."""

    def __init__(self) -> None:
        self._emoji = EmojiJoiner()
        self._held = ""

    def feed(self, chunk: str) -> str:
        text, self._held = self._held + (chunk and self._emoji.feed(chunk)), ""
        return _TOKEN.sub(self._replace, text) if _CONTROL.search(text) else text

    def end(self) -> str:
        held, self._held, self._emoji = self._held, "", EmojiJoiner()
        return "\n" if held == "\r" else printable(held)

    def _replace(self, token: re.Match[str]) -> str:
        if token.lastgroup == "unfinished":
            self._held = token[0]
        if token.lastgroup:
            return ""
        return "\n" if token[0] == "\r" else printable(token[0])


def cleaned(text: str) -> str:
    cleaner = Cleaner()
    return cleaner.feed(text) + cleaner.end()
