"""Runs a `crosstie` command inside the test's process, which is quicker than starting one."""

import contextlib
import io
import logging
from typing import NamedTuple
from unittest import mock

from crosstie.cli import main

# The ways in which people and Windows save a file.
SAVED = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "spaces": lambda text: ("\n" + text.replace("\n", "  \n") + "\n\n").encode(),
    "no last line end": lambda text: text.rstrip("\n").encode(),
}


class Result(NamedTuple):
    status: int
    out: str
    err: str


def crosstie(*words, stdin=b""):
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin))),
        mock.patch("logging.basicConfig"),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        finally:
            logging.getLogger("crosstie").setLevel(logging.NOTSET)  # a command sets it
    return Result(status, out.getvalue(), err.getvalue())


def write(path, content, mode=0o600):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    path.chmod(mode)
    return path
