"""Writes that a crash, a full disk or a second process cannot leave half done."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from crosstie.errors import ConfigError

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700
LOCK_SECONDS = 30


def write_atomic(path: Path, data: bytes, mode: int = PRIVATE_FILE) -> None:
    """Replace the file whole. A symlink stays, and its target is replaced."""
    target = Path(os.path.realpath(path))
    with _staged(target, data, mode) as staged:
        os.replace(staged, target)


def create_once(path: Path, data: bytes) -> None:
    """Create a private file unless it exists. Of several racing processes, exactly one wins."""
    with _staged(path, data, PRIVATE_FILE) as staged, contextlib.suppress(FileExistsError):
        os.link(staged, path)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold off other processes' edits of `path`. The lock ends with its holder."""
    import filelock

    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), mode=PRIVATE_FILE)
    try:
        path.parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        lock.acquire(timeout=LOCK_SECONDS)
    except filelock.Timeout:
        raise ConfigError(f"Another Crosstie is still changing {path}. Try again.") from None
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def _staged(path: Path, data: bytes, mode: int) -> Iterator[Path]:
    staged = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        path.parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        with open(staged, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            os.chmod(staged, mode)  # whatever the umask
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield staged
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with contextlib.suppress(OSError):
            staged.unlink()
