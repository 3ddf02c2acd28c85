"""What a person sees of a session's updates. No I/O, and no control character in the result."""

import itertools
import json
import os
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from crosstie.acp import Json, updates
from crosstie.acp.values import as_objects
from crosstie.terminal import diffs
from crosstie.terminal.escapes import Cleaner, cleaned
from crosstie.terminal.text import one_line, printable

MAX_TITLE_CHARS = 200
MAX_OUTPUT_LINES = 6
MAX_OUTPUT_CHARS = 4096
MAX_DIFF_LINES = 60
MAX_LINES_IN_QUESTION = 5000
MAX_OPEN_CARDS = 256

Style = Literal["plain", "bold", "dim", "red", "green", "yellow", "cyan"]

_CARD_FIELDS = ("title", "name", "status", "content", "rawInput", "locations")
_DIFF_STYLES: dict[str, Style] = {"+": "green", "-": "red", "@": "cyan"}
_STEP_MARKS = {"completed": "x", "in_progress": ">"}
_NOTICE_STYLES: dict[str, Style] = {"warning": "yellow", "error": "red"}


class Piece(NamedTuple):
    """The answer goes to stdout. A thought streams to stderr, where a line stands by itself."""

    kind: Literal["answer", "thought", "line"]
    text: str
    style: Style = "plain"


def line(text: str, style: Style = "plain") -> Piece:
    return Piece("line", text, style)


class View:
    def __init__(self, cwd: str) -> None:
        self._cwd = cwd
        self._answer, self._thought = Cleaner(), Cleaner()
        self._answer_is_mid_line = False
        self._added_line_end = False  # it stands for the agent's own, should that come next
        self._cards: dict[str, Json] = {}
        self._diff_was_shown: set[str] = set()
        self._steps: list[tuple[str, str]] = []

    def update(self, update: Json) -> list[Piece]:
        match update.get("sessionUpdate"):
            case updates.MESSAGE:
                return self._say(self._answer.feed(_block_text(update.get("content"))))
            case updates.THOUGHT:
                return [
                    Piece("thought", self._thought.feed(_block_text(update.get("content"))), "dim")
                ]
            case "tool_call":
                # Else the sentences before and after a call would run together in stdout.
                return self._end_text() + self._card(update)
            case "tool_call_update":
                return self._card(update)
            case "plan":
                return self._plan(as_objects(update.get("entries")))
            case "notice":
                return _notice(update)
        return []

    def question(self, call: Json) -> list[Piece]:
        """All that the user needs to judge a call: its title, input, files and diff."""
        call_id = str(call.get("toolCallId"))
        card = self._cards.get(call_id, {}) | _card_fields(call)
        details = list(self._diffs(card))
        if details and call_id in self._cards:
            self._diff_was_shown.add(call_id)
        raw = card.get("rawInput")
        if not details or (isinstance(raw, dict) and {"command", "cmd"} & set(raw)):
            details[:0] = _indented(_input(raw) or _paths(card), "plain")
        details += _indented(printable(_output(card)), "dim")
        heading = line(f"Permission needed: {one_line(_title(card))}", "yellow")
        return [*self._end_text(), heading, *_clipped(details, MAX_LINES_IN_QUESTION)]

    def title(self, call: Json) -> str:
        return _short_title(self._cards.get(str(call.get("toolCallId")), {}) | _card_fields(call))

    def end_turn(self) -> list[Piece]:
        self._cards.clear()
        self._diff_was_shown.clear()
        pieces, self._added_line_end = self._end_text(), False
        return pieces

    def _say(self, text: str) -> list[Piece]:
        if text:
            self._answer_is_mid_line = not text.endswith("\n")
            text, self._added_line_end = text.removeprefix("\n" * self._added_line_end), False
        return [Piece("answer", text)] if text else []

    def _end_text(self) -> list[Piece]:
        pieces = [Piece("thought", self._thought.end(), "dim"), *self._say(self._answer.end())]
        if self._answer_is_mid_line:
            pieces += self._say("\n")
            self._added_line_end = True
        return pieces

    def _card(self, update: Json) -> list[Piece]:
        call_id = str(update.get("toolCallId"))
        known = self._cards.pop(call_id, None)
        card = (known or {}) | _card_fields(update)
        if card.get("status") in ("completed", "failed"):
            return self._ending(call_id, card) if "title" in card or known is not None else []
        if known is None and "title" not in card:
            return []  # news of a call that has ended
        self._cards[call_id] = card
        if len(self._cards) > MAX_OPEN_CARDS:
            oldest = next(iter(self._cards))
            del self._cards[oldest]
            self._diff_was_shown.discard(oldest)
        is_news = known is None or _title(known) != _title(card)
        return [line(f"• {_short_title(card)}", "cyan")] if is_news else []

    def _ending(self, call_id: str, card: Json) -> list[Piece]:
        if card["status"] == "failed":
            pieces = [line(f"✗ {_short_title(card)} (failed)", "red")]
        else:
            pieces = [line(f"✓ {_short_title(card)}", "green")]
            if call_id not in self._diff_was_shown:
                pieces += _clipped(self._diffs(card), MAX_DIFF_LINES)
        self._diff_was_shown.discard(call_id)
        output = _indented(cleaned(_output(card)[:MAX_OUTPUT_CHARS]), "dim")
        shown = [line(_cut(piece.text), "dim") for piece in output[:MAX_OUTPUT_LINES]]
        return pieces + shown + [line("  ...", "dim")] * (len(output) > len(shown))

    def _diffs(self, card: Json) -> Iterator[Piece]:
        for item in as_objects(card.get("content")):
            if item.get("type") != "diff":
                continue
            path = str(item.get("path")).removeprefix(os.path.join(self._cwd, ""))
            note = " (new file)" if item.get("oldText") is None else ""
            yield line(f"  {one_line(path)}{note}", "bold")
            for row in diffs.unified(
                str(item.get("oldText") or ""), str(item.get("newText") or "")
            ):
                yield line(f"  {printable(row)}", _DIFF_STYLES.get(row[0], "plain"))

    def _plan(self, entries: list[Json]) -> list[Piece]:
        """A new plan whole; after that, only the steps that moved."""
        before = self._steps
        steps = self._steps = [(str(e.get("content")), str(e.get("status"))) for e in entries]
        heading = [line("Plan", "bold")] * bool(steps)
        if [text for text, _ in before] == [text for text, _ in steps]:
            heading, steps = [], [new for old, new in zip(before, steps, strict=True) if old != new]
        return heading + [
            line(f"  [{_STEP_MARKS.get(status, ' ')}] {one_line(text)}") for text, status in steps
        ]


