"""The program that ends Crosstie's children when Crosstie no longer can.

Its input is a pipe that only Crosstie holds, so it closes however Crosstie dies. A line names a
tree: `+ MARK` before it starts, `+ MARK PID` once it has, `- MARK` when it is gone. Until the pipe
closes, this imports nothing, to stay small. Its arguments are Crosstie's import path.
"""

import sys

MARK_VARIABLE = "CROSSTIE_TREE"


def main() -> None:
    trees: dict[str, int | None] = {}
    for line in sys.stdin:
        sign, mark, *root = line.split()
        if sign == "+":
            trees[mark] = int(root[0]) if root else None
        else:
            trees.pop(mark, None)
    if not trees:
        return
    sys.path[:] = sys.argv[1:]
    import threading

    from crosstie.process.tree import Tree

    # The children's input closed with Crosstie, so they have had their EOF.
    threads = [threading.Thread(target=Tree(*t).end, args=[lambda: None]) for t in trees.items()]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    main()
