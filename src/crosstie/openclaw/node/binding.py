"""Sends a session's commands to our node for the length of a turn.

The binding is stored on the Gateway, and commands fail while a bound node is away. So it must not
outlast the turn: the session may also be used from a chat channel.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import partial

from crosstie.acp import Json, updates
from crosstie.acp.values import as_object, as_text
from crosstie.backend import Host
from crosstie.openclaw.connection.handshake import CallError
from crosstie.openclaw.connection.link import OUTAGE_SECONDS, through_outage
from crosstie.openclaw.connection.operator import Operator

DISPLAY_NAME = "Crosstie"
UNBIND_SECONDS = 5  # how long the end of a turn waits for it

_UNBOUND: Json = {"execHost": None, "execNode": None}


class Binding:
    """One for each key, as two openings of a key can be in a turn at once."""

    def __init__(self, operator: Operator, key: str) -> None:
        self._operator = operator
        self._key = key
        self._turns = 0
        self._changing = asyncio.Lock()
        self._before: Json | None = None  # while we may be bound

    @contextlib.asynccontextmanager
    async def to(self, node_id: str) -> AsyncIterator[None]:
        self._turns += 1
        try:
            await self._bind(node_id)
            yield
        finally:
            self._turns -= 1
            unbind = partial(self._unbind, node_id)
            unbinding = self._operator.errand(through_outage(unbind, OUTAGE_SECONDS))
            if self._operator.current:
                await asyncio.wait([unbinding], timeout=UNBIND_SECONDS)

    async def _bind(self, node_id: str) -> None:
        async with self._changing:
            if self._before is None:
                row = await _row(self._operator, self._key)
                ours = await _bridge_node(self._operator, row)
                self._before = _UNBOUND if ours else {name: row.get(name) for name in _UNBOUND}
            await _patch(self._operator, self._key, {"execHost": "node", "execNode": node_id})

    async def _unbind(self, node_id: str) -> None:
        async with self._changing:
            if self._before and not self._turns:
                if (await _row(self._operator, self._key)).get("execNode") == node_id:
                    await _patch(self._operator, self._key, self._before)
                self._before = None


async def free_from_dead_node(operator: Operator, row: Json, host: Host) -> None:
    """Undo what a bridge that was killed in mid-turn has left."""
    node = await _bridge_node(operator, row)
    if node and not node.get("connected"):
        try:
            await _patch(operator, row["key"], _UNBOUND)
        except CallError as error:
            title = "This session's commands are bound to an editor that is gone."
            await host.update(updates.notice("warning", title, str(error)))


async def _bridge_node(operator: Operator, row: Json) -> Json | None:
    """The node that the session is bound to, if it is a Crosstie's."""
    if node_id := as_text(row.get("execNode")):
        with contextlib.suppress(CallError):
            node = await operator.call("node.describe", {"nodeId": node_id})
            if as_text(node.get("displayName")).startswith(f"{DISPLAY_NAME} "):
                return node
    return None


async def _row(operator: Operator, key: str) -> Json:
    return as_object((await operator.call("sessions.describe", {"key": key})).get("session"))


async def _patch(operator: Operator, key: str, fields: Json) -> None:
    await operator.call("sessions.patch", {"key": key, **fields})
