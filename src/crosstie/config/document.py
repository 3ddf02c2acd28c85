"""Reads and edits config.toml."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from crosstie.config.files import locked, write_atomic
from crosstie.config.paths import config_file
from crosstie.config.text import MAX_FILE_BYTES, line_end, read_text
from crosstie.errors import ConfigError

if TYPE_CHECKING:
    from tomlkit import TOMLDocument


def read_config() -> dict[str, Any]:
    """The settings as plain data; empty if there is no file."""
    return _parse(read_text(config_file()) or "")


@contextlib.contextmanager
def edit_config() -> Iterator[TOMLDocument]:
    """Yield the file with its comments, and save it if the block succeeds. Edits take turns."""
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    path = config_file()
    with locked(path):
        before = read_text(path) or ""
        _parse(before)
        try:
            document = tomlkit.parse(before.replace("\r\n", "\n"))
            yield document
        except TOMLKitError as error:
            raise ConfigError(f"Cannot make this change to {path}; edit it by hand.") from error
        after = document.as_string().replace("\n", line_end(before))
        if after != before:
            write_atomic(path, _readable(after))


def _readable(text: str) -> bytes:
    """The bytes to save, unless they could not be read back."""
    try:
        data = text.encode()
        _parse(text)
    except (ConfigError, UnicodeError):
        raise ConfigError(f"The change would leave {config_file()} invalid.") from None
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"The change would make {config_file()} too large.")
    return data


def _parse(text: str) -> dict[str, Any]:
    if not text:
        return {}
    import tomllib

    try:
        return tomllib.loads(text)
    except ValueError as error:
        hint = " Put a Windows path in single quotes." if "'\\'" in str(error) else ""
        raise ConfigError(f"{config_file()} is not valid TOML: {error}.{hint}") from None
    except RecursionError:
        raise ConfigError(f"{config_file()} is nested too deeply.") from None
