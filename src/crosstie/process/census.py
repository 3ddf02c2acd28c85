"""Lists the machine's processes. Trees that end together share one listing, as it is slow."""

import contextlib
import os
import sys
import threading
import time
from collections import defaultdict

import psutil

from crosstie.process.reaper import MARK_VARIABLE


class Census:
    """Processes by their parent's pid, by their session and by each mark that they carry."""

    def __init__(self, only_younger: bool) -> None:
        self.begun = time.monotonic()
        self.children: defaultdict[int, list[psutil.Process]] = defaultdict(list)
        self.sessions: defaultdict[int | None, list[psutil.Process]] = defaultdict(list)
        self.marked: defaultdict[str, list[psutil.Process]] = defaultdict(list)
        earliest = psutil.Process().create_time() if only_younger else 0
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.create_time() >= earliest:
                    self._add(process)

    def _add(self, process: psutil.Process) -> None:
        self.children[process.ppid()].append(process)
        if sys.platform != "win32":
            self.sessions[os.getsid(process.pid)].append(process)
        for mark in process.environ().get(MARK_VARIABLE, "").split():
            self.marked[mark].append(process)


_lock = threading.Lock()
_latest: Census | None = None


def fresh_census(*, only_younger: bool) -> Census:
    """One that began after this call. `only_younger` skips what is older than this process."""
    global _latest
    asked = time.monotonic()
    with _lock:
        if _latest is None or _latest.begun <= asked:
            _latest = Census(only_younger)
        return _latest


def _forget_after_fork() -> None:
    global _lock
    _lock = threading.Lock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_after_fork)
