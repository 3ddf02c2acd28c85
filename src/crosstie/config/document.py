"""Reads and edits config.toml."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from crosstie.config.files import locked, write_atomic
from crosstie.config.paths import config_file
from crosstie.config.text import MAX_FILE_BYTES, line_end, pasting_hint, read_text
from crosstie.errors import ConfigError

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

MAX_DEPTH = 32

# tomllib's time and memory grow with the square of a key's parts, so such a key is refused first.
_LONG_KEY = r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}"""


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
        plain = before.replace("\r\n", "\n")
        try:
            document = tomlkit.parse(plain)
            yield document
        except TOMLKitError as error:
            raise ConfigError(f"Cannot make this change to {path}; edit it by hand.") from error
        if (after := document.as_string()) != plain:
            after = _with_comments_in_place(plain, after)
            write_atomic(path, _readable(after.replace("\n", line_end(before))))


def _with_comments_in_place(before: str, after: str) -> str:
    """tomlkit counts a comment above a table's header to the table before it.

    It would be deleted with that table, or parted from its header by a new key.
    """
    old, new = before.split("\n"), after.split("\n")
    head = _same_start(old, new)
    tail = _same_start(old[head:][::-1], new[head:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail
    if not tail or not old[old_end].lstrip().startswith("["):
        return after
    start = old_end
    while start and old[start - 1].lstrip().startswith("#"):
        start -= 1
    if start == old_end or (start < head and old_end > head):
        return after
    kept, added = new[: min(start, head)], new[head:new_end]
    if added and added[0].strip()[:1] != "[" and kept and not kept[-1].strip():
        kept, added = kept[:-1], added if not added[-1].strip() else [*added, ""]
    mended = "\n".join([*kept, *added, *old[start:]])
    with contextlib.suppress(ConfigError):  # what looked like a comment may lie in a string
        if _parse(mended) == _parse(after):
            return mended
    return after


def _same_start(first: list[str], second: list[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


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
        if re.search(_LONG_KEY, text):
            raise RecursionError
        config = tomllib.loads(text)
        require_shallow(config)
        return config
    except ValueError as error:
        is_escape = any(sign in str(error) for sign in ("'\\'", "hex value"))
        line = re.search(r"at line (\d+)", str(error))
        pasted = pasting_hint(text, int(line[1])) if line else ""
        hint = " Put a Windows path in single quotes." if is_escape else ""
        raise ConfigError(f"{config_file()} is not valid TOML: {error}{pasted}.{hint}") from None
    except RecursionError:
        raise ConfigError(f"{config_file()} is nested too deeply.") from None


def require_shallow(value: Any, room: int = MAX_DEPTH) -> None:
    """Raises RecursionError at a fixed depth, as the parsers' own differs between Pythons."""
    if isinstance(value, dict | list):
        if not room:
            raise RecursionError
        for item in value.values() if isinstance(value, dict) else value:
            require_shallow(item, room - 1)
