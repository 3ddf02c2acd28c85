"""One node for all of a bridge's sessions, and the guard before them."""

import asyncio
import logging
from collections.abc import Iterator
from weakref import WeakValueDictionary

from crosstie.acp import Json
from crosstie.acp.capabilities import advertised
from crosstie.acp.values import as_text
from crosstie.backend import Host, SessionOptions
from crosstie.errors import UsageError
from crosstie.openclaw.connection.operator import Operator
from crosstie.openclaw.node.binding import Binding
from crosstie.openclaw.node.files import Files
from crosstie.openclaw.node.link import NodeLink
from crosstie.openclaw.node.loan import Loan
from crosstie.openclaw.node.terminal import Terminal
from crosstie.openclaw.node.tools import CALL_TOOL, Tool

log = logging.getLogger(__name__)

# A call and the event that announces it come over different sockets.
ANNOUNCE_SECONDS = 10
ANNOUNCE_POLL_SECONDS = 0.01


class Lender:
    def __init__(self, operator: Operator, wanted: frozenset[str], client: Json) -> None:
        self._can_read = "files" in wanted and advertised(client, "fs", "readTextFile")
        self._can_write = "files" in wanted and advertised(client, "fs", "writeTextFile")
        self._can_run = "terminal" in wanted and advertised(client, "terminal")
        for name, offered in (("files", self._can_read), ("terminal", self._can_run)):
            if name in wanted and not offered:
                log.warning("The client does not offer its %s, so the agent cannot use that.", name)
        self._operator = operator
        self._node = NodeLink(operator, self._serve, self._tools, terminal=self._can_run)
        self._loans: list[Loan] = []
        self._bindings: WeakValueDictionary[str, Binding] = WeakValueDictionary()

    def lend(self, key: str, options: SessionOptions, host: Host) -> Loan | None:
        has_files = self._can_read or self._can_write
        if not (has_files or self._can_run or options.mcp_servers):
            return None
        files = Files(options, host, read=self._can_read, write=self._can_write)
        loan = Loan(
            self._operator,
            self._node,
            self._bindings.setdefault(key, Binding(self._operator, key)),
            key,
            options,
            host,
            files=files if has_files else None,
            terminal=Terminal(options.cwd, host) if self._can_run else None,
            on_close=self._loans.remove,
        )
        self._loans.append(loan)
        return loan

    async def close(self) -> None:
        await self._node.close()

    def _tools(self) -> Iterator[Tool]:
        return (tool for loan in self._loans for tool in loan.tools())

    async def _serve(self, command: str, params: Json, request: Json) -> Json:
        """Only a session's own turn is served, and only while it is seen to be calling a tool.

        That a prompt was sent is not enough: it may be waiting behind another client's turn.
        """
        sources = (request,) if command == CALL_TOOL else (request, params)
        keys = {as_text(source.get("sessionKey")) for source in sources} - {""}
        deadline = asyncio.get_running_loop().time() + ANNOUNCE_SECONDS
        while loans := [loan for loan in self._loans if {loan.key} == keys and loan.in_turn]:
            for loan in loans:
                if call := loan.announced(command, params, as_text(request.get("idempotencyKey"))):
                    return await loan.serve(command, params, call)
            if asyncio.get_running_loop().time() > deadline:
                break
            await asyncio.sleep(ANNOUNCE_POLL_SECONDS)
        raise UsageError(
            "Refused: this belongs to an editor's session, and serves only that editor's own turns."
        )
