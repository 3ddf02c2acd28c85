"""How much memory the agents' processes hold."""

import contextlib
from collections import defaultdict
from collections.abc import Collection

import psutil


def tree_memory(pids: Collection[int]) -> dict[int, int]:
    """The resident bytes of each process with its descendants; 0 for one that has ended. Blocks."""
    # One pass for all, as psutil's `children` reads every process each time.
    children: defaultdict[int, list[int]] = defaultdict(list)
    for process in psutil.process_iter(["ppid"]) if pids else ():
        children[process.info["ppid"]].append(process.pid)
    totals = dict.fromkeys(pids, 0)
    for root in pids:
        waiting = [root]
        while waiting:
            pid = waiting.pop()
            waiting += children.pop(pid, ())
            with contextlib.suppress(psutil.Error):
                totals[root] += psutil.Process(pid).memory_info().rss
    return totals
