import asyncio
import contextlib
import json

import pytest

import crosstie
from crosstie.acp import updates
from crosstie.manager import manager as manager_module
from tests.support.host import until
from tests.support.programs import is_running
from tests.support.scripted_agent import steps

WAITS = steps({"say": "so far"}, {"wait": "cancel"})


@pytest.fixture
async def session(manager):
    return await manager.spawn("scripted")


async def test_send_prompt_returns_the_answer_alone(manager, session):
    thought = {"update": updates.chunk(updates.THOUGHT, "Hmm.")}
    assert await manager.send_prompt(session.id, steps(thought, {"say": "4"}, {"say": "!"})) == "4!"
    assert await manager.send_prompt(session.id, [updates.text_block("Blocks")]) == "Blocks"
    await manager.send_prompt(session.id, steps({"say": "cut"}, {"stop": "max_tokens"}))
    assert session.last_response == {"stopReason": "max_tokens"}


@pytest.mark.parametrize(("before", "joined"), [("A.", "A.\n\nB."), ("A.\n", "A.\nB."), ("", "B.")])
async def test_sentences_around_a_tool_call_stay_apart(manager, session, before, joined):
    call = {"update": {"sessionUpdate": "tool_call", "toolCallId": "c", "title": "Look"}}
    prompt = steps({"say": before}, call, {"say": "B"}, {"say": "."})
    assert await manager.send_prompt(session.id, prompt) == joined


async def test_a_callback_sees_what_only_the_calls_card_said(manager):
    card = {"toolCallId": "c", "title": "Run", "rawInput": {"command": "make"}}
    asking = ["session/request_permission", updates.permission_request({"toolCallId": "c"})]
    prompt, seen = (
        steps({"update": {"sessionUpdate": "tool_call", **card}}, {"request": asking}),
        [],
    )
    async with crosstie.AcpManager(seen.append) as own:
        await own.send_prompt((await own.spawn("scripted")).id, prompt)
    assert [request["toolCall"] for request in seen] == [card]


async def test_prompts_to_one_session_take_turns(manager, session):
    prompts = [f"prompt {number}" for number in range(10)]
    assert await asyncio.gather(*(manager.send_prompt(session.id, p) for p in prompts)) == prompts


async def test_a_slow_reader_gets_every_update_in_order(manager, session):
    texts = []
    async for update in manager.stream(session.id, steps(*({"say": f"{n} "} for n in range(600)))):
        texts.append(updates.chunk_text(update))
        await asyncio.sleep(0.0001)
    assert "".join(texts).split() == [str(n) for n in range(600)]


async def test_leaving_a_stream_cancels_its_turn(manager, session):
    async for _ in manager.stream(session.id, WAITS):
        break
    assert await manager.send_prompt(session.id, "Next") == "Next"


async def test_cancel_returns_the_text_so_far(manager, session):
    await manager.cancel(session.id)  # with no turn, nothing happens
    turn = asyncio.create_task(manager.send_prompt(session.id, WAITS))
    await until(lambda: "so far" in session.stdout_buffer)
    await manager.cancel(session.id)
    assert await turn == "so far"
    assert session.alive and session.last_response["stopReason"] == "cancelled"


async def test_a_timeout_ends_the_session_and_its_process(manager, session):
    with pytest.raises(crosstie.AgentTimeoutError, match=r"^ACP timeout after 0\.2 s") as raised:
        await manager.send_prompt(session.id, WAITS, timeout=0.2)
    assert isinstance(raised.value, TimeoutError)
    assert not session.alive and not is_running(session.process.pid)
    assert [event.error for event in manager.events["error"]] == [raised.value]


async def test_a_stream_that_nobody_reads_holds_the_agent_until_the_timeout(manager, session):
    async with contextlib.aclosing(manager.stream(session.id, steps({"flood": None}), 1)) as stream:
        await anext(stream)
        await until(lambda: not session.alive)
        unread = 0
        with pytest.raises(crosstie.AgentTimeoutError):
            async for _ in stream:
                unread += 1
    assert unread <= 2 * manager_module.MAX_UNREAD_UPDATES


async def test_an_endless_answer_is_refused(manager, session, monkeypatch):
    monkeypatch.setattr(manager_module, "MAX_ANSWER_CHARS", 10_000)
    with pytest.raises(crosstie.AgentError, match="use stream"):
        await manager.send_prompt(session.id, steps({"flood": 20}))


async def test_killing_a_session_fails_its_turns(manager, session):
    turns = [asyncio.create_task(manager.send_prompt(session.id, WAITS)) for _ in range(2)]
    await until(lambda: "so far" in session.stdout_buffer)
    assert await manager.kill(session.id)
    for turn in turns:
        with pytest.raises(crosstie.SessionNotAliveError):
            await turn


async def test_an_agents_error_fails_one_turn_only(manager, session):
    failing = steps({"error": {"code": -32603, "message": "Model is down"}})
    with pytest.raises(crosstie.AgentError, match="Model is down") as raised:
        await manager.send_prompt(session.id, failing)
    assert manager.events["error"] == [crosstie.AcpEvent(session.id, error=raised.value)]
    assert await manager.send_prompt(session.id, "Next") == "Next"


async def test_a_crash_fails_the_turn_with_the_end_of_stderr(manager, session):
    with pytest.raises(crosstie.ConnectionLostError, match="status 3:\nout of memory"):
        await manager.send_prompt(session.id, steps({"stderr": "out of memory"}, {"exit": 3}))
    assert not session.alive and len(manager.events["error"]) == 1
    assert manager.events["exit"] == [crosstie.AcpEvent(session.id, code=3)]


@pytest.mark.parametrize(("prompt", "timeout"), [(" ", 1), (None, 1), (["a"], 1), ("a", 0)])
async def test_a_wrong_prompt_or_timeout_costs_nothing(manager, session, prompt, timeout):
    with pytest.raises(crosstie.UsageError):
        await manager.send_prompt(session.id, prompt, timeout)
    assert session.alive


async def only_reads(request):
    return request["toolCall"]["title"].startswith("read") and "acp-" in request["sessionId"]


@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ({}, []),
        ({"permissions": "read"}, ["read: a.txt"]),
        ({"permissions": " ALL "}, ["read: a.txt", "exec: rm"]),
        ({"permissions": only_reads}, ["read: a.txt"]),
        ({"permissions": lambda request: "no"}, []),
        ({"permissions": lambda request: 1 / 0}, []),
    ],
)
@pytest.mark.usefixtures("manager")
async def test_permissions(options, allowed):
    async with crosstie.AcpManager(**options) as manager:
        session = await manager.spawn("scripted")
        for title in ("read: a.txt", "exec: rm"):
            call = {"toolCallId": "1", "title": title}
            request = updates.permission_request(call, "allow_once", "reject_once")
            prompt = steps({"request": ["session/request_permission", request]})
            chosen = updates.selected_option(
                json.loads(await manager.send_prompt(session.id, prompt))
            )
            assert chosen == ("allow_once" if title in allowed else "reject_once")


def test_an_unknown_policy_is_refused():
    with pytest.raises(crosstie.UsageError, match="none, read, all or a function"):
        crosstie.AcpManager("yes")


async def test_the_demo_agent_needs_no_process(manager, project):
    (project / "a.txt").write_text("Inside")
    async with crosstie.AcpManager("read") as reader:
        session = await reader.spawn("demo", cwd=project)
        assert "Inside" in await reader.send_prompt(session.id, "read a.txt")
    assert session.process is None and not session.alive
