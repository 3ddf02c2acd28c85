"""Stored state: small private JSON files, each marked with its format version."""

import json
from pathlib import Path
from typing import Any

from crosstie.config.files import create_once, write_atomic
from crosstie.errors import ConfigError

FORMAT = 1


def read_state(path: Path) -> dict[str, Any] | None:
    """The file's content, or None if it does not exist."""
    try:
        state = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError):
        state = None
    if not isinstance(state, dict) or not isinstance(state.get("format"), int):
        raise ConfigError(f"{path} is damaged. Restore it, or delete it to start afresh.")
    if state["format"] > FORMAT:
        raise ConfigError(f"{path} was written by a newer Crosstie. Upgrade this one.")
    return state


def write_state(path: Path, state: dict[str, Any]) -> None:
    write_atomic(path, _encoded(state))


def create_state(path: Path, state: dict[str, Any]) -> dict[str, Any]:
    """Store `state` unless another process was first, and return what the file holds."""
    create_once(path, _encoded(state))
    return read_state(path) or state


def _encoded(state: dict[str, Any]) -> bytes:
    return (json.dumps({"format": FORMAT, **state}, indent=2) + "\n").encode()
