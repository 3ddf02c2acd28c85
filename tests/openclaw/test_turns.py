import asyncio

import pytest

from crosstie.backend import Launch
from crosstie.errors import AgentError, ConnectionLostError, RateLimitError
from crosstie.openclaw.turn import follower, inbox
from tests.openclaw.fake import Refusal, connected, open_session, refuse, say
from tests.support.host import choose, until

ASK = "session/request_permission"


async def test_events_are_matched_by_run_when_the_gateway_rewrites_the_key(gateway, backend):
    async def play(run):
        await gateway.emit("chat", {"runId": "other", "sessionKey": run.key, "deltaText": "no"})
        run.key = "agent:main:rewritten"
        await run.chat("delta", "ab")
        await run.chat("final", "abc")

    gateway.on_run = play
    session, host = await open_session(backend)
    assert await say(session) == {"stopReason": "end_turn"}
    assert host.text == "abc"


async def test_a_rate_limit_is_an_error_with_its_cause_and_ends_one_turn_only(gateway, backend):
    async def fail_twice(run):
        gateway.on_run = answer
        for _ in range(2):
            await run.chat("error", errorMessage="Slow down", errorKind="rate_limit")

    answer, gateway.on_run = gateway.on_run, fail_twice
    session, _ = await open_session(backend)
    with pytest.raises(RateLimitError, match="Slow down"):
        await say(session)
    assert (await say(session))["stopReason"] == "end_turn"


async def test_an_accepted_prompt_that_never_runs_is_a_bounded_error(gateway, backend, impatient):
    gateway.on_run = lambda run: asyncio.sleep(0)
    session, _ = await open_session(backend)
    with pytest.raises(AgentError, match="accepted the prompt but never ran it"):
        await say(session)
    assert len(gateway.called("chat.send")) == 1


async def test_a_long_quiet_run_is_waited_for(gateway, backend, impatient):
    async def play(run):
        await run.start()
        await until(lambda: len(gateway.called("agent.wait")) > 25)
        await run.finish("At last")

    gateway.on_run = play
    session, host = await open_session(backend)
    await say(session)
    assert host.text == "At last"


@pytest.mark.parametrize("arrived", [True, False])
async def test_a_prompt_whose_receipt_is_lost_runs_once(gateway, backend, arrived):
    def drop(params):
        gateway.methods["chat.send"] = gateway.send
        gateway.cut()
        return gateway.send(params) if arrived else {}

    gateway.methods["chat.send"] = drop
    session, host = await open_session(backend)
    await say(session)
    assert host.text == "OK" and len(gateway.runs) == 1
    assert len({params["idempotencyKey"] for params in gateway.called("chat.send")}) == 1


async def test_a_prompt_waits_for_a_gateway_that_is_restarting(gateway, backend):
    def draining(params):
        gateway.methods["chat.send"] = gateway.send
        raise Refusal("draining", "UNAVAILABLE")

    gateway.methods["chat.send"] = draining
    session, host = await open_session(backend)
    await say(session)
    assert host.text == "OK"


async def test_a_run_is_followed_while_the_gateway_drains(gateway, backend, monkeypatch):
    async def play(run):
        await run.start()
        await until(lambda: gateway.called("agent.wait"))
        await run.finish("In time")

    monkeypatch.setattr(follower, "SILENCE_SECONDS", 0.02)
    gateway.on_run = play
    gateway.methods["agent.wait"] = refuse("unavailable during gateway restart", "UNAVAILABLE")
    session, host = await open_session(backend)
    await say(session)
    assert host.text == "In time"


async def test_a_long_outage_says_that_the_prompt_was_accepted(gateway, backend, impatient):
    gateway.on_run = lambda run: run.chat("delta", "Begun")
    session, host = await open_session(backend)
    turn = say(session)
    await until(lambda: host.text)
    await gateway.stop()
    with pytest.raises(ConnectionLostError, match=r"Cannot reach.*The prompt was accepted"):
        await turn
    assert ["was accepted" in notice["title"] for notice in host.of_kind("notice")] == [True]


async def test_a_skipped_frame_is_made_up_from_history(gateway, backend):
    async def play(run):
        await run.start()
        run.store({"role": "assistant", "content": [{"type": "toolCall", "id": "c", "name": "ls"}]})
        run.store({"role": "toolResult", "toolCallId": "c", "content": "a.txt"})
        gateway.lose_an_event()
        await run.finish("Done")

    gateway.on_run = play
    session, host = await open_session(backend)
    await say(session)
    assert host.text == "Done" and [card["status"] for card in host.cards] == ["completed"]


async def test_a_cancel_while_offline_returns_at_once_and_reaches_the_gateway_later(
    gateway, backend
):
    gateway.on_run = lambda run: run.chat("delta", "Begun")
    session, host = await open_session(backend)
    turn = say(session)
    await until(lambda: host.text)
    await gateway.stop()
    await session.cancel()
    assert await turn == {"stopReason": "cancelled"}
    await gateway.start(gateway.port)
    (abort,) = await until(lambda: gateway.called("chat.abort"))
    assert abort == {"sessionKey": session.id, "runId": next(iter(gateway.runs))}


