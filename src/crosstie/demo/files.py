"""The demo agent's view of the disk: text files under one folder. These calls block."""

import contextlib
import os
import stat
import threading
from collections.abc import Iterator
from pathlib import Path

from crosstie.config.files import write_atomic
from crosstie.errors import AgentError

MAX_FILE_BYTES = 16 * 1024 * 1024
MAX_LISTED = 1000
MAX_MATCHES = 200
MAX_MATCH_CHARS = 200
MAX_FILES_SEARCHED = 20_000
NEW_FILE_MODE = 0o666  # less the umask

_NOT_SEARCHED = ("node_modules", "__pycache__")


class ToolError(AgentError):
    """One tool call failed. The turn goes on and tells the user."""


class Folder:
    def __init__(self, cwd: str) -> None:
        self.cwd = cwd
        self._root = Path(os.path.realpath(cwd))

    def resolve(self, name: str) -> Path:
        """The absolute path as the editor spells it, once it is known to lead inside."""
        with _explained(name):
            path = Path(os.path.abspath(os.path.join(self.cwd, os.path.expanduser(name))))
            if not Path(os.path.realpath(path)).is_relative_to(self._root):
                raise ToolError(f"{name} is outside {self.cwd}, where the demo agent stays.")
        return path

    def read(self, name: str) -> str | None:
        """The text with its BOM and line ends, or None if there is no such file."""
        path = self.resolve(name)
        with _explained(name):
            try:
                status = path.stat()
            except FileNotFoundError:
                return None
            if not stat.S_ISREG(status.st_mode):
                raise ToolError(f"{name} is not a regular file.")
            if status.st_size > MAX_FILE_BYTES:
                raise ToolError(f"{name} is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
            return path.read_bytes().decode()

    def write(self, name: str, text: str) -> None:
        path = self.resolve(name)
        with _explained(name):
            data = text.encode()
            mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
            if mode is not None and not os.access(path, os.W_OK):
                raise ToolError(f"{name} is read-only.")
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(path, data, NEW_FILE_MODE if mode is None else mode)
            if mode is not None:
                path.chmod(mode)

    def entries(self, name: str) -> list[str]:
        with _explained(name), os.scandir(self.resolve(name)) as found:
            names = sorted(entry.name + "/" * os.path.isdir(entry) for entry in found)
        more = [f"... and {len(names) - MAX_LISTED} more"] if len(names) > MAX_LISTED else []
        return names[:MAX_LISTED] + more

    def search(self, text: str, stop: threading.Event) -> list[str]:
        """`file:line: text` for each line that holds `text` in any letter case."""
        wanted = text.casefold()
        matches: list[str] = []
        for count, name in enumerate(self._visible_files(stop)):
            if count == MAX_FILES_SEARCHED:
                return [*matches, f"... stopped after {MAX_FILES_SEARCHED} files"]
            with contextlib.suppress(ToolError):
                lines = (self.read(name) or "").removeprefix("\ufeff").split("\n")
                for number, line in enumerate(lines, 1):
                    if wanted not in line.casefold():
                        continue
                    if len(matches) == MAX_MATCHES:
                        return [*matches, f"... stopped after {MAX_MATCHES} matches"]
                    matches.append(f"{name}:{number}: {line.strip()[:MAX_MATCH_CHARS]}")
        return matches

    def _visible_files(self, stop: threading.Event) -> Iterator[str]:
        for parent, folders, files in os.walk(self.cwd):
            folders[:] = sorted(f for f in folders if f[0] != "." and f not in _NOT_SEARCHED)
            for name in sorted(files):
                if stop.is_set():
                    return
                if name[0] != ".":
                    yield os.path.relpath(os.path.join(parent, name), self.cwd)


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(f"{name}: {error.strerror}.") from error
    except UnicodeError as error:
        raise ToolError(f"{name} is not UTF-8 text.") from error
    except ValueError as error:
        raise ToolError(f"{name!r} is not a file name.") from error
