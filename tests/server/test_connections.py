"""What one connection can hold, and how many there can be."""

import asyncio
import json
import re

import pytest

from crosstie.server.web import listener
from tests.server.process import KEY, WAIT_SECONDS, until
from tests.server.running import CHAT, body_for


def connect(server):
    return asyncio.open_connection(*server.url.removeprefix("http://").split(":"))


async def test_headers_that_never_end_are_refused(server):
    reader, writer = await connect(server)
    writer.write(b"GET /healthz HTTP/1.1\r\nx: " + b"x" * listener.MAX_HEAD_BYTES)
    assert b"over 64 KiB" in await reader.read()
    writer.close()


@pytest.mark.parametrize("sent", [b"", b"GET /healthz HTTP/1.1\r\n"])
async def test_only_a_head_is_held_to_its_time(server, agent, sent, monkeypatch):
    monkeypatch.setattr(listener, "HEAD_SECONDS", 0.3)
    dropped = asyncio.Event()
    agent.script = lambda turn: dropped.wait()
    longer = asyncio.create_task(server.post("hi"))
    await until(lambda: agent.turns)
    reader, writer = await connect(server)
    writer.write(sent)
    assert await reader.read() == b""
    writer.close()
    dropped.set()
    assert (await longer).status_code == 200


async def test_a_large_body_is_refused_before_it_is_sent(server):
    reader, writer = await connect(server)
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nx-api-key: {KEY}\r\nContent-Length: "
    writer.write(f"{head}{32 * 2**20 + 1}\r\n\r\n".encode())
    assert b" 413 " in await reader.readline()
    writer.close()


@pytest.mark.parametrize(("length", "more"), [(0, b"\r\n"), (100, b"x")])
async def test_a_byte_after_the_reply_does_not_keep_a_connection(start, monkeypatch, length, more):
    monkeypatch.setattr(listener, "IDLE_CONNECTION_SECONDS", 0.5)
    reader, writer = await connect(await start())
    writer.write(
        f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()
    )
    assert b" 401 " in await reader.readuntil(b"}}")
    writer.write(more)
    assert await asyncio.wait_for(reader.read(), WAIT_SECONDS) == b""
    writer.close()


async def test_idle_connections_make_room_and_busy_ones_do_not(server, agent, monkeypatch):
    monkeypatch.setattr(listener, "MAX_CONNECTIONS", 1)
    go = asyncio.Event()
    agent.script = lambda turn: go.wait()
    idle, idle_writer = await connect(server)
    busy = asyncio.create_task(server.post("hi"))
    assert await idle.read() == b""
    await until(lambda: agent.turns)
    refused, refused_writer = await connect(server)
    assert b" 503 " in await refused.read()
    go.set()
    assert (await busy).status_code == 200
    idle_writer.close()
    refused_writer.close()


async def test_an_offer_of_http2_is_passed_over(server):
    """Java's client makes it with every request."""
    body = json.dumps(body_for(CHAT)).encode()
    head = (
        f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nx-api-key: {KEY}\r\nUpgrade: h2c\r\n"
        f"Connection: Upgrade, HTTP2-Settings\r\nContent-Length: {len(body)}\r\n\r\n"
    ).encode()
    reader, writer = await connect(server)
    for pieces in ([head + body], [head, body]):
        for piece in pieces:
            writer.write(piece)
            await asyncio.sleep(0.05)
        lines = await reader.readuntil(b"\r\n\r\n")
        length = int(re.search(rb"content-length: (\d+)", lines)[1])
        assert b"You said: hi" in await reader.readexactly(length)
    writer.close()
