"""Exchanges with claude and codex that a scripted model cannot make the real ones start."""

import json
import os

import pytest

from crosstie.agents.drivers.claude import transcripts
from crosstie.errors import (
    AgentError,
    NotLoggedInError,
    RateLimitError,
    UnsupportedError,
    UsageError,
)
from tests.support.host import choose

PERMISSION, ELICIT = "session/request_permission", "elicitation/create"
FORMS = {"elicitation": {"form": {}}}
SCHEMA = {"type": "object", "properties": {"age": {"type": "integer"}}}


def retry(status, attempt=1, delay=500):
    fields = {"error_status": status, "attempt": attempt, "retry_delay_ms": delay}
    return ["send", {"type": "system", "subtype": "api_retry", **fields}]


def codex_asks(method, thread="s1", **params):
    return ["ask", {"id": 0, "method": method, "params": {"threadId": thread, **params}}]


async def test_claude_is_given_up_on_only_when_retries_are_hopeless(puppet):
    chat = await (await puppet("claude")).chat()
    warning = [
        "send",
        {"type": "rate_limit_event", "rate_limit_info": {"status": "allowed_warning"}},
    ]
    assert await chat.say(warning, retry(429), retry(529, 9), ["say", "Fine"]) == "Fine"
    with pytest.raises(RateLimitError) as limit:
        await chat.say(retry(429, delay=60_000), ["wait"])
    assert limit.value.retry_after == 60
    with pytest.raises(NotLoggedInError):
        await chat.say(retry(401), ["wait"])


async def test_claude_gets_one_try_to_renew_a_subscriptions_login(puppet):
    replies = {"initialize": {"result": {"account": {"subscriptionType": "max"}}}}
    chat = await (await puppet("claude", replies=replies)).chat()
    assert await chat.say(retry(401), ["say", "Renewed"]) == "Renewed"
    with pytest.raises(NotLoggedInError):
        await chat.say(retry(401), retry(401, 2), ["wait"])


async def test_codex_does_not_retry_for_ever(puppet):
    params = {"threadId": "s1", "willRetry": True, "error": {"message": "Waiting for network"}}
    again = ["send", {"method": "error", "params": params}]
    chat = await (await puppet("codex")).chat()
    assert await chat.say(*[again] * 10, ["say", "Back"]) == "Back"
    with pytest.raises(AgentError, match="Waiting for network"):
        await chat.say(*[again] * 11, ["wait"])


async def test_the_end_of_a_turn_that_the_agent_began_is_not_ours(puppet):
    chat = await (await puppet("claude")).chat()
    own = ["send", {"type": "result", "is_error": True, "origin": {"kind": "task-notification"}}]
    assert await chat.say(own, ["say", "Ours"]) == "Ours"
    chat = await (await puppet("codex")).chat()
    params = {"threadId": "s1", "turn": {"id": "other", "status": "failed"}}
    own = ["send", {"method": "turn/completed", "params": params}]
    assert await chat.say(own, ["say", "Ours"]) == "Ours"


@pytest.mark.parametrize(
    ("client", "expected"),
    [(FORMS, {"action": "accept", "content": {"age": 3}}), ({}, {"action": "decline"})],
)
async def test_an_mcp_servers_form_is_relayed_if_the_front_shows_forms(puppet, client, expected):
    answers = {ELICIT: lambda params: params["requestedSchema"] == SCHEMA and expected}
    chat = await (await puppet("claude", client=client)).chat(answers)
    request = {"subtype": "elicitation", "message": "Age?", "requested_schema": SCHEMA}
    text = await chat.say(
        ["ask", {"type": "control_request", "request_id": "q", "request": request}]
    )
    assert json.loads(text)["response"]["response"] == expected

    chat = await (await puppet("codex", client=client)).chat(answers)
    step = codex_asks("mcpServer/elicitation/request", message="Age?", requestedSchema=SCHEMA)
    assert json.loads(await chat.say(step))["result"] == expected


