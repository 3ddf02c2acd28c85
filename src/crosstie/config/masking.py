"""Makes settings fit to show."""

import re
from typing import Any

from crosstie.trace import MASK

_SECRET_WORDS = r"token|password|passwd|secret|authorization|credentials?|key"
_SECRET_TABLES = ("env", "headers", "edgeAuth")


def display_url(url: str) -> str:
    """The URL without its user, password, query and fragment, any of which may be a secret."""
    url = re.sub(r"(?<=://)[^/?#]*@", f"{MASK}@", url, count=1)
    return re.sub(r"([?#]).+", rf"\1{MASK}", url, count=1, flags=re.S)


def is_secret(path: tuple[str, ...]) -> bool:
    """Whether the key at `path` may hold a secret. Any variable or header may."""
    if any(name in _SECRET_TABLES for name in path[2:-1]):
        return True
    return bool(path) and path[0] != "routes" and _names_secret(path[-1])


def masked(value: Any, path: tuple[str, ...] = ()) -> Any:
    """A copy of the setting at `path` with no secret in it."""
    if isinstance(value, dict):
        return {name: masked(item, (*path, name)) for name, item in value.items()}
    if is_secret(path):
        return MASK
    if isinstance(value, list):
        return masked_arguments([masked(item, path) for item in value])
    return display_url(value) if isinstance(value, str) and "://" in value else value


def masked_arguments(words: list[Any]) -> list[Any]:
    """A command line without the values of flags such as `--token` and `--api-key`."""
    result = []
    for before, word in zip([None, *words], words, strict=False):
        flag, equals, _ = str(word).partition("=")
        if _is_secret_flag(str(before)):
            result.append(MASK)
        elif equals and _is_secret_flag(flag):
            result.append(f"{flag}={MASK}")
        else:
            result.append(display_url(word) if isinstance(word, str) and "://" in word else word)
    return result


def _is_secret_flag(word: str) -> bool:
    return word.startswith("-") and "=" not in word and _names_secret(word)


def _names_secret(name: str) -> bool:
    return re.search(f"({_SECRET_WORDS})$", name, re.I) is not None
