import asyncio
import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from crosstie.errors import RateLimitError
from tests.server.fakes import hang, raises
from tests.server.process import until
from tests.server.running import MESSAGES, body_for

PAGE = Path(__file__).parents[3] / "docs/dashboard.md"


async def scrape(server):
    response = await server.http.get("/metrics")
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }


async def test_requests_tokens_and_times_are_counted_by_agent(server, agents):
    agents["codex"].script = raises(RateLimitError("Used up."))
    await server.chat("one")
    await server.http.post(MESSAGES, json=body_for(MESSAGES, max_tokens=9))
    await server.post("three", model="codex")
    await until(lambda: len(server.finished) == 3)
    expected = {
        ("crosstie_requests_total", "claude", "chat", "200"): 1,
        ("crosstie_requests_total", "claude", "messages", "200"): 1,
        ("crosstie_requests_total", "codex", "chat", "429"): 1,
        ("crosstie_tokens_total", "claude", "input"): 28,
        ("crosstie_tokens_total", "claude", "output"): 10,
        ("crosstie_first_token_seconds_count", "claude"): 2,
        ("crosstie_first_token_seconds_count", "codex"): None,
        ("crosstie_request_seconds_count", "codex"): 1,
    }
    found = await scrape(server)
    assert {name: found.get(name) for name in expected} == expected


async def test_gauges_follow_what_runs(server, agent):
    agent.script = hang
    request = asyncio.create_task(server.post("hi"))
    await until(lambda: agent.turns)
    found = await scrape(server)
    assert (
        found["crosstie_requests_in_flight",]
        == found["crosstie_sessions", "claude", "running"]
        == 1
    )
    request.cancel()
    await until(lambda: server.finished)
    found = await scrape(server)
    assert found["crosstie_requests_in_flight",] == 0
    assert found["crosstie_requests_total", "claude", "chat", "499"] == 1


async def test_a_client_cannot_add_series_and_each_is_documented(server):
    for number in range(3):
        await server.post("hi", model=f"claude/variant-{number}")
        await server.post("hi", model=f"unknown-{number}")
    await until(lambda: len(server.finished) == 6)
    text = (await server.http.get("/metrics")).text
    assert set(re.findall(r'agent="(.*?)"', text)) == {"claude", ""}
    names = {n for n in re.findall(r"# TYPE (crosstie_\w+)", text) if not n.endswith("_created")}
    assert names == set(re.findall(r"\| `(crosstie_\w+)`", PAGE.read_text()))
