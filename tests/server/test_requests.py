"""What a request can ask for, what is refused, and how errors look."""

import asyncio
import json

import pytest

from crosstie import errors
from crosstie.server.text import backlog, schemas
from crosstie.server.web import exchange, wire
from tests.server.fakes import in_order, raises, says
from tests.server.process import until
from tests.server.running import (
    CHAT,
    CITY,
    MESSAGES,
    PATHS,
    PNG,
    RESPONSES,
    WEATHER,
    assistant,
    body_for,
    error_of,
    events_of,
    user,
)

URL = f"data:image/png;base64,{PNG}"
IMAGES = {
    CHAT: {"type": "image_url", "image_url": {"url": URL}},
    RESPONSES: {"type": "input_image", "image_url": URL},
    MESSAGES: {"type": "image", "source": {"media_type": "image/png", "data": PNG}},
}
SYSTEMS = {
    CHAT: {"messages": [{"role": "developer", "content": "Be brief."}, user("hi")]},
    RESPONSES: {"instructions": "Be brief."},
    MESSAGES: {"system": [{"type": "text", "text": "Be brief.", "cache_control": {}}]},
}
EFFORTS = {
    CHAT: {"reasoning_effort": "high"},
    RESPONSES: {"reasoning": {"effort": "high"}},
    MESSAGES: {"output_config": {"effort": "high"}},
}
AS_CITY = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}


@pytest.mark.parametrize("path", PATHS)
async def test_images_stay_images(server, agent, path):
    content = [{"type": "text", "text": "What is this?"}, IMAGES[path]]
    await server.http.post(
        path, json=body_for(path, [user(content)] if path == RESPONSES else content)
    )
    assert agent.turns[0].blocks[1] == {"type": "image", "mimeType": "image/png", "data": PNG}


@pytest.mark.parametrize("path", PATHS)
async def test_system_prompt_and_effort_arrive_and_sampling_is_ignored(server, agent, path):
    ignored = {"temperature": 0, "top_p": 1, "max_tokens": 1, "seed": 1, "n": 1, "new_thing": {}}
    body = body_for(path, **SYSTEMS[path], **EFFORTS[path], **ignored)
    assert "You said: hi" in (await server.http.post(path, json=body)).text
    [session] = agent.sessions
    assert (session.options.system_prompt, session.settings) == ("Be brief.", {"effort": "high"})


async def test_a_history_as_chat_applications_send_it(server, agent):
    call = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": None}}
    echoed = {**assistant(None), "tool_calls": [call], "reasoning_content": "Hm.", "audio": None}
    outcome = {"role": "tool", "tool_call_id": "c", "content": ""}
    nulls = dict.fromkeys(["tools", "tool_choice", "stop", "stream", "n", "response_format"])
    assert "weather" in (await server.chat("hi", echoed, outcome, **nulls))["content"]


@pytest.mark.parametrize("path", PATHS)
async def test_an_empty_last_reply_is_no_prefill(server, path):
    field = "input" if path == RESPONSES else "messages"
    body = {"model": "claude", field: [user("hi"), assistant("")]}
    assert "You said: hi" in (await server.http.post(f"{path}?beta=true", json=body)).text


async def test_tokens_are_estimated_without_an_agent(server, agent):
    count = server.anthropic.beta.messages.count_tokens
    image = {"type": "image", "source": {"type": "base64", "data": "A" * 10**6}}
    text = await count(model="claude", messages=[user("word" * 500), assistant("é" * 1000)])
    seen = await count(model="claude", messages=[user([image])])
    assert 1000 <= text.input_tokens < 1020 and 1600 <= seen.input_tokens < 1620
    assert text.estimated and not agent.backends
    assert "messages" in error_of(
        await server.http.post(f"{MESSAGES}/count_tokens", json={"model": "claude"}), 400
    )


