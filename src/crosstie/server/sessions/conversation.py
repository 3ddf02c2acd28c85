"""One agent session behind HTTP requests. A turn spans several requests when it calls tools."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol

from crosstie.acp import Json, codes
from crosstie.acp.frames import EmojiJoiner
from crosstie.acp.updates import MESSAGE, THOUGHT, chunk_text
from crosstie.acp.values import as_objects
from crosstie.backend import Session, SessionOptions
from crosstie.errors import AgentError, ConnectionLostError, CrosstieError
from crosstie.permissions import REQUEST_PERMISSION, Permissions, allow, deny
from crosstie.process import Child
from crosstie.server.model import Ending, Finish, Message, Request, ToolChoice, Usage, new_id
from crosstie.server.sessions.toolbox import Toolbox, Toolboxes
from crosstie.server.sessions.worker import Worker
from crosstie.server.text import prompt_tools
from crosstie.server.text.backlog import Backlog

log = logging.getLogger(__name__)

CANCEL_SECONDS = 5  # for a turn to end once it is cancelled
CLOSE_SECONDS = 10  # for each further step in closing a session
CONNECT_SECONDS = 20  # for the agent to connect to the MCP server with the client's tools
LISTING_SECONDS = 1  # for it to list them then; some do that only once they have a prompt
GATHER_SECONDS = 0.1  # of silence after a tool call, before it is taken for the last of its batch

_OWN_TOOL = "own_tool"  # marks the place in a backlog at which the agent used one
_FINISHES: dict[object, Finish] = {
    "max_tokens": "length",
    "max_turn_requests": "length",
    "refusal": "refusal",
}


class Listener(Protocol):
    """The request that follows the turn."""

    @property
    def has_enough(self) -> bool: ...

    def hear(self, kind: str, text: str) -> None:
        """Take text or thought. An error ends the reply."""

    def tool_used(self) -> None:
        """The agent has turned to one of its own tools."""


class Conversation:
    """The `Host` of its session. It starts to open the session at once."""

    def __init__(
        self,
        worker: Worker,
        request: Request,
        toolboxes: Toolboxes,
        folder: str,
        policy: str,
        on_spoilt: Callable[["Conversation"], None],
    ) -> None:
        self.id = new_id("conv_")
        self.worker = worker
        self.folder = folder
        self.opened_at = time.time()
        self.last_used = time.monotonic()
        self.fingerprint = b""
        """Of all that the session has seen."""
        self.awaited: frozenset[str] = frozenset()
        """The ids of the parked calls that the client was told of."""
        self.is_new = True
        self.system = request.system
        """What is left of the system prompt for the first turn to carry."""
        self.tools_by_prompt = False
        self.session: Session | None = None
        self._toolboxes = toolboxes
        self._on_spoilt = on_spoilt
        self._permissions = Permissions(policy, folder)
        self._toolbox = Toolbox((), self._changed)
        self._client_calls: set[str] = set()  # the ids of their tool cards
        self._unheard = Backlog()
        self._joiners: defaultdict[str, EmojiJoiner] = defaultdict(EmojiJoiner)
        self._failure: CrosstieError | None = None
        self._wake = asyncio.Event()
        self._turn: asyncio.Task[Json] | None = None
        self._opening = asyncio.create_task(self._open(request))
        self._opening.add_done_callback(lambda _: self._changed())

    @property
    def process(self) -> Child | None:
        return self.session.process if self.session else None

    @property
    def is_opening(self) -> bool:
        return not self._opening.done()

    @property
    def in_turn(self) -> bool:
        return self._turn is not None and not self._turn.done()

    @property
    def is_spoilt(self) -> bool:
        """Whether a follow-up could no longer continue where the client thinks it is."""
        if self._opening.done() and (self._opening.cancelled() or self._opening.exception()):
            return True
        if self.awaited:
            return bool(self._failure) or self._toolbox.given_up or not self.in_turn
        return bool(self._failure) or self.in_turn

    async def opened(self) -> None:
        while not self._opening.done():
            if self._failure:
                raise self._failure
            self._wake.clear()
            await self._wake.wait()
        if self._opening.cancelled() and self._failure:
            raise self._failure
        self._opening.result()

    async def set_effort(self, effort: str) -> None:
        """Does nothing where the agent has no such level."""
        assert self.session
        for option in self.session.describe().get("configOptions") or ():
            values = [choice.get("value") for choice in as_objects(option.get("options"))]
            if option.get("category") == "thought_level" and effort in values:
                await self.session.set_config_option(option["id"], effort)

    async def prompt(self, blocks: Sequence[Json], choice: ToolChoice, to: Listener) -> Ending:
        assert self.session
        self.is_new = False
        self.worker.turns += 1
        self._unheard = Backlog()
        self._joiners.clear()
        self._client_calls.clear()
        self._turn = asyncio.create_task(self.session.prompt(blocks))
        self._turn.add_done_callback(lambda _: self._changed())
        return await self._follow(self._turn, choice, to)

    async def resume(
        self, results: Sequence[Message], note: str, choice: ToolChoice, to: Listener
    ) -> Ending:
        """Hand the parked calls their results, the last of them with `note`."""
        assert self._turn
        self.awaited = frozenset()
        for result in results:
            self._toolbox.answer(result, note if result is results[-1] else "")
        return await self._follow(self._turn, choice, to)

    def fail(self, error: CrosstieError) -> None:
        """End the reply that is under way, or else make the session unfit for a follow-up."""
        self._failure = self._failure or error
        self._changed()

    async def close(self) -> None:
        """Never raises. A shared process that does not obey is retired."""
        self.fail(AgentError("The session was closed."))
        if self.worker.retired:
            self._opening.cancel()
        await asyncio.gather(self._opening, return_exceptions=True)
        self._toolboxes.pop(self._toolbox.token, None)
        if self.session is None:
            return
        obeyed = not self.in_turn or await _within(CANCEL_SECONDS, self._cancel(self.session))
        if not obeyed and self.worker.capabilities.shared_process:
            log.warning("%s ignored a cancel; its process takes no new work.", self.worker.name)
            self.worker.retired = True
        if self._turn:
            self._turn.cancel()
            await _within(CLOSE_SECONDS, asyncio.gather(self._turn, return_exceptions=True))
        self._toolbox.close()
        await _within(CLOSE_SECONDS, self.session.close())
        # No request can name this session again, so it would only clutter the agent's list.
        if obeyed and "delete" in (self.worker.capabilities.acp.get("sessionCapabilities") or {}):
            await _within(CLOSE_SECONDS, self.worker.backend.delete_session(self.session.id))

    async def update(self, update: Json) -> None:
        kind = update.get("sessionUpdate")
        if kind in (MESSAGE, THOUGHT):
            if text := chunk_text(update, kind):
                self._note(kind, text)
        elif kind in ("tool_call", "tool_call_update"):
            self._permissions.observe(update)
            if self._toolbox.owns(update):
                self._client_calls.add(str(update.get("toolCallId")))
            if str(update.get("toolCallId")) not in self._client_calls:
                self._note(_OWN_TOOL)
            elif self.awaited and update.get("status") == "failed":
                self.fail(AgentError("The agent stopped waiting for a tool's result."))
        elif kind == "notice" and update.get("severity") != "info":
            log.info("%s: %s", self.worker.name, update.get("title"))

    async def request(self, method: str, params: Json) -> Any:
        if method != REQUEST_PERMISSION:
            raise codes.method_not_found(method)
        call = params.get("toolCall")
        if self._failure or not isinstance(call, dict):
            return deny(params)
        if self._toolbox.owns(call):
            return allow(params)
        self._note(_OWN_TOOL)
        return await self._permissions.answer(params)

    async def _open(self, request: Request) -> None:
        await self.worker.started()
        offered, servers = self.worker.capabilities, []
        by_mcp = offered.mcp_tools and (offered.acp.get("mcpCapabilities") or {}).get("http")
        if request.tools and by_mcp and not self.worker.ignores_mcp:
            self._toolbox = Toolbox(request.tools, self._changed)
            self._toolboxes[self._toolbox.token] = self._toolbox
            servers = [self._toolbox.server(self._toolboxes.url)]
        own_prompt = request.system if offered.system_prompt and request.system else None
        self.system = "" if own_prompt else request.system
        options = SessionOptions(cwd=self.folder, mcp_servers=servers, system_prompt=own_prompt)
        try:
            async with asyncio.timeout(self.worker.start_seconds) as limit:
                self.session = await self.worker.backend.new_session(options, self)
        except TimeoutError:
            self.worker.retired = True
            if limit.expired():
                raise self.worker.start_timeout() from None
            raise
        if request.tools and not (servers and await self._mcp_is_ready()):
            self.tools_by_prompt = True
            self.system = f"{self.system}\n\n{prompt_tools.instructions(request.tools)}".lstrip()

    async def _mcp_is_ready(self) -> bool:
        """An agent's own policy can block an MCP server, and it would then answer without tools."""
        if await _within(CONNECT_SECONDS, self._toolbox.connected.wait()):
            await _within(LISTING_SECONDS, self._toolbox.listed.wait())
            return True
        log.warning("%s did not fetch the tools by MCP; they go by prompt.", self.worker.name)
        self.worker.ignores_mcp = True
        return False

    async def _follow(self, turn: asyncio.Task[Json], choice: ToolChoice, to: Listener) -> Ending:
        self._toolbox.begin_reply(choice)
        while True:
            self._wake.clear()
            self._tell(to)
            if to.has_enough:
                return Ending()
            if failure := self._failure or self._toolbox.failure:
                raise failure
            if turn.done():
                return self._ending(turn)
            if not self._toolbox.unreported:
                await self._wake.wait()
                continue
            is_quiet = not await _within(GATHER_SECONDS, self._wake.wait())
            if is_quiet and not self._wake.is_set() and (calls := self._toolbox.report()):
                self.awaited = frozenset(call.id for call in calls)
                return Ending("tool_calls", calls)

    def _ending(self, turn: asyncio.Task[Json]) -> Ending:
        if turn.cancelled():
            raise ConnectionLostError(f"{self.worker.name} was stopped.")
        reason = turn.result().get("stopReason")
        if reason == "cancelled":
            raise AgentError(f"{self.worker.name} cancelled the turn.")
        if self._toolbox.tools and not (self.tools_by_prompt or self._toolbox.listed.is_set()):
            self.worker.ignores_mcp = True
            advice = "Send the request again; they then go by prompt."
            raise AgentError(f"{self.worker.name} answered without fetching the tools. {advice}")
        finish = _FINISHES.get(str(reason), "end")
        return Ending(finish, usage=Usage.from_acp(turn.result().get("usage")))

    def _note(self, kind: str, text: str = "") -> None:
        """All that arrives in one read is joined here, and then shaped and sent only once."""
        if self._turn and not self._failure:
            try:
                self._unheard.add(kind, text)
            except AgentError as error:
                self.fail(error)
            self._wake.set()

    def _tell(self, listener: Listener) -> None:
        for kind, text in self._unheard.take():
            if kind == _OWN_TOOL:
                listener.tool_used()
            elif text := self._joiners[kind].feed(text):
                listener.hear(kind, text)

    def _changed(self) -> None:
        self._wake.set()
        if self.awaited and self.is_spoilt:
            self._on_spoilt(self)  # else the agent would work on with nobody listening

    async def _cancel(self, session: Session) -> None:
        with contextlib.suppress(CrosstieError):
            await session.cancel()
        self._toolbox.close()  # only now, or the agent would take the refusals to its model
        if self._turn:
            await asyncio.wait([self._turn])


async def _within(seconds: float, work: Awaitable[object]) -> bool:
    """Whether `work` ended in time, well or not."""
    try:
        async with asyncio.timeout(seconds):
            await work
    except TimeoutError:
        return False
    except CrosstieError as error:
        log.debug("While closing a session: %s", error)
    return True
