"""The conversations behind recent responses, for `previous_response_id`. Kept in memory only."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

from crosstie.acp import Json
from crosstie.server.failures import HttpError
from crosstie.server.model import Message

MAX_RESPONSES = 1000
MAX_CHARACTERS = 64 * 1024 * 1024


class History(NamedTuple):
    system: Sequence[Json] = ()
    """System messages from `input`. Unlike `instructions`, they carry over."""
    messages: Sequence[Message] = ()
    size: int = 0


class StoredResponses:
    """The least recently used go first. Each is charged for its whole history."""

    def __init__(self) -> None:
        self._histories: OrderedDict[str, History] = OrderedDict()
        self._size = 0

    def get(self, response_id: str) -> History:
        if response_id not in self._histories:
            raise HttpError(
                404,
                "previous_response_not_found",
                f"The response {response_id[:80]!r} is not stored here: it has expired, or came "
                "from before a restart or from another replica. Send the whole conversation.",
            )
        self._histories.move_to_end(response_id)
        return self._histories[response_id]

    def put(self, response_id: str, history: History) -> None:
        if history.size > MAX_CHARACTERS:  # it would push out all others, and then itself
            return
        self._histories[response_id] = history
        self._size += history.size
        while len(self._histories) > MAX_RESPONSES or self._size > MAX_CHARACTERS:
            self._size -= self._histories.popitem(last=False)[1].size
