"""Which session a request gets, and how long sessions and processes live."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosstie.acp.updates import text_block
from crosstie.errors import (
    AgentError,
    ConnectionLostError,
    NotLoggedInError,
    RateLimitError,
    SessionNotAliveError,
)
from crosstie.server.dialects import stored
from crosstie.server.failures import HttpError
from crosstie.server.model import Message, Request
from crosstie.server.sessions import conversation, pool
from crosstie.server.sessions.fingerprints import Fingerprints, Said
from tests.server.fakes import echo, hang, in_order, raises, says
from tests.server.process import until
from tests.server.running import CHAT, WEATHER, assistant, body_for, error_of, user

SYSTEM = {"role": "system", "content": "Be brief."}


async def test_a_follow_up_sends_only_the_new_message(server, agent):
    first = await server.chat(SYSTEM, "one")
    second = await server.chat(SYSTEM, "one", first, "two")
    await server.chat(SYSTEM, "one", first, "two", second, "three")
    [session] = agent.sessions
    assert [turn.text for turn in session.turns] == ["one", "two", "three"]
    assert session.options.system_prompt == "Be brief."


async def test_a_reply_that_comes_back_trimmed_or_in_parts_is_the_same(server, agent):
    agent.script = says("\nHello there.\n")
    await server.chat("one")
    await server.chat("one", assistant([text_block("Hello "), text_block("there.")]), "two")
    assert len(agent.sessions) == 1


@pytest.mark.parametrize(
    ("history", "fields"),
    [
        (["edited", assistant("ok"), "next"], {}),
        (["secret", assistant("edited"), "next"], {}),
        (["Secret", assistant("ok"), "next"], {}),
        ([SYSTEM, "secret", assistant("ok"), "next"], {}),
        (["secret"], {}),
        (["secret", assistant("ok"), "next"], {"user": "someone else"}),
        (["secret", assistant("ok"), "next"], {"tools": [WEATHER]}),
        (["secret", assistant("ok"), "next"], {"model": "claude/opus"}),
    ],
)
async def test_a_merely_similar_history_gets_its_own_session(server, agent, history, fields):
    agent.script = says("ok")
    await server.chat("secret")
    await server.chat(*history, **fields)
    assert agent.turns[0].session is not agent.turns[1].session


async def test_an_undone_turn_is_not_remembered(server, agent):
    agent.script = says("ok")
    await server.chat("one")
    await server.chat("one", assistant("ok"), "undone")
    await server.chat("one", assistant("ok"), "instead")
    [replay] = agent.turns[-1].session.turns
    assert "<user>\none\n</user>\n<assistant>\nok\n</assistant>\n<user>\ninstead" in replay.text
    assert "undone" not in replay.text


async def test_two_branches_at_once_do_not_share_the_session(server, agent):
    first = await server.chat("one")
    left, right = await asyncio.gather(*(server.chat("one", first, w) for w in ("left", "right")))
    assert "right" not in left["content"] and "left" not in right["content"]
    assert agent.turns[1].session is not agent.turns[2].session


histories = st.lists(
    st.text('ab" ,]', max_size=4).map(str.strip).filter(bool), min_size=1, max_size=4
)


@given(histories, histories)
def test_fingerprints_are_equal_only_for_equal_histories(one, other):
    def after(texts):
        messages = [Message("user", [text_block(text)]) for text in texts[:-1] or ["-"]]
        prints = Fingerprints(Request(model="m", messages=messages))
        reply = Message("assistant", [text_block(texts[-1])])
        said = Said()
        for piece in ["", " ", *texts[-1], "\n", " "]:
            said.add(piece)
        follow_up = Fingerprints(Request(model="m", messages=[*messages, reply, messages[0]]))
        assert follow_up.replies == {prints.after(said, []): len(messages) + 1}
        return prints.after(said, [])

    assert (after(one) == after(other)) == (one == other)


async def test_a_system_prompt_goes_into_the_first_turn_where_it_must(server, agent):
    agent.system_prompt = False
    first = await server.chat(SYSTEM, "one")
    await server.chat(SYSTEM, "one", first, "two")
    assert [turn.text for turn in agent.turns] == ["<system>\nBe brief.\n</system>\none", "two"]


async def test_a_dead_session_is_replaced_by_a_replay(server, agent):
    agent.script = in_order(says("ok"), raises(SessionNotAliveError("gone")), echo)
    first = await server.chat("one")
    assert "one" in (await server.chat("one", first, "two"))["content"]


async def test_a_lost_turn_that_may_have_written_never_runs_twice(start, agent):
    server = await start(permissions="all")
    agent.script = in_order(says("ok"), raises(ConnectionLostError("it exited")), echo)
    first = await server.chat("one")
    assert error_of(await server.post("one", first, "two"), 502) == "it exited"
    assert len(agent.turns) == 2


@pytest.mark.parametrize(("share", "processes"), [(True, 1), (False, 2)])
async def test_processes_are_shared_unless_a_setting_says_no(start, agent, share, processes):
    server = await start(share_processes=share)
    await server.chat("one")
    await server.chat("two")
    assert len({turn.session.backend for turn in agent.turns}) == processes


async def test_a_spare_is_kept_where_each_conversation_needs_a_process(server, agent):
    agent.shared = False
    await server.chat("one")
    await until(lambda: len(agent.sessions) == 2)
    spare = agent.sessions[1]
    await server.chat("two")
    assert agent.turns[-1].session is spare
    await server.chat(SYSTEM, "three")
    assert agent.turns[-1].session.options.system_prompt == "Be brief."


async def test_the_queue_is_bounded_and_runs_in_order(start, agent):
    server = await start(max_parallel=2, max_queue=1)
    go = asyncio.Event()
    agent.script = in_order(*[lambda turn: go.wait()] * 2, echo)
    requests = [asyncio.create_task(server.post(f"n{n}")) for n in range(3)]
    await until(lambda: server.service.in_flight == 3 and len(agent.turns) == 2)
    refused = await server.post("one too many")
    assert "queued" in error_of(refused, 429) and refused.headers["retry-after"] == "2"
    assert len(agent.turns) == 2
    go.set()
    assert [reply.status_code for reply in await asyncio.gather(*requests)] == [200] * 3


@pytest.mark.parametrize("stream", [False, True])
async def test_a_client_that_leaves_cancels_the_turn_and_frees_the_slot(start, agent, stream):
    server = await start(max_parallel=1)
    agent.script = in_order(hang, echo)
    leaving = asyncio.create_task(server.http.post(CHAT, json=body_for(CHAT, stream=stream)))
    await until(lambda: agent.turns)
    leaving.cancel()
    await until(lambda: agent.sessions[0].closed)
    assert agent.turns[0].was_cancelled and server.finished[0].status == 499
    assert (await server.chat("next"))["content"] == "You said: next"


async def test_clients_that_leave_while_sessions_open_do_not_pile_them_up(start, agent):
    server = await start(max_parallel=2)
    go, opening = asyncio.Event(), []
    agent.on_open = lambda: opening.append(1) or go.wait()
    for wanted in (1, 2, 2, 2, 2):
        leaving = asyncio.create_task(server.post("hi"))
        await until(lambda n=wanted: server.service.in_flight and len(opening) >= n)
        await asyncio.sleep(0.02)
        leaving.cancel()
        await until(lambda: not server.service.in_flight)
    assert len(opening) == 2
    patient = asyncio.create_task(server.chat("next"))
    go.set()
    assert (await patient)["content"] == "You said: next"


@pytest.mark.parametrize(
    ("permissions", "uses_tool", "error", "header"),
    [
        ("all", True, RateLimitError("Wait."), "false"),
        ("all", False, RateLimitError("Wait."), None),
        ("all", False, AgentError("Broke."), "false"),
        ("read", True, AgentError("Broke."), None),
        ("read", False, NotLoggedInError("Log in."), "false"),
    ],
)
async def test_clients_are_told_not_to_repeat_what_may_be_half_done(
    start, agent, permissions, uses_tool, error, header
):
    async def script(turn):
        if uses_tool:
            await turn.card(kind="execute")
        raise error

    agent.script = script
    server = await start(permissions=permissions)
    assert (await server.post("hi")).headers.get("x-should-retry") == header


async def test_timeouts_cancel_their_turn_only_and_leak_nothing(start, agent):
    server = await start(timeout=0.5, max_parallel=50)
    agent.script = hang
    before = len(asyncio.all_tasks())
    for reply in await asyncio.gather(*(server.post(f"n{n}") for n in range(50))):
        assert "serve.timeout" in error_of(reply, 504)
    await until(lambda: all(session.closed for session in agent.sessions))
    await until(lambda: len(asyncio.all_tasks()) <= before + 1)
    assert all(turn.was_cancelled for turn in agent.turns)
    assert [backend.closed for backend in agent.backends] == [False]


async def test_a_process_that_ignores_a_cancel_ends_after_its_other_turns(
    server, agent, monkeypatch
):
    monkeypatch.setattr(conversation, "CANCEL_SECONDS", 0.01)
    go = asyncio.Event()
    agent.obeys, agent.script = False, in_order(lambda turn: go.wait(), hang, echo)
    patient = asyncio.create_task(server.post("patient"))
    await until(lambda: agent.turns)
    leaving = asyncio.create_task(server.post("leaving"))
    await until(lambda: len(agent.turns) == 2)
    leaving.cancel()
    await until(lambda: agent.sessions[1].closed)
    await server.chat("new work")
    deaf, fresh = agent.backends
    assert agent.turns[-1].session.backend is fresh and not deaf.closed
    go.set()
    assert (await patient).status_code == 200
    await until(lambda: deaf.closed)


async def test_a_start_that_never_ends_leaves_no_process(start, agent):
    server = await start(timeout=0.05)
    agent.on_start = hang
    for _ in range(5):
        error_of(await server.post("hi"), 504)
    await until(lambda: agent.backends and all(backend.closed for backend in agent.backends))


async def test_idle_sessions_and_processes_expire(start, agent):
    server = await start(idle_seconds=0.05)
    first = await server.chat("one")
    await until(lambda: agent.backends[0].closed)
    assert agent.sessions[0].closed and agent.deleted == ["s0"]
    assert "one" in (await server.chat("one", first, "two"))["content"]


async def test_a_process_is_recycled(start, agent):
    server = await start(recycle_turns=2)
    for text in ("one", "two", "three"):
        await server.chat(text)
    await until(lambda: agent.backends[0].closed)
    assert [agent.backends.index(turn.session.backend) for turn in agent.turns] == [0, 0, 1]


async def test_a_new_login_is_noticed(server, agent):
    agent.script = in_order(raises(NotLoggedInError("Log in.")), echo)
    assert error_of(await server.post("one"), 502) == "Log in."
    await server.chat("two")
    assert agent.turns[0].session.backend is not agent.turns[1].session.backend


async def test_only_so_many_conversations_are_kept(server, agent, monkeypatch):
    monkeypatch.setattr(pool, "MAX_IDLE_SHARED", 2)
    for number in range(5):
        await server.chat(f"n{number}")
    await until(lambda: [t.session.closed for t in agent.turns] == [True] * 3 + [False] * 2)
    assert server.states() == ["idle", "idle"]


def test_a_history_too_large_to_store_costs_no_other_its_place():
    responses = stored.StoredResponses()
    responses.put("small", stored.History(size=1))
    responses.put("huge", stored.History(size=stored.MAX_CHARACTERS + 1))
    assert responses.get("small").size == 1
    with pytest.raises(HttpError, match="not stored"):
        responses.get("huge")


async def test_a_session_can_be_stopped(server, agent):
    agent.script = hang
    request = asyncio.create_task(server.post(user("hi")))
    await until(lambda: agent.turns)
    [live] = server.service.sessions()
    assert live.state == "running" and await server.service.stop_session(live.id)
    assert "stopped" in error_of(await request, 502)
    assert not await server.service.stop_session(live.id)
