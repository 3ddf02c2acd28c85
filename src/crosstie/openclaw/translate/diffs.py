"""The changes that the Gateway's file tools make, as ACP diffs."""

import ntpath
import posixpath
import re
from collections.abc import Iterable, Iterator

from crosstie.acp import Json, updates
from crosstie.acp.values import as_objects, as_text

_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@")
_NUMBERED = re.compile(r"([-+ ]) *\d+ (.*)", re.S)
_PATCH_HEADER = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to): (.+)")
_PATH_KEYS = ("path", "file_path", "filePath")


def absolute(path: str, cwd: str) -> str:
    """On the Gateway's host, which need not be of this machine's kind."""
    paths = ntpath if ntpath.splitdrive(cwd)[0] or ntpath.splitdrive(path)[0] else posixpath
    return str(paths.normpath(paths.join(cwd, path.removeprefix("@"))))


def path_argument(arguments: Json) -> str:
    return next(filter(None, (as_text(arguments.get(key)) for key in _PATH_KEYS)), "")


def diffs(name: str, arguments: Json, details: Json, cwd: str) -> list[Json]:
    """From the best source at hand: the result's patch, its numbered diff, or the arguments."""
    if name == "apply_patch":
        return list(_from_apply_patch(as_text(arguments.get("input")), cwd))
    if name not in ("edit", "write") or not path_argument(arguments):
        return []
    patch = as_text(details.get("patch"))
    named = re.search(r"^\+\+\+ ((?:/|[A-Za-z]:).*)$", patch[:10_000], re.M)
    path = named[1] if named else absolute(path_argument(arguments), cwd)
    sides = list(_from_patch(patch) if patch else _from_numbered(as_text(details.get("diff"))))
    if name == "write" and (details.get("created") or not sides):
        return [updates.tool_diff(path, None, as_text(arguments.get("content")))]
    if not sides:
        edits = as_objects(arguments.get("edits")) or [arguments]
        sides = [(as_text(edit.get("oldText")), as_text(edit.get("newText"))) for edit in edits]
    return [updates.tool_diff(path, old, new) for old, new in sides if old != new]


def _sides(lines: Iterable[str]) -> tuple[str, str]:
    old: list[str] = []
    new: list[str] = []
    latest: list[list[str]] = []
    for line in lines:
        if line.startswith("\\"):  # "No newline at end of file"
            for side in latest:
                side[-1] = side[-1].removesuffix("\n")
            continue
        latest = [old] if line[:1] == "-" else [new] if line[:1] == "+" else [old, new]
        for side in latest:
            side.append(line[1:] + "\n")
    return "".join(old), "".join(new)


def _from_patch(patch: str) -> Iterator[tuple[str, str]]:
    if patch.rstrip().endswith(("(truncated)…", "(truncated)...")):
        return  # the arguments tell more than half a patch
    hunks: list[list[str]] = []
    for line in patch.removesuffix("\n").split("\n"):
        if _HUNK.match(line):
            hunks.append([])
        elif hunks:
            hunks[-1].append(line)
    yield from map(_sides, hunks)


def _from_numbered(diff: str) -> Iterator[tuple[str, str]]:
    hunks: list[list[str]] = [[]]
    for line in diff.split("\n"):
        if numbered := _NUMBERED.fullmatch(line):
            hunks[-1].append(numbered[1] + numbered[2])
        elif line.strip() == "...":
            hunks.append([])
        else:
            return  # cut short, or empty
    yield from (_sides(hunk) for hunk in hunks if hunk)


def _from_apply_patch(patch: str, cwd: str) -> Iterator[Json]:
    files: list[tuple[str, str, list[list[str]]]] = []
    for line in patch.rstrip("\n").split("\n"):
        if header := _PATCH_HEADER.match(line):
            if header[1] == "Move to" and files:
                files.pop()
            files.append((header[1], absolute(header[2].strip(), cwd), [[]]))
        elif files and line.startswith("@@"):
            files[-1][2].append([])
        elif files and not line.startswith("***"):
            files[-1][2][-1].append(line)
    for action, path, hunks in files:
        for old, new in [_sides(hunk) for hunk in hunks if hunk] or [("", "")]:
            yield updates.tool_diff(path, None if action == "Add File" else old, new)
