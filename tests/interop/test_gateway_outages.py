"""A turn on the real Gateway while its link, or the Gateway itself, goes away."""

import asyncio
import signal
import threading

import pytest

from benchmarks.gateway_faults import Run
from tests.interop.bridge import bridge, call, set_option
from tests.interop.model import Call, Say
from tests.interop.relay import Relay
from tests.support.editor import ErrorReply
from tests.support.host import choose, until


@pytest.fixture
async def relay(gateway):
    async with Relay(gateway.port) as relay:
        yield relay


async def run_has_ended(gateway, key):
    while (await call(gateway, "chat.history", sessionKey=key))["sessionInfo"]["hasActiveRun"]:
        await asyncio.sleep(0.1)


@pytest.mark.parametrize("ends_meanwhile", [False, True])
async def test_a_cut_loses_and_doubles_nothing(gateway, relay, model, project, ends_meanwhile):
    cut, back = threading.Event(), threading.Event()
    prompt = model.script(
        Say(["One ", 0.2, "two ", cut, "three."], calls=[Call("ls", {})]),
        Say(["Four ", 0.2, "five ", back, "six."], calls=[Call("ls", {"path": "."})]),
        "Seven.",
    )
    async with bridge(relay) as editor:
        session = await editor.new_session(project)
        turn = editor.prompt(session, prompt)
        await until(lambda: "One" in editor.text)
        relay.cut(refuse=True)
        cut.set()
        await until(lambda: len(model.requests(prompt)) == 2)
        if ends_meanwhile:
            back.set()
            await run_has_ended(gateway, session)
        relay.resume()
        await until(lambda: "Four" in editor.text)
        back.set()
        assert (await turn)["stopReason"] == "end_turn"
        assert editor.text == "One two three.\n\nFour five six.\n\nSeven."
        assert [card["status"] for card in editor.cards] == ["completed"] * 2
    assert len(model.requests(prompt)) == 3


async def test_a_failure_during_an_outage_stays_a_failure(gateway, relay, model, project):
    cut = threading.Event()

    def refuse(request):
        cut.wait(60)
        return Say("the model is on strike", status=400)

    prompt = model.script(refuse)
    async with bridge(relay) as editor:
        session = await editor.new_session(project)
        turn = editor.prompt(session, prompt)
        await until(lambda: model.requests(prompt))
        relay.cut(refuse=True)
        cut.set()
        await run_has_ended(gateway, session)
        relay.resume()
        with pytest.raises(ErrorReply, match="The agent failed"):
            await turn


async def test_an_approval_given_offline_is_delivered_once(relay, model, project):
    def allow_offline(params):
        relay.cut(refuse=True)
        asyncio.get_running_loop().call_later(1, relay.resume)
        return choose("allow_once")(params)

    prompt = model.script(Say(calls=[Call("exec", {"command": "mkdir once"})]), "Over.")
    async with bridge(relay, answers={"session/request_permission": allow_offline}) as editor:
        session = await editor.new_session(project)
        await set_option(editor, session, "permission_mode", "guarded")
        assert await editor.ask(session, prompt) == "Over."
        assert len(editor.requests) == 1 and editor.cards[0]["status"] == "completed"
    assert (project / "once").is_dir()


async def test_a_slice_of_the_long_run_under_faults(gateway, model, project):
    run = await Run(gateway, model, project, 12, seed=1).complete({"cut": 1, "outage": 1}, [])
    assert run.faults == [] and run.counts["ended: end_turn"] > 0


async def test_a_turn_outlives_a_crash_of_the_gateway(gateway, model, project):
    hold = threading.Event()
    replies = iter([Say(["Before ", 0.2, "the crash ", hold])])
    prompt = model.script(lambda request: next(replies, Say("After it.")))
    async with bridge(gateway) as editor:
        session = await editor.new_session(project)
        turn = editor.prompt(session, prompt)
        await until(lambda: "Before" in editor.text)
        await asyncio.to_thread(gateway.stop, signal.SIGKILL)
        hold.set()
        with pytest.raises(ErrorReply, match="openclaw gateway run"):
            await editor.new_session(project)
        await asyncio.to_thread(gateway.start)
        assert (await turn)["stopReason"] == "end_turn"
        assert editor.text.count("Before") == 1 and editor.text.endswith("\n\nAfter it.")
        assert await editor.ask(session, model.script("Fine.")) == "Fine."