async def test_codex_questions_become_a_form_unless_one_is_secret(puppet):
    content = {"answer1": "Red", "other1": "Teal", "answer2": "Ada"}
    agent = await puppet("codex", client=FORMS)
    chat = await agent.chat({ELICIT: lambda _: {"action": "accept", "content": content}})
    questions = [
        {"id": "colour", "question": "Which?", "options": [{"label": "Red"}]},
        {"id": "name", "question": "Who?"},
    ]
    text = await chat.say(codex_asks("item/tool/requestUserInput", questions=questions))
    expected = {"colour": {"answers": ["Teal"]}, "name": {"answers": ["Ada"]}}
    assert json.loads(text)["result"] == {"answers": expected}
    secret = [{"id": "key", "question": "Key?", "isSecret": True}]
    text = await chat.say(codex_asks("item/tool/requestUserInput", questions=secret))
    assert json.loads(text)["result"] == {"answers": {}}
    assert len(chat.requests) == 1


async def test_a_codex_subagent_asks_through_its_parent(puppet):
    chat = await (await puppet("codex")).chat({PERMISSION: choose("allow_always")})
    item = {"type": "subAgentActivity", "id": "i", "agentThreadId": "child"}
    spawned = ["send", {"method": "item/started", "params": {"threadId": "s1", "item": item}}]
    wanted = {"network": {"enabled": True}}
    step = codex_asks("item/permissions/requestApproval", "child", permissions=wanted, reason="Pip")
    text = await chat.say(spawned, step)
    assert json.loads(text)["result"] == {"permissions": wanted, "scope": "session"}
    assert "Pip" in str(chat.requests[0][1]["toolCall"]["content"])


@pytest.mark.parametrize("name", ["claude", "codex"])
async def test_what_cannot_be_sent_or_set_is_refused_and_the_session_lives(puppet, name):
    chat = await (await puppet(name)).chat()
    with pytest.raises(UnsupportedError, match="audio"):
        await chat.session.prompt([{"type": "audio", "mimeType": "audio/wav", "data": "AA=="}])
    for config_id, value in (
        ("mode", "reckless"),
        ("mode", True),
        ("colour", "red"),
        ("model", " "),
    ):
        with pytest.raises(UsageError, match="choose from"):
            await chat.session.set_config_option(config_id, value)
    assert await chat.say("still here") == "still here"


async def test_a_model_name_is_never_a_flag(puppet):
    agent = await puppet("claude/--dangerously-skip-permissions")
    await agent.chat()
    assert "--dangerously-skip-permissions" not in agent.log[0]["argv"]
    assert "--permission-mode=default" in agent.log[0]["argv"]


def test_claudes_transcripts_are_listed_by_folder_in_pages(home, monkeypatch):
    monkeypatch.setattr(transcripts, "PAGE_SESSIONS", 2)
    folder = home / ".claude/projects/-my-app"  # claude's name for both folders
    folder.mkdir(parents=True)
    for number, cwd in enumerate(
        ["/my/app", "/my/app", "/my-app", "/my/app", "/my/app", "/my/app"]
    ):
        rows = [
            {"type": "user", "isMeta": True, "message": {"content": "A caveat"}},
            {"type": "user", "cwd": cwd, "message": {"content": f"Prompt\n{number}"}},
        ]
        path = folder / f"0000000{number}-0000-4000-8000-000000000000.jsonl"
        path.write_text("damaged\n" + "\n".join(map(json.dumps, rows)))
        os.utime(path, (1000 + number // 2,) * 2)
    store, cursor, titles = transcripts.Transcripts({"HOME": str(home)}), None, []
    for _ in range(3):
        page = store.page("/my/app", cursor)
        titles += [entry["title"] for entry in page["sessions"]]
        cursor = page.get("nextCursor")
    assert (titles, cursor) == ([f"Prompt {number}" for number in (5, 4, 3, 1, 0)], None)
    assert store.find("*") is None
    with pytest.raises(UsageError):
        store.page(None, "nonsense")
