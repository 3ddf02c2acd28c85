"""Tells whether a request continues exactly what a session has seen.

A fingerprint covers every message up to a point, so an edit anywhere before it changes it.
"""

import hashlib
import itertools
import json
from collections.abc import Sequence

from crosstie.server.model import Request, ToolCall

_encode = json.JSONEncoder(sort_keys=True, check_circular=False).encode


class Said:
    """The digest of a reply's text, which need not be kept for it.

    Clients send a reply back in pieces and trimmed, so neither changes the digest.
    """

    def __init__(self) -> None:
        self.ends_in_word = False
        self._whole = hashlib.sha256()
        self._trimmed: bytes | None = None

    @property
    def digest(self) -> str:
        return (self._trimmed or b"").hex()

    def add(self, text: str) -> None:
        text = text if self._trimmed else text.lstrip()
        if words := text.rstrip():
            self._whole.update(words.encode(errors="surrogatepass"))
            self._trimmed = self._whole.digest()
        if text:
            self._whole.update(text[len(words) :].encode())
            self.ends_in_word = len(words) == len(text)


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
                said = Said()
                for block in (block for message in messages for block in message.blocks):
                    said.add(block.get("text") or block.get("data", ""))
                self._add(_reply(said, [call for message in messages for call in message.calls]))
                self.replies[self._hash.digest()] = count
            else:
                for message in messages:
                    self._add([message.role, message.blocks, message.call_id, message.is_error])

    def after(self, said: Said, calls: Sequence[ToolCall]) -> bytes:
        """The fingerprint that a follow-up to this reply will have."""
        extended = self._hash.copy()
        extended.update(_encode(_reply(said, calls)).encode())
        return extended.digest()

    def _add(self, value: object) -> None:
        self._hash.update(_encode(value).encode())


def _reply(said: Said, calls: Sequence[ToolCall]) -> object:
    return ["assistant", said.digest, [(call.id, call.name, call.arguments) for call in calls]]
