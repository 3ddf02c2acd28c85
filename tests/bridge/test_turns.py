"""Prompts, cancels, the agent's requests, and the end of input."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosstie.acp import codes, updates
from crosstie.backend import Launch
from crosstie.bridge import session as session_module
from crosstie.demo import DemoBackend
from crosstie.errors import AgentError, CrosstieError
from tests.support.editor import ErrorReply
from tests.support.host import until
from tests.support.stage import END_TURN, StagedBackend, echo, say, staged

CANCELLED = {"stopReason": "cancelled"}
PERMISSION = updates.permission_request({"toolCallId": "c"}, "allow_once", "reject_once")


async def until_cancelled(session, blocks):
    await echo(session, blocks)
    if blocks[0]["text"] == "wait":
        await session.cancelled.wait()


async def test_a_turns_updates_keep_their_order_and_precede_its_result():
    async def count(session, blocks):
        for n in range(500):
            await session.host.update(say(f"{n} "))
        return {"stopReason": "max_tokens", "usage": {"totalTokens": 5}}

    async with staged(StagedBackend(count)) as editor:
        session = await editor.new_session("/p")
        result = await editor.prompt(session, "go")
    assert editor.text.split() == [str(n) for n in range(500)]
    assert editor.received[-1]["result"] == result
    assert result == {"stopReason": "max_tokens", "usage": {"totalTokens": 5}}
    assert {f["params"]["sessionId"] for f in editor.received if "method" in f} == {session}


async def test_every_kind_of_block_and_the_meta_reach_the_agent_untouched():
    blocks = [
        {"type": "text", "text": "a", "_meta": {"x": 1}},
        {"type": "image", "data": "AA==", "mimeType": "image/png"},
        {"type": "audio", "data": "AA==", "mimeType": "audio/wav"},
        {"type": "resource_link", "uri": "file:///a", "name": "a"},
        {"type": "resource", "resource": {"uri": "file:///a", "blob": "AA=="}},
        {"type": "_future", "payload": 1},
    ]
    backend = StagedBackend()
    async with staged(backend) as editor:
        session = await editor.new_session("/p")
        await editor.request("session/prompt", sessionId=session, prompt=blocks, _meta={"t": "1"})
    assert backend.sessions[0].prompts == [(blocks, {"t": "1"})]


@pytest.mark.parametrize(
    "prompt", [None, 5, [], [5], [{}], [{"type": "text"}], [{"type": "resource", "resource": 1}]]
)
async def test_a_wrong_prompt_is_invalid_params(prompt):
    async with staged(StagedBackend()) as editor:
        session = await editor.new_session("/p")
        with pytest.raises(ErrorReply) as caught:
            await editor.request("session/prompt", sessionId=session, prompt=prompt)
        assert caught.value.code == codes.INVALID_PARAMS
        assert await editor.ask(session, "next") == "next"


async def test_an_agents_failure_is_an_error_with_its_cause():
    async def fail(session, blocks):
        raise AgentError("The model is overloaded.")

    async with staged(StagedBackend(fail)) as editor:
        with pytest.raises(ErrorReply, match="overloaded"):
            await editor.prompt(await editor.new_session("/p"), "go")


async def test_prompts_of_one_session_run_in_turn_while_others_go_on():
    backend = StagedBackend(until_cancelled)
    async with staged(backend) as editor:
        one, two = await editor.new_session("/p"), await editor.new_session("/p")
        turns = [editor.prompt(one, text) for text in ("wait", "-2", "-3")]
        await editor.prompt(two, "-other")
        backend.sessions[0].cancelled.set()
        assert await asyncio.gather(*turns) == [END_TURN] * 3
    assert editor.text == "wait-other-2-3"


async def test_a_cancel_ends_the_running_and_waiting_turns_but_not_the_next():
    async with staged(StagedBackend(until_cancelled)) as editor:
        session = await editor.new_session("/p")
        turns = [editor.prompt(session, "wait"), editor.prompt(session, "-never")]
        editor.notify("session/cancel", sessionId=session)
        turns.append(editor.prompt(session, "-next"))
        assert await asyncio.gather(*turns) == [CANCELLED, CANCELLED, END_TURN]
    assert editor.text == "wait-next"


async def test_a_cancel_between_turns_does_nothing():
    async with staged(StagedBackend()) as editor:
        session = await editor.new_session("/p")
        editor.notify("session/cancel", sessionId=session)
        editor.notify("session/cancel", sessionId="missing")
        assert await editor.ask(session, "hi") == "hi"


@pytest.mark.parametrize("ending", ["fails", "ignores it"])
async def test_a_cancelled_turn_is_cancelled_however_the_agent_takes_it(ending, monkeypatch):
    monkeypatch.setattr(session_module, "CANCEL_SECONDS", 0.01)

    async def stubborn(session, blocks):
        await (session.cancelled if ending == "fails" else asyncio.Event()).wait()
        raise AgentError("Aborted.")

    backend = StagedBackend(stubborn)
    async with staged(backend) as editor:
        session = await editor.new_session("/p")
        turn = editor.prompt(session, "go")
        editor.notify("session/cancel", sessionId=session)
        assert await turn == CANCELLED
        usage = {"sessionUpdate": "usage_update", "used": 1, "size": 2}
        await backend.sessions[0].host.update(say("late"))
        await backend.sessions[0].host.update(usage)
    assert editor.updates == [usage]


async def test_cancel_request_ends_a_turn_and_the_session_goes_on():
    async with staged(StagedBackend(until_cancelled)) as editor:
        session = await editor.new_session("/p")
        turn = editor.prompt(session, "wait")
        editor.notify("$/cancel_request", requestId=editor.last_id)
        with pytest.raises(ErrorReply) as caught:
            await turn
        assert caught.value.code == codes.REQUEST_CANCELLED
        assert await editor.ask(session, "next") == "next"


@pytest.mark.parametrize("method", ["session/close", "session/delete"])
async def test_closing_a_session_cancels_its_turn_first(method):
    backend = StagedBackend(until_cancelled)
    async with staged(backend) as editor:
        session = await editor.new_session("/p")
        turn = editor.prompt(session, "wait")
        assert await editor.request(method, sessionId=session) == {}
        assert turn.result() == CANCELLED
        assert backend.sessions[0].closed
        with pytest.raises(ErrorReply, match="not open"):
            await editor.prompt(session, "more")


@pytest.mark.parametrize(
    ("method", "params", "capabilities"),
    [
        ("fs/read_text_file", {"path": "/a"}, {"fs": {"readTextFile": True}}),
        ("fs/write_text_file", {"path": "/a", "content": ""}, {"fs": {"writeTextFile": True}}),
        ("terminal/create", {"command": "ls"}, {"terminal": True}),
        ("elicitation/create", {"mode": "form"}, {"elicitation": {"form": {}}}),
        ("elicitation/create", {"mode": "url"}, {"elicitation": {"url": {}}}),
    ],
)
async def test_the_client_is_asked_only_for_what_it_advertised(method, params, capabilities):
    async def ask(session, blocks):
        try:
            await session.host.update(say(await session.host.request(method, params)))
        except CrosstieError as error:
            await session.host.update(say(str(error.code)))

    declined = {"fs": {"readTextFile": False}, "terminal": False, "elicitation": {"form": None}}
    for client, expected in [(capabilities, "answer"), (declined, "-32601"), ({}, "-32601")]:
        answers = {method: lambda _: "answer"}
        async with staged(StagedBackend(ask), capabilities=client, answers=answers) as editor:
            session = await editor.new_session("/p")
            assert await editor.ask(session, "go") == expected
        asked = [(method, {**params, "sessionId": session})] * (expected == "answer")
        assert editor.requests == asked


async def test_modes_options_and_the_old_model_method_reach_the_session():
    model = {"id": "llm", "category": "model", "type": "select", "currentValue": "a"}
    fast = {"id": "fast", "type": "boolean", "currentValue": False}
    backend = StagedBackend(config=[model, fast])
    async with staged(backend) as editor:
        opened = await editor.request("session/new", cwd="/p", mcpServers=[])
        session = {"sessionId": opened["sessionId"]}
        assert await editor.request("session/set_mode", **session, modeId="high") == {}
        changed = await editor.request(
            "session/set_config_option", **session, configId="fast", value="true"
        )
        await editor.request("session/set_model", **session, modelId="b")
        loaded = await editor.load("old", "/p")
    assert (backend.sessions[0].mode, model["currentValue"], fast["currentValue"]) == (
        "high",
        "b",
        True,
    )
    shown = [reply["configOptions"] for reply in (opened, changed, editor.updates[0], loaded)]
    assert [[option["type"] for option in options] for options in shown] == [["select"] * 2] * 4
    assert [options[1]["currentValue"] for options in shown] == ["false", "true", "true", "true"]


async def test_the_old_model_method_leaves_a_provider_alone():
    provider, model = ({"id": name, "category": "model"} for name in ("provider", "model"))
    async with staged(StagedBackend(config=[provider, model])) as editor:
        session = await editor.new_session("/p")
        await editor.request("session/set_model", sessionId=session, modelId="b")
    assert (provider.get("currentValue"), model.get("currentValue")) == (None, "b")


async def test_replies_in_flight_are_finished_when_input_ends():
    async def slow(session, blocks):
        await asyncio.sleep(0.02)
        await echo(session, blocks)

    backend = StagedBackend(slow)
    async with staged(backend, finish_seconds=60) as editor:
        turn = editor.prompt(await editor.new_session("/p"), "whole")
    assert (turn.result(), editor.text, backend.closed) == (END_TURN, "whole", True)


async def test_a_permission_that_nobody_can_answer_any_more_fails_the_turn():
    async def ask(session, blocks):
        await session.host.request("session/request_permission", PERMISSION)

    answers = {"session/request_permission": lambda _: asyncio.Event().wait()}
    async with staged(StagedBackend(ask), answers=answers, finish_seconds=60) as editor:
        turn = editor.prompt(await editor.new_session("/p"), "go")
        await until(lambda: editor.requests)
    assert "has closed" in str(turn.exception())


async def test_a_turn_that_outlasts_the_end_of_input_is_cancelled():
    backend = StagedBackend(until_cancelled)
    async with staged(backend, finish_seconds=0.01) as editor:
        turn = editor.prompt(await editor.new_session("/p"), "wait")
    assert (turn.exception().code, backend.closed) == (codes.REQUEST_CANCELLED, True)


METHODS = ["initialize", "authenticate", "logout", "$/cancel_request", "nope"] + [
    f"session/{name}"
    for name in (
        "new",
        "load",
        "resume",
        "list",
        "close",
        "delete",
        "prompt",
        "cancel",
        "set_mode",
        "set_model",
        "set_config_option",
    )
]
KEYS = st.sampled_from(
    [
        "sessionId",
        "cwd",
        "prompt",
        "mcpServers",
        "_meta",
        "type",
        "text",
        "resource",
        "uri",
        "cursor",
        "requestId",
        "clientCapabilities",
        "fs",
        "systemPrompt",
        "mode",
        "content",
        "additionalDirectories",
        "value",
    ]
)
WORDS = [
    "text",
    "resource",
    "resource_link",
    "list",
    "read a",
    "write a",
    "file://[",
    "~",
    "\ud83d",
    "\0",
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 5) | st.sampled_from(WORDS) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=6,
)
REQUESTS = st.tuples(st.sampled_from(METHODS), st.dictionaries(KEYS, VALUES, max_size=2))


@given(st.lists(REQUESTS | st.binary(max_size=30), max_size=6))
async def test_fuzz_every_request_is_answered_once_and_none_meets_a_bug(project, requests):
    async with staged(DemoBackend(Launch())) as editor:
        session = await editor.new_session(project)
        fitting = {"sessionId": session, "cwd": str(project), "mcpServers": [], "prompt": "list"}
        replies = []
        for request in requests:
            if isinstance(request, bytes):
                editor.process.write(request + b"\n")
            else:
                replies.append(editor.request(request[0], **fitting | request[1]))
        await asyncio.gather(*replies, return_exceptions=True)
        assert await editor.new_session(project)
    answered = [frame["id"] for frame in editor.received if "method" not in frame and frame["id"]]
    assert sorted(answered) == list(range(1, editor.last_id + 1))
    assert "Internal error" not in json.dumps(editor.received)
