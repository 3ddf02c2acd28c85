"""Turns text that a Gateway resends, revises and respaces into pieces that are each sent once."""

import re
from collections.abc import Sequence

BREAK = "\n\n"
SILENCE = "NO_REPLY"  # what an OpenClaw agent says to say nothing

_WORD = re.compile(r"\S+")


def squeezed(text: str) -> str:
    return "".join(text.split())


def end_of(start: str, text: str) -> int | None:
    """Where `start` ends in `text`, if `text` begins with it, spacing aside."""
    if text.startswith(start):
        return len(start)
    wanted, matched = squeezed(start), 0
    if not wanted:
        return 0
    for word in _WORD.finditer(text):
        piece = word[0][: len(wanted) - matched]
        if not wanted.startswith(piece, matched):
            break
        matched += len(piece)
        if matched == len(wanted):
            return word.start() + len(piece)
    return None


def begins(start: str, text: str) -> bool:
    return end_of(start, text) is not None


def may_be_silence(text: str) -> bool:
    return len(text) <= 4 * len(SILENCE) and SILENCE.startswith(text.strip())


def is_silence(text: str) -> bool:
    return may_be_silence(text) and text.strip() == SILENCE


class Shown:
    """What the user has seen of one model call's text. ACP cannot take any of it back."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        """A new part starts whenever the text was replaced."""

    def offer(self, text: str) -> str:
        """Take the whole text so far, and return what is to be sent of it."""
        if text and "\ud800" <= text[-1] <= "\udbff":
            text = text[:-1]  # half an emoji; the next version has it whole
        last = self.parts[-1] if self.parts else None
        if last is not None and (end := end_of(last, text)) is not None:
            if end < len(text):
                self.parts[-1] = text
            return text[end:]
        if not text.strip() or any(begins(text, part) for part in self.parts):
            return ""
        self.parts.append(text)
        return text if last is None else BREAK + text

    def settle(self, texts: Sequence[str]) -> str:
        """Take the finished pieces of the text, which may be cut up otherwise than it was shown."""
        whole = BREAK.join(texts)
        end = end_of(BREAK.join(self.parts), whole)
        if end is None:
            return "".join(self.offer(text) for text in texts if not self.covers(text))
        if not whole[end:].strip():
            return ""
        self.parts = [whole]
        return whole[end:]

    def covers(self, text: str) -> bool:
        return squeezed(text) in squeezed("".join(self.parts))
