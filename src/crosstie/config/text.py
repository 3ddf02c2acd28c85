"""Reads the small text files that people write by hand."""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from crosstie.errors import ConfigError

MAX_FILE_BYTES = 2 * 1024 * 1024


class TextFile(NamedTuple):
    text: str
    encoding: str
    """Writing with it gives the file its byte-order mark back."""


def read_text(path: Path) -> str | None:
    """The file's text, or None if it does not exist."""
    file = read_text_file(path)
    return file.text if file else None


def read_text_file(path: Path) -> TextFile | None:
    try:
        with open(path, "rb", opener=_open_at_once) as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise ConfigError(f"{str(path)!r} is not a file name.") from error
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB.")
    encoding = json.detect_encoding(data)
    try:
        return TextFile(data.decode(encoding), encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path} is not UTF-8 (line {line}). Save it as UTF-8.") from None


def line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def pasting_hint(text: str, line: int) -> str:
    """For a parser's error: web pages and word processors put in characters that look right."""
    content = "".join(text.split("\n")[line - 1 : line])
    if re.search("[\u201c\u201d\u2018\u2019]", content):
        return " (it has curly quotes; type straight ones)"
    if re.search("[\xa0\u200b\u202f\u3000]", content):
        return " (it has a no-break or other unusual space; type the line again)"
    return ""


def _open_at_once(name: str, flags: int) -> int:
    """Opening a named pipe that nobody writes to would otherwise wait for ever."""
    if not hasattr(os, "O_NONBLOCK"):
        return os.open(name, flags)
    descriptor = os.open(name, flags | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    return descriptor
