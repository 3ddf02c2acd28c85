"""Finding the agents, and what Crosstie adds to the end of a turn.

scripts/sealed .venv/bin/python -m benchmarks.detection
"""

import asyncio
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import crosstie
from tests.interop import peers
from tests.interop.agents import AGENTS
from tests.interop.model import Model

ROUNDS = 5
TURNS = 50
MIN_SPEEDUP = 10
MAX_CACHED_MS = 1
MAX_TURN_END_MS = 5
TURN_END_MARKS = {"claude": '"type":"result"', "codex": '"turn/completed"', "goose": '"stopReason"'}


def timed(argv, env):
    begun = time.perf_counter()
    ran = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return (time.perf_counter() - begun) * 1000, ran.stdout.decode()


def listing(home):
    """Median ms of `crosstie agents --json` with no cache, and of the version commands in turn."""
    command = [str(Path(sys.executable).with_name("crosstie")), "agents", "--json"]
    ours, theirs = [], []
    for number in range(ROUNDS):
        took, output = timed(command, {**os.environ, "CROSSTIE_HOME": f"{home}/empty-{number}"})
        ours.append(took)
        agents = [agent for agent in json.loads(output) if agent["installed"]]
        assert {agent["id"] for agent in agents} >= {*AGENTS, "openclaw"}
        runs = [timed(shlex.split(agent["version_command"]), os.environ) for agent in agents]
        for agent, (_, said) in zip(agents, runs, strict=True):
            assert agent["version"] in said, (agent, said)
        theirs.append(sum(took for took, _ in runs))
    return statistics.median(ours), statistics.median(theirs), len(agents)


def cached_call():
    crosstie.detect_installed_agents()
    return statistics.median(timeit.repeat(crosstie.detect_installed_agents, number=1, repeat=1000))


async def turn_ends(agent, model):
    """For each warm turn, the ms from the agent's closing frame to `send_prompt`'s return."""
    arrivals, delays = [], []
    async with crosstie.AcpManager() as manager:
        session = await manager.spawn(agent)
        manager.on("stdout", lambda event: arrivals.append((time.perf_counter(), event.data)))
        for _ in range(TURNS + 1):
            arrivals.clear()
            answer = await manager.send_prompt(session.id, model.script("Four."))
            returned = time.perf_counter()
            assert answer == "Four.", answer
            ended = next(when for when, data in arrivals if TURN_END_MARKS[agent] in data)
            delays.append((returned - ended) * 1000)
    return delays[1:]


def measure(home, model):
    """Rows of a name, our ms, the peer's figure, the bar, and whether it is met."""
    for agent in AGENTS.values():
        os.environ.update(agent.environment(home, model.url))
    os.environ.update(peers.environment(home, "agents", "gateway"))
    os.chdir(home)
    ours, theirs, count = listing(home)
    yield (
        f"`crosstie agents --json`, no cache, {count} agents",
        ours,
        f"version commands in turn: {theirs:.0f} ms, {theirs / ours:.1f} times as long",
        f"{MIN_SPEEDUP} times",
        theirs / ours >= MIN_SPEEDUP,
    )
    cached = cached_call() * 1000
    yield "Cached call", cached, "", f"{MAX_CACHED_MS} ms", cached < MAX_CACHED_MS
    for agent in TURN_END_MARKS:
        delays = asyncio.run(turn_ends(agent, model))
        delay = statistics.quantiles(delays, n=10)[-1]
        name = f"End of a warm turn after {agent}'s own, 90th percentile of {TURNS}"
        yield name, delay, "", f"{MAX_TURN_END_MS} ms", delay < MAX_TURN_END_MS


def main():
    print("| Measure | Crosstie | Peer | Bar | Met |\n|---|---|---|---|---|")
    model, missed = Model(), False
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        for name, ours, peer, bar, met in measure(Path(home), model):
            print(f"| {name} | {ours:.2f} ms | {peer} | {bar} | {'yes' if met else 'NO'} |")
            missed |= not met
    model.close()
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
