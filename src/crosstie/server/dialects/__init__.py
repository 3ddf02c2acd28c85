"""One module per HTTP API. Each turns a body into a `Request`, and ACP's updates into a reply.

Nothing here does I/O.
"""

from abc import ABC, abstractmethod

from crosstie.acp import Json, frames
from crosstie.server.failures import Failure
from crosstie.server.model import Ending, Request


class Dialect(ABC):
    """One request and its reply. The constructor parses the body, and raises UsageError.

    The calls are `begin`, any number of `update`, then `end` or `fail`. Each returns the events
    for a stream. A client that does not stream gets `whole` after the same calls.
    """

    request: Request

    @abstractmethod
    def begin(self, agent: str) -> list[Json]: ...

    @abstractmethod
    def update(self, update: Json) -> list[Json]:
        """Take a chunk of the agent's message or of its thoughts."""

    @abstractmethod
    def end(self, ending: Ending) -> list[Json]: ...

    @abstractmethod
    def fail(self, failure: Failure) -> list[Json]: ...

    @abstractmethod
    def whole(self, ending: Ending) -> Json: ...

    def encode(self, events: list[Json], *, last: bool = False) -> bytes:
        """Server-sent events, each named after its `type`."""
        return b"".join(
            b"event: %b\ndata: %b\n\n" % (event["type"].encode(), frames.encode(event))
            for event in events
        )
