"""From a request's `model` to the agent that answers."""

import pytest

from crosstie.errors import (
    AgentError,
    ConfigError,
    NotLoggedInError,
    RateLimitError,
    UnsupportedError,
)
from crosstie.server.routing import Router
from tests.server.fakes import FakeAgent, in_order, raises
from tests.server.running import PNG, WEATHER, error_of, events_of, result, user

ROUTES = {"best": ["claude/opus", "codex"]}


@pytest.fixture
async def server(start):
    return await start(routes=ROUTES)


async def who(server, model, *messages, **fields):
    reply = await server.post(*messages or ["hi"], model=model, **fields)
    assert reply.status_code == 200, reply.text
    assert reply.headers["x-crosstie-agent"] == reply.json()["model"]
    return reply.json()["model"]


@pytest.mark.parametrize(
    ("model", "answerer"),
    [
        (" Claude ", "claude"),
        ("BEST", "claude/opus"),
        ("auto", "claude"),
        ("claude-opus-5", "claude/claude-opus-5"),
        ("openai/gpt-5.5", "codex/gpt-5.5"),
        ("o4-mini", "codex/o4-mini"),
        ("models/gemini-3-pro", "gemini/gemini-3-pro"),
        ("qwen3-coder", "qwen/qwen3-coder"),
    ],
)
async def test_names(server, agents, model, answerer):
    agents.update(gemini=FakeAgent(), qwen=FakeAgent())
    assert await who(server, model) == answerer


async def test_a_providers_model_that_the_agent_lacks_gets_its_default(server, agents):
    async def on_start(backend):
        if "/" in backend.name:
            raise UnsupportedError("No such model.")

    agents["codex"].on_start = on_start
    assert await who(server, "gpt-4o") == "codex"
    assert error_of(await server.post("hi", model="codex/gpt-4o"), 400) == "No such model."


async def test_what_is_unknown_or_missing_is_404(server, agents):
    assert "Unknown model: llama" in error_of(await server.post("hi", model="llama"), 404)
    agents["claude"].installed = agents["codex"].installed = False
    for model in ("claude", "gpt-5", "best"):
        assert "not installed" in error_of(await server.post("hi", model=model), 404)
    assert "`demo`" in error_of(await server.post("hi", model="auto"), 404)


@pytest.mark.parametrize("model", ["best", "auto"])
@pytest.mark.parametrize("fault", [None, NotLoggedInError("out"), RateLimitError("used up")])
async def test_the_next_agent_answers(server, agent, model, fault):
    agent.installed, agent.script = fault is not None, raises(fault)
    assert await who(server, model) == "codex"
    streamed = await server.post("again", model=model, stream=True)
    assert {event["model"] for event in events_of(streamed)} == {"codex"}
    assert len(agent.turns) <= 1, "an agent that has just failed is tried last"


async def test_an_image_goes_to_an_agent_that_takes_it(server, agents):
    picture = user([{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}])
    agents["claude"].images = False
    assert await who(server, "auto", picture) == "codex"
    assert await who(server, "auto") == "claude"
    assert "cannot take images" in error_of(await server.post(picture, model="claude"), 400)


@pytest.mark.parametrize("deed", ["say", "think", "card"])
async def test_nothing_falls_after_output_or_a_side_effect(server, agents, deed):
    async def script(turn):
        await (turn.card(title="rm") if deed == "card" else getattr(turn, deed)("Half"))
        raise RateLimitError("used up")

    agents["claude"].script = script
    error_of(await server.post("hi", model="best"), 429)
    assert not agents["codex"].turns


async def test_a_failure_at_the_work_does_not_fall(server, agents):
    agents["claude"].script = raises(AgentError("broke"))
    assert error_of(await server.post("hi", model="best"), 502) == "broke"
    assert not agents["codex"].turns


async def test_when_all_fail_each_cause_is_named(server, agents):
    agents["claude"].script = raises(NotLoggedInError("out"))
    agents["codex"].script = raises(RateLimitError("used up", 41.5))
    reply = await server.post("hi", model="best")
    assert "- claude/opus: out\n- codex: used up" in error_of(reply, 429)
    assert reply.headers["retry-after"] == "42"


async def test_a_quota_warning_is_no_failure(server, agent):
    async def script(turn):
        await turn.session.host.update({"sessionUpdate": "notice", "severity": "warning"})
        await turn.say("Fine.")

    agent.script = script
    assert (await server.chat("hi", model="best"))["content"] == "Fine."


async def test_a_result_goes_to_the_agent_that_waits_for_it(server, agents):
    agents["codex"].script = lambda turn: turn.call_text("weather", city="Oslo")
    agents["claude"].script = in_order(raises(RateLimitError("used up", 0.001)))
    first = await server.chat("hi", model="best", tools=[WEATHER])
    history = ["hi", first, result(first["tool_calls"][0], "sunny")]
    assert await who(server, "best", *history, tools=[WEATHER]) == "codex"
    assert len(agents["claude"].turns) == len(agents["codex"].turns) == 1


@pytest.mark.parametrize("members", [[], ["nobody"], ["best"]])
def test_a_wrong_route_is_refused_at_the_start(agents, members):
    with pytest.raises(ConfigError, match=r"routes\.best"):
        Router({"best": members})
