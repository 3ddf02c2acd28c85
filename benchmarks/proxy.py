"""`crosstie serve` beside acpbox, with one echo agent behind both, on default settings.

python -m tests.interop.peers acpbox agents
scripts/sealed .venv/bin/python -m benchmarks.proxy
"""

import asyncio
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.server_client import chat
from tests.interop import peers
from tests.interop.agents import AGENTS
from tests.interop.gateway import free_port
from tests.interop.model import Model
from tests.server import echo_agent
from tests.server.process import ServerProcess, is_listening, until

REQUESTS = 300
STREAMS, CHUNKS, CHUNK_SIZE = 5, 20_000, 16
PARALLEL_TURNS = 16
REAL_AGENT, WARM_REQUESTS = "opencode", 9


@contextlib.asynccontextmanager
async def acpbox(home):
    port = free_port()
    env = peers.environment(
        home,
        ACPBOX_GATEWAY_HOST="127.0.0.1",
        ACPBOX_GATEWAY_PORT=str(port),
        ACPBOX_ACP_COMMAND=json.dumps(echo_agent.COMMAND),
        ACPBOX_ACP_WORKSPACE=str(home),
    )
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([peers.program("acpbox", "acpbox")], env=env, cwd=home, **quiet)
    try:
        await until(lambda: is_listening(port))
        yield port, process
    finally:
        process.terminate()
        process.wait()


async def new_conversation_ms(port, number):
    reply = await chat(port, f"hello {number}")
    assert f"hello {number}" in reply.text, reply
    return reply.seconds * 1000


async def chunks_per_second(port, number):
    reply = await chat(port, f"{number} {{stream {CHUNKS} {CHUNK_SIZE}}}", stream=True)
    assert reply.text == "x" * CHUNKS * CHUNK_SIZE, reply.body[-500:]
    return CHUNKS / reply.seconds


async def parallel_seconds(port, _):
    began = time.perf_counter()
    prompts = [f"turn {number} {{sleep 1}}" for number in range(PARALLEL_TURNS)]
    replies = await asyncio.gather(*(chat(port, prompt) for prompt in prompts))
    assert all(prompt in reply.text for prompt, reply in zip(prompts, replies, strict=True))
    return time.perf_counter() - began


async def medians(measure, ports, times):
    """The servers take turns, so that other load on the machine falls on both."""
    rounds = [[await measure(port, number) for port in ports] for number in range(times)]
    return [median(column) for column in zip(*rounds, strict=True)]


def memory_mib(process):
    """Of the server and its helper processes, without the agent."""
    own = [p for p in [process, *process.children()] if echo_agent.__file__ not in p.cmdline()]
    return sum(p.memory_info().rss for p in own) / 2**20


async def beside_acpbox(home):
    with ServerProcess(home) as server:
        async with acpbox(home) as (port, process):
            ports = [server.port, port]
            await medians(new_conversation_ms, ports, 10)
            request = await medians(new_conversation_ms, ports, REQUESTS)
            rate = await medians(chunks_per_second, ports, STREAMS)
            parallel = await medians(parallel_seconds, ports, 1)
            memory = [memory_mib(server.process), memory_mib(process)]
    return [
        ("A new conversation's request, ms", *request, request[1] / request[0], 1),
        (f"Streaming, agent chunks of {CHUNK_SIZE} bytes per s", *rate, rate[0] / rate[1], 3),
        (f"{PARALLEL_TURNS} parallel turns of 1 s, s", *parallel, parallel[1] / parallel[0], 10),
        ("Memory afterwards, MiB", *memory, memory[1] / memory[0], 1),
    ]


async def warm_beside_cold(home):
    """Each request is a new conversation; only the first has to start the agent."""
    with contextlib.closing(Model()) as model:
        env = AGENTS[REAL_AGENT].environment(home, model.url)
        with ServerProcess(home, env=env) as server:
            times = []
            for _ in range(1 + WARM_REQUESTS):
                prompt = model.script("Pong")
                reply = await chat(server.port, prompt, model=REAL_AGENT, stream=True, mark="Pong")
                assert reply.text == "Pong", reply
                times.append(reply.first_text_seconds * 1000)
                await asyncio.sleep(0.5)
    cold, warm = times[0], median(times[1:])
    return [(f"First token from {REAL_AGENT}, warm beside cold, ms", warm, cold, cold / warm, 10)]


async def main():
    with tempfile.TemporaryDirectory() as home:
        rows = await beside_acpbox(Path(home)) + await warm_beside_cold(Path(home))
    print("| Measure | Crosstie | acpbox, or cold | Times better | Bar |\n|---|--:|--:|--:|--:|")
    for name, ours, theirs, ratio, bar in rows:
        print(f"| {name} | {ours:,.2f} | {theirs:,.2f} | {ratio:.1f} | {bar} |")
    return any(ratio < bar for *_, ratio, bar in rows)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
