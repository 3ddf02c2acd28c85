"""A bare HTTP client for the server's benchmarks, so that its own cost hides no difference."""

import asyncio
import contextlib
import json
import time
from typing import NamedTuple

import httptools

from tests.server.process import KEY


class Reply(NamedTuple):
    status: int
    body: bytes
    seconds: float
    first_text_seconds: float | None

    @property
    def events(self):
        if self.body.startswith(b"{"):
            return [json.loads(self.body)]
        return [json.loads(row[6:]) for row in self.body.split(b"\n") if row.startswith(b"data: {")]

    @property
    def parts(self):
        choices = (choice for event in self.events for choice in event.get("choices", ()))
        return [choice.get("delta") or choice.get("message") or {} for choice in choices]

    @property
    def text(self):
        return "".join(part.get("content") or "" for part in self.parts)


class _Collector:
    def __init__(self):
        self.pieces, self.is_complete = [], False
        self.on_body = self.pieces.append

    def on_message_complete(self):
        self.is_complete = True


@contextlib.asynccontextmanager
async def sent(port, messages, model="echo", **fields):
    """Sends a chat request, and yields the reader of its reply. Leaving drops the connection."""
    messages = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
    body = json.dumps({"model": model, "messages": messages, **fields}).encode()
    head = (
        f"POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n"
        f"Authorization: Bearer {KEY}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n"
    )
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        writer.write(head.encode() + body)
        yield reader
    finally:
        writer.transport.abort()


async def read(reader, began, mark=None):
    """`mark` is the text whose arrival counts as the first token."""
    collected, first = _Collector(), None
    parser = httptools.HttpResponseParser(collected)
    while not collected.is_complete:
        if not (data := await reader.read(1 << 20)):
            raise ConnectionError("The reply was cut off.")
        parser.feed_data(data)
        if mark and first is None and mark.encode() in data:
            first = time.perf_counter() - began
    seconds = time.perf_counter() - began
    return Reply(parser.get_status_code(), b"".join(collected.pieces), seconds, first)


async def chat(port, *messages, mark=None, **fields):
    began = time.perf_counter()
    async with sent(port, messages, **fields) as reader:
        return await read(reader, began, mark)
