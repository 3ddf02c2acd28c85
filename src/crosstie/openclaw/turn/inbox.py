"""A turn's events, waiting for an editor that reads slowly."""

import asyncio
import contextlib
from collections import OrderedDict

from crosstie.acp.values import as_object, as_text
from crosstie.openclaw.connection.handshake import MIB
from crosstie.openclaw.connection.socket import GAP, Event

MAX_INBOX_BYTES = 16 * MIB


class Inbox:
    """The socket is shared, so it never waits for this. Past the limit, history fills the gap."""

    def __init__(self) -> None:
        self._events: OrderedDict[tuple[object, ...], Event] = OrderedDict()
        self._bytes = 0
        self._fixed_events = 0
        self._filled = asyncio.Event()

    def __bool__(self) -> bool:
        return bool(self._events)

    def put(self, event: Event) -> None:
        if self._bytes > MAX_INBOX_BYTES:
            self._events.clear()
            self._bytes = 0
            self.put(GAP)
        if not (subject := _cumulative_subject(event)):
            self._fixed_events += 1
        # A newer version takes an older one's place, unless another kind of event lies between.
        place = (self._fixed_events, *subject)
        self._bytes += event.size - self._events.get(place, GAP).size
        self._events[place] = event
        self._filled.set()

    async def get(self, deadline: float) -> Event | None:
        """None if nothing came until `deadline`, by the event loop's clock."""
        if not self._events:
            self._filled.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await self._filled.wait()
        if not self._events:
            return None
        _, event = self._events.popitem(last=False)
        self._bytes -= event.size
        return event


def _cumulative_subject(event: Event) -> tuple[str, ...]:
    """What an event holds all of so far; empty if a later one does not make it needless."""
    payload, data = event.payload, as_object(event.payload.get("data"))
    if event.name == "chat":
        whole = payload.get("state") == "delta" and "message" in payload
    else:
        whole = payload.get("stream") in ("assistant", "thinking") or data.get("phase") == "update"
    names = (
        payload.get("runId"),
        payload.get("stream"),
        data.get("itemId"),
        data.get("toolCallId"),
    )
    return (event.name, *map(as_text, names)) if whole else ()
