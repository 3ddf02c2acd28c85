"""The debug client's link to an ACP agent that it starts."""

import asyncio
import codecs
import contextlib
import logging
from collections.abc import AsyncIterator, Mapping, Sequence

from crosstie.acp import Json
from crosstie.acp.codes import RpcError
from crosstie.acp.peer import Peer
from crosstie.acp.transport import LineTransport
from crosstie.backend import Host
from crosstie.errors import AgentError, AgentTimeoutError, ConnectionLostError
from crosstie.process import Child
from crosstie.terminal.escapes import cleaned
from crosstie.terminal.screen import Screen

log = logging.getLogger(__name__)

EXIT_SECONDS = 2  # for an agent that has closed its output to exit
MAX_LOG_LINE_CHARS = 2000  # longer ones on its stderr are broken, and junk on its stdout is cut
MAX_DETAIL_CHARS = 2000


class Link:
    def __init__(self, child: Child, host: Host, screen: Screen) -> None:
        self._child = child
        self._host = host
        self._screen = screen
        self.peer = Peer(
            LineTransport(child.read, child.write),
            "the agent",
            on_request=host.request,
            on_notification=self._notification,
            on_junk=self._junk,
        )
        self.reading = asyncio.create_task(self.peer.run())

    async def call(self, method: str, params: Json, timeout: float | None = None) -> Json:
        log.debug("Asking for %s.", method)
        try:
            async with asyncio.timeout(timeout):
                result = await self.peer.request(method, params)
        except TimeoutError:
            reason = f"The agent did not answer {method} in {timeout:g} s. Does it speak ACP?"
            raise AgentTimeoutError(reason) from None
        except ConnectionLostError:
            raise await self.lost() from None
        except RpcError as error:
            raise AgentError(_explained(error)) from error
        return result if isinstance(result, dict) else {}

    async def lost(self) -> ConnectionLostError:
        await self._child.exits_within(EXIT_SECONDS)
        # Its stderr has been shown already.
        how = self._child.describe_exit("The agent").partition(":\n")[0].removesuffix(".")
        return ConnectionLostError(f"{how}.")

    async def _notification(self, method: str, params: Json) -> None:
        if method == "session/update" and isinstance(update := params.get("update"), dict):
            if not str(update.get("sessionUpdate")).endswith("_chunk"):
                log.debug("Received %s.", update.get("sessionUpdate"))
            await self._host.update(update)
        else:
            log.debug("Ignored the notification %s.", method)

    def _junk(self, frame: bytes) -> None:
        text = frame[:MAX_LOG_LINE_CHARS].decode(errors="replace")
        self._screen.log(f"Not ACP, on the agent's stdout: {cleaned(text).strip()}")


class _StderrLines:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._partial = ""

    def follow(self, child: Child) -> None:
        child.on("stderr", self._feed)
        child.on("exit", lambda _: self._feed(b"\n"))

    def _feed(self, data: bytes) -> None:
        lines, _, self._partial = (self._partial + self._decoder.decode(data)).rpartition("\n")
        if len(self._partial) > MAX_LOG_LINE_CHARS:
            lines, self._partial = f"{lines}\n{self._partial}".lstrip("\n"), ""
        self._screen.log(cleaned(lines.removesuffix("\r")))


@contextlib.asynccontextmanager
async def open_link(
    argv: Sequence[str], env: Mapping[str, str], host: Host, screen: Screen
) -> AsyncIterator[Link]:
    child = await Child.start(argv, env=env, on_start=_StderrLines(screen).follow)
    log.debug("Started the agent as process %d.", child.pid)
    link = Link(child, host, screen)
    try:
        yield link
    finally:
        await child.stop()
        link.reading.cancel()
        await link.peer.close()


def _explained(error: RpcError) -> str:
    if error.details in str(error):
        return str(error)
    return f"{error}: {error.details[:MAX_DETAIL_CHARS]}"
