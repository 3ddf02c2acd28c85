"""The bridge's CPU time and peak memory at a usual size and at ten times it, on a fake Gateway.

    .venv/bin/python -m benchmarks.gateway_sizes

A Gateway resends all of an answer with each piece, so an answer's cost is set against its bytes on
the wire.
"""

import asyncio
import os
import re
import sys
import tempfile
from pathlib import Path

import psutil

from tests.openclaw.fake import FakeGateway, assistant
from tests.support.editor import start_editor

PIECES = 50
CHAT_KEEPS_CHARS = 500_000
SLACK = 1.5  # on ten times the cost, for noise


async def answer(gateway, editor, megabytes):
    piece = "word " * (megabytes * 1_000_000 // PIECES // 5)

    async def play(run):
        for count in range(1, PIECES + 1):
            await run.agent("assistant", text=piece * count)
            await run.chat("delta", (piece * count)[-CHAT_KEEPS_CHARS:])
        await run.chat("final", (piece * PIECES)[-CHAT_KEEPS_CHARS:])

    gateway.on_run = play
    assert await editor.ask(await editor.new_session("/p"), "Go") == piece * PIECES


async def history(gateway, editor, messages):
    exchange = [{"role": "user", "content": "question " * 20}, assistant("answer " * 150)]
    rows = exchange * (messages // 2)
    gateway.sessions["a:b"] = {"label": "Old"}
    gateway.history["a:b"] = [row | {"__openclaw": {"id": str(n)}} for n, row in enumerate(rows)]
    await editor.load("a:b", "/p")
    assert editor.text == "answer " * 150 * (messages // 2)


async def sessions(gateway, editor, count):
    async def play(run):
        for pieces in range(PIECES):
            await run.chat("delta", "word " * pieces)
        await run.chat("final", "word " * PIECES)

    gateway.on_run = play
    opened = await asyncio.gather(*(editor.new_session("/p") for _ in range(count)))
    await asyncio.gather(*(editor.prompt(session, "Go") for session in opened))
    assert editor.text.count("word") == count * PIECES


def used(pid):
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return sum(psutil.Process(pid).cpu_times()[:2]), int(peak) / 1024


async def cost(work, size):
    """CPU seconds and MiB beyond those of a bridge that has opened one session."""
    gateway = await FakeGateway().start()
    with tempfile.TemporaryDirectory() as home:
        env = {**os.environ, "CROSSTIE_HOME": home}
        async with start_editor("--url", gateway.url, env=env) as editor:
            await editor.new_session("/p")
            before = used(editor.process.pid)
            await work(gateway, editor, size)
            after = used(editor.process.pid)
    await gateway.stop()
    return after[0] - before[0], after[1] - before[1]


async def main():
    print("| Work | CPU seconds | Added MiB |\n|---|---|---|")
    linear = True
    for work, size, unit in ((answer, 1, "MB"), (history, 500, "messages"), (sessions, 20, "open")):
        small, large = await cost(work, size), await cost(work, 10 * size)
        figures = " | ".join(f"{a:.2f} → {b:.2f}" for a, b in zip(small, large, strict=True))
        print(f"| {work.__name__}, {size} → {10 * size} {unit} | {figures} |")
        # The clock ticks in hundredths of a second, and small heaps hide in what is free already.
        linear &= large[0] <= 10 * SLACK * max(small[0], 0.02)
        linear &= large[1] <= 10 * SLACK * max(small[1], 1)
    return 0 if linear else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
