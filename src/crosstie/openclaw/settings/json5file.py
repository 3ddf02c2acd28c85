"""Reads openclaw.json: JSON5, with `$include`."""

import json
import os
import re
from pathlib import Path
from typing import Any

from crosstie.config.text import pasting_hint, read_text
from crosstie.errors import ConfigError
from crosstie.openclaw.settings.environment import user_path, variable

MAX_INCLUDE_DEPTH = 10
MAX_INCLUDES = 256
MAX_NESTING = 64

# Files that other sections include are never opened, so they cost nothing and cannot fail.
_SECTIONS = ("gateway", "secrets", "env")
_INCLUDE = "$include"


def read_openclaw_config(path: Path) -> dict[str, Any] | None:
    """The sections that lead to the Gateway, or None if there is no file."""
    text = read_text(path)
    if text is None:
        return None
    try:
        config = _Includes(path).expand(_parse(text, path), (path,), top=True)
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply.") from None
    if not isinstance(config, dict):
        raise ConfigError(f"{path} must hold an object, in braces.")
    return config


def _parse(text: str, path: Path) -> Any:
    try:
        # OpenClaw itself writes plain JSON, which needs no further import.
        return json.loads(text.strip() or "{}")
    except ValueError:
        import pyjson5

    try:
        return pyjson5.decode(text, maxdepth=MAX_NESTING)
    except pyjson5.Json5NestingTooDeep:
        raise RecursionError from None
    except (pyjson5.Json5Exception, ValueError) as error:
        # The parser's own message and its cause quote the file, which holds secrets.
        near = re.search(r"near (\d+)", str(error.args[:1]))
        line = text.count("\n", 0, max(int(near[1]) - 1, 0) if near else 0) + 1
        hint = pasting_hint(text, line)
        raise ConfigError(f"{path} is not valid JSON5: see line {line}{hint}.") from None


class _Includes:
    def __init__(self, root: Path) -> None:
        extra = variable("OPENCLAW_INCLUDE_ROOTS").split(os.pathsep)
        self._roots = [root.parent, *(user_path(text.strip()) for text in extra if text.strip())]
        self._count = 0

    def expand(self, value: Any, chain: tuple[Path, ...], *, top: bool = False) -> Any:
        """`chain` is the file that holds `value`, after those that led to it."""
        if not isinstance(value, dict):
            return value
        own = {
            key: self.expand(item, chain)
            for key, item in value.items()
            if key != _INCLUDE and (not top or key in _SECTIONS)
        }
        if _INCLUDE not in value:
            return own
        names = value[_INCLUDE] if isinstance(value[_INCLUDE], list) else [value[_INCLUDE]]
        result: Any = {}
        for name in names:
            result = _merged(result, self._include(name, chain, top))
        return _merged(result, own) if own else result

    def _include(self, name: Any, chain: tuple[Path, ...], top: bool) -> Any:
        where = f"{_INCLUDE} in {chain[-1]}"
        if not isinstance(name, str) or not name.isprintable():
            raise ConfigError(f"{where} must be a path or a list of paths.")
        path = Path(os.path.normpath(chain[-1].parent / name))
        real = Path(os.path.realpath(path))
        self._count += 1
        if not any(real.is_relative_to(os.path.realpath(root)) for root in self._roots):
            raise ConfigError(
                f"{where} names {name}, which is outside {self._roots[0]}. "
                "Move the file, or add its folder to OPENCLAW_INCLUDE_ROOTS."
            )
        if path in chain:
            raise ConfigError(f"{where} names {name}, which leads back to itself.")
        if len(chain) > MAX_INCLUDE_DEPTH or self._count > MAX_INCLUDES:
            raise ConfigError(
                f"{where} goes past {MAX_INCLUDE_DEPTH} levels or {MAX_INCLUDES} files."
            )
        text = read_text(path)
        if text is None:
            raise ConfigError(f"{where} names {path}, which does not exist.")
        return self.expand(_parse(text, path), (*chain, path), top=top)


def _merged(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merged(base.get(key), item) for key, item in over.items()}
    if isinstance(base, list) and isinstance(over, list):
        return base + over
    return over
