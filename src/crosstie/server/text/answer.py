"""Shapes one try at an answer as the request asks: stop sequences, JSON, and tools by prompt."""

from collections.abc import Sequence

from crosstie.server.model import Request, ToolCall
from crosstie.server.text import prompt_tools
from crosstie.server.text.cutter import Cutter
from crosstie.server.text.schemas import FaultyAnswerError, json_answer


class Answer:
    """`repeats` is for a second try, where the client already has the words of the first."""

    def __init__(self, request: Request, *, tools_by_prompt: bool, repeats: bool = False) -> None:
        self._request = request
        self._calls = Cutter([prompt_tools.OPEN] if tools_by_prompt else [])
        self._stops = Cutter(request.stop)
        # A client that asked for JSON parses whatever text comes, also beside calls.
        self._calls_go_alone = repeats or request.json_schema is not None
        # Text that may yet be dropped or replaced cannot be sent as it comes.
        self._withholds = self._calls_go_alone or request.tool_choice.required
        self._withheld: list[str] = []

    @property
    def stop_sequence(self) -> str | None:
        return self._stops.found

    def feed(self, chunk: str) -> str:
        """Return the text that can go to the client now."""
        text = self._stops.feed(self._calls.feed(chunk))
        if self._withholds:
            self._withheld.append(text)
            return ""
        return text

    def finish(self, calls: Sequence[ToolCall], *, whole: bool) -> tuple[str, Sequence[ToolCall]]:
        """Return the remaining text and the calls. Raises FaultyAnswerError if `whole` and wrong.

        What a model writes after its calls is dropped: it can only be a guess at their results.
        """
        tail = self._calls.flush()
        if self._calls.found and not self.stop_sequence:
            written = self._calls.found + self._calls.rest
            calls = prompt_tools.parse_calls(written, self._request) if whole else ()
            tail = "" if calls else written
        text = "".join(self._withheld) + self._stops.feed(tail) + self._stops.flush()
        if calls and self._calls_go_alone:
            return "", calls
        if calls or not whole:
            return text, calls
        if self._request.tool_choice.required:
            raise FaultyAnswerError("The answer holds no tool call, though one is required")
        if self._request.json_schema is not None:
            text = json_answer(text, self._request.json_schema)
        return text, ()
