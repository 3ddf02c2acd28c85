"""Tells whether a request continues exactly what a session has seen.

A fingerprint covers every message up to a point, so an edit anywhere before it changes it.
"""

import hashlib
import itertools
import json
from collections.abc import Iterable, Sequence

from crosstie.server.model import Message, Request

_encode = json.JSONEncoder(sort_keys=True, check_circular=False).encode


class Fingerprints:
    def __init__(self, request: Request) -> None:
        tools = [(tool.name, tool.description, tool.schema) for tool in request.tools]
        self._hash = hashlib.sha256()
        self._add([request.system, tools, request.effort])
        self.setup = self._hash.digest()
        """Of all that is fixed when a session opens."""
        self._add(request.user)
        self.replies: dict[bytes, int] = {}
        """The fingerprint after each of the assistant's replies, with the messages up to there."""
        count = 0
        for is_reply, run in itertools.groupby(request.messages, lambda m: m.role == "assistant"):
            messages = list(run)
            count += len(messages)
            if is_reply:
                self._add(_reply(messages))
                self.replies[self._hash.digest()] = count
            else:
                for message in messages:
                    self._add([message.role, message.blocks, message.call_id, message.is_error])

    def after(self, reply: Message) -> bytes:
        """The fingerprint that a follow-up to this reply will have."""
        extended = self._hash.copy()
        extended.update(_encode(_reply([reply])).encode())
        return extended.digest()

    def _add(self, value: object) -> None:
        self._hash.update(_encode(value).encode())


def _reply(messages: Sequence[Message]) -> Iterable[object]:
    """Clients send a reply back in pieces, trimmed, and with its arguments formatted anew."""
    blocks = [block for message in messages for block in message.blocks]
    text = "".join(block.get("text") or block.get("data", "") for block in blocks)
    calls = [(c.id, c.name, c.arguments) for message in messages for c in message.calls]
    return ["assistant", text.strip(), calls]
