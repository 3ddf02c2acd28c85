"""The ways to reach an MCP server that an editor names: stdio, HTTP and SSE."""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
import httpx2
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from crosstie.acp import Json
from crosstie.acp.frames import MAX_FRAME_BYTES, LineSplitter
from crosstie.acp.values import as_objects, as_text, as_texts
from crosstie.errors import ConnectionLostError, UsageError
from crosstie.process import Child, inherited_environment

log = logging.getLogger(__name__)

CONNECT_SECONDS = 30
IDLE_STREAM_SECONDS = 7 * 24 * 3600  # a server says nothing while its tools are not used
EXIT_SECONDS = 1  # for a server that has closed its output to give its exit status


def pairs(entry: Json, field: str) -> dict[str, str]:
    """An entry's `env` or `headers`."""
    return {as_text(p.get("name")): as_text(p.get("value")) for p in as_objects(entry.get(field))}


@contextlib.asynccontextmanager
async def transport(
    entry: Json, cwd: str, on_end: Callable[[Exception], None]
) -> AsyncIterator[Any]:
    kind, url = entry.get("type") or "stdio", as_text(entry.get("url"))
    headers, limit = pairs(entry, "headers"), MAX_FRAME_BYTES
    async with contextlib.AsyncExitStack() as stack:
        if kind == "stdio" and as_text(entry.get("command")):
            opening = _stdio(entry, cwd, on_end)
        elif kind == "http" and url:
            timeout = httpx2.Timeout(CONNECT_SECONDS, read=IDLE_STREAM_SECONDS)
            client = httpx2.AsyncClient(headers=headers, timeout=timeout)
            await stack.enter_async_context(client)
            opening = streamable_http_client(url, http_client=client, max_sse_event_size=limit)
        elif kind == "sse" and url:
            opening = sse_client(
                url, headers, sse_read_timeout=IDLE_STREAM_SECONDS, max_sse_event_size=limit
            )
        else:
            raise UsageError("Its entry needs a `command`, or the type http or sse and a `url`.")
        yield await stack.enter_async_context(opening)


@contextlib.asynccontextmanager
async def _stdio(entry: Json, cwd: str, on_end: Callable[[Exception], None]) -> AsyncIterator[Any]:
    """The MCP package's own would leave the server running if Crosstie were killed."""
    argv = [os.path.expanduser(entry["command"]), *as_texts(entry.get("args"))]
    child = await Child.start(argv, env=inherited_environment() | pairs(entry, "env"), cwd=cwd)
    incoming, read_stream = anyio.create_memory_object_stream[SessionMessage | Exception]()
    write_stream, outgoing = anyio.create_memory_object_stream[SessionMessage]()
    pumps = [
        asyncio.create_task(_read(child, incoming, on_end)),
        asyncio.create_task(_write(child, outgoing)),
    ]
    try:
        with incoming, read_stream, write_stream, outgoing:
            yield read_stream, write_stream
    finally:
        for pump in pumps:
            pump.cancel()
        await child.stop()


async def _read(
    child: Child,
    incoming: ObjectSendStream[SessionMessage | Exception],
    on_end: Callable[[Exception], None],
) -> None:
    splitter = LineSplitter()
    with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
        while data := await child.read():
            for line in splitter.feed(data):
                if not isinstance(line, bytes):
                    return on_end(UsageError(f"It sent over {MAX_FRAME_BYTES >> 20} MiB at once."))
                try:
                    message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                except ValueError:
                    log.debug("An MCP server printed a line that is not MCP.")
                    continue
                await incoming.send(SessionMessage(message))
        await child.exits_within(EXIT_SECONDS)
        on_end(ConnectionLostError(child.describe_exit("It")))
    return None


async def _write(child: Child, outgoing: ObjectReceiveStream[SessionMessage]) -> None:
    with contextlib.suppress(anyio.ClosedResourceError):
        async for item in outgoing:
            line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
            with contextlib.suppress(BrokenPipeError):  # the reader reports the exit
                await child.write(line.encode() + b"\n")
