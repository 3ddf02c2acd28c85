"""The official packages as clients, and their types as the judges of our replies."""

import asyncio

import anthropic
import openai
import pydantic
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent

from crosstie.errors import AgentError, NotLoggedInError, RateLimitError
from crosstie.server.sessions import conversation
from tests.server.fakes import raises, says
from tests.server.running import (
    CHAT,
    MESSAGES,
    PATHS,
    RESPONSES,
    TOOLS,
    WEATHER,
    body_for,
    events_of,
    user,
)

TYPES = {
    CHAT: (ChatCompletion, ChatCompletionChunk),
    RESPONSES: (Response, ResponseStreamEvent),
    MESSAGES: (Message, RawMessageStreamEvent),
}
THINKING = {"type": "enabled", "budget_tokens": 1024}


async def thoughtful(turn):
    await turn.think("Let me ", "see.")
    await turn.say("Hello \ud83d", "\ude00 ", "there.")


@pytest.fixture
def two_cities(agent, monkeypatch):
    async def script(turn):
        await turn.say("Looking.")
        calls = (turn.call_text("weather", city=city) for city in ("Oslo", "Rome"))
        await turn.say(" and ".join(await asyncio.gather(*calls)))

    monkeypatch.setattr(conversation, "GATHER_SECONDS", 0.4)  # for a busy machine
    agent.script = script


class Place(pydantic.BaseModel):
    city: str


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", PATHS)
async def test_replies_fit_the_packages_types(server, agent, path, stream):
    async def script(turn):
        await thoughtful(turn)
        await turn.call("weather", city="Oslo")

    agent.script = script
    extras = {"thinking": THINKING, "stream_options": {"include_usage": True}}
    body = body_for(path, stream=stream, tools=[TOOLS[path]], **extras)
    response = await server.http.post(path, json=body)
    assert response.headers["x-crosstie-agent"] == "claude"
    assert "Oslo" in response.text
    shape = pydantic.TypeAdapter(TYPES[path][stream])
    for item in events_of(response) if stream else [response.json()]:
        shape.validate_python(item)


async def test_chat_stream_helper(server, agent):
    agent.script = thoughtful
    request = {"model": "claude", "messages": [user("hi")]}
    usage = {"include_usage": True}
    async with server.openai.chat.completions.stream(**request, stream_options=usage) as stream:
        streamed = await stream.get_final_completion()
    for reply in (streamed, await server.openai.chat.completions.create(**request)):
        [choice] = reply.choices
        assert (choice.message.content, choice.finish_reason) == ("Hello 😀 there.", "stop")
        assert choice.message.reasoning_content == "Let me see."
        assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (14, 5)
        assert reply.usage.prompt_tokens_details.cached_tokens == 4


async def test_responses_stream_helper(server, agent):
    agent.script = thoughtful
    async with server.openai.responses.stream(model="claude", input="hi") as stream:
        deltas = [e.delta async for e in stream if e.type == "response.output_text.delta"]
        streamed = await stream.get_final_response()
    assert "".join(deltas) == "Hello 😀 there."
    for reply in (streamed, await server.openai.responses.create(model="claude", input="hi")):
        assert (reply.output_text, reply.status) == ("Hello 😀 there.", "completed")
        assert reply.output[0].summary[0].text == "Let me see."
        assert reply.usage.total_tokens == 19


async def test_messages_stream_helper(server, agent):
    agent.script = thoughtful
    request = {"model": "claude", "max_tokens": 2000, "messages": [user("hi")]}
    async with server.anthropic.messages.stream(**request, thinking=THINKING) as stream:
        assert "".join([text async for text in stream.text_stream]) == "Hello 😀 there."
        streamed = await stream.get_final_message()
    assert streamed.content[0].thinking == "Let me see."
    plain = await server.anthropic.messages.create(**request)
    assert [block.type for block in plain.content] == ["text"]
    for reply in (streamed, plain):
        assert (reply.content[-1].text, reply.stop_reason) == ("Hello 😀 there.", "end_turn")
        assert (reply.usage.input_tokens, reply.usage.cache_read_input_tokens) == (10, 4)


async def test_chat_parallel_calls_have_indexes_and_one_finish_reason(server, agent, two_cities):
    strict = {**WEATHER, "function": {**WEATHER["function"], "strict": True}}
    request = {"model": "claude", "tools": [strict], "messages": [user("hi")]}
    usage = {"include_usage": True}
    async with server.openai.chat.completions.stream(**request, stream_options=usage) as stream:
        choices = [c async for e in stream if e.type == "chunk" for c in e.chunk.choices]
        message = (await stream.get_final_completion()).choices[0].message
    assert [c.finish_reason for c in choices if c.finish_reason] == ["tool_calls"]
    assert [call.index for c in choices for call in c.delta.tool_calls or ()] == [0, 1]
    request["messages"] += [message.model_dump(exclude_none=True)] + [
        {"role": "tool", "tool_call_id": c.id, "content": c.function.parsed_arguments["city"]}
        for c in message.tool_calls
    ]
    reply = await server.openai.chat.completions.create(**request)
    assert reply.choices[0].message.content == "Oslo and Rome"
    assert len(agent.turns) == 1


