"""`--trace FILE`: every frame on every link, one JSON object per line, with secrets masked."""

import json
import os
import re
import time
from typing import Any, Literal, TextIO

from crosstie.errors import UsageError

MASK = "***"
MIN_SECRET_LENGTH = 6  # masking every occurrence of a shorter one would garble the trace

_SECRET_NAME = re.compile(
    r"(token|password|passwd|secret|signature|authorization|cookie|credentials?|api[-_]?key)$", re.I
)
_SECRET_CONTAINERS = {"env", "headers", "http_headers"}

_file: TextIO | None = None
_secrets: set[str] = set()


def start(path: str) -> None:
    """Append all later frames to `path`, which only its owner can read."""
    global _file
    try:
        descriptor = os.open(
            os.path.expanduser(path), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600
        )
    except OSError as error:
        raise UsageError(f"Cannot write the trace to {path}: {error.strerror}.") from error
    _file = open(descriptor, "w", buffering=1, encoding="utf-8")  # noqa: SIM115 - open until exit
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name):
            hide(value)


def hide(secret: str) -> None:
    """Mask `secret` wherever it turns up in a frame."""
    if len(secret) >= MIN_SECRET_LENGTH:
        _secrets.add(secret)


def without_secrets(text: str) -> str:
    """For a peer's words that go into an error or a log, as some quote what they were sent."""
    for secret in sorted(_secrets, key=len, reverse=True):  # one may be part of another
        text = text.replace(secret, MASK)
    return text


def record(link: str, direction: Literal["in", "out"], frame: object) -> None:
    """Note one frame, as JSON data or as text. Costs nothing unless a trace was started."""
    global _file
    if _file is None:
        return
    try:
        masked = _masked(frame)
    except RecursionError:
        masked = "(nested too deeply to record)"
    entry = {"time": round(time.time(), 4), "link": link, "direction": direction, "frame": masked}
    try:
        _file.write(json.dumps(entry) + "\n")
    except OSError:
        _file = None  # a full disk ends the trace, not the session


def _masked(value: Any, secret: bool = False) -> Any:
    if isinstance(value, dict):
        return {
            key: _masked(
                item,
                # ACP lists variables and headers as {"name": ..., "value": ...}.
                (secret and key != "name")
                or key in _SECRET_CONTAINERS
                or bool(_SECRET_NAME.search(key)),
            )
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_masked(item, secret) for item in value]
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return MASK if secret else without_secrets(value)
    return value
