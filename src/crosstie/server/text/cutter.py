"""Cuts streamed text at the first of some strings, wherever the chunks happen to break."""

from collections.abc import Iterable


class Cutter:
    """The string that is complete first wins, and of two that end together, the longer."""

    def __init__(self, needles: Iterable[str]) -> None:
        self._needles = [needle for needle in needles if needle]
        self._held = ""
        self._rest: list[str] = []
        self.found: str | None = None

    @property
    def rest(self) -> str:
        """All that came after the string that was found."""
        return "".join(self._rest)

    def feed(self, chunk: str) -> str:
        """Return the text that is now known to lie before the cut."""
        if not self._needles:
            return chunk
        if self.found is not None:
            self._rest.append(chunk)
            return ""
        text = self._held + chunk
        hits = [(at + len(n), at) for n in self._needles if (at := text.find(n)) >= 0]
        if hits:
            end, start = min(hits)
            self.found, self._held, self._rest = text[start:end], "", [text[end:]]
            return text[:start]
        safe = min(_possible_start(text, needle) for needle in self._needles)
        self._held = text[safe:]
        return text[:safe]

    def flush(self) -> str:
        """At the end of the stream, return what only looked like the start of a string."""
        held, self._held = self._held, ""
        return held


def _possible_start(text: str, needle: str) -> int:
    at = max(len(text) - len(needle), -1)
    while (at := text.find(needle[0], at + 1)) >= 0:
        if needle.startswith(text[at:]):
            return at
    return len(text)
