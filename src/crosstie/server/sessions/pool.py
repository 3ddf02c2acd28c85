"""One agent's processes and conversations: how many run, how long they stay, when they end."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from crosstie.errors import AgentError, ConfigError, RateLimitError
from crosstie.server.model import Request
from crosstie.server.sessions.conversation import Conversation
from crosstie.server.sessions.fingerprints import Fingerprints
from crosstie.server.sessions.toolbox import Toolboxes
from crosstie.server.sessions.worker import Worker
from crosstie.server.settings import Settings
from crosstie.server.workspace import Workspace

log = logging.getLogger(__name__)

START_SECONDS = 120  # for a process to start, and again for a session to open
MAX_IDLE_SHARED = 128  # conversations kept for a follow-up
MAX_IDLE_PROCESSES = 8  # the same where each holds a process; also processes with no conversation
QUEUE_RETRY_SECONDS = 2


class QueueFullError(RateLimitError):
    """The agent is well, but too busy."""


class Pool:
    """A conversation is lent to one request at a time, which must `keep` or `discard` it."""

    def __init__(self, agent: str, settings: Settings, workspace: Workspace, toolboxes: Toolboxes):
        self.conversations: set[Conversation] = set()
        self.may_write = settings.permissions == "all"
        self._agent = agent
        self._settings = settings
        self._workspace = workspace
        self._toolboxes = toolboxes
        self._slots = asyncio.Semaphore(settings.max_parallel)
        self._requests = 0
        self._workers: list[Worker] = []
        self._idle: dict[Conversation, None] = {}  # oldest first, as is the next
        self._parked: dict[Conversation, None] = {}
        self._last_setup = b""
        self._ordered: tuple[str, Request, Fingerprints] | None = None
        self._spare: Conversation | None = None
        self._closing: set[asyncio.Task[None]] = set()
        self._abandoned: set[asyncio.Task[None]] = set()  # those that wait for an opening first

    @contextlib.asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Wait for a turn to run. A parked turn holds no slot, as its client may never return."""
        if self._requests >= self._settings.max_parallel + self._settings.max_queue:
            message = f"{self._agent} has {self._requests} requests running or queued. Try again."
            raise QueueFullError(message, QUEUE_RETRY_SECONDS)
        self._requests += 1
        try:
            async with self._slots:
                yield
        finally:
            self._requests -= 1

    def state_of(self, conversation: Conversation) -> str:
        if conversation is self._spare:
            return "spare"
        if conversation in self._parked:
            return "parked"
        return "idle" if conversation in self._idle else "running"

    def is_waiting_for(self, name: str, prints: Fingerprints) -> bool:
        return any(each.awaited for each in self._continued(name, prints))

    def take(self, name: str, prints: Fingerprints) -> Conversation | None:
        """The kept conversation that has seen most of this request, and nothing else."""
        found = max(
            self._continued(name, prints),
            key=lambda each: prints.replies[each.fingerprint],
            default=None,
        )
        if found:
            self._withdraw(found)
        return found

    async def room_to_open(self) -> None:
        """A session opens on after its client left, so impatient clients could pile up starts."""
        while len(self._abandoned) >= self._settings.max_parallel:
            await asyncio.wait(self._abandoned, return_when=asyncio.FIRST_COMPLETED)

    def open(self, name: str, request: Request, prints: Fingerprints) -> Conversation:
        spare = self._spare
        if spare and (spare.worker.name, spare.fingerprint) == (name, prints.setup):
            self._spare = None
            if self._is_fit(spare):
                return spare
            self.discard(spare)
        worker = self._worker(name)
        folder, policy = self._workspace.claim(), self._settings.permissions
        conversation = Conversation(worker, request, self._toolboxes, folder, policy, self.discard)
        conversation.fingerprint = prints.setup
        worker.users += 1
        self.conversations.add(conversation)
        return conversation

    def order_spare(self, used: Conversation, request: Request, prints: Fingerprints) -> None:
        """Have `tidy` open a session for the next request with this system prompt and these tools.

        Where that takes no process, it is worth it only once they have come twice in a row.
        """
        if not self._shares(used) or prints.setup == self._last_setup:
            self._ordered = used.worker.name, request, prints
        self._last_setup = prints.setup

    def keep(self, conversation: Conversation, fingerprint: bytes) -> None:
        worker = conversation.worker
        conversation.fingerprint = fingerprint
        conversation.last_used = worker.last_used = time.monotonic()
        worker.retired |= worker.turns >= self._settings.recycle_turns
        (self._parked if conversation.awaited else self._idle)[conversation] = None
        if worker.retired or conversation.is_spoilt:
            self.sweep()

    def tidy(self) -> None:
        """The work that a request leaves behind, which its reply should not wait for."""
        for kept, least in ((self._idle, 0), (self._parked, self._settings.max_parallel)):
            while kept and len(kept) > max(least, self._most_kept(oldest := next(iter(kept)))):
                self.discard(oldest)
        ordered, self._ordered = self._ordered, None
        if ordered:
            with contextlib.suppress(ConfigError):  # the request that needs a folder will say why
                spare = self.open(*ordered)
                if self._spare:
                    self.discard(self._spare)
                self._spare = spare

    def discard(self, conversation: Conversation) -> None:
        """Cancel its turn and close it, in the background. Safe to repeat."""
        if conversation not in self.conversations:
            return
        self.conversations.remove(conversation)
        self._withdraw(conversation)
        closing = self._in_background(self._close(conversation))
        if conversation.is_opening:
            self._abandoned.add(closing)

    def stop(self, conversation: Conversation) -> None:
        conversation.fail(AgentError("The session was stopped on the server."))
        self.discard(conversation)

    def sweep(self) -> None:
        """End what has expired, or can serve no further request."""
        expired = time.monotonic() - self._settings.idle_seconds
        for each in [*self._idle, *self._parked, *filter(None, [self._spare])]:
            if each.last_used < expired or not self._is_fit(each):
                self.discard(each)
        unused = sorted((w for w in self._workers if not w.users), key=lambda w: -w.last_used)
        for rank, worker in enumerate(unused):
            if worker.retired or worker.last_used < expired or rank >= MAX_IDLE_PROCESSES:
                self._workers.remove(worker)
                self._in_background(worker.close())

    async def close(self) -> None:
        self._ordered = None
        for worker in self._workers:
            worker.retired = True
        for conversation in list(self.conversations):
            self.stop(conversation)
        self.sweep()
        while self._closing:
            await asyncio.wait(self._closing)

    def _continued(self, name: str, prints: Fingerprints) -> list[Conversation]:
        return [
            each
            for each in ([*self._idle, *self._parked] if prints.replies else ())
            if each.fingerprint in prints.replies and each.worker.name == name
            if self._is_fit(each)
        ]

    def _withdraw(self, conversation: Conversation) -> None:
        self._idle.pop(conversation, None)
        self._parked.pop(conversation, None)
        if conversation is self._spare:
            self._spare = None

    def _is_fit(self, conversation: Conversation) -> bool:
        """A retired process still finishes a turn that is parked."""
        in_service = bool(conversation.awaited) or not conversation.worker.retired
        return in_service and not conversation.is_spoilt

    def _most_kept(self, like: Conversation) -> int:
        return MAX_IDLE_SHARED if self._shares(like) else MAX_IDLE_PROCESSES

    def _shares(self, conversation: Conversation) -> bool:
        return self._settings.share_processes and conversation.worker.capabilities.shared_process

    def _worker(self, name: str) -> Worker:
        for worker in self._workers if self._settings.share_processes else ():
            if worker.name == name and not worker.retired:
                return worker
        start_seconds = min(START_SECONDS, self._settings.timeout)
        self._workers.append(Worker(name, self._workspace.open_backend, start_seconds))
        return self._workers[-1]

    async def _close(self, conversation: Conversation) -> None:
        worker = conversation.worker
        worker.retired |= not self._settings.share_processes
        try:
            await conversation.close()
        finally:
            self._workspace.release(conversation.folder)
            worker.users -= 1
            worker.last_used = max(worker.last_used, conversation.last_used)
            if worker.retired or not worker.users:
                self.sweep()

    def _in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._closing.add(task)
        task.add_done_callback(self._closed)
        return task

    def _closed(self, task: asyncio.Task[None]) -> None:
        self._closing.discard(task)
        self._abandoned.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("Closing %s failed.", self._agent, exc_info=error)