def picture(url):
    return {"messages": [user([{"type": "image_url", "image_url": {"url": url}}])]}


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        (CHAT, {"n": 2}, "`n`"),
        (CHAT, {"logprobs": True}, "`logprobs`"),
        (CHAT, {"functions": [{"name": "f"}]}, "`functions`"),
        (CHAT, {"model": " "}, "`model`"),
        (CHAT, {"model": "claude/a\nb"}, "control character"),
        (CHAT, {"messages": []}, "no user message"),
        (CHAT, {"messages": [user("")]}, "empty"),
        (CHAT, {"messages": [{"role": "robot"}]}, "$.messages[0].role"),
        (CHAT, {"messages": [{"role": "tool", "tool_call_id": "x"}]}, "no such call"),
        (CHAT, picture("https://example.invalid/a.png"), "fetches no URL"),
        (CHAT, picture("data:image/png;base64,*"), "valid base64"),
        (CHAT, {"tools": [WEATHER, WEATHER]}, "Two tools"),
        (CHAT, {"tools": [WEATHER] * 513}, "At most 512"),
        (CHAT, {"tool_choice": "required"}, "no tool to call"),
        (CHAT, {"tools": [WEATHER], "tool_choice": {"name": "x"}}, "not in `tools`"),
        (CHAT, {"stop": ["x"] * 17}, "At most 16"),
        (CHAT, {"response_format": {"schema": {"type": "text"}}}, "Invalid JSON schema"),
        (RESPONSES, {"background": True}, "`background`"),
        (RESPONSES, {"tools": [{"type": "web_search"}]}, "'web_search'"),
        (RESPONSES, {"input": [{"type": "item_reference"}]}, "'item_reference'"),
        (MESSAGES, {"messages": [user("hi"), assistant("{")]}, "cannot continue"),
        (MESSAGES, {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "'bash_20250124'"),
        (MESSAGES, {"messages": [user([{"type": "document", "source": {}}])]}, "'document'"),
    ],
)
async def test_what_would_give_a_wrong_result_is_refused(server, agent, path, fields, cause):
    assert cause in error_of(await server.http.post(path, json=body_for(path, **fields)), 400)
    assert not agent.backends


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"\xff", b'{"a":NaN}', b'{"a":1e999}', b'{"a":' + b"[" * 10**5]
)
async def test_a_body_must_be_a_json_object(server, body):
    assert "The body" in error_of(await server.http.post(CHAT, content=body), 400)


async def test_a_body_may_be_saved_by_any_editor(server):
    body = json.dumps(body_for(CHAT, "é"), indent=1, ensure_ascii=False).replace("\n", "\r\n")
    assert "You said: é" in (await server.http.post(CHAT, content=body.encode("utf-8-sig"))).text


async def test_a_body_of_unknown_length_is_limited_too(server, monkeypatch):
    async def pieces():
        for _ in range(3):
            yield b" " * 500

    monkeypatch.setattr(wire, "MAX_BODY_BYTES", 1000)
    reply = await server.http.post(MESSAGES, content=pieces())
    assert (reply.status_code, reply.json()["error"]["type"]) == (413, "request_too_large")


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("error", "status"),
    [
        (errors.RateLimitError("why"), 429),
        (errors.AgentError("why"), 502),
        (errors.AgentTimeoutError("why"), 504),
    ],
)
async def test_errors_have_the_dialects_shape(server, agent, path, error, status):
    agent.script = in_order(raises(error), raises(error, "Half"))
    early = await server.http.post(path, json=body_for(path, stream=True))
    assert error_of(early, status) == "why" and ("retry-after" in early.headers) == (status == 429)
    assert set(early.json()) == ({"type", "error"} if path == MESSAGES else {"error"})
    late = await server.http.post(path, json=body_for(path, stream=True))
    assert "Half" in late.text and events_of(late)[-1]["error"] == early.json()["error"]
    await until(lambda: [request.status for request in server.finished] == [status, status])


async def test_a_wrong_path_says_what_the_base_url_is(server):
    assert "ends in /v1" in error_of(await server.http.post("/chat/completions"), 404)
    assert (await server.http.get(CHAT)).status_code == 405


