"""The variables and folders that OpenClaw would see."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from crosstie.config.text import read_text
from crosstie.errors import ConfigError

DEFAULT_PORT = 18789
DEV_PROFILE_PORT = 19001


class Found(NamedTuple):
    value: str
    source: str
    """Where it came from, in words for the user."""


class Environment:
    """The process's variables, then those of `.env` files, then a config file's own."""

    def __init__(self, files: tuple[Path, ...] = ()) -> None:
        self._texts = {path: text for path in files if (text := read_text(path))}
        self._parsed: dict[Path, dict[str, str | None]] = {}
        self.inline: dict[str, Found] = {}

    def find(self, name: str) -> Found | None:
        if value := variable(name):
            return Found(value, f"the environment variable {name}")
        for path, text in self._texts.items():
            # Most files hold only providers' keys, and then the parser need not be loaded.
            if name in text and (value := (self._values(path).get(name) or "").strip()):
                return Found(value, f"{name} in {path}")
        return self.inline.get(name)

    def _values(self, path: Path) -> dict[str, str | None]:
        if path not in self._parsed:
            import io

            from dotenv import dotenv_values

            stream = io.StringIO(self._texts[path], newline=None)
            self._parsed[path] = dotenv_values(stream=stream, interpolate=False)
        return self._parsed[path]


class Installation:
    """Where one OpenClaw profile keeps its files."""

    def __init__(self, profile_flag: str | None) -> None:
        inherited = _profile_name(variable("OPENCLAW_PROFILE"), "OPENCLAW_PROFILE")
        chosen = (profile_flag or "").strip()
        self.profile = _profile_name(chosen, "--profile") if chosen else inherited
        self._chosen = bool(chosen)
        state, config = _path_in("OPENCLAW_STATE_DIR"), _path_in("OPENCLAW_CONFIG_PATH")
        if chosen:
            # Variables that only spell out the inherited profile give way to the flag.
            if state in (None, _profile_dir(inherited)):
                state = _profile_dir(self.profile)
                if config == _profile_dir(inherited) / "openclaw.json":
                    config = None
            config = config or state / "openclaw.json"
        usual = [home() / ".openclaw", home() / ".clawdbot"]
        folders = [state] if state else usual
        self.state_dir = _first_existing(folders)
        self.config_file = config or _first_existing(
            [folder / name for folder in folders for name in ("openclaw.json", "clawdbot.json")]
        )
        self.config_dir = state or (config.parent if config else self.state_dir)

    def environment(self) -> Environment:
        # OpenClaw reads a .env in the working folder too. That is a project's file, so we do not.
        files = [self.config_dir / ".env"]
        if self.config_dir == home() / ".openclaw":
            files.append(home() / ".config" / "openclaw" / "gateway.env")
        return Environment(tuple(files))

    def forced_port(self) -> int | None:
        """`--profile dev` has a port of its own, which wins over `gateway.port`."""
        return DEV_PROFILE_PORT if self._chosen and self.profile == "dev" else None

    def default_port(self) -> int:
        if self.profile is None:
            return DEFAULT_PORT
        digest = 0x811C9DC5  # FNV-1a, 32 bits
        for byte in self.profile.encode():
            digest = (digest ^ byte) * 0x01000193 & 0xFFFFFFFF
        return 20000 + digest % 40000


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def home() -> Path:
    return Path(os.path.abspath(os.path.expanduser(variable("OPENCLAW_HOME") or "~")))


def user_path(text: str) -> Path:
    """A path in OpenClaw's settings, where `~` is OpenClaw's home."""
    if text == "~" or text.startswith(("~/", "~\\")):
        return home() / text[2:]
    return Path(os.path.abspath(text))


def _path_in(name: str) -> Path | None:
    return user_path(text) if (text := variable(name)) else None


def _first_existing(paths: list[Path]) -> Path:
    return next(filter(os.path.exists, paths), paths[0])


def _profile_dir(profile: str | None) -> Path:
    return home() / (f".openclaw-{profile}" if profile else ".openclaw")


def _profile_name(text: str, source: str) -> str | None:
    if text.lower() in ("", "default"):
        return None
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", text):
        raise ConfigError(f"{source} may hold only letters, digits, '_' and '-', not {text!r}.")
    return text
