"""A tool call's `diff` content as the lines of a unified diff. No I/O."""

import difflib
import itertools
from collections.abc import Iterator

CONTEXT_LINES = 3
MAX_COMPARED_LINES = 2000  # difflib is quadratic; a longer change shows as removed and added whole


def unified(old_text: str, new_text: str) -> Iterator[str]:
    old, new = _lines(old_text), _lines(new_text)
    head = _common(iter(old), iter(new))
    tail = _common(reversed(old[head:]), reversed(new[head:]))
    skipped, tail = max(head - CONTEXT_LINES, 0), max(tail - CONTEXT_LINES, 0)
    old, new = old[skipped : len(old) - tail], new[skipped : len(new) - tail]
    if max(len(old), len(new)) > MAX_COMPARED_LINES:
        hunks = [[("replace", 0, len(old), 0, len(new))]]
    else:
        matcher = difflib.SequenceMatcher(None, old, new)
        hunks = [list(hunk) for hunk in matcher.get_grouped_opcodes(CONTEXT_LINES)]
    for hunk in hunks:
        yield f"@@ line {skipped + hunk[0][3] + 1} @@"
        for change, old_start, old_end, new_start, new_end in hunk:
            if change == "equal":
                yield from _marked(" ", old[old_start:old_end])
            else:
                yield from _marked("-", old[old_start:old_end])
                yield from _marked("+", new[new_start:new_end])


def _lines(text: str) -> list[str]:
    """With their ends, so that a change of those counts. `splitlines` cuts at more than these."""
    *lines, last = text.split("\n")
    return [f"{line}\n" for line in lines] + [last] * bool(last)


def _common(old: Iterator[str], new: Iterator[str]) -> int:
    pairs = zip(old, new, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    return (mark + line.removesuffix("\n").removesuffix("\r") for line in lines)