@pytest.mark.parametrize("by_id", [True, False])
async def test_responses_round_trip(server, agent, two_cities, by_id):
    request = {"model": "claude", "tools": [TOOLS[RESPONSES]], "instructions": "Be brief."}
    async with server.openai.responses.stream(**request, input="hi") as stream:
        first = await stream.get_final_response()
    results = [
        {"type": "function_call_output", "call_id": item.call_id, "output": item.arguments[9:-2]}
        for item in first.output[1:]
    ]
    if by_id:
        request |= {"previous_response_id": first.id, "input": results}
    else:
        request["input"] = [user("hi"), *(item.to_dict() for item in first.output), *results]
    assert (await server.openai.responses.create(**request)).output_text == "Oslo and Rome"
    assert len(agent.turns) == 1


async def test_messages_round_trip(server, agent, two_cities):
    request = {"model": "claude", "max_tokens": 99, "tools": [TOOLS[MESSAGES]]}
    async with server.anthropic.messages.stream(**request, messages=[user("hi")]) as stream:
        first = await stream.get_final_message()
    assert first.stop_reason == "tool_use"
    results = [
        {"type": "tool_result", "tool_use_id": block.id, "content": block.input["city"]}
        for block in first.content[1:]
    ]
    history = [user("hi"), {"role": "assistant", "content": first.content}, user(results)]
    reply = await server.anthropic.messages.create(**request, messages=history)
    assert reply.content[0].text == "Oslo and Rome"
    assert len(agent.turns) == 1


async def test_previous_response_id_can_branch_and_must_be_known(server, agent):
    create = server.openai.responses.create
    first = await create(model="claude", input="one")
    await create(model="claude", input="two", previous_response_id=first.id)
    branch = await create(model="claude", input="other", previous_response_id=first.id, store=False)
    assert [turn.text for turn in agent.turns[:2]] == ["one", "two"]
    assert "one" in branch.output_text and "two" not in branch.output_text
    with pytest.raises(openai.NotFoundError, match="not stored here"):
        await create(model="claude", input="x", previous_response_id=branch.id)


async def test_parse_helpers(server, agent):
    agent.script = says("Here:\n```json\n", '{"city": "Oslo"}', "\n```")
    ask = {"model": "claude", "messages": [user("hi")]}
    chat = await server.openai.chat.completions.parse(**ask, response_format=Place)
    response = await server.openai.responses.parse(model="claude", input="hi", text_format=Place)
    message = await server.anthropic.messages.parse(**ask, max_tokens=9, output_format=Place)
    parsed = [chat.choices[0].message.parsed, response.output_parsed, message.parsed_output]
    assert parsed == [Place(city="Oslo")] * 3


async def test_errors_in_mid_stream_raise(server, agent):
    agent.script = raises(AgentError("the model broke"), "Half")
    ask = {"model": "claude", "messages": [user("hi")]}
    for helper in (
        server.openai.chat.completions.stream(**ask),
        server.openai.responses.stream(model="claude", input="hi"),
        server.anthropic.messages.stream(**ask, max_tokens=9),
    ):
        seen = []
        with pytest.raises((openai.APIError, anthropic.APIError), match="the model broke"):
            async with helper as stream:
                async for event in stream:
                    seen.append(str(event))
        assert "Half" in "".join(seen)


async def test_errors_before_output_have_their_own_class(server, agent):
    agent.script = raises(RateLimitError("used up", 7))
    ask = {"model": "claude", "messages": [user("hi")], "stream": True}
    with pytest.raises(openai.RateLimitError) as caught:
        await server.openai.chat.completions.create(**ask)
    assert caught.value.response.headers["retry-after"] == "7"
    with pytest.raises(anthropic.RateLimitError) as caught:
        await server.anthropic.messages.create(**ask, max_tokens=9)
    assert caught.value.body["error"]["type"] == "rate_limit_error"


@pytest.mark.parametrize(("policy", "error"), [("none", NotLoggedInError), ("all", AgentError)])
async def test_what_must_not_be_repeated_is_not(start, agent, policy, error):
    server, agent.script = await start(permissions=policy), raises(error("no"))
    with pytest.raises(openai.InternalServerError):
        await server.openai.with_options(max_retries=2).responses.create(model="claude", input="hi")
    assert len(agent.turns) == 1


async def test_models_are_listed_for_both_packages(start, agents):
    agents["codex"].installed = False
    server = await start(routes={"best": ["codex", "claude"]})
    expected = ["auto", "best", "claude", "demo"]
    assert [model.id async for model in server.openai.models.list()] == expected
    assert [model.display_name async for model in server.anthropic.models.list()] == expected
    assert (await server.openai.models.retrieve("claude/opus")).id == "claude/opus"
    with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
        await server.anthropic.models.retrieve("nobody")
