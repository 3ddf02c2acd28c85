"""A node identity that no other running bridge uses.

Two sockets with one key displace each other, and each new key stays paired on the Gateway. So keys
are numbered and reused: there are only as many as bridges have ever run at once.
"""

import filelock

from crosstie.config.files import PRIVATE_FILE, PRIVATE_FOLDER
from crosstie.config.paths import state_dir
from crosstie.errors import ConfigError, UnavailableError
from crosstie.openclaw.connection.identity import Device

MAX_SLOTS = 64


class Slot:
    """Blocks briefly. Each `kind` has its own keys, as an approval is for one set of commands."""

    def __init__(self, kind: str) -> None:
        folder = state_dir() / "nodes"
        for number in range(1, MAX_SLOTS + 1):
            self.name = f"{kind}-{number}"
            path = folder / f"{self.name}.lock"
            self._lock = filelock.FileLock(path, mode=PRIVATE_FILE, thread_local=False)
            try:
                state_dir().mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
                folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
                self._lock.acquire(blocking=False)
            except filelock.Timeout:
                continue
            except OSError as error:
                raise ConfigError(f"Cannot write {path}: {error.strerror}.") from error
            try:
                self.device = Device(path.with_suffix(".json"))
            except ConfigError:
                self.release()
                raise
            return
        raise UnavailableError(f"{MAX_SLOTS} bridges lend their tools already. Close one.")

    def release(self) -> None:
        self._lock.release()
