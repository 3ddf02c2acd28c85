"""Makes settings fit to show."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from crosstie.trace import MASK

_SECRET_WORDS = r"token|password|passwd|secret|authorization|credentials?|key"
_SECRET_TABLES = ("env", "headers", "edgeAuth")

Rule = Callable[[tuple[str, ...]], bool]


def display_url(url: str) -> str:
    """The URL without its user, password, query and fragment, any of which may be a secret."""
    scheme, separator, rest = url.partition("://") if "://" in url else ("", "", url)
    # People leave a password unescaped, so it may hold any character, up to the last @.
    user, at, place = rest.rpartition("@")
    if re.search(r"[?#]", user):
        return f"{scheme}{separator}{MASK}"
    place = re.sub(r"([?#]).+", rf"\1{MASK}", place, count=1, flags=re.S)
    return f"{scheme}{separator}{MASK if at else ''}{at}{place}"


def is_secret(path: tuple[str, ...]) -> bool:
    """Whether the key at `path` may hold a secret. Any variable or header may."""
    if any(name in _SECRET_TABLES for name in path[2:-1]):
        return True
    return is_named_secret(path)


def is_named_secret(path: tuple[str, ...]) -> bool:
    """Narrower, for masking in prose, where hiding a variable that holds a path would garble it."""
    return bool(path) and path[0] != "routes" and _names_secret(path[-1])


def masked(value: Any, path: tuple[str, ...] = (), hides: Rule = is_secret) -> Any:
    """A copy of the setting at `path` with no secret in it."""
    if isinstance(value, dict):
        return {name: masked(item, (*path, name), hides) for name, item in value.items()}
    if isinstance(value, list):
        return masked_arguments([masked(item, path, hides) for item in value])
    if hides(path):
        return MASK
    return display_url(value) if isinstance(value, str) and "://" in value else value


def secrets_in(value: Any, hides: Rule = is_named_secret) -> set[str]:
    """The texts that `masked` would hide."""

    def differences(plain: Any, shown: Any) -> Iterator[str]:
        if isinstance(plain, dict):
            plain, shown = list(plain.values()), list(shown.values())
        if isinstance(plain, list):
            for pair in zip(plain, shown, strict=True):
                yield from differences(*pair)
        elif isinstance(plain, str) and plain != shown:
            yield plain.removeprefix(shown.removesuffix(MASK))

    return set(differences(value, masked(value, (), hides)))


def masked_arguments(words: list[Any]) -> list[Any]:
    """A command line without the values of flags such as `--token` and `--api-key`."""
    result: list[Any] = []
    for before, word in zip([None, *words], words, strict=False):
        flag, equals, _ = str(word).partition("=")
        if isinstance(word, dict | list):
            result.append(word)
        elif _is_secret_flag(str(before)):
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
