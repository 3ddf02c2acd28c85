"""What each protocol driver does with a program that misbehaves, and with a host that does."""

import asyncio
import functools
import json

import psutil
import pytest

from crosstie.acp import frames, transport
from crosstie.agents.drivers.common import link, outbox, session
from crosstie.errors import (
    AgentError,
    AgentTimeoutError,
    ConnectionLostError,
    CrosstieError,
    NotLoggedInError,
    SessionNotAliveError,
    UsageError,
)
from tests.support.host import until

each_driver = pytest.mark.parametrize("name", ["claude", "codex", "kimi"])

PERMISSION = "session/request_permission"
ASKS = {
    "claude": {
        "type": "control_request",
        "request_id": "q",
        "request": {"subtype": "can_use_tool", "tool_name": "Bash", "tool_use_id": "c"},
    },
    "codex": {
        "id": 0,
        "method": "item/commandExecution/requestApproval",
        "params": {"threadId": "s1", "itemId": "c", "command": "rm x"},
    },
    "kimi": {
        "id": 0,
        "method": PERMISSION,
        "params": {"sessionId": "s1", "toolCall": {"toolCallId": "c"}, "options": []},
    },
}
REFUSALS = {"claude": '"deny"', "codex": '"decline"', "kimi": '"cancelled"'}


async def open_chat(puppet, name, answers=None, **settings):
    return await (await puppet(name, **settings)).chat(answers)


@each_driver
async def test_junk_between_frames_loses_nothing(puppet, name):
    junk = ["Update available!\n", "\xff\xfe\n", "[1]\n", "null\n", '{"cut": \n', '{"a": 1}\r\n']
    junk.append("\x1b]0;a window title\x07")  # with no line break before the next frame
    steps = [step for text in junk for step in (["raw", text, 1], ["say", "a"])]
    assert await (await open_chat(puppet, name)).say(*steps) == "a" * len(junk)


@each_driver
async def test_a_crash_does_not_quote_the_agents_key(puppet, name):
    keys = {"A_API_KEY": f"hush-{name}", "B_KEY": f"hush-{name}-and-more"}
    chat = await open_chat(puppet, name, env=keys)
    with pytest.raises(ConnectionLostError, match=r"Sent \*\*\* \*\*\*\.$"):
        await chat.say(["err", f"Sent {' '.join(keys.values())}.", 1], ["exit", 1])


@pytest.mark.parametrize("code", [-32000, -32602, -32603])
async def test_an_error_reply_does_not_quote_the_agents_key(puppet, code):
    replies = {"session/prompt": {"error": {"code": code, "message": "Sent hush-in-a-reply"}}}
    chat = await open_chat(puppet, "kimi", env={"A_API_KEY": "hush-in-a-reply"}, replies=replies)
    with pytest.raises(CrosstieError, match=r"Sent \*\*\*"):
        await chat.say("hello")


@each_driver
async def test_long_lines_and_a_flood_on_stderr(puppet, name):
    agent = await puppet(name)
    chat = await agent.chat()
    assert await chat.say("é" * 4_000_000) == "é" * 4_000_000
    assert "é" not in str(agent.log[0]["argv"])
    assert await chat.say(["err", "noise\n", 1_000_000], ["say", "done"]) == "done"
    assert len(chat.session.process.stderr_tail) <= 65536


@each_driver
async def test_a_line_past_the_limit_fails_only_its_turn(puppet, name, monkeypatch):
    monkeypatch.setattr(transport, "LineSplitter", functools.partial(frames.LineSplitter, 1000))
    chat = await open_chat(puppet, name)
    with pytest.raises(AgentError, match="message of over"):
        await chat.say(["flood", 1], ["wait"])
    assert await chat.say("next") == "next"


@each_driver
async def test_a_crash_is_an_error_with_the_end_of_stderr(puppet, name):
    agent = await puppet(name)
    chat = await agent.chat()
    with pytest.raises(ConnectionLostError, match="status 3:\nout of cheese"):
        await chat.say(["say", "Half"], ["err", "out of cheese", 1], ["exit", 3])
    assert chat.text == "Half"
    with pytest.raises(SessionNotAliveError):
        await chat.say("more")
    assert await (await agent.chat()).say("anew") == "anew"


@each_driver
@pytest.mark.parametrize(
    ("words", "error"),
    [("no licence", ConnectionLostError), ("You are not logged in", NotLoggedInError)],
)
async def test_an_exit_during_the_handshake_gives_its_reason(puppet, name, words, error):
    with pytest.raises(error, match=words):
        await open_chat(puppet, name, replies={"initialize": [["err", words, 1], ["exit", 1]]})


