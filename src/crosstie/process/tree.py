"""Finds and ends everything that one child has started. Blocking; the reaper uses it too."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable

import psutil

from crosstie.process.census import fresh_census

EOF_GRACE_SECONDS = 0.5
TERM_GRACE_SECONDS = 5.0
KILL_WAIT_SECONDS = 2.0  # a process stuck in the kernel outlasts even SIGKILL
_POLL_SECONDS = 0.002, 0.05


class Tree:
    """A child's descendants, its session, and whatever inherited its mark.

    Each catches what the others miss: an orphan loses its parent, a daemon leaves the session,
    and an MCP server often gets a scrubbed environment.
    """

    def __init__(
        self, mark: str, root: int | None, hurry: threading.Event | None = None, *, own: bool = True
    ) -> None:
        """Setting `hurry` cuts the grace periods short. `own` means this process started it."""
        self._own = own
        self._hurry = hurry or threading.Event()
        self._mark = mark
        self._root = root
        self._members: dict[int, psutil.Process] = {}

    def end(self, send_eof: Callable[[], None] | None) -> None:
        """EOF, SIGTERM, then SIGKILL; returns as soon as nothing is left."""
        if not self._scan():
            return
        if send_eof:
            send_eof()
            _wait_while(lambda: self._root in self._living(), EOF_GRACE_SECONDS, self._hurry)
            if not self._scan():
                return
        self._terminate()
        if _wait_while(self._still_terminating, TERM_GRACE_SECONDS, self._hurry):
            _wait_while(self._kill, KILL_WAIT_SECONDS)

    def _terminate(self) -> None:
        for process in self._members.values():
            # One signal each: to many programs a second one means "skip the clean-up".
            with contextlib.suppress(psutil.Error, OSError):
                if sys.platform == "win32" or os.getpgid(process.pid) != self._root:
                    process.terminate()
        if sys.platform != "win32" and self._root:
            with contextlib.suppress(OSError):
                os.killpg(self._root, signal.SIGTERM)

    def _still_terminating(self) -> bool:
        if self._living():
            return True
        if born_since := self._scan():
            self._terminate()
        return born_since

    def _kill(self) -> bool:
        found = self._scan()
        for process in self._members.values():
            with contextlib.suppress(psutil.Error):
                process.kill()
        return found

    def _living(self) -> dict[int, psutil.Process]:
        self._members = {pid: p for pid, p in self._members.items() if _is_running(p)}
        return self._members

    def _scan(self) -> bool:
        """Add the members that are not known yet, and say whether any member lives."""
        census = fresh_census(only_younger=self._own)
        self._living()
        found = [*self._members.values(), *census.sessions[self._root], *census.marked[self._mark]]
        seen = set()
        for process in found:
            if process.pid not in seen:
                seen.add(process.pid)
                self._members[process.pid] = process
                found.extend(census.children[process.pid])
        return bool(self._living())


def cpu_seconds(pid: int) -> float:
    """The processor time that a process and its descendants have used."""
    total = 0.0
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            total += sum(process.cpu_times()[:4])
    return total


def _is_running(process: psutil.Process) -> bool:
    try:
        # Nobody collects an orphan in a container without an init, so a zombie counts as gone.
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _wait_while(
    condition: Callable[[], bool], seconds: float, hurry: threading.Event | None = None
) -> bool:
    """Whether the condition still holds when the time is up."""
    deadline = time.monotonic() + seconds
    pause, longest = _POLL_SECONDS
    while condition():
        if time.monotonic() >= deadline or (hurry and hurry.is_set()):
            return True
        time.sleep(pause)
        pause = min(pause * 1.2, longest)
    return False
