"""HTTP requests while agents are killed, stopped or flooding, and clients leave or stop reading.

    scripts/sealed .venv/bin/python -m benchmarks.server_faults [REQUESTS [SEED]]

The server runs in this process, so that its tasks can be counted. The agents are real processes.
"""

import asyncio
import collections
import contextlib
import ctypes
import gc
import json
import logging
import os
import random
import re
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import psutil

from benchmarks import server_client
from crosstie import bridge
from crosstie.server.sessions import conversation
from crosstie.server.settings import Settings
from crosstie.server.web.listener import listen, serving
from tests.server import echo_agent
from tests.server.process import ECHO, KEY, toml_table, until

CLIENTS = 16
SETTINGS = Settings(timeout=2, idle_seconds=1)
HANG_SECONDS = 60
MAX_GROWTH_MIB = 16
TOOLS = [{"type": "function", "function": {"name": "look"}}]
WEIGHTS = {"talk": 40, "tool": 15, "leave": 8, "stall": 2, "flood": 1, "deaf": 1}
SIGNAL_EVERY = 40  # requests


class Outcome(NamedTuple):
    counts: collections.Counter
    before: dict
    after: dict
    faults: list


class Storm:
    def __init__(self, port, requests, seed):
        self.port, self.left, self.dice = port, requests, random.Random(seed)
        self.counts, self.faults = collections.Counter(), []

    async def client(self):
        while self.left > 0:
            [kind] = self.dice.choices(list(WEIGHTS), WEIGHTS.values())
            secret = f"secret{self.dice.getrandbits(48):012x}"
            try:
                async with asyncio.timeout(HANG_SECONDS):
                    await getattr(self, kind)(secret)
            except (TimeoutError, ConnectionError) as error:
                self.faults.append(f"{kind}: {error!r}")

    async def talk(self, secret):
        """All conversations begin alike, so that only their second turn tells them apart."""
        history = []
        for text in ("Hello.", secret, "{recall}"):
            if not (reply := await self.ask(secret, *history, text)):
                return
            history += [text, {"role": "assistant", "content": reply.text}]
        self.expect(secret in reply.text, "a conversation lost its own text")

    async def tool(self, secret):
        if reply := await self.ask(secret, "{call look}", tools=TOOLS):
            calls = [call for part in reply.parts for call in part.get("tool_calls", ())]
            if not calls:
                return self.faults.append(f"no tool call: {reply.text[:200]}")
            said = {"role": "assistant", "tool_calls": calls}
            result = {"role": "tool", "tool_call_id": calls[0]["id"], "content": secret}
            if reply := await self.ask(secret, "{call look}", said, result, tools=TOOLS):
                self.expect(secret in reply.text, "a tool's result was lost")
        return None

    async def leave(self, secret):
        await self.abandon(f"{secret} {{sleep 30}}", self.dice.random() / 10, "left")

    async def stall(self, secret):
        await self.abandon(f"{secret} {{stream 2000 4096}}", 1, "stopped reading")

    async def flood(self, secret):
        self.expect(not await self.ask(secret, "{flood}"), "an endless answer succeeded")

    async def deaf(self, secret):
        self.expect(not await self.ask(secret, "{deaf 600}"), "a silent agent succeeded")

    async def ask(self, secret, *messages, **fields):
        """The reply, or None after a true error."""
        self.count_request()
        stream = self.dice.random() < 0.5
        reply = await server_client.chat(self.port, *messages, stream=stream, **fields)
        seen = set(re.findall(rb"secret[0-9a-f]{12}", reply.body))
        self.expect(seen <= {secret.encode()}, "a conversation saw another's text")
        self.expect(reply.status in (200, 502, 504), f"status {reply.status}: {reply.body[:200]}")
        if stream and reply.status == 200:
            self.expect(reply.body.endswith(b"[DONE]\n\n"), "a stream had no end")
        failed = reply.status != 200 or b'data: {"error"' in reply.body
        self.counts["requests that ended in an error" if failed else "requests answered"] += 1
        return None if failed else reply

    async def abandon(self, text, seconds, how):
        self.count_request()
        async with server_client.sent(self.port, [text], stream=True):
            await asyncio.sleep(seconds)
        self.counts[f"requests whose client {how}"] += 1

    def count_request(self):
        self.left -= 1
        if self.left % SIGNAL_EVERY == SIGNAL_EVERY // 2 and (running := agents()):
            how = self.dice.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGSTOP])
            with contextlib.suppress(psutil.NoSuchProcess):
                running[-1].send_signal(how)
                self.counts[f"agents sent {how.name}"] += 1

    def expect(self, condition, fault):
        self.faults += [] if condition else [fault]


def agents():
    """The echo agents that this process started, oldest first."""
    found = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            found += [child] * (echo_agent.__file__ in child.cmdline())
    return sorted(found, key=lambda child: child.create_time())


def held():
    me = psutil.Process()
    return {"agents": len(agents()), "descriptors": me.num_fds(), "tasks": len(asyncio.all_tasks())}


def memory():
    """Without what the C library keeps for later, which a flood's reply leaves plenty of."""
    gc.collect()
    with contextlib.suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
    return {"MiB": psutil.Process().memory_info().rss >> 20}


async def run(home, requests, seed):
    (home / "config.toml").write_text(toml_table("agents.echo", ECHO))
    with (
        mock.patch.dict(os.environ, CROSSTIE_HOME=str(home)),
        mock.patch.multiple(conversation, CANCEL_SECONDS=0.5),
        listen("127.0.0.1", 0) as listener,
    ):
        port = listener.getsockname()[1]
        async with serving(listener, SETTINGS, KEY, bridge.serve):
            await Storm(port, -1, seed).tool("secret")  # loads what is loaded on first use
            await until(lambda: not agents())
            await asyncio.sleep(0.3)
            before, storm = held() | memory(), Storm(port, requests, seed)
            await asyncio.gather(*(storm.client() for _ in range(CLIENTS)))
            with contextlib.suppress(TimeoutError):
                await until(lambda: all(count <= before[name] for name, count in held().items()))
            after = held() | memory()
    for name, count in after.items():
        allowed = before[name] + (MAX_GROWTH_MIB if name == "MiB" else 0)
        storm.expect(count <= allowed, f"{name} grew from {before[name]} to {count}")
    storm.expect(storm.counts["requests answered"] > requests / 10, json.dumps(storm.counts))
    return Outcome(storm.counts, before, after, storm.faults)


def main(requests=1000, seed=1):
    logging.basicConfig(level=logging.ERROR)
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as home:
        counts, before, after, faults = asyncio.run(run(Path(home), requests, seed))
    rows = sorted(counts.items())
    rows += [(f"{name}, before and after", f"{before[name]}, {after[name]}") for name in before]
    rows += [("seconds", round(time.monotonic() - began)), ("faults", len(faults))]
    print("| Measure | Count |\n|---|--:|", *(f"| {a} | {b} |" for a, b in rows), *faults, sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
