"""Where Crosstie keeps things: all in `CROSSTIE_HOME` if set, else in the user's folders."""

import os
from pathlib import Path


def config_file() -> Path:
    return _folder("config") / "config.toml"


def state_dir() -> Path:
    """Keys and tokens, which must outlive upgrades."""
    return _folder("data")


def cache_dir() -> Path:
    """What can be worked out again."""
    return _folder("cache")


def _folder(kind: str) -> Path:
    if home := os.environ.get("CROSSTIE_HOME", "").strip():
        return Path(os.path.abspath(os.path.expanduser(home)))
    import platformdirs

    return Path(getattr(platformdirs, f"user_{kind}_dir")("crosstie", appauthor=False))
