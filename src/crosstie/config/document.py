"""Reads and edits config.toml."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from crosstie.config.files import write_atomic
from crosstie.config.paths import config_file
from crosstie.errors import ConfigError

if TYPE_CHECKING:
    from tomlkit import TOMLDocument


def read_config() -> dict[str, Any]:
    """The settings as plain data; empty if there is no file."""
    text = _text()
    if not text:
        return {}
    import tomllib

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{config_file()} is not valid TOML: {error}.") from error


@contextlib.contextmanager
def edit_config() -> Iterator[TOMLDocument]:
    """Yield the file with its comments, and save it if the block succeeds."""
    import tomlkit

    read_config()
    document = tomlkit.parse(_text())
    yield document
    write_atomic(config_file(), document.as_string().encode())


def _text() -> str:
    path = config_file()
    try:
        return path.read_bytes().decode("utf-8-sig")
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8. Save it as UTF-8.") from error
