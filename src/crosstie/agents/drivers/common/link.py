"""The way to one running agent: frames in both directions, and the reason when they stop."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Protocol

from crosstie.acp import frames
from crosstie.acp.frames import Oversized
from crosstie.acp.transport import LineTransport, Transport
from crosstie.agents.drivers.common.failures import names_login, not_logged_in, quoted
from crosstie.agents.spec import AgentSpec
from crosstie.errors import AgentError, AgentTimeoutError, ConnectionLostError, CrosstieError
from crosstie.process import Child
from crosstie.trace import without_secrets

log = logging.getLogger(__name__)

START_SECONDS = 90  # for the handshake; a Node agent on a busy machine takes half a minute
REQUEST_SECONDS = 180  # for any later request but a turn; opening a session starts MCP servers
EXIT_SECONDS = 2  # from the end of its output to its exit status
QUOTED_OUTPUT_BYTES = 1000


class Link(Transport, Protocol):
    @property
    def child(self) -> Child | None: ...

    def note_junk(self, line: bytes) -> None:
        """Take a line that is not part of the protocol."""

    def last_words(self) -> str:
        """What the agent printed beside the protocol, to append to an error."""

    async def loss(self, *, starting: bool) -> CrosstieError:
        """Why no more frames come. `starting` means before the handshake was complete."""

    async def close(self) -> None:
        """Safe to repeat."""


class ProcessLink:
    """A child's stdin and stdout, one frame per line."""

    def __init__(self, spec: AgentSpec, child: Child) -> None:
        self.child = child
        self._spec = spec
        self._lines = LineTransport(child.read, child.write)
        self._junk = b""
        self.send = self._lines.send

    async def receive(self) -> bytes | Oversized | None:
        line = await self._lines.receive()
        return frame_in(line) if isinstance(line, bytes) else line

    def note_junk(self, line: bytes) -> None:
        quoted_line = without_secrets(line[:QUOTED_OUTPUT_BYTES].decode(errors="replace"))[:200]
        log.debug("%s printed %r", self._spec.name, quoted_line)
        self._junk = (self._junk + line[-QUOTED_OUTPUT_BYTES:] + b"\n")[-QUOTED_OUTPUT_BYTES:]

    def last_words(self) -> str:
        return quoted(self._junk.decode(errors="replace") + self.child.stderr_tail)

    async def loss(self, *, starting: bool) -> CrosstieError:
        await self.child.exits_within(EXIT_SECONDS)
        reason = self.child.describe_exit(self._spec.name)
        if starting:
            reason += quoted(self._junk.decode(errors="replace"))
            if names_login(reason):
                return not_logged_in(self._spec, reason)
        return ConnectionLostError(reason)

    async def close(self) -> None:
        await self.child.stop()


def frame_in(line: bytes) -> bytes:
    """The line without what would make a good frame unreadable, and so lose it.

    That is a stray byte in a string, or a spinner or window title printed with no line break.
    """
    if not line.isascii():
        line = line.decode(errors="replace").encode()
    start = line.find(b'{"')
    if start > 0:
        with contextlib.suppress(ValueError):
            frames.decode(line[start:])
            return line[start:]
    return line


@contextlib.asynccontextmanager
async def answer_in_time(
    spec: AgentSpec, link: Link, request: str, *, starting: bool
) -> AsyncIterator[None]:
    seconds = START_SECONDS if starting else REQUEST_SECONDS
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise AgentTimeoutError(
            f"{spec.name} did not answer `{request}` within {seconds:g} s. Run it in a terminal "
            f"to see whether it waits for something.{link.last_words()}"
        ) from None


def too_long(spec: AgentSpec) -> CrosstieError:
    limit = frames.MAX_FRAME_BYTES >> 20
    return AgentError(f"{spec.name} sent a message of over {limit} MiB, which was dropped.")
