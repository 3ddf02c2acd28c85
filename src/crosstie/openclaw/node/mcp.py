"""One of the editor's MCP servers, from its start to the end of its session."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from mcp import Client, MCPError, types

from crosstie import trace
from crosstie._version import __version__
from crosstie.acp import Json
from crosstie.acp.values import as_text
from crosstie.backend import SessionOptions
from crosstie.config.masking import display_url
from crosstie.errors import AgentTimeoutError
from crosstie.openclaw.connection.handshake import MAX_QUOTED_CHARS
from crosstie.openclaw.node.mcp_transports import pairs, transport
from crosstie.openclaw.node.tools import Tool, result

START_SECONDS = 30
STOP_SECONDS = 10
CHECK_SECONDS = 5
MAX_LISTED_TOOLS = 1000

# Their messages quote URLs with keys in them, and each failure reaches the user through us anyway.
for _name in ("mcp", "httpx2", "httpcore2"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class McpServer:
    def __init__(
        self,
        name: str,
        entry: Json,
        options: SessionOptions,
        on_change: Callable[[], None],
        warn: Callable[[str, str], Awaitable[None]],
    ) -> None:
        self.tools: list[Tool] = []
        self._name = name
        self._entry = entry
        self._options = options
        self._on_change = on_change
        self._warn = warn
        self._client: Client | None = None
        self._task: asyncio.Task[None] | None = None
        self._has_worked = False
        self._settled = asyncio.Event()  # it has started, or failed to
        self._stale = asyncio.Event()
        self._deadline: asyncio.Timeout | None = None
        self._fault: Exception | None = None

    async def start(self) -> None:
        self._settled.clear()
        self._has_worked, self._fault = False, None
        self._task = asyncio.create_task(self._live())
        await self._settled.wait()

    async def revive(self) -> None:
        """Start it again if it has stopped after working."""
        if self._client and self._entry.get("url") and not await self._answers(self._client):
            await self.close()
        if self._has_worked and self._task and self._task.done():
            await self.start()
        await self._settled.wait()

    async def call(self, name: str, arguments: Json) -> Json:
        try:
            if not self._client:
                return result(f"The MCP server {self._name} is not running.", failed=True)
            reply = await self._client.call_tool(name, arguments)
        except Exception as error:  # the package lets its transports' and parsers' errors through
            return result(f"The MCP server {self._name} failed: {self._cause(error)}", failed=True)
        return reply.model_dump(mode="json", by_alias=True, exclude_none=True)

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            if (await asyncio.wait([self._task], timeout=STOP_SECONDS))[1]:
                self._task.cancel()  # a remote server that does not answer its farewell

    async def _answers(self, client: Client) -> bool:
        """A remote server that has restarted says so only when it is asked something."""
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                await client.list_tools()
        except Exception:
            return not self.tools
        return True

    async def _live(self) -> None:
        try:
            async with asyncio.timeout(START_SECONDS) as self._deadline:
                try:
                    # The older handshake first, as some servers exit at a request before it.
                    await self._serve("legacy")
                except* MCPError:
                    if self._has_worked or self._fault:
                        raise
                    await self._serve("auto")
        except Exception as error:
            self._deadline, self.tools = None, []
            self._on_change()
            did = "has stopped" if self._has_worked else "did not start"
            await self._warn(f"The MCP server {self._name} {did}.", self._cause(error))
        finally:
            self._deadline = None
            self._settled.set()

    async def _serve(self, mode: str) -> None:
        client = Client(
            transport(self._entry, self._options.cwd, self._end),
            mode=mode,
            cache=None,
            validate_tool_results=False,
            message_handler=self._notified,
            list_roots_callback=self._roots,
            client_info=types.Implementation(name="crosstie", version=__version__),
        )
        try:
            async with client, asyncio.TaskGroup() as helpers:
                self._client = client
                if mode != "legacy":
                    helpers.create_task(self._listen(client))
                await self._keep_tools_current(client)
        finally:
            self._client = None

    async def _keep_tools_current(self, client: Client) -> None:
        while True:
            self._stale.clear()
            self.tools = await self._list(client) if client.server_capabilities.tools else []
            if self._deadline and not self._fault:
                self._deadline.reschedule(None)
            self._has_worked = True
            self._settled.set()
            self._on_change()
            await self._stale.wait()

    async def _list(self, client: Client) -> list[Tool]:
        tools: list[Tool] = []
        cursor = None
        for _ in range(MAX_LISTED_TOOLS):
            page = await client.list_tools(cursor=cursor)
            tools += [
                Tool.of(self._name, tool.name, tool.description or "", tool.input_schema)
                for tool in page.tools
            ]
            if not (cursor := page.next_cursor) or len(tools) >= MAX_LISTED_TOOLS:
                break
        return tools[:MAX_LISTED_TOOLS]

    async def _listen(self, client: Client) -> None:
        with contextlib.suppress(MCPError):  # its list never changes
            async with client.listen(tools_list_changed=True) as changes:
                async for _ in changes:
                    self._stale.set()

    async def _notified(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._stale.set()

    async def _roots(self, context: Any) -> types.ListRootsResult:
        folders = [self._options.cwd, *self._options.additional_directories]
        roots = [{"uri": Path(folder).as_uri()} for folder in folders]
        return types.ListRootsResult.model_validate({"roots": roots})

    def _end(self, fault: Exception) -> None:
        if self._deadline and not self._deadline.expired():
            self._fault = fault
            self._deadline.reschedule(0)

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError) and not self._has_worked:
            error = AgentTimeoutError(f"It did not answer within {START_SECONDS} s.")
        text = str(self._fault or error) or type(error).__name__
        if url := as_text(self._entry.get("url")):
            text = text.replace(url, display_url(url))
        for value in (pairs(self._entry, "env") | pairs(self._entry, "headers")).values():
            if len(value) >= trace.MIN_SECRET_LENGTH:
                text = text.replace(value, trace.MASK)
        return text[:MAX_QUOTED_CHARS]
