"""One turn's answer as ACP updates, from live events and from history, in any overlap.

An answer is a series of model calls, here called steps, each ended by its tool calls. Every text
that the Gateway sends is cumulative, so each step only has to know what it has shown.
"""

from collections.abc import Iterable, Iterator

from crosstie.acp import Json, updates
from crosstie.acp.updates import MESSAGE, THOUGHT
from crosstie.acp.values import as_object, as_objects, as_text
from crosstie.openclaw.translate import rows
from crosstie.openclaw.translate.cards import Cards
from crosstie.openclaw.translate.text import (
    BREAK,
    Shown,
    begins,
    end_of,
    is_silence,
    may_be_silence,
)

# `chat` keeps only the last 500,000 UTF-16 units of a run's text. `assistant` keeps all, but holds
# the agent's directives too, so it takes over only where `chat` might be cut.
LONG_CHARS = 240_000

_STATUSES = ("pending", "in_progress", "completed")

Step = dict[str, Shown]


def _step() -> Step:
    return {MESSAGE: Shown(), THOUGHT: Shown()}


def plan(steps: object) -> Json:
    return updates.plan(
        (as_text(step.get("step")), status if status in _STATUSES else "pending")
        for step in as_objects(steps)
        for status in [as_text(step.get("status"))]
    )


