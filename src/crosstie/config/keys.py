"""Every key of config.toml and its type, so that a mistyped one is refused and not ignored."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from crosstie.config.paths import config_file
from crosstie.errors import ConfigError

ANY_NAME = "*"

Key = tuple[str, ...]
Kind = Callable[[Any], Any]
"""Turns a value, from the file or as typed, into its proper form, or raises ValueError."""


def text(value: Any) -> str:
    # In double quotes, the \t and \n of "C:\tools\new" become control characters.
    if re.search(r"[\0-\x1f]", word := verbatim(value).strip()):
        raise ValueError("text with no control character; put a Windows path in single quotes")
    return word


def secret(value: Any) -> Any:
    """Text, or one of OpenClaw's SecretRefs."""
    if not isinstance(value, dict):
        return verbatim(value).strip()
    if not all(isinstance(value.get(name), str) for name in ("source", "id")):
        raise ValueError('text, or a reference such as { source = "env", id = "MY_TOKEN" }')
    return value


def flag(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "false"):
        raise ValueError("true or false")
    return word == "true"


def whole(low: int, high: int) -> Kind:
    def convert(value: Any) -> int:
        word = str(value).strip()
        if not re.fullmatch(r"[0-9]{1,12}", word) or not low <= int(word) <= high:
            raise ValueError(f"a whole number from {low} to {high}")
        return int(word)

    return convert


def one_of(*choices: str) -> Kind:
    def convert(value: Any) -> str:
        for choice in choices:
            if choice.lower() == str(value).strip().lower():
                return choice
        raise ValueError(f"one of {', '.join(choices)}")

    return convert


def list_of(kind: Kind) -> Kind:
    def convert(value: Any) -> list[Any]:
        is_words = isinstance(value, str) and not value.lstrip().startswith("[")
        items = [word for word in value.split(",") if word.strip()] if is_words else value
        if not isinstance(items, list):
            raise ValueError('a list such as ["a", "b"]')
        try:
            return [kind(item) for item in items]
        except ValueError as error:
            raise ValueError(f"a list in which each is {error}") from None

    return convert


def arguments(value: Any) -> list[str]:
    """Never split or trimmed, as a comma or a space may belong to an argument."""
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError('a list such as ["--format", "json"]')
    return value


def verbatim(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("text, in quotes")
    return value


KEYS: dict[str, Any] = {
    "gateway": {
        "mode": one_of("local", "remote"),
        "port": whole(1, 65535),
        "auth": {
            "mode": one_of("token", "password", "trusted-proxy", "none"),
            "token": secret,
            "password": secret,
        },
        "remote": {
            "url": text,
            "token": secret,
            "password": secret,
            "tlsFingerprint": text,
            "edgeAuth": {ANY_NAME: secret},
        },
        "tls": {"enabled": flag, "certPath": text},
    },
    "secrets": {
        "defaults": {"env": text, "file": text, "exec": text},
        "providers": {
            ANY_NAME: {
                "source": one_of("env", "file", "exec"),
                "allowlist": list_of(text),
                "path": text,
                "mode": one_of("json", "singleValue"),
                "command": text,
                "args": arguments,
                "env": {ANY_NAME: verbatim},
                "passEnv": list_of(text),
                "trustedDirs": list_of(text),
                "jsonOnly": flag,
                "timeoutMs": whole(1, 120_000),
                "maxOutputBytes": whole(1, 20 * 1024 * 1024),
            }
        },
    },
    "bridge": {"editor_tools": list_of(one_of("files", "terminal"))},
    # The registry checks an agent's entry, as the keys that apply depend on each other.
    "agents": {ANY_NAME: {ANY_NAME: lambda value: value, "env": {ANY_NAME: verbatim}}},
    "routes": {ANY_NAME: list_of(text)},
    "serve": {
        "host": text,
        "port": whole(0, 65535),
        "workspace": text,
        "permissions": one_of("read", "all", "none"),
        "timeout": whole(1, 86_400),
        "max_parallel": whole(1, 4096),
        "max_queue": whole(0, 65_536),
        "idle_seconds": whole(1, 86_400),
        "recycle_turns": whole(1, 10**9),
        "share_processes": flag,
        "allowed_hosts": list_of(text),
        "allowed_origins": list_of(text),
    },
}


def checked_table(config: dict[str, Any], name: str) -> dict[str, Any]:
    """One top-level table with its values in proper form. Raises ConfigError for a mistake."""
    try:
        for other in config.keys() - KEYS.keys():
            if _suggestion((other,))[:1] == (name,):
                shape_of((other,))
        table: dict[str, Any] = converted((name,), config.get(name, {}))
    except ConfigError as error:
        raise ConfigError(f"{config_file()}: {error}") from None
    return table


def converted(key: Key, value: Any) -> Any:
    """`value` in the proper form for `key`. No error quotes it, as it may be a secret."""
    shape = shape_of(key)
    if isinstance(shape, dict):
        if not isinstance(value, dict):
            example = dotted((*key, next(iter(shape)).replace(ANY_NAME, "NAME")))
            raise ConfigError(f"{dotted(key)} is a table, with keys such as {example}.")
        return {name: converted((*key, name), item) for name, item in value.items()}
    try:
        return shape(value)
    except ValueError as error:
        raise ConfigError(f"{dotted(key)} must be {error}.") from None


def shape_of(key: Key) -> Any:
    """The kind of a value, or a table's keys. Raises ConfigError for an unknown key."""
    shape: Any = KEYS
    for depth, name in enumerate(key):
        if not isinstance(shape, dict):
            raise ConfigError(f"{dotted(key[:depth])} is a value, and has no key {name}.")
        if name not in shape and ANY_NAME not in shape:
            close = _suggestion(key)
            hint = f"Did you mean {dotted(close)}?" if close else f"Known: {', '.join(shape)}."
            raise ConfigError(f"{dotted(key)} is not a setting. {hint}")
        shape = shape.get(name, shape.get(ANY_NAME))
    return shape


def dotted(key: Key) -> str:
    return ".".join(name if re.fullmatch(r"[\w-]+", name, re.A) else f'"{name}"' for name in key)


def known_keys(shape: Any = KEYS, key: Key = ()) -> Iterator[Key]:
    """Every table and value, with `*` where the user chooses the name."""
    for name, inner in shape.items() if isinstance(shape, dict) else ():
        yield (*key, name)
        yield from known_keys(inner, (*key, name))


def _suggestion(key: Key) -> Key:
    import difflib

    def plain(names: Key) -> str:
        return re.sub(r"[\s_-]", "", ".".join(names)).lower()

    candidates = {}
    for known in known_keys():
        filled = tuple(
            key[depth] if name == ANY_NAME and depth < len(key) else name
            for depth, name in enumerate(known)
        )
        if ANY_NAME not in filled and (ANY_NAME not in known or known[0][:3] == key[0][:3]):
            candidates[plain(filled)] = filled
    # A key that is right but for its table, such as `gateway.url`, is the likeliest slip.
    misplaced = [n for n, k in candidates.items() if plain(k[-1:]) == plain(key[-1:])]
    close = difflib.get_close_matches(plain(key), misplaced, 1, 0) or difflib.get_close_matches(
        plain(key), candidates, 1, 0.8
    )
    return candidates[close[0]] if close else ()
