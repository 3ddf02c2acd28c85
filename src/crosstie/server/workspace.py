"""Where the server's agents run, and how they are started."""

import contextlib
import logging
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from crosstie import catalog
from crosstie.backend import Backend, GatewayOptions, Launch
from crosstie.config.paths import cache_dir
from crosstie.errors import ConfigError
from crosstie.server.settings import Settings

log = logging.getLogger(__name__)


class Workspace:
    """The user's folder, or else an empty one. Call `close` last."""

    def __init__(self, settings: Settings) -> None:
        self._permissions = settings.permissions
        self._is_scratch = settings.workspace is None
        self._held = contextlib.ExitStack()
        self.root = settings.workspace or self._new_scratch()

    def open_backend(self, name: str) -> Backend:
        policy = self._permissions
        launch = Launch(
            cwd=self._made_root(),
            permissions=policy,
            own_tools=policy != "none",
            mentions=policy == "all",
        )
        gateway = GatewayOptions(prefix_cwd=False, editor_tools=frozenset())
        return catalog.open_backend(name, launch=launch, gateway=gateway)

    def claim(self, wanted: str | None = None) -> str:
        """A folder for one session: `wanted` if it is inside the workspace. `release` it later."""
        if wanted and self.holds(wanted):
            return os.path.realpath(wanted)
        # What an agent writes for one conversation must not turn up in another.
        writes_scratch = self._is_scratch and self._permissions == "all"
        return _new_folder(self._made_root()) if writes_scratch else self._made_root()

    def release(self, folder: str) -> None:
        if self._is_scratch and folder != self.root:
            shutil.rmtree(folder, ignore_errors=True)

    def holds(self, folder: str) -> bool:
        if self._is_scratch or not os.path.isdir(folder):
            return False
        return os.path.join(os.path.realpath(folder), "").startswith(os.path.join(self.root, ""))

    def close(self) -> None:
        self._held.close()

    def _made_root(self) -> str:
        if self._is_scratch and not os.path.isdir(self.root):  # a cache may be cleaned at any time
            self.root = self._new_scratch()
        return self.root

    def _new_scratch(self) -> str:
        # Not in the shared temporary folder: agents read settings from the folders above theirs.
        parent = cache_dir() / "serve"
        folder = parent / secrets.token_hex(6)
        with _making_in(parent):
            parent.mkdir(0o700, parents=True, exist_ok=True)
            _remove_abandoned(parent)
            self._held.enter_context(_owning(folder))
            folder.mkdir(0o700)
        return os.path.realpath(folder)


@contextlib.contextmanager
def _owning(folder: Path) -> Iterator[None]:
    """Hold the lock beside a folder, and remove both at the end. Raises OSError if it is taken."""
    lock = folder.with_suffix(".lock")
    with filelock.FileLock(lock, timeout=0, thread_local=False):
        yield
        shutil.rmtree(folder, ignore_errors=True)
    with contextlib.suppress(OSError):
        lock.unlink()


def _remove_abandoned(parent: Path) -> None:
    """A server that was killed leaves its folder, but its lock ends with it."""
    for folder in [lock.with_suffix("") for lock in parent.glob("*.lock")]:
        if folder.is_dir():  # else its server may be about to take the lock
            with contextlib.suppress(OSError), _owning(folder):
                log.info("Removing %s, which an earlier server left.", folder)


def _new_folder(parent: str) -> str:
    with _making_in(parent):
        return tempfile.mkdtemp(prefix="", dir=parent)


@contextlib.contextmanager
def _making_in(parent: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"Cannot make a folder in {parent}: {error.strerror}.") from error
