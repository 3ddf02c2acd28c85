"""Tells tool calls apart where a provider numbers them anew in each of its replies."""

from collections import Counter
from collections.abc import Iterable, Iterator

from crosstie.acp import Json
from crosstie.acp.values import as_objects, as_text

_ID_FIELDS = ("id", "toolCallId", "parentToolCallId")


class CallIds:
    """The first use of an id keeps it. Later ones are numbered, alike in events and in history."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def latest(self, given: str) -> str:
        return f"{given}~{self._uses[given]}" if self._uses[given] > 1 else given

    def use(self, given: str) -> None:
        self._uses[given] += 1

    def renamed(self, source: Json) -> Json:
        ids = {name: self.latest(as_text(source[name])) for name in _ID_FIELDS if name in source}
        return source | ids

    def in_history(self, history: Iterable[Json]) -> Iterator[Json]:
        """`history` starts where our count did."""
        told = CallIds()
        for row in history:
            blocks = as_objects(row.get("content"))
            for block in blocks:
                if block.get("type") == "toolCall":
                    told.use(as_text(block.get("id")))
            content = {"content": list(map(told.renamed, blocks))} if blocks else {}
            yield told.renamed(row) | content
        self._uses |= told._uses