def _notice(notice: Json) -> list[Piece]:
    text = cleaned(updates.notice_text(notice))
    return [line(text, _NOTICE_STYLES.get(str(notice.get("severity")), "dim"))]


def _card_fields(call: Json) -> Json:
    return {name: call[name] for name in _CARD_FIELDS if call.get(name) is not None}


def _title(card: Json) -> str:
    return str(card.get("title") or card.get("name") or "a tool")


def _short_title(card: Json) -> str:
    return one_line(_cut(_title(card)))


def _cut(text: str) -> str:
    return text if len(text) <= MAX_TITLE_CHARS else f"{text[:MAX_TITLE_CHARS]}..."


def _input(raw: object) -> str:
    fields = raw if isinstance(raw, dict) else {"input": raw} if raw else {}
    texts = (
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in fields.items()
    )
    return printable("\n".join(text.replace("\n", "\n  ") for text in texts))


def _paths(card: Json) -> str:
    return "\n".join(one_line(place.get("path")) for place in as_objects(card.get("locations")))


def _output(card: Json) -> str:
    items = as_objects(card.get("content"))
    return "\n".join(_block_text(item["content"]) for item in items if "content" in item)


def _block_text(block: object) -> str:
    match block:
        case {"text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"type": "resource_link", "uri": str(uri)}:
            return uri
        case {"type": str(kind)}:
            return f"[{kind}]"
    return ""


def _indented(text: str, style: Style) -> list[Piece]:
    rows = text.rstrip().split("\n") if text.strip() else []
    return [line(f"  {row.rstrip()}", style) for row in rows]


def _clipped(pieces: Iterable[Piece], limit: int) -> list[Piece]:
    rest = iter(pieces)
    shown = list(itertools.islice(rest, limit))
    hidden = sum(1 for _ in rest)
    return shown + [line(f"  ... and {hidden} more lines, not shown", "yellow")] * bool(hidden)
