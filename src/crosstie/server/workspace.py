"""Where the server's agents run, and how they are started."""

import os
import shutil
import tempfile

from crosstie import catalog
from crosstie.backend import Backend, GatewayOptions, Launch
from crosstie.config.paths import cache_dir
from crosstie.errors import ConfigError
from crosstie.server.settings import Settings


class Workspace:
    """The user's folder, or else an empty one. Call `close` last."""

    def __init__(self, settings: Settings) -> None:
        self._permissions = settings.permissions
        self._is_scratch = settings.workspace is None
        # Not in the shared temporary folder: agents read settings from the folders above theirs.
        self.root = settings.workspace or _new_folder(str(cache_dir() / "serve"))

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
        return _new_folder(self.root) if writes_scratch else self._made_root()

    def release(self, folder: str) -> None:
        if self._is_scratch and folder != self.root:
            shutil.rmtree(folder, ignore_errors=True)

    def holds(self, folder: str) -> bool:
        if self._is_scratch or not os.path.isdir(folder):
            return False
        return os.path.join(os.path.realpath(folder), "").startswith(os.path.join(self.root, ""))

    def close(self) -> None:
        if self._is_scratch:
            shutil.rmtree(self.root, ignore_errors=True)

    def _made_root(self) -> str:
        if self._is_scratch and not os.path.isdir(self.root):  # a cache may be cleaned at any time
            self.root = _new_folder(os.path.dirname(self.root))
        return self.root


def _new_folder(parent: str) -> str:
    try:
        os.makedirs(parent, 0o700, exist_ok=True)
        return os.path.realpath(tempfile.mkdtemp(prefix="", dir=parent))
    except OSError as error:
        raise ConfigError(f"Cannot make a folder in {parent}: {error.strerror}.") from error