@each_driver
async def test_a_program_that_never_answers_is_quoted_and_ended(puppet, name, monkeypatch):
    monkeypatch.setattr(link, "START_SECONDS", 0.05)
    started = []
    replies = {"initialize": [["raw", "Choose a theme:\n", 1]]}
    for _ in range(5):
        with pytest.raises(AgentTimeoutError, match="did not answer `initialize`"):
            await open_chat(puppet, name, replies=replies, on_child=started.append)
    assert [child.returncode is not None for child in started] == [True] * 5

    for seconds in (0.5, 2, 10):  # until it has had the time to print
        monkeypatch.setattr(link, "START_SECONDS", seconds)
        with pytest.raises(AgentTimeoutError) as raised:
            await open_chat(puppet, name, replies=replies)
        if "It printed" in str(raised.value):
            break
    assert str(raised.value).endswith("It printed:\nChoose a theme:")


@each_driver
async def test_a_slow_host_gets_every_update_before_the_result(puppet, name, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_BACKLOG_BYTES", 10_000)
    chat = await open_chat(puppet, name)

    async def slowly(update):
        await asyncio.sleep(0.0001)
        chat.updates.append(update)

    chat.update = slowly
    assert len(await chat.say(["flood", 500])) == 500 * 1024


@each_driver
async def test_a_host_that_stops_reading_stops_the_agent(puppet, name, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_BACKLOG_BYTES", 10_000)
    received, gate = [], asyncio.Event()

    def count(child):
        child.on("stdout", lambda data: received.append(len(data)))

    chat = await open_chat(puppet, name, on_child=count)

    async def held(update):
        await gate.wait()
        chat.updates.append(update)

    chat.update = held
    turn = asyncio.create_task(chat.say(["flood", 5000]))
    await until(lambda: sum(received) > 200_000)
    await asyncio.sleep(0.2)
    assert sum(received) < 2_000_000
    gate.set()
    assert len(await turn) == 5000 * 1024


@each_driver
async def test_abandoned_turns_leave_no_task_and_no_text(puppet, name):
    chat = await open_chat(puppet, name)
    await chat.say("warm")
    tasks, descriptors = len(asyncio.all_tasks()), psutil.Process().num_fds()
    for _ in range(50):
        turn = asyncio.create_task(chat.say(["say", "a"], ["wait"], ["say", "late"]))
        await asyncio.sleep(0)
        await until(lambda: chat.text)
        turn.cancel()
        await asyncio.wait([turn])
    assert await chat.say("fresh") == "fresh"
    await until(lambda: len(asyncio.all_tasks()) <= tasks)
    assert psutil.Process().num_fds() <= descriptors


@each_driver
async def test_an_agent_that_ignores_a_cancel_takes_no_new_turn(puppet, name, monkeypatch):
    monkeypatch.setattr(session, "WIND_DOWN_SECONDS", 0.05)
    chat = await open_chat(puppet, name)
    turn = asyncio.create_task(chat.say(["say", "a"], ["hang"]))
    await until(lambda: chat.text)
    with pytest.raises(UsageError, match="already running"):
        await chat.say("second")
    turn.cancel()
    await asyncio.wait([turn])
    with pytest.raises(AgentTimeoutError, match="still at the turn"):
        await chat.say("third")
    await chat.session.process.stop(at_once=True)


@each_driver
async def test_a_cancel_withdraws_a_question_and_never_grants_it(puppet, name):
    agent = await puppet(name)
    chat = await agent.chat({PERMISSION: lambda _: asyncio.Event().wait()})
    turn = asyncio.create_task(chat.say(["ask", ASKS[name]], ["wait"]))
    await until(lambda: chat.requests)
    await chat.session.cancel()
    await turn
    assert chat.response["stopReason"] == "cancelled"
    assert REFUSALS[name] in json.dumps(agent.log[-1])


@pytest.mark.parametrize("name", ["claude", "codex"])
@pytest.mark.parametrize(
    "answer", [None, {}, {"outcome": {"outcome": "selected", "optionId": "x"}}]
)
async def test_an_unclear_answer_denies(puppet, name, answer):
    chat = await open_chat(puppet, name, {PERMISSION: lambda _: answer})
    assert REFUSALS[name] in await chat.say(["ask", ASKS[name]])


@pytest.mark.parametrize("name", ["codex", "kimi"])
async def test_a_stalled_host_does_not_hold_up_another_session(puppet, name, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_BACKLOG_BYTES", 10_000)
    monkeypatch.setattr(session, "STALL_SECONDS", 0.05)
    agent = await puppet(name)
    stalled, other = await agent.chat(), await agent.chat()
    stalled.update = lambda _: asyncio.Event().wait()
    turn = asyncio.create_task(stalled.say(["flood", 100]))
    await until(lambda: stalled.session.busy)
    assert await other.say("through") == "through"
    with pytest.raises(AgentError, match="not read fast enough"):
        await turn