class Answer:
    def __init__(self, cwd: str) -> None:
        self.cards = Cards(cwd)
        self.caught_up = False
        """History was merged in, so events may now be older than what was shown."""
        self.history_lags = False
        """A tool call was under way that history did not have yet."""
        self._steps = [_step()]
        self._step_before: dict[str, int] = {}
        self._begun: set[str] = set()
        self._run_text = ""
        self._earlier_text: str | None = ""  # the start of `_run_text`; None if not known
        self._item_text = ""
        self._long = False
        self._held = ""
        self._preambles: dict[str, str] = {}
        self._stored_preambles: set[str] = set()  # shown from history, so their events are old

    def chat(self, event: Json) -> Iterator[Json]:
        if "message" in event:
            text = BREAK.join(rows.texts(as_object(event["message"])))
        elif "deltaText" in event:
            text = ("" if event.get("replace") else self._run_text) + as_text(event["deltaText"])
        else:
            return
        self._run_text = text
        self._long = self._long or (len(text) > LONG_CHARS and bool(self._item_text))
        if self._long:
            yield from self._say(self._unless_stale(MESSAGE, self._item_text))
        else:
            yield from self._say(self._this_step(text, final=event.get("state") == "final"))

    def agent(self, event: Json) -> Iterator[Json]:
        data = as_object(event.get("data"))
        match event.get("stream"):
            case "assistant":
                self._item_text = as_text(data.get("text"))
                if self._long:
                    yield from self._say(self._unless_stale(MESSAGE, self._item_text))
            case "thinking":
                thought = self._unless_stale(THOUGHT, as_text(data.get("text")))
                yield from self._offer(THOUGHT, thought)
            case "item" if data.get("kind") == "preamble":
                if (item := as_text(data.get("itemId"))) not in self._stored_preambles:
                    self._preambles[item] = as_text(data.get("progressText"))
            case "plan":
                yield plan(data.get("steps"))
            case "tool":
                yield from self._tool(data)

    @property
    def holds_preamble(self) -> bool:
        """Text before a tool call came only as a summary, with its line breaks removed."""
        shown = self._steps[-1][MESSAGE]
        return not all(map(shown.covers, self._preambles.values()))

    def is_held(self, row: Json) -> bool:
        return bool(item := rows.preamble_id(row)) and item in self._preambles

    def restore_preambles(self, history: Iterable[Json]) -> bool:
        """Take their exact text from history. Says whether it was there."""
        found = {rows.preamble_id(row): row for row in history if self.is_held(row)}
        for item, row in found.items():
            self._preambles[item] = BREAK.join(rows.texts(row)).removesuffix(rows.CUT_MARK)
        return bool(found)

    def show_preambles(self) -> Iterator[Json]:
        texts = [text for text in self._preambles.values() if text and not is_silence(text)]
        self._preambles.clear()
        yield from self._settle(len(self._steps) - 1, MESSAGE, texts)

    def catch_up(self, history: Iterable[Json], in_flight: Json) -> Iterator[Json]:
        """Show what was missed. `history` holds this turn's rows, from its start."""
        self.caught_up = True
        said: dict[str, list[str]] = {MESSAGE: [], THOUGHT: []}
        for row in self.cards.ids.in_history(history):
            if row.get("role") == "assistant" and row.get("stopReason") != "error":
                if item := rows.preamble_id(row):
                    self._preambles.pop(item, None)
                    self._stored_preambles.add(item)
                said[THOUGHT] += rows.thoughts(row)
                said[MESSAGE] += rows.answer_texts(row)
                if calls := rows.blocks(row, "toolCall"):
                    ids = [as_text(call.get("id")) for call in calls]
                    last = len(self._steps) - 1
                    yield from self._settle_all(
                        min(self._step_before.get(i, last) for i in ids), said
                    )
                    said = {MESSAGE: [], THOUGHT: []}
            yield from self._tools_in(row)
        yield from self._settle_all(len(self._steps) - 1, said)
        self.history_lags = False
        for event in as_objects(in_flight.get("events")):
            data = as_object(event.get("data")) if event.get("stream") == "tool" else {}
            call_id = as_text(data.get("parentToolCallId") or data.get("toolCallId"))
            if self.cards.latest(call_id):
                yield from self._tool(data)
            elif call_id:  # the text before it is not there yet, and has to come first
                self.history_lags = True
        if steps := as_object(in_flight.get("plan")).get("steps"):
            yield plan(steps)
        self._earlier_text = None
        if text := as_text(in_flight.get("text")):
            self._long = self._long or len(text) > LONG_CHARS
            yield from self.chat({"message": {"content": text}})

    def finish(self, *, silent: bool = False) -> Iterator[Json]:
        if not silent:
            yield from self._end_step()
        yield from self.cards.abandon()

    def _this_step(self, text: str, *, final: bool) -> str:
        """The part of the run's text that follows the last tool call."""
        earlier = self._earlier_text
        if earlier is not None and text.startswith(earlier):
            return text[len(earlier) :].lstrip("\n") if earlier else text
        rest = text
        for part in (part for step in self._steps[:-1] for part in step[MESSAGE].parts):
            end = end_of(part.rstrip(), rest)
            if end is not None and (not rest[end:].strip() or rest[end:].lstrip(" ")[:1] == "\n"):
                rest = rest[end:].lstrip(" ").lstrip("\n")
            elif not final and begins(rest, part):
                return ""  # old, or too short to tell
        if earlier is None and rest.strip():
            self._earlier_text = text[: len(text) - len(rest)]
        return rest

    def _unless_stale(self, kind: str, text: str) -> str:
        """Text that is wrongly held back here is shown from history when the turn ends."""
        if not self.caught_up:
            return text
        parts = (part for step in self._steps[:-1] for part in step[kind].parts)
        return "" if any(begins(text, part) for part in parts) else text

    def _say(self, text: str) -> Iterator[Json]:
        self._held = text if may_be_silence(text) else ""
        if self._held or not text:
            return
        if any(not begins(p, text) and not begins(text, p) for p in self._preambles.values()):
            yield from self.show_preambles()  # an item of its own, with no tool call after it
        yield from self._offer(MESSAGE, text)

    def _offer(self, kind: str, text: str) -> Iterator[Json]:
        shown = self._steps[-1][kind]
        first = not shown.parts
        yield from self._chunk(kind, shown.offer(text), first)

    def _settle_all(self, index: int, said: dict[str, list[str]]) -> Iterator[Json]:
        for kind in (THOUGHT, MESSAGE):
            yield from self._settle(index, kind, said[kind])

    def _settle(self, index: int, kind: str, texts: list[str]) -> Iterator[Json]:
        if not texts:
            return
        shown = self._steps[index][kind]
        first = not shown.parts
        piece = shown.settle([text.removesuffix(rows.CUT_MARK) for text in texts])
        yield from self._chunk(kind, piece, first)
        if piece and texts[-1].endswith(rows.CUT_MARK):
            yield updates.notice("warning", "The Gateway's history cuts this text short.")

    def _chunk(self, kind: str, piece: str, first: bool) -> Iterator[Json]:
        if piece:
            yield updates.chunk(kind, BREAK + piece if first and kind in self._begun else piece)
            self._begun.add(kind)

    def _end_step(self) -> Iterator[Json]:
        yield from self.show_preambles()
        if not is_silence(self._held):
            yield from self._offer(MESSAGE, self._held)
        self._held = self._item_text = ""

    def _tool(self, data: Json) -> Iterator[Json]:
        if not (given_id := as_text(data.get("toolCallId"))):
            return
        known = self.cards.latest(given_id)
        if not known or (known.done and data.get("phase") == "start" and not self.caught_up):
            self.cards.ids.use(given_id)
        data = self.cards.ids.renamed(data)
        call_id = data["toolCallId"]
        yield from self._start(call_id, data.get("name"), data.get("args"), data)
        if data.get("phase") == "update":
            yield from self.cards.progress(call_id, as_object(data.get("partialResult")))
        elif data.get("phase") == "result":
            result = data.get("result")
            result = result if isinstance(result, dict) else {"content": as_text(result)}
            yield from self.cards.finish(call_id, result, failed=data.get("isError") is True)

    def _tools_in(self, row: Json) -> Iterator[Json]:
        for call in rows.blocks(row, "toolCall"):
            if call_id := as_text(call.get("id")):
                yield from self._start(call_id, call.get("name"), call.get("arguments"), call)
        for result in rows.results(row):
            if call_id := as_text(result.get("toolCallId")):
                yield from self._start(call_id, result.get("toolName"), {}, result)
                yield from self.cards.finish(call_id, result, failed=result.get("isError") is True)

    def _start(self, call_id: str, name: object, arguments: object, source: Json) -> Iterator[Json]:
        if self.cards.find(call_id):
            return
        parent_id = as_text(source.get("parentToolCallId"))
        if not parent_id:
            yield from self._end_step()
            self._step_before[call_id] = len(self._steps) - 1
            self._steps.append(_step())
            self._earlier_text = None if self._earlier_text is None else self._run_text
        yield from self.cards.start(call_id, as_text(name), as_object(arguments), parent_id)
