"""`crosstie serve` as a process of its own, in a scratch HOME."""

import asyncio
import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import psutil

from tests.server import echo_agent

KEY = "dummy-server-key"
WAIT_SECONDS = 90
ECHO = {"driver": "acp", "binary": echo_agent.COMMAND[0], "spawn_args": echo_agent.COMMAND[1:]}


async def until(condition):
    """Waits for the condition's first true value, and returns it."""
    async with asyncio.timeout(WAIT_SECONDS):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def toml_table(name, values):
    return f"[{name}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in values.items())


class ServerProcess:
    """The agent `echo` is there. `config` is more of config.toml, and `serve` is its `[serve]`."""

    def __init__(self, home, *flags, env=None, config="", **serve):
        state = Path(home) / f"crosstie-{uuid.uuid4().hex[:8]}"
        state.mkdir(parents=True)
        tables = toml_table("serve", serve) + toml_table("agents.echo", ECHO) + config
        (state / "config.toml").write_text(tables)
        self.home, self.flags, self._log = home, flags, state / "serve.log"
        self.env = {"HOME": str(home), "PATH": os.defpath, "CROSSTIE_API_KEY": KEY}
        self.env |= {"CROSSTIE_HOME": str(state), **(env or {})}

    def __enter__(self):
        command = [sys.executable, "-m", "crosstie", "serve", "--port", "0", *self.flags]
        with self._log.open("wb") as log:
            self.process = psutil.Popen(
                command, env=self.env, cwd=self.home, stdin=subprocess.DEVNULL, stderr=log
            )
        deadline = time.monotonic() + WAIT_SECONDS
        while not (found := re.search(r"serving on (http://\S+:(\d+))\n.*curl ", self.log, re.S)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise AssertionError(self.log)
            time.sleep(0.02)
        self.url, self.port = found[1], int(found[2])
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.process.terminate()
            try:
                self.process.wait(WAIT_SECONDS)
            except psutil.TimeoutExpired:
                self.process.kill()
                raise

    @property
    def log(self):
        return self._log.read_text()

    def echo_agents(self):
        found = []
        for child in self.process.children():
            with contextlib.suppress(psutil.Error):
                found += [child] * (echo_agent.__file__ in child.cmdline())
        return found
