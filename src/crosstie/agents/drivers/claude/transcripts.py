"""Reads the conversations that claude keeps, as its protocol can neither list nor replay them.

The functions block. They read transcripts only, never claude's credentials.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from crosstie.acp import Json, frames
from crosstie.acp.values import as_object, as_text
from crosstie.agents.drivers.claude.translate import typed_blocks
from crosstie.agents.drivers.common import shapes
from crosstie.errors import UsageError

PAGE_SESSIONS = 50
READ_BYTES = 256 * 1024
MAX_FOLDER_CHARS = 200  # claude cuts a longer name here, and appends a hash

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_CURSOR = re.compile(r"([0-9]{1,20}):(.+)")


class Transcripts:
    def __init__(self, env: Mapping[str, str]) -> None:
        home = Path(env.get("USERPROFILE" if os.name == "nt" else "HOME") or Path.home())
        self._root = Path(env.get("CLAUDE_CONFIG_DIR") or home / ".claude") / "projects"

    def find(self, session_id: str) -> Path | None:
        if not _ID.fullmatch(session_id):
            return None
        return next(self._root.glob(f"*/{session_id}.jsonl"), None)

    def page(self, cwd: str | None, cursor: str | None) -> Json:
        """Newest first. A cursor names the last file that was listed."""
        files = self._files(cwd)
        if cursor:
            if not (last := _CURSOR.fullmatch(cursor)):
                raise UsageError("The cursor is not one that this agent gave.")
            files = [file for file in files if (file[0], file[1].stem) < (int(last[1]), last[2])]
        sessions = []
        for changed, path in files:
            folder, title = _beginning(path)
            if folder and (not cwd or os.path.realpath(folder) == os.path.realpath(cwd)):
                sessions.append(shapes.session_info(path.stem, cwd or folder, title, changed))
            if len(sessions) == PAGE_SESSIONS and path != files[-1][1]:
                return {"sessions": sessions, "nextCursor": f"{changed}:{path.stem}"}
        return {"sessions": sessions}

    def _files(self, cwd: str | None) -> list[tuple[int, Path]]:
        # claude replaces each UTF-16 unit, so an emoji becomes two dashes.
        name = re.sub(
            "[^A-Za-z0-9]",
            lambda found: "--" if found[0] > "\uffff" else "-",
            os.path.realpath(cwd) if cwd else "",
        )
        files = []
        for path in self._root.glob(f"{name[:MAX_FOLDER_CHARS]}*/*.jsonl"):
            with contextlib.suppress(OSError):
                files += [(int(path.stat().st_mtime), path)] if _ID.fullmatch(path.stem) else []
        return sorted(files, key=lambda file: (file[0], file[1].stem), reverse=True)


def batches(path: Path) -> Iterator[list[Json]]:
    """A transcript's rows, a few at a time. One that is damaged or half written is left out."""
    splitter = frames.LineSplitter()
    with path.open("rb") as file:
        while True:
            data, rows = file.read(READ_BYTES), []
            for line in splitter.feed(data):
                with contextlib.suppress(ValueError):
                    rows += [as_object(frames.decode(line))] if isinstance(line, bytes) else []
            yield rows
            if not data:
                return


def _beginning(path: Path) -> tuple[str, str]:
    """The folder of a conversation and its first prompt; empty if it has none."""
    with contextlib.suppress(OSError):
        for rows in batches(path):
            for row in rows:
                if not row.get("isSidechain") and (blocks := typed_blocks(row)):
                    return as_text(row.get("cwd")), " ".join(b.get("text", "") for b in blocks)
    return "", ""
