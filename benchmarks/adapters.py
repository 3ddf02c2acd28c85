"""claude and codex through `crosstie acp`, beside their Node adapters on the same executables.

python -m tests.interop.peers adapters agents
scripts/sealed .venv/bin/python -m benchmarks.adapters
"""

import asyncio
import contextlib
import io
import sys
import tempfile
import time
from statistics import median

import psutil

from tests.interop import peers
from tests.interop.agents import AGENTS
from tests.interop.model import Model
from tests.support.editor import CROSSTIE, start_editor

RUNS = 7  # after one that fills the caches
ANSWER = "The answer."
ADAPTERS = {
    "claude": ("claude-agent-acp", "CLAUDE_CODE_EXECUTABLE"),
    "codex": ("codex-acp", "CODEX_PATH"),
}


async def measure(command, env, model):
    """Seconds from the start to the end of a first turn, and the MiB of all processes by then."""
    began = time.perf_counter()
    with contextlib.redirect_stderr(io.StringIO()):
        async with start_editor(command=command, env=env, cwd=env["HOME"]) as editor:
            session = await editor.new_session(env["HOME"])
            text = await editor.ask(session, model.script(ANSWER))
            seconds = time.perf_counter() - began
            assert ANSWER in text, text
            return seconds, sum(map(resident_bytes, processes_at(env["HOME"]))) / 2**20


def resident_bytes(process):
    try:
        return process.memory_info().rss
    except psutil.NoSuchProcess:
        return 0


def processes_at(home):
    """By their HOME, so that one which has left its parent counts too."""
    processes = psutil.process_iter(["environ"])
    return [process for process in processes if (process.info["environ"] or {}).get("HOME") == home]


async def compare(name, model):
    """The medians for Crosstie and for the adapter. They take turns, and so share any noise."""
    adapter, variable = ADAPTERS[name]
    commands = [[*CROSSTIE, "acp", "--agent", name], [peers.program("adapters", adapter)]]
    samples = [[], []]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        env = AGENTS[name].environment(home, model.url) | {variable: peers.program("agents", name)}
        for _ in range(RUNS + 1):
            for command, taken in zip(commands, samples, strict=True):
                taken.append(await measure(command, env, model))
                psutil.wait_procs(processes_at(home), timeout=10)
    return [[median(column) for column in zip(*taken[1:], strict=True)] for taken in samples]


async def main():
    model, missed = Model(), False
    print("| Agent | Measure | Crosstie | Adapter | Adapter / Crosstie | Bar |")
    print("|---|---|---|---|---|---|")
    for name, (adapter, _) in ADAPTERS.items():
        measures = (("Start to first answer", "{:.2f} s"), ("Memory, all processes", "{:.0f} MiB"))
        for (label, unit), ours, theirs in zip(measures, *await compare(name, model), strict=True):
            missed |= ours >= theirs
            cells = [name, label, unit.format(ours), f"{unit.format(theirs)} ({adapter})"]
            cells += [f"{theirs / ours:.2f}", "over 1: " + ("met" if ours < theirs else "MISSED")]
            print(f"| {' | '.join(cells)} |")
    model.close()
    return missed


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
