"""Sets and removes one key of config.toml, as typed on a command line."""

import contextlib
import copy
import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

import tomlkit
from tomlkit import TOMLDocument
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable, Table

from crosstie.config.keys import Key, dotted
from crosstie.errors import ConfigError, UsageError

MAX_KEY_CHARACTERS = 512

_NAME = r"""\s*(?:"([^"]+)"|'([^']+)'|([^."'\s=]+))\s*"""


def parse_key(text: str) -> Key:
    """`agents."gpt-4.1".binary`: names between dots, in quotes where one holds a dot."""
    is_plain = len(text) <= MAX_KEY_CHARACTERS and text.isprintable()
    if not is_plain or not re.fullmatch(rf"{_NAME}(?:\.{_NAME})*", text):
        # Not quoted, as `KEY=VALUE` may hold a secret.
        raise UsageError("A key is names between dots, such as gateway.remote.url, with no `=`.")
    return tuple("".join(groups) for groups in re.findall(_NAME, text))


def readings(text: str) -> list[Any]:
    """What typed text may stand for: a number, flag, list or table, and else the text itself."""
    for parse in (_toml_value, json.loads):
        with contextlib.suppress(ValueError, RecursionError):
            value = parse(text)
            if isinstance(value, dict):
                return [value]
            if isinstance(value, int | float | list):
                return [value, text]
    return [text]


def value_at(config: dict[str, Any], key: Key) -> Any:
    value: Any = config
    for name in key:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def leaves(table: dict[str, Any], key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Every value that is no table, with its whole key."""
    for name, item in table.items():
        yield from leaves(item, (*key, name)) if isinstance(item, dict) else [((*key, name), item)]


def set_value(document: TOMLDocument, key: Key, value: Any) -> None:
    expected = _data(document)
    plain = expected
    for depth, name in enumerate(key[:-1], 1):
        if not isinstance(plain.get(name, {}), dict):
            raise ConfigError(f"{dotted(key[:depth])} is not a table. Unset it first.")
        plain = plain.setdefault(name, {})
    plain[key[-1]] = copy.deepcopy(value)
    try:
        trial = tomlkit.parse(document.as_string())
        _put(trial, key, value, headers=True)
        _require(trial, expected)
        headers = True
    except TOMLKitError:
        headers = False  # among dotted keys, a new header would capture those below it
    _put(document, key, value, headers=headers)
    _require(document, expected)


def unset_value(document: TOMLDocument, key: Key) -> bool:
    """Whether the key was set."""
    expected = _data(document)
    if value_at(expected, key) is None:
        return False
    del value_at(expected, key[:-1])[key[-1]]
    del value_at(document, key[:-1])[key[-1]]
    for depth in range(len(key) - 1, 0, -1):
        parent, name = value_at(document, key[: depth - 1]), key[depth - 1]
        table = parent.get(name) if parent else None
        if table is not None and not table and not _has_own_comment(document, name, table):
            del parent[name]
    _require(document, expected)
    return True


def _put(document: TOMLDocument, key: Key, value: Any, *, headers: bool) -> None:
    table: Any = document
    depth = 0
    while depth < len(key) - 1 and key[depth] in table:
        table, depth = table[key[depth]], depth + 1
    if isinstance(table, Table) and table.is_super_table():
        # It may get a header now, and tomlkit would repeat its first child's comment there.
        table.trivia.comment = table.trivia.comment_ws = ""
    item = _inline(value)
    for name in reversed(key[depth + 1 :]):
        item = {name: item}
    table[key[depth]] = item if headers and not isinstance(table, InlineTable) else _inline(item)


def _has_own_comment(document: TOMLDocument, name: str, table: Any) -> bool:
    """Comments that stand right above the next table's header belong to that one."""
    own, gap, last = tomlkit.dumps({name: table}).rpartition("\n\n")
    return "#" in (own if gap and f"{last}[" in document.as_string() else own + last)


def _toml_value(text: str) -> Any:
    return tomllib.loads(f"value = {text}")["value"]


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({name: _inline(item) for name, item in value.items()})
    return table


def _data(document: TOMLDocument) -> dict[str, Any]:
    try:
        return tomllib.loads(document.as_string())
    except ValueError as error:
        raise TOMLKitError from error


def _require(document: TOMLDocument, expected: dict[str, Any]) -> None:
    """With dotted keys and scattered tables, tomlkit can put a key into the wrong table."""
    found, wanted = ({k: repr(v) for k, v in leaves(data)} for data in (_data(document), expected))
    if found != wanted:
        raise TOMLKitError
