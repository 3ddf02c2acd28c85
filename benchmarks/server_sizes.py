"""The server's time and memory at the usual size and at ten times it.

scripts/sealed .venv/bin/python -m benchmarks.server_sizes
"""

import asyncio
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.server_client import chat, read, sent
from tests.server.process import ServerProcess

MAX_GROWTH = 15  # for ten times the input; the rest is room for noise
# Below these a ratio would be only noise, and socket buffers hide a small answer altogether.
SMALLEST_SECONDS, SMALLEST_MIB = 0.02, 2
CHUNK = 100


def order(megabytes):
    return f"{{stream {megabytes * 10**6 // CHUNK} {CHUNK}}}"


async def answer(port, megabytes):
    reply = await chat(port, order(megabytes), stream=True)
    assert len(reply.text) == megabytes * 10**6


async def history(port, count):
    """Replayed into a new session, and then continued there with only the new message."""
    roles = ("assistant", "user")
    messages = [{"role": roles[n % 2], "content": f"{n} {'word ' * 80}"} for n in range(1, count)]
    replayed = await chat(port, *messages, "{length}")
    assert int(replayed.text) > 400 * (count - 1)
    said = {"role": "assistant", "content": replayed.text}
    assert (await chat(port, *messages, "{length}", said, "{length}")).text == "8"


async def streams(port, count):
    """Each stream waits for half a second, so that all are open at once."""
    prompts = [f"stream {number} {{sleep 0.5}}" for number in range(count)]
    replies = await asyncio.gather(*(chat(port, prompt, stream=True) for prompt in prompts))
    assert [reply.text for reply in replies] == [f"Wait. {prompt}" for prompt in prompts]


async def slow_reader(port, megabytes):
    """It reads nothing until twenty other requests to the same process have been answered."""
    async with sent(port, [order(megabytes)], stream=True) as reader:
        for number in range(20):
            assert (await chat(port, f"other {number}")).text == f"other {number}"
            await asyncio.sleep(0.05)
        assert len((await read(reader, 0)).text) == megabytes * 10**6


class Case(NamedTuple):
    unit: str
    usual: int
    work: Callable


CASES = [
    Case("MB in one answer", 1, answer),
    Case("messages of history", 500, history),
    Case("parallel streams", 50, streams),
    Case("MB for a slow reader", 1, slow_reader),
]


def peak_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


async def measure(home, case, size):
    """Seconds, the server's CPU seconds, and the growth of its peak memory, in a fresh server."""
    with ServerProcess(home, max_parallel=500) as server:
        await chat(server.port, "warm up")
        process = server.process
        began, cpu, memory = time.perf_counter(), sum(process.cpu_times()[:2]), peak_mib(process)
        await case.work(server.port, size)
        seconds = time.perf_counter() - began
        return seconds, sum(process.cpu_times()[:2]) - cpu, peak_mib(process) - memory


async def main(home):
    print("| Input | s | Server CPU s | Added peak MiB | Growth: CPU, memory |")
    print("|---|--:|--:|--:|--:|")
    worst = 0
    for case in CASES:
        usual, large = [await measure(home, case, case.usual * times) for times in (1, 10)]
        growth = large[1] / max(usual[1], SMALLEST_SECONDS), large[2] / max(usual[2], SMALLEST_MIB)
        cells = [f"{one:.2f} / {ten:.2f}" for one, ten in zip(usual, large, strict=True)]
        sizes = f"{case.usual:,} / {case.usual * 10:,} {case.unit}"
        print(f"| {sizes} | {' | '.join(cells)} | {growth[0]:.1f}, {growth[1]:.1f} |")
        worst = max(worst, *growth)
    return worst > MAX_GROWTH


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(asyncio.run(main(Path(folder))))
