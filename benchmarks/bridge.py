"""`crosstie acp` beside `openclaw acp`, on one Gateway, taking turns.

scripts/sealed .venv/bin/python -m benchmarks.bridge
"""

import asyncio
import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import psutil

from tests.interop import peers
from tests.interop.gateway import Gateway
from tests.interop.model import Model, Say
from tests.support.editor import start_editor

ROUNDS = 7
STARTS_PER_ROUND = {"openclaw": 1, "crosstie": 5}
TOKENS, TOKEN_SECONDS = 150, 0.02
START_BAR, MEMORY_BAR = 25, 10
DELAY_NOISE_MS = 2  # the Gateway sends text in batches, about 75 ms apart


def tree_mib(pid):
    root = psutil.Process(pid)
    return sum(p.memory_info().rss for p in [root, *root.children(recursive=True)]) / 2**20


class Arrivals(list):
    """Stands in for an editor's list of updates, and times each token in them."""

    def __init__(self):
        self.delays_ms = []

    def append(self, update):
        now = time.monotonic()
        if update["sessionUpdate"] == "agent_message_chunk":
            stamps = re.findall(r"t(\d+\.\d{6})", update["content"]["text"])
            self.delays_ms += [(now - float(stamp)) * 1000 for stamp in stamps]


async def measure(command, env, model, project, figures, *, stream):
    began = time.monotonic()
    async with start_editor(command=command, env=env) as editor:
        session = await editor.new_session(project)
        figures["start"].append((time.monotonic() - began) * 1000)
        if stream:
            tokens = [lambda: f"t{time.monotonic():.6f} ", TOKEN_SECONDS] * TOKENS
            editor.updates = Arrivals()
            await editor.prompt(session, model.script(Say(tokens)))
            assert len(editor.updates.delays_ms) == TOKENS
            figures["delay"] += editor.updates.delays_ms
            figures["memory"].append(tree_mib(editor.process.pid))


async def compare(gateway, model, folder):
    gateway.write_config(folder / "user")
    env = peers.environment(folder / "user", "gateway")
    commands = {
        "openclaw": [peers.program("gateway", "openclaw"), "acp"],
        "crosstie": [str(Path(sys.executable).with_name("crosstie")), "acp"],
    }
    figures = {}
    for round_number in range(ROUNDS + 1):
        if round_number < 2:  # the first round fills caches and pairs the devices
            figures = {name: {"start": [], "memory": [], "delay": []} for name in commands}
        for name, command in commands.items():
            for start in range(STARTS_PER_ROUND[name], 0, -1):
                await asyncio.sleep(0.5)  # for the Gateway to finish with the last client
                await measure(command, env, model, folder, figures[name], stream=start == 1)
    return figures["openclaw"], figures["crosstie"]


def report(theirs, ours):
    def p95(values):
        return quantiles(values, n=20)[-1]

    rows = [
        ("Spawn to `session/new` result, ms", "start", median),
        ("Resident memory after a turn, MiB", "memory", median),
        ("Token to chunk, median, ms", "delay", median),
        ("Token to chunk, 95th percentile, ms", "delay", p95),
    ]
    print("| Measure | `openclaw acp` | `crosstie acp` | Ratio |\n|---|---|---|---|")
    for title, name, summary in rows:
        peer, own = summary(theirs[name]), summary(ours[name])
        print(f"| {title} | {peer:.1f} | {own:.1f} | {peer / own:.2f} |")
    return (
        median(theirs["start"]) >= START_BAR * median(ours["start"])
        and median(theirs["memory"]) >= MEMORY_BAR * median(ours["memory"])
        and median(ours["delay"]) <= median(theirs["delay"]) + DELAY_NOISE_MS
    )


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name), Model()
        gateway = Gateway(folder / "gateway", model).start()
        try:
            return 0 if report(*asyncio.run(compare(gateway, model, folder))) else 1
        finally:
            gateway.stop()


if __name__ == "__main__":
    sys.exit(main())
