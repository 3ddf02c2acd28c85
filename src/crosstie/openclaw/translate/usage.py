"""What a session has used, from the rows of its history and the Gateway's entry for it."""

import math
from collections.abc import Collection, Iterable

from crosstie.acp import Json
from crosstie.acp.values import as_count, as_object
from crosstie.openclaw.translate import rows

_TOKENS = {
    "inputTokens": "input",
    "outputTokens": "output",
    "cachedReadTokens": "cacheRead",
    "cachedWriteTokens": "cacheWrite",
}


class Ledger:
    """Adds up the cost of each row once. The Gateway's own figure covers only the last run."""

    def __init__(self) -> None:
        self._counted: set[str] = set()
        self._dollars = 0.0

    def knows(self, row: Json) -> bool:
        return rows.row_id(row) in self._counted

    def add(self, history: Iterable[Json]) -> None:
        for row_id, row in {rows.row_id(row): row for row in history}.items():
            if row_id and row_id not in self._counted:
                self._counted.add(row_id)
                cost = as_object(as_object(row.get("usage")).get("cost")).get("total")
                if isinstance(cost, int | float) and 0 < cost < math.inf:
                    self._dollars += min(cost, 1e9)

    def update(self, entry: Json) -> Json | None:
        """None while the Gateway's count of the context is stale."""
        used, size = as_count(entry.get("totalTokens")), as_count(entry.get("contextTokens"))
        if entry.get("totalTokensFresh") is not True or not size:
            return None
        cost = {"amount": round(self._dollars, 8), "currency": "USD"}
        update = {"sessionUpdate": "usage_update", "used": used, "size": size}
        return update | {"cost": cost} if self._dollars else update


def turn_usage(history: Iterable[Json], runs: Collection[str]) -> Json:
    """The `usage` of a prompt's response; empty if the provider reported none."""
    own = {rows.row_id(row): row for row in history if rows.run_id(row) in runs}
    usage = {
        name: sum(as_count(as_object(row.get("usage")).get(field)) for row in own.values())
        for name, field in _TOKENS.items()
    }
    return {**usage, "totalTokens": total} if (total := sum(usage.values())) else {}