async def test_a_stop_sequence_ends_the_turn_and_the_session(server, agent):
    async def script(turn):
        await turn.say("one, t", "wo, three")
        await asyncio.Event().wait()

    agent.script = script
    reply = await server.http.post(MESSAGES, json=body_for(MESSAGES, stop_sequences=["two"]))
    expected = {"content": [{"type": "text", "text": "one, "}], "stop_sequence": "two"}
    assert reply.json().items() >= expected.items()
    await until(lambda: agent.sessions[0].closed)
    assert (await server.chat("hi", stop=", "))["content"] == "one"


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("max_tokens", ["length", "max_output_tokens", "max_tokens"]),
        ("refusal", ["content_filter", "content_filter", "refusal"]),
    ],
)
async def test_finish_reasons(server, agent, reason, words):
    agent.script = lambda turn: asyncio.sleep(0, reason)
    for path, word in zip(PATHS, words, strict=True):
        assert f'reason":"{word}"' in (await server.http.post(path, json=body_for(path))).text


async def test_json_is_checked_and_retried_once(server, agent):
    agent.script = in_order(says('{"city": 1}'), says('{"city": "Oslo"}'), says("Sorry."))
    reply = await server.post("hi", response_format=AS_CITY, stream=True)
    texts = [event["choices"][0]["delta"].get("content") for event in events_of(reply)]
    assert list(filter(None, texts)) == ['{"city": "Oslo"}'] and "$.city" in agent.turns[1].text
    assert "not valid JSON" in error_of(await server.post("ho", response_format=AS_CITY), 502)
    assert len(agent.turns) == 4


async def test_a_schema_cannot_name_a_file(server, agent, tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    agent.script = says("{}")
    schema = {"$ref": (tmp_path / "schema.json").as_uri()}
    assert "$ref" in error_of(await server.post("hi", response_format={"schema": schema}), 400)


async def test_a_pattern_that_backtracks_for_ever_is_given_up(server, agent, monkeypatch):
    monkeypatch.setattr(schemas, "CHECK_SECONDS", 0.2)
    agent.script = says(json.dumps("a" * 60 + "!"))
    reply = await server.post("hi", response_format={"schema": {"pattern": "^(a+)+$"}})
    assert "over 0.2 s to check" in error_of(reply, 502)


async def test_text_around_an_own_tool_is_kept_apart(server, agent):
    async def script(turn):
        await turn.say("Let me look.")
        await turn.card(title="ls")
        await turn.say("Found it.")

    agent.script = script
    assert (await server.chat("hi"))["content"] == "Let me look.\n\nFound it."


@pytest.mark.parametrize("path", PATHS)
async def test_a_quiet_stream_gets_keep_alives(server, agent, path, monkeypatch):
    monkeypatch.setattr(exchange, "KEEP_ALIVE_SECONDS", 0.01)
    heard = asyncio.Event()

    async def script(turn):
        await heard.wait()
        await turn.say("At last.")

    agent.script, lines = script, []
    async with server.http.stream("POST", path, json=body_for(path, stream=True)) as reply:
        async for line in reply.aiter_lines():
            lines.append(line)
            if lines.count(": keep-alive") == 3:
                heard.set()
    assert "At last." in "".join(lines)


async def test_a_large_chunk_goes_out_in_short_lines(server, agent):
    agent.script = says("\x01😀" * 50_000)
    reply = await server.post("hi", stream=True)
    texts = [event["choices"][0]["delta"].get("content", "") for event in events_of(reply)]
    assert "".join(texts) == "\x01😀" * 50_000
    assert max(map(len, reply.content.split(b"\n"))) < 2**16


async def test_an_endless_answer_is_cut_off(server, agent, monkeypatch):
    async def script(turn):
        while True:
            await turn.say("x" * 100)

    monkeypatch.setattr(backlog, "MAX_ANSWER_CHARACTERS", 1000)
    agent.script = script
    assert "over 1,000 characters" in error_of(await server.post("hi"), 502)
    await until(lambda: agent.turns[0].was_cancelled)


async def test_a_client_that_reads_nothing_is_dropped(server, agent, monkeypatch):
    monkeypatch.setattr(exchange, "STALL_SECONDS", 0.2)
    agent.script = in_order(says("x" * 30_000_000), says("Fine."))
    async with server.http.stream("POST", CHAT, json=body_for(CHAT, stream=True)):
        assert (await server.chat("other"))["content"] == "Fine."
        await until(lambda: len(server.finished) == 2)
    assert sorted(request.status for request in server.finished) == [200, 499]
