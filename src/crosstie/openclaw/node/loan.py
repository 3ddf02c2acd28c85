"""What one session lends to its agent, and for how long."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING

from crosstie.acp import Json, updates
from crosstie.acp.values import as_object, as_text
from crosstie.backend import Host, SessionOptions
from crosstie.errors import CrosstieError, UnavailableError, UsageError
from crosstie.openclaw.connection.link import through_outage
from crosstie.openclaw.connection.operator import Operator
from crosstie.openclaw.node.binding import Binding
from crosstie.openclaw.node.files import Files
from crosstie.openclaw.node.link import PREPARE, NodeLink
from crosstie.openclaw.node.terminal import Terminal, prepared
from crosstie.openclaw.node.tools import CALL_TOOL, EDITOR, MAX_TOOLS, Tool
from crosstie.openclaw.translate.cards import Call, Cards

if TYPE_CHECKING:
    from crosstie.openclaw.node.mcp import McpServer

MAX_SERVERS = 64
RECONNECT_SECONDS = 5  # how long a turn waits for the node's link


class Loan:
    """Gets ready in the background, so that the session opens at once."""

    def __init__(
        self,
        operator: Operator,
        node: NodeLink,
        binding: Binding,
        key: str,
        options: SessionOptions,
        host: Host,
        *,
        files: Files | None,
        terminal: Terminal | None,
        on_close: Callable[[Loan], None],
    ) -> None:
        self.key = key
        self.editor_tools = bool(files or terminal)
        self._operator = operator
        self._node = node
        self._host = host
        self._files = files
        self._terminal = terminal
        self._on_close = on_close
        self._binding = binding
        self._servers: dict[str, McpServer] = {}
        self._cards: Cards | None = None
        self._serving: set[asyncio.Task[Json]] = set()
        self._told: set[str] = set()
        self._preparing = asyncio.create_task(self._prepare(options))

    @property
    def in_turn(self) -> bool:
        return self._cards is not None

    def tools(self) -> list[Tool]:
        own = self._files.tools if self._files else []
        return own + [tool for server in self._servers.values() for tool in server.tools]

    @contextlib.asynccontextmanager
    async def lent(self, cards: Cards) -> AsyncIterator[str]:
        """For the length of a turn. Gives the note that tells the agent of the tools."""
        await asyncio.shield(self._preparing)
        await asyncio.gather(*(server.revive() for server in self._servers.values()))
        published = await self._publish()
        async with contextlib.AsyncExitStack() as stack:
            if self._terminal:
                await self._bind(stack, published)
            self._cards = cards
            stack.push_async_callback(self._end_turn)
            yield self._note() if published else ""

    def withhold(self) -> None:
        """Serve nothing more in this turn, as the agent now also follows someone else."""
        self._cards = None

    def will_ask(self, request: Json) -> bool:
        """Whether the command of an approval request is bound for our terminal."""
        on_our_node = request.get("host") == "node" and request.get("nodeId") == self._node.id
        return on_our_node and self._terminal is not None

    def announced(self, command: str, params: Json, call_id: str) -> Call | None:
        """The open card of this turn that a call from the Gateway belongs to."""
        if not self._cards:
            return None
        calls = [call for call in self._cards.unfinished() if not call.claimed]
        if command == CALL_TOOL:
            call = self._cards.latest(call_id)
            return call if call in calls else None
        # A command comes without its call's id.
        free = [call for call in calls if "command" in call.arguments]
        wanted = as_text(params.get("rawCommand")).strip()
        same = (call for call in free if as_text(call.arguments["command"]).strip() in wanted)
        return next(same, next(iter(free), None))

    async def serve(self, command: str, params: Json, call: Call) -> Json:
        call.claimed = command != PREPARE
        task = asyncio.create_task(self._serve(command, params, call))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)
        return await task

    async def close(self) -> None:
        self._preparing.cancel()
        self._on_close(self)
        await asyncio.gather(*(server.close() for server in self._servers.values()))
        if self._node.current:
            self._operator.errand(self._node.publish())

    async def _serve(self, command: str, params: Json, call: Call) -> Json:
        if command == CALL_TOOL:
            server, name = as_text(params.get("server")), as_text(params.get("tool"))
            arguments = as_object(params.get("arguments"))
            tools = [tool for tool in self.tools() if (tool.server, tool.name) == (server, name)]
            names = [self._node.names[tool] for tool in tools if tool in self._node.names]
            if not any(map(call.name.endswith, names)):  # a Gateway may put a prefix on a name
                raise UsageError("Refused: this tool belongs to another session.")
            if server == EDITOR and self._files:
                return await self._files.call(name, arguments, call)
            return await self._servers[server].call(name, arguments)
        if not self._terminal:
            raise UsageError("Refused: this session has no terminal.")
        return prepared(params) if command == PREPARE else await self._terminal.run(params, call)

    async def _end_turn(self) -> None:
        self._cards = None
        for task in self._serving:
            task.cancel()
        if self._serving:
            await asyncio.wait(self._serving)

    async def _bind(self, stack: contextlib.AsyncExitStack, published: bool) -> None:
        """Where that fails the turn goes on, and the user knows where its commands run."""
        title = "Commands run on the Gateway's host, not in the editor's terminal."
        if not published:
            return await self._warn(title, "")
        try:
            await stack.enter_async_context(self._binding.to(self._node.id))
        except UnavailableError:
            raise
        except CrosstieError as error:
            await self._warn(title, str(error))
        return None

    async def _prepare(self, options: SessionOptions) -> None:
        self._node.warm_up()
        if options.mcp_servers:
            # In a thread, as the MCP package takes a second to import.
            await asyncio.to_thread(importlib.import_module, "crosstie.openclaw.node.mcp")
            from crosstie.openclaw.node.mcp import McpServer

            for entry in options.mcp_servers[:MAX_SERVERS]:
                name = as_text(entry.get("name")).strip()[:100] or "mcp"
                while name in self._servers or name == EDITOR:
                    name += "_"
                self._servers[name] = McpServer(name, entry, options, self._changed, self._warn)
            if len(options.mcp_servers) > MAX_SERVERS:
                await self._warn(f"Only the first {MAX_SERVERS} MCP servers are started.", "")
            await asyncio.gather(*(server.start() for server in self._servers.values()))
        await self._publish()

    def _changed(self) -> None:
        if self._preparing.done():
            self._operator.errand(self._publish())

    async def _publish(self) -> bool:
        try:
            await through_outage(self._node.publish, RECONNECT_SECONDS)
        except CrosstieError as error:
            await self._warn("The agent cannot use the editor's tools yet.", str(error))
            return False
        if left_out := [tool for tool in self.tools() if tool not in self._node.names]:
            servers = ", ".join(dict.fromkeys(tool.server for tool in left_out))
            await self._warn(
                f"The Gateway did not take {len(left_out)} of the tools of {servers}.",
                f"It takes at most {MAX_TOOLS} from a bridge, and none that gateway.nodes denies.",
            )
        return True

    def _note(self) -> str:
        """A Gateway leaves a node's MCP tools out of the system prompt."""
        names = [self._node.names[tool] for tool in self.tools() if tool in self._node.names]
        notes = [f"{', '.join(names)} (find them with tool_search)"] if names else []
        if self._files:
            notes.append("use the editor_ tools, not read, write or edit, for the project's files")
        if self._terminal:
            notes.append("exec runs in the editor's terminal on the user's machine")
        return "; ".join(notes)

    async def _warn(self, title: str, description: str) -> None:
        if title + description not in self._told:
            self._told.add(title + description)
            await self._host.update(updates.notice("warning", title, description))
