"""The node's connection to the Gateway: pairing, approval, publishing, and answering calls."""

import asyncio
import contextlib
import json
import logging
import platform
from collections.abc import Awaitable, Callable, Iterable

from crosstie.acp import Json, frames
from crosstie.acp.values import as_count, as_object, as_objects, as_text
from crosstie.errors import CrosstieError, UsageError
from crosstie.openclaw.connection.handshake import ADMIN, CallError, RefusedError, Role, pasteable
from crosstie.openclaw.connection.link import OUTAGE_SECONDS, Link, Listener, through_outage
from crosstie.openclaw.connection.login import log_in
from crosstie.openclaw.connection.operator import Operator
from crosstie.openclaw.connection.socket import CONNECTED, Event, Socket
from crosstie.openclaw.node.binding import DISPLAY_NAME
from crosstie.openclaw.node.slots import Slot
from crosstie.openclaw.node.tools import CALL_TOOL, Tool, assign_names

log = logging.getLogger(__name__)

PREPARE, RUN = "system.run.prepare", "system.run"
MAX_OPEN_CALLS = 64
LONGEST_CALL_SECONDS = 24 * 3600  # for a call that names no limit

Serve = Callable[[str, Json, Json], Awaitable[Json]]
"""Takes a command, its params and the whole request. Raises a CrosstieError to refuse."""


class NodeLink(Link):
    def __init__(
        self,
        operator: Operator,
        serve: Serve,
        tools: Callable[[], Iterable[Tool]],
        *,
        terminal: bool,
    ) -> None:
        super().__init__(self._log_in, self._take)
        self.names: dict[Tool, str] = {}
        """Of the tools that the Gateway has accepted."""
        self._operator = operator
        self._serve = serve
        self._tools = tools
        self._commands = (CALL_TOOL, PREPARE, RUN) if terminal else (CALL_TOOL,)
        self._slot: Slot | None = None
        self._publishing = asyncio.Lock()
        self._published: tuple[Socket, dict[Tool, str]] | None = None
        self._approved: Socket | None = None
        self._built_in: set[str] | None = None
        self._calls: dict[str, asyncio.Task[None]] = {}

    @property
    def id(self) -> str:
        return self._slot.device.id if self._slot else ""

    async def publish(self) -> None:
        """Bring the Gateway up to date. Raises RefusedError while a person has to approve us."""
        async with self._publishing:
            socket = await self.socket()
            if self._approved is not socket:
                await self._get_approved()
                self._approved = socket
            taken = await self._taken_names()
            before = self._published[1] if self._published else {}
            names = assign_names(self._tools(), before, taken, self.id)
            if self._published != (socket, names):
                tools = [tool.descriptor(name) for tool, name in names.items()]
                reply = as_object(await socket.call("node.pluginTools.update", {"tools": tools}))
                self._published = socket, names
                accepted = [tool.get("name") for tool in as_objects(reply.get("tools"))]
                self.names = {tool: name for tool, name in names.items() if name in accepted}

    async def close(self) -> None:
        try:
            await super().close()
            if self._calls:
                await asyncio.wait(self._calls.values())  # cancelled by the end of their socket
        finally:
            if self._slot:
                self._slot.release()

    async def _log_in(self, on_event: Listener) -> Socket:
        operator = await self._operator.socket()
        kind = "terminal" if RUN in self._commands else "tools"
        self._slot = slot = self._slot or await asyncio.to_thread(Slot, kind)
        role = Role(
            name="node",
            client="node-host",
            mode="node",
            display_name=f"{DISPLAY_NAME} {slot.name} on {platform.node()}",
            commands=self._commands,
        )
        try:
            return await log_in(operator.target, role, slot.device, on_event)
        except RefusedError as error:
            refusal = error.__cause__
            request = isinstance(refusal, CallError) and refusal.details.get("requestId")
            if not request or not operator.hello.allows(ADMIN):
                raise
        await operator.call("device.pair.approve", {"requestId": request})
        return await log_in(operator.target, role, slot.device, on_event)

    async def _get_approved(self) -> None:
        node = await self._operator.call("node.describe", {"nodeId": self.id})
        if request := as_text(node.get("pendingRequestId")):
            try:
                await self._operator.call("node.pair.approve", {"requestId": request})
            except CallError as error:
                raise RefusedError(
                    f"The Gateway has not approved this editor's tools ({error.reason}). On its "
                    f"host, run `openclaw nodes approve {pasteable(request)}`.",
                    "pairing",
                ) from error

    async def _taken_names(self) -> set[str]:
        """A Gateway renames tools that clash, and does not tell what to."""
        if self._built_in is None:
            with contextlib.suppress(CallError):
                groups = as_objects((await self._operator.call("tools.catalog", {})).get("groups"))
                tools = (tool for group in groups for tool in as_objects(group.get("tools")))
                self._built_in = {as_text(tool.get("id")).lower() for tool in tools}
        nodes = as_objects((await self._operator.call("node.list", {})).get("nodes"))
        return (self._built_in or set()) | {
            as_text(tool.get("name")).lower()
            for node in nodes
            if node.get("nodeId") != self.id and node.get("connected")
            for tool in as_objects(node.get("nodePluginTools"))
        }

    def _take(self, event: Event) -> None:
        invoke_id = as_text(event.payload.get("invokeId"))
        if event is CONNECTED and self._published:
            self._operator.errand(through_outage(self.publish, OUTAGE_SECONDS))
        elif event.name == "node.invoke.request" and (socket := self.current):
            self._begin(socket, event.payload)
        elif event.name == "node.invoke.cancel" and (call := self._calls.get(invoke_id)):
            call.cancel()

    def _begin(self, socket: Socket, request: Json) -> None:
        call_id = as_text(request.get("id"))
        if call_id in self._calls:
            return
        if len(self._calls) >= MAX_OPEN_CALLS:
            socket.drop(f"it made over {MAX_OPEN_CALLS} calls at once")
            return
        call = self._calls[call_id] = asyncio.create_task(self._answer(socket, request))

        def stop(_: object) -> None:  # a Gateway fails a node's calls when its socket ends
            call.cancel()

        def forget(_: object) -> None:
            del self._calls[call_id]
            socket.ended.remove_done_callback(stop)

        socket.ended.add_done_callback(stop)
        call.add_done_callback(forget)

    async def _answer(self, socket: Socket, request: Json) -> None:
        head = {"id": request.get("id"), "nodeId": self.id}
        try:
            payload = json.dumps(await self._result(request))
            await socket.call("node.invoke.result", head | {"ok": True, "payloadJSON": payload})
        except CrosstieError as error:
            log.warning("A call from the Gateway was not served. %s", error)
            refusal = {"ok": False, "error": {"code": "INVALID_REQUEST", "message": str(error)}}
            with contextlib.suppress(CrosstieError):
                await socket.call("node.invoke.result", head | refusal)

    async def _result(self, request: Json) -> Json:
        command = as_text(request.get("command"))
        if command not in self._commands:
            raise UsageError(f"This node does not offer {command[:100]!r}.")
        try:
            params = as_object(frames.decode(as_text(request.get("paramsJSON"))))
        except ValueError:
            raise UsageError("The call's params are not JSON.") from None
        # Past its limit the Gateway reports a failure, so a late "allow" must do nothing.
        seconds = as_count(request.get("timeoutMs")) / 1000 or LONGEST_CALL_SECONDS
        try:
            async with asyncio.timeout(seconds):
                return await self._serve(command, params, request)
        except TimeoutError:
            raise UsageError(f"The call was given up after {seconds:g} s.") from None
