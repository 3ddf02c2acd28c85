"""Keeps an agent whose base URL points at this server from calling itself without end."""

import asyncio
import contextlib
import re
import time
from collections.abc import Collection, Iterator, MutableMapping, Sequence
from urllib.parse import urlsplit

from crosstie.acp import Json
from crosstie.server.failures import LoopError
from crosstie.server.model import Request
from crosstie.server.sessions.conversation import Conversation

MIN_ID_LENGTH = 16  # a shorter session id could turn up in a request by chance
TAIL_LENGTH = 200  # of a prompt, in which its telltale words are looked for

_PLAIN_WORDS = re.compile(r"\w[\w ]{0,60}\w")  # which no agent would escape or reflow
_CREDENTIAL = re.compile("KEY|TOKEN", re.I)


def remove_own_address(
    environ: MutableMapping[str, str], names: Collection[str], port: int, key: str
) -> list[str]:
    """Delete the variables that hold this server's URL or key, and return their names.

    A shell that is set up for clients has them, and the agents would inherit them.
    """

    def is_own(name: str, value: str) -> bool:
        with contextlib.suppress(ValueError):
            url = urlsplit(value)
            if url.scheme in ("http", "https") and url.hostname in names and url.port == port:
                return True
        return value == key and bool(_CREDENTIAL.search(name))

    found = [
        name
        for name, value in environ.items()
        if not name.startswith(("CROSSTIE_", "OPENCLAW_")) and is_own(name, value.strip())
    ]
    for name in found:
        del environ[name]
    return sorted(found)


class LoopGuard:
    """Knows a request as an agent's own in one of two ways.

    It names a session that is in a turn, or it repeats that turn's prompt and comes from one of
    this process's descendants. The prompt alone proves nothing, but spares most requests the look
    at the process table.
    """

    def __init__(self) -> None:
        self._words: dict[Conversation, str] = {}
        self._looking = asyncio.Lock()
        self._looked_at = 0.0
        self._own_ports: set[int] = set()

    @contextlib.contextmanager
    def watching(self, conversation: Conversation, prompt: Sequence[Json]) -> Iterator[None]:
        tail = "".join(block.get("text", "")[-TAIL_LENGTH:] for block in prompt)[-TAIL_LENGTH:]
        self._words[conversation] = max(_PLAIN_WORDS.findall(tail), key=len, default="")
        try:
            yield
        finally:
            del self._words[conversation]

    async def check(self, request: Request, raw: Sequence[bytes], local_port: int | None) -> None:
        """`raw` is the body and headers. `local_port` is the client's, if it is on this host."""
        if not self._words:
            return
        for conversation in self._words:
            session_id = conversation.session.id if conversation.session else ""
            mark = session_id.encode(errors="replace")
            if len(mark) >= MIN_ID_LENGTH and any(mark in part for part in raw):
                raise _loop(conversation)
        if local_port is None:
            return
        text = "\n".join(b.get("text", "") for m in request.messages for b in m.blocks)
        suspects = {words: each for each, words in self._words.items() if each.process}
        suspect = next((each for words, each in suspects.items() if words in text), None)
        if suspect and local_port in await self._descendants_ports():
            raise _loop(suspect)

    async def _descendants_ports(self) -> set[int]:
        asked_at = time.monotonic()
        async with self._looking:
            if self._looked_at <= asked_at:  # else a look that began since then will do
                began = time.monotonic()
                self._own_ports = await asyncio.to_thread(_descendants_ports)
                self._looked_at = began
            return self._own_ports


def _descendants_ports() -> set[int]:
    import psutil

    ports: set[int] = set()
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            ports.update(link.laddr.port for link in process.net_connections("tcp") if link.raddr)
    return ports


def _loop(conversation: Conversation) -> LoopError:
    return LoopError(
        f"Loop refused: {conversation.worker.name} answers for this server, and uses this server "
        "as its own provider. Point that agent's base URL at a real provider."
    )
