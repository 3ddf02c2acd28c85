"""The key that every client must show."""

import os
import secrets
from pathlib import Path
from typing import NamedTuple

from crosstie.config.paths import state_dir
from crosstie.config.state import create_state, read_state
from crosstie.errors import ConfigError

KEY_VARIABLE = "CROSSTIE_API_KEY"


class Key(NamedTuple):
    value: str
    file: Path | None = None
    """Where it is stored; None if it came from the environment."""
    is_new: bool = False


def load_key() -> Key:
    if given := os.environ.get(KEY_VARIABLE, "").strip():
        return Key(_checked(given, KEY_VARIABLE))
    file = state_dir() / "serve-key.json"
    made = f"crosstie-{secrets.token_hex(24)}"
    state = read_state(file) or create_state(file, {"key": made})
    return Key(_checked(state.get("key"), str(file)), file, state.get("key") == made)


def _checked(key: object, source: str) -> str:
    if not isinstance(key, str) or not key or not all("!" <= letter <= "~" for letter in key):
        raise ConfigError(f"The key in {source} must be ASCII with no spaces, to fit in a header.")
    return key