async def test_an_abort_never_overtakes_its_prompt(gateway, backend):
    receipt = asyncio.Event()

    async def slow(params):
        await receipt.wait()
        assert not gateway.called("chat.abort")
        return {"status": "started"}

    gateway.methods["chat.send"] = slow
    session, _ = await open_session(backend)
    turn = say(session)
    await until(lambda: gateway.called("chat.send"))
    turn.cancel()
    await asyncio.sleep(0.05)
    assert not gateway.called("chat.abort")
    receipt.set()
    await until(lambda: gateway.called("chat.abort"))


def approval(run, ask_id="a1", **request):
    request = {"command": "rm x", "sessionKey": run.key, "runId": run.id, **request}
    return run.gateway.emit("exec.approval.requested", {"id": ask_id, "request": request})


@pytest.mark.parametrize(
    "response",
    [None, {}, {"outcome": {"outcome": "selected", "optionId": "allow_always"}}, AgentError("x")],
)
async def test_only_a_clear_choice_of_what_was_offered_allows(gateway, backend, response):
    def answer(params):
        if isinstance(response, Exception):
            raise response
        return response

    async def play(run):
        await approval(run, "theirs", runId="another run")
        await approval(run), await approval(run)
        await until(lambda: gateway.called("exec.approval.resolve"))
        await run.finish("Over")

    gateway.on_run = play
    session, host = await open_session(backend, answers={ASK: answer})
    await say(session)
    assert gateway.called("exec.approval.resolve") == [{"id": "a1", "decision": "deny"}]
    assert len(host.requests) == 1


async def test_an_approval_given_offline_is_not_delivered_after_a_cancel(gateway, backend):
    async def allow_offline(params):
        await gateway.stop()
        answered.set()
        return choose("allow_once")(params)

    answered, gateway.on_run = asyncio.Event(), approval
    session, _ = await open_session(backend, answers={ASK: allow_offline})
    turn = say(session)
    await answered.wait()
    await session.cancel()
    await turn
    await gateway.start(gateway.port)
    resolved = await until(lambda: gateway.called("exec.approval.resolve"))
    assert resolved == [{"id": "a1", "decision": "deny"}]


async def test_a_request_that_is_settled_elsewhere_is_taken_back(gateway, backend):
    shown = asyncio.get_running_loop().create_future()

    async def wait(params):
        await shown

    async def play(run):
        await approval(run)
        await until(lambda: host.requests)
        await gateway.emit("exec.approval.resolved", {"id": "a1"})
        await until(shown.cancelled)
        await run.finish("Over")

    gateway.on_run = play
    session, host = await open_session(backend, answers={ASK: wait})
    await say(session)
    assert not gateway.called("exec.approval.resolve")


async def test_a_question_that_cannot_be_asked_is_shown_and_does_not_hang(gateway, backend):
    async def play(run):
        await run.event("question.requested", id="q", questions=[{"question": "Your name?"}])
        await until(lambda: gateway.called("question.resolve"))
        await run.finish("Over")

    gateway.on_run = play
    session, host = await open_session(backend)
    await say(session)
    assert gateway.called("question.resolve") == [{"id": "q", "cancel": True}]
    assert host.of_kind("notice")[0]["description"] == "Your name?"


@pytest.mark.parametrize("limit", [inbox.MAX_INBOX_BYTES, 100])
async def test_a_slow_reader_holds_up_no_other_and_loses_nothing(
    gateway, backend, monkeypatch, limit
):
    monkeypatch.setattr(inbox, "MAX_INBOX_BYTES", limit)
    words, reading = [f"w{n} " for n in range(300)], asyncio.Event()

    async def play(run):
        await run.start()
        for count in range(len(words)):
            await run.chat("delta", "".join(words[:count]))
        await run.finish("".join(words))

    async def slowly(update):
        if update["sessionUpdate"] == "agent_message_chunk":
            await reading.wait()
        slow_host.updates.append(update)

    gateway.on_run = play
    (slow, slow_host), (quick, quick_host) = [await open_session(backend) for _ in range(2)]
    slow_host.update = slowly
    turn = say(slow)
    await until(lambda: [run.status for run in gateway.runs.values()] == ["ok"])
    await say(quick)
    reading.set()
    await turn
    assert slow_host.text == quick_host.text == "".join(words)
    assert len(slow_host.of_kind("agent_message_chunk")) <= 3


async def test_200_sessions_at_once_get_their_own_answers_and_leave_no_task(gateway):
    gateway.on_run = lambda run: run.finish(run.params["message"])
    before = asyncio.all_tasks()
    async with connected(gateway, prefix_cwd=False) as backend:
        opened = await asyncio.gather(*(open_session(backend) for _ in range(200)))
        await asyncio.gather(*(say(session, session.id) for session, _ in opened))
    assert all(host.text == session.id for session, host in opened)
    await until(lambda: asyncio.all_tasks() <= before)


@pytest.mark.parametrize("scope", ["operator.admin", "operator.write"])
async def test_without_its_own_tools_a_session_reads_only_and_runs_no_command(gateway, scope):
    gateway.scopes = [scope]
    async with connected(gateway, launch=Launch(own_tools=False)) as backend:
        session, _ = await open_session(backend)
        await say(session, "/config set x")
    assert gateway.called("sessions.create")[0]["permissionMode"] == "read-only"
    (sent,) = gateway.called("chat.send")
    assert sent.get("suppressCommandInterpretation") or not sent["message"].startswith("/")
