"""Turns on a real Gateway while the link is cut, stalled or half open, and the Gateway restarts.

    scripts/sealed .venv/bin/python -m benchmarks.gateway_faults [TURNS [SEED]]

Each turn says some words, runs a command that needs approval and leaves a file, and says more. It
must end with each word once, or with a true error; the files show how often the command ran.
"""

import asyncio
import collections
import contextlib
import random
import signal
import sys
import tempfile
import uuid
from pathlib import Path

from tests.interop.bridge import bridge, call, set_option
from tests.interop.gateway import Gateway
from tests.interop.model import Call, Model, Say
from tests.interop.relay import Relay
from tests.support.editor import ErrorReply
from tests.support.host import choose

BRIDGES = 4
WEIGHTS = {"cut": 5, "outage": 4, "stall": 3, "half_open": 1, "none": 1}
RESTARTS = [signal.SIGTERM, signal.SIGKILL] * 3
FREEZES = 2
TURN_SECONDS = 400  # past this, a turn counts as hung
WORDS = 6


class Turn:
    def __init__(self, model, project, chance):
        self.name = uuid.uuid4().hex[:8]
        self.project, self.command = project, f"mktemp {self.name}.XXXXXX"
        self.answer = chance.choice(["allow_once", "allow_once", "reject_once", "cancel"])
        self.allowed = 0
        self.words = [[f"{self.name}-{part}-{n} " for n in range(WORDS)] for part in "ab"]
        self.thinking = chance.choice(["", "Hm."])
        self.prompt = model.script(self.step)

    def step(self, request):
        """Like a model, it does not repeat a command once it has asked for it."""
        before, after = ([x for word in words for x in (word, 0.06)] for words in self.words)
        if self.command in request.text:
            return Say(after)
        return Say(before, self.thinking, [Call("exec", {"command": self.command})])


async def disturb(relay, fault, chance):
    """Strikes after a random number of packets, so that it can hit any step of a turn."""
    packets, struck = chance.randrange(1, 50), asyncio.Event()

    def count(to_server):
        nonlocal packets
        packets -= 1
        if packets == 0 and fault != "none":
            struck.set()
            {"stall": relay.stall, "half_open": relay.blackhole}.get(
                fault, lambda: relay.cut(refuse=fault == "outage")
            )()

    relay.on_data = count
    try:
        await struck.wait()
        await asyncio.sleep(chance.uniform(0.1, 3))
    finally:
        relay.on_data = lambda to_server: None
        relay.resume()


def judge(turn, editor, outcome, history, restarted):
    """What is wrong with a turn's end."""
    ran = len(list(turn.project.glob(f"{turn.name}.*")))
    sent = sum(row["role"] == "user" and turn.prompt in str(row["content"]) for row in history)
    expected = [word.strip() for words in turn.words for word in words]
    said = editor.text.split()
    if restarted and expected[-1] in said:
        # A model call that the Gateway repeats after a crash begins its text anew.
        expected, said = expected[WORDS:], said[-WORDS:]
    cancelled = turn.answer == "cancel" and editor.requests
    checks = {
        "the prompt ran twice": sent > 1,
        "a command ran unapproved or twice": ran > min(turn.allowed, 1),
        "an approved command did not run": turn.allowed > ran and not restarted,
        "it did not ask exactly once": len(editor.requests) != 1 and not restarted,
        "it hung": outcome == "hung",
        "it failed for no reason": outcome == "error" and not restarted,
        "it was cancelled by nobody": outcome == "cancelled" and not cancelled,
        "its text is wrong": outcome == "end_turn" and said != expected,
        "a card is left open": any(card["status"] == "in_progress" for card in editor.cards),
    }
    return [fault for fault, found in checks.items() if found]


class Run:
    def __init__(self, gateway, model, project, turns, seed):
        self.gateway, self.model, self.project = gateway, model, project
        self.left, self.total = turns, turns
        self.chance = random.Random(seed)
        self.counts = collections.Counter()
        self.faults = []
        self.restarts = 0  # odd while one is under way; a freeze counts, as its locks time out
        self.up = asyncio.Event()
        self.up.set()

    async def edit(self, weights):
        async with Relay(self.gateway.port) as relay, bridge(relay) as editor:
            session = await editor.new_session(self.project)
            await set_option(editor, session, "permission_mode", "guarded")
            while self.left > 0:
                self.left -= 1
                (fault,) = self.chance.choices(list(weights), list(weights.values()))
                await self.turn(editor, session, relay, fault)

    async def turn(self, editor, session, relay, fault):
        turn, restarts = Turn(self.model, self.project, self.chance), self.restarts

        async def answer(params):
            await asyncio.sleep(self.chance.uniform(0, 0.3))
            if turn.answer == "cancel":
                editor.notify("session/cancel", sessionId=session)
                return choose("allow_once")(params)  # too late to count
            turn.allowed += turn.answer == "allow_once"
            return choose(turn.answer)(params)

        editor.answers["session/request_permission"] = answer
        editor.updates.clear()
        editor.requests.clear()
        disturbing = asyncio.create_task(disturb(relay, fault, self.chance))
        try:
            reply = await asyncio.wait_for(editor.prompt(session, turn.prompt), TURN_SECONDS)
            outcome, cause = reply["stopReason"], ""
        except ErrorReply as error:
            outcome, cause = "error", str(error)
        except TimeoutError:
            outcome, cause = "hung", ""
        disturbing.cancel()
        restarted = restarts != self.restarts or restarts % 2
        history = await self.history(session)
        self.counts.update([f"link: {fault}", f"ended: {outcome}"])
        if cause:
            print(f"{turn.name}: {cause}", file=sys.stderr)
        for wrong in judge(turn, editor, outcome, history, restarted):
            self.faults.append(f"{turn.name} in {session}, {fault}: {wrong}. {editor.text!r}")
            print(self.faults[-1], file=sys.stderr)

    async def history(self, session):
        while True:
            await self.up.wait()
            with contextlib.suppress(Exception):  # the Gateway went down meanwhile
                return (await call(self.gateway, "chat.history", sessionKey=session))["messages"]
            await asyncio.sleep(1)

    async def upset_gateway(self, signals):
        for index, how in enumerate(signals, 1):
            while self.left > self.total * (1 - index / (len(signals) + 1)):
                await asyncio.sleep(0.1)
            await asyncio.sleep(self.chance.uniform(0, 2))
            self.counts[f"Gateway: {how.name}"] += 1
            self.restarts += 1
            self.up.clear()
            if how == signal.SIGSTOP:
                await asyncio.to_thread(self.gateway.freeze, self.chance.uniform(20, 50))
            else:
                await asyncio.to_thread(self.gateway.stop, how)
                await asyncio.to_thread(self.gateway.start)
            self.restarts += 1
            self.up.set()

    async def complete(self, weights, signals):
        editors = [self.edit(weights) for _ in range(BRIDGES)]
        await asyncio.gather(*editors, self.upset_gateway(signals))
        return self


def main(turns=200, seed=1):
    signals = RESTARTS + [signal.SIGSTOP] * FREEZES
    random.Random(seed).shuffle(signals)
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name), Model()
        gateway = Gateway(folder / "gateway", model).start()
        try:
            run = asyncio.run(Run(gateway, model, folder, turns, seed).complete(WEIGHTS, signals))
        finally:
            gateway.stop()
    print("| What | Count |\n|---|---|")
    for what, count in [*sorted(run.counts.items()), ("wrong", len(run.faults))]:
        print(f"| {what} | {count} |")
    return 1 if run.faults else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
