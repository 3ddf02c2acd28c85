"""Keeps one reaper running, and informed, for as long as this process has children."""

import contextlib
import logging
import os
import subprocess
import sys
import threading
from typing import Any

from crosstie.process import reaper
from crosstie.process.environment import inherited_environment

DETACHED: dict[str, Any]
"""Popen's options for a process that no Ctrl-C or signal to Crosstie's group reaches."""
if sys.platform == "win32":
    DETACHED = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
else:
    DETACHED = {"start_new_session": True}

_lock = threading.Lock()
_trees: dict[str, str] = {}
_reaper: subprocess.Popen[bytes] | None = None


def watch(mark: str, root: int | None = None) -> None:
    global _reaper
    with _lock:
        _trees[mark] = f"+ {mark} {root or ''}\n"
        if _reaper and _reaper.poll() is None:
            _tell(_trees[mark])
            return
        _dismiss()
        try:
            _reaper = _start_reaper()
        except OSError as error:
            logging.getLogger(__name__).warning(
                "Cannot start the reaper (%s): agents may outlive a crash.", error.strerror
            )
        _tell("".join(_trees.values()))


def release(mark: str) -> None:
    with _lock:
        _trees.pop(mark, None)
        if _trees:
            _tell(f"- {mark}\n")
        else:
            _dismiss()


def _start_reaper() -> subprocess.Popen[bytes]:
    folder, script = os.path.split(reaper.__file__)
    import_path = [*filter(os.path.isabs, sys.path), os.path.dirname(os.path.dirname(folder))]
    # `python -m` puts the working folder first, and a project's files must not be imported.
    with contextlib.suppress(OSError, ValueError):
        import_path.remove(os.getcwd())
    return subprocess.Popen(
        # No path of this installation, or `pkill -f crosstie` would end the reaper too.
        [os.path.realpath(sys.executable), "-I", "-S", script],
        env=inherited_environment() | {reaper.PATH_VARIABLE: os.pathsep.join(import_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        cwd=folder,
        **DETACHED,
    )


def _tell(lines: str) -> None:
    if _reaper and _reaper.stdin:
        with contextlib.suppress(OSError):  # a reaper that was killed is replaced by `watch`
            _reaper.stdin.write(lines.encode())


def _dismiss() -> None:
    global _reaper
    if _reaper:
        with _reaper:
            _reaper.kill()
        _reaper = None


def _forget_after_fork() -> None:
    """A fork that kept the pipe open would hide its parent's death."""
    global _lock, _reaper
    if _reaper and _reaper.stdin:
        _reaper.stdin.close()
        _reaper.returncode = 0
    _lock, _reaper = threading.Lock(), None
    _trees.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_after_fork)
