"""Runs a command in a pseudo-terminal, as a person would."""

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import time

import pytest

WAIT_SECONDS = 60
CTRL_C, CTRL_D, CTRL_A, UP, ENTER = "\x03", "\x04", "\x01", "\x1b[A", "\r"
EDITING = "\x1b[?2004h"  # the line editor turns on bracketed paste once it has the terminal

_TAKE_TERMINAL = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
_SEQUENCE = re.compile(r"\x1b\[[ -?]*[@-~]")


def default_signals():
    """A `preexec_fn`. Tests that run under nohup or `&` would hand down ignored signals."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Tty:
    def __init__(self, master, process):
        self._master, self.process = master, process
        self._data = b""
        self._seen = 0

    @property
    def raw(self):
        return self._data.decode(errors="replace")

    @property
    def text(self):
        return _SEQUENCE.sub("", self.raw).replace("\r", "")

    def expect(self, *texts):
        """Waits for each text in turn, after what was expected before."""
        deadline = time.monotonic() + WAIT_SECONDS
        for text in texts:
            while (found := self.raw.find(text, self._seen)) < 0:
                assert self._read(deadline), f"No {text!r} in:\n{self.text}"
            self._seen = found + len(text)

    def press(self, keys):
        os.write(self._master, keys.encode())

    def answer(self, label, keys):
        self.expect(EDITING, label)
        self.press(keys)

    def enter(self, prompt):
        self.answer(">", prompt + ENTER)

    def wait(self):
        deadline = time.monotonic() + WAIT_SECONDS
        while self._read(deadline):
            pass
        return self.process.wait(WAIT_SECONDS)

    def _read(self, deadline):
        with contextlib.suppress(OSError):
            if select.select([self._master], [], [], max(deadline - time.monotonic(), 0))[0]:
                data = os.read(self._master, 65536)
                self._data += data
                return bool(data)
        return False


@contextlib.contextmanager
def in_terminal(*command, cwd=None, env=None):
    termios = pytest.importorskip("termios")
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, (50, 500))
    env = {**(os.environ if env is None else env), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    command = [sys.executable, "-S", "-c", _TAKE_TERMINAL, *map(str, command)]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    process = subprocess.Popen(command, **streams, cwd=cwd, env=env, preexec_fn=default_signals)
    os.close(slave)
    try:
        yield Tty(master, process)
    finally:
        process.kill()
        process.wait()
        os.close(master)
