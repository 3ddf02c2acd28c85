"""The program that ends Crosstie's children when Crosstie no longer can.

Its input is a pipe that only Crosstie holds, so it closes however Crosstie dies. A line names a
tree: `+ MARK` before it starts, `+ MARK PID` once it has, `- MARK` when it is gone. Until the pipe
closes, this imports next to nothing, to stay small.
"""

import os
import signal
import sys

MARK_VARIABLE = "CROSSTIE_TREE"
PATH_VARIABLE = "CROSSTIE_REAPER_PATH"  # Crosstie's import path


def main() -> None:
    # `killall python` is meant for Crosstie, and this ends by itself right after.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.chdir(os.sep)
    trees: dict[str, int | None] = {}
    for line in sys.stdin:
        sign, mark, *root = line.split()
        if sign == "+":
            trees[mark] = int(root[0]) if root else None
        else:
            trees.pop(mark, None)
    if not trees:
        return
    sys.path[:] = os.environ[PATH_VARIABLE].split(os.pathsep)
    import threading

    from crosstie.process.tree import Tree

    # The children's input closed with Crosstie, so they have had their EOF.
    endings = [Tree(mark, pid, own=False).end for mark, pid in trees.items()]
    threads = [threading.Thread(target=end, args=[lambda: None]) for end in endings]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    main()
