"""One started back end, which conversations share."""

import asyncio
import time
from collections.abc import Callable

from crosstie.backend import Backend, Capabilities
from crosstie.errors import AgentTimeoutError


class Worker:
    """It starts in a task of its own, so that a client who leaves does not waste the start."""

    backend: Backend
    capabilities: Capabilities
    """Both are there once `started` has returned."""

    def __init__(self, name: str, open_backend: Callable[[str], Backend], start_seconds: float):
        self.name = name
        self.start_seconds = start_seconds
        self.users = 0
        self.turns = 0
        self.last_used = time.monotonic()
        self.retired = False
        """It takes no new work, and is closed when its last conversation is."""
        self.ignores_mcp = False
        self._starting = asyncio.create_task(self._start(open_backend))
        self._starting.add_done_callback(self._note_failure)

    async def started(self) -> None:
        await asyncio.shield(self._starting)

    async def close(self) -> None:
        self._starting.cancel()
        await asyncio.wait([self._starting])
        if hasattr(self, "backend"):
            await self.backend.close()

    def start_timeout(self) -> AgentTimeoutError:
        return AgentTimeoutError(
            f"{self.name} did not start within {self.start_seconds:g} s. Try `crosstie doctor`."
        )

    async def _start(self, open_backend: Callable[[str], Backend]) -> None:
        self.backend = await asyncio.to_thread(open_backend, self.name)
        try:
            async with asyncio.timeout(self.start_seconds) as limit:
                self.capabilities = await self.backend.start({})
        except TimeoutError:
            if limit.expired():
                raise self.start_timeout() from None
            raise

    def _note_failure(self, starting: asyncio.Task[None]) -> None:
        self.retired |= starting.cancelled() or starting.exception() is not None
