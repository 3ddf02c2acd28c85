"""A client's tools as one session's MCP server offers them, and the calls that are parked."""

import asyncio
import hashlib
import re
import secrets
from collections.abc import Callable, Sequence

from crosstie.acp import Json
from crosstie.acp.updates import text_block
from crosstie.acp.values import as_object
from crosstie.server.model import Message, Tool, ToolCall, ToolChoice, new_id
from crosstie.server.text.schemas import FaultyAnswerError, check_arguments

SERVER_NAME = "client"
MAX_OPEN_CALLS = 128
MAX_FAULTY_CALLS = 3  # in one reply; each goes back to the model to be put right
MAX_NAME_LENGTH = 48  # agents add a prefix, and providers allow 64 characters in all

# How agents name an MCP server's tool when they ask for permission.
_SPELLINGS = (
    "mcp__{server}__{tool}",
    "mcp_{server}_{tool}",
    "{server}__{tool}",
    "{server}_{tool}",
    "{tool} ({server} MCP Server)",
)
_NEVER_OURS = ("edit", "delete", "move", "execute")


class Toolbox:
    """`on_change` is called when a call arrives, or when `failure` or `given_up` is set."""

    def __init__(self, tools: Sequence[Tool], on_change: Callable[[], None]) -> None:
        self.token = secrets.token_urlsafe(32)
        self.tools = {_published_name(tool.name): tool for tool in tools}
        self.connected = asyncio.Event()
        self.listed = asyncio.Event()
        self.failure: FaultyAnswerError | None = None
        self.given_up = False
        """The agent stopped waiting for a result, so its history is no longer the client's."""
        self.unreported: list[ToolCall] = []
        self._choice = ToolChoice()
        self._faults = 0
        self._results: dict[str, asyncio.Future[Json]] = {}
        self._on_change = on_change
        self._spellings = {
            form.format(server=SERVER_NAME, tool=name) for name in self.tools for form in _SPELLINGS
        }

    def server(self, url: str) -> Json:
        """The entry for ACP's `mcpServers`."""
        header = {"name": "Authorization", "value": f"Bearer {self.token}"}
        return {"type": "http", "name": SERVER_NAME, "url": url, "headers": [header]}

    def owns(self, call: Json) -> bool:
        """Whether an ACP tool call is to one of these tools.

        A title counts only where the call has no name, as it may be a path or a command that the
        model chose.
        """
        name = call.get("name") or as_object(call.get("_meta")).get("toolName")
        return str(name or call.get("title")) in self._spellings and (
            bool(name) or call.get("kind") not in _NEVER_OURS
        )

    def begin_reply(self, choice: ToolChoice) -> None:
        self._choice, self._faults = choice, 0
        for call in [call for call in self.unreported if not choice.allows(call.name)]:
            self.unreported.remove(call)
            self._settle(call.id, _refusal(f"{call.name} cannot be called now."))

    def report(self) -> list[ToolCall]:
        """Take the calls that go into this reply."""
        count = len(self.unreported) if self._choice.parallel else 1
        calls, self.unreported = self.unreported[:count], self.unreported[count:]
        return calls

    def answer(self, result: Message, note: str = "") -> None:
        content = [*result.blocks, *([text_block(note)] if note else [])] or [text_block("")]
        self._settle(result.call_id, {"content": content, "isError": result.is_error})

    async def call(self, name: str, arguments: Json) -> Json:
        """Park a call until the client brings its result, and return that in MCP's form."""
        tool = self.tools[name]
        try:
            if not self._choice.allows(tool.name):
                raise FaultyAnswerError(f"{tool.name} cannot be called now")
            if len(self._results) >= MAX_OPEN_CALLS:
                raise FaultyAnswerError(f"More than {MAX_OPEN_CALLS} calls are open")
            check_arguments(arguments, tool)
        except FaultyAnswerError as fault:
            self._faults += 1
            if self._faults > MAX_FAULTY_CALLS:
                self.failure = fault
                self._on_change()
            return _refusal(f"{fault}.")
        call = ToolCall(new_id("call_"), tool.name, arguments)
        self._results[call.id] = asyncio.get_running_loop().create_future()
        self.unreported.append(call)
        self._on_change()
        try:
            return await self._results[call.id]
        except asyncio.CancelledError:
            self._results.pop(call.id, None)
            if call in self.unreported:
                self.unreported.remove(call)
            else:
                self.given_up = True
                self._on_change()
            raise

    def close(self) -> None:
        for call_id in list(self._results):
            self._settle(call_id, _refusal("The call was cancelled."))

    def _settle(self, call_id: str, result: Json) -> None:
        waiting = self._results.pop(call_id, None)
        if waiting and not waiting.done():
            waiting.set_result(result)


class Toolboxes(dict[str, Toolbox]):
    """Those of the live sessions, by token. Agents reach them all at `url`."""

    def __init__(self, url: str) -> None:
        self.url = url


def _refusal(reason: str) -> Json:
    return {"content": [text_block(reason)], "isError": True}


def _published_name(name: str) -> str:
    """A name that no agent has to shorten or rewrite."""
    plain = re.sub(r"\W", "_", name)
    if plain == name and len(name) <= MAX_NAME_LENGTH:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:6]
    return f"{plain[: MAX_NAME_LENGTH - len(digest) - 1]}_{digest}"
