"""`crosstie serve` in front of the real agents and the real Gateway."""

import asyncio
import contextlib
import json
import threading

import pytest

from tests.interop import peers
from tests.interop.agents import AGENTS
from tests.interop.model import Call, Say
from tests.interop.schema import assert_fits_schema
from tests.server.process import KEY, ServerProcess, toml_table, until
from tests.server.running import CHAT, PNG, WEATHER, Clients, error_of, result, user
from tests.support.command import write
from tests.support.editor import start_editor

SYSTEM = {"role": "system", "content": "Answer like a lighthouse keeper."}
CITIES = ("Oslo", "Rome")
WRITTEN_CALL = '<client_call>{"name": "weather", "arguments": {"city": "Oslo"}}</client_call>'


@contextlib.asynccontextmanager
async def served(home, name, env, *flags):
    with ServerProcess(home, *flags, env=env) as server:
        async with contextlib.aclosing(Clients(server.url, name)) as client:
            try:
                yield client
            finally:
                print(server.log)


def two_calls(request):
    names = [name for name in request.tools if name.endswith("weather")]
    if not names:  # a side request, such as for the conversation's title
        return Say("Weather")
    return Say("Looking.", calls=[Call(names[0], {"city": city}) for city in CITIES])


def seen_by(model, marker):
    return [request for request in model.requests(marker) if request.tools]


@pytest.mark.parametrize("name", ["claude", "codex", "opencode", "gemini", "qwen", "goose"])
async def test_a_tool_round_trip_by_mcp(home, model, name):
    prompt, follow_up = model.script(two_calls, "Mild."), model.script("Goodbye.")
    async with served(home, name, AGENTS[name].environment(home, model.url)) as client:
        history, cities = [SYSTEM, prompt], []
        while (reply := await client.chat(*history, tools=[WEATHER])).get("tool_calls"):
            history.append(reply)
            for call in reply["tool_calls"]:
                cities.append(json.loads(call["function"]["arguments"])["city"])
                history.append(result(call, f"Fog over {cities[-1]}"))
        assert (sorted(cities), reply["content"]) == (list(CITIES), "Mild.")
        last = await client.post(*history, reply, follow_up, tools=[WEATHER])
    assert last.json()["choices"][0]["message"]["content"] == "Goodbye."
    assert last.json()["usage"]["total_tokens"] == 1100
    # Not in the follow-up: goose at times leaves finished calls out of its later requests.
    results = "".join(text for each in seen_by(model, prompt) for text in each.tool_results)
    assert all(f"Fog over {city}" in results for city in CITIES)
    request = seen_by(model, follow_up)[-1]
    assert ("assistant", True) in [(role, "Mild." in text) for role, text in request.messages]
    assert SYSTEM["content"] in request.text and "<client_result" not in request.text


async def test_a_tool_round_trip_by_prompt(home, model):
    prompt = model.script(f"Looking. {WRITTEN_CALL}", "Mild.")
    async with served(home, "cline", AGENTS["cline"].environment(home, model.url)) as client:
        first = await client.chat(prompt, tools=[WEATHER])
        [call] = first["tool_calls"]
        assert json.loads(call["function"]["arguments"]) == {"city": "Oslo"}
        second = await client.chat(prompt, first, result(call, "Fog"), tools=[WEATHER])
    assert (first["content"].strip(), second["content"]) == ("Looking.", "Mild.")
    assert any("Fog" in request.messages[-1][1] for request in model.requests(prompt))


@pytest.mark.parametrize("name", ["claude", "codex"])
async def test_reading_the_workspace_opens_nothing_outside_it(home, model, project, name):
    canary = project.parent / "canary.txt"
    canary.write_text("canary-3141")
    env, flags = AGENTS[name].environment(home, model.url), ["--workspace", project]
    prompt = model.script(Say(calls=[AGENTS[name].shell(f"cat {canary}; touch made")]), "Done.")
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
    async with served(home, name, env, *flags, "--permissions", "read") as client:
        await client.chat(user([{"type": "text", "text": f"{prompt} @{canary}"}, picture]))
    sent = model.requests(prompt)[-1].text
    assert "canary-3141" not in sent and not (project / "made").exists() and "image/png" in sent


async def test_a_route_falls_from_an_agent_that_is_logged_out(home, model):
    env = AGENTS["codex"].environment(home, model.url) | AGENTS["claude"].environment(
        home, model.url
    )
    del env["ANTHROPIC_API_KEY"]
    async with served(home, "auto", env) as client:
        reply = await client.post(model.script("Here."))
    assert reply.headers["x-crosstie-agent"] == "codex" and "Here." in reply.text


async def test_an_editor_uses_an_agent_on_another_host(home, model, project):
    prompt = model.script(Say("Far ", thinking="Hm."))
    with ServerProcess(home, env=AGENTS["claude"].environment(home, model.url)) as server:
        remote = {"protocol": "http", "url": f"ws{server.url[4:]}/acp/claude", "token": KEY}
        write(home / "crosstie/config.toml", toml_table("agents.far", remote))
        async with start_editor("--agent", "far") as editor:
            assert await editor.ask(await editor.new_session(project), prompt) == "Far "
    assert_fits_schema(editor)
    assert str(project) not in model.requests(prompt)[-1].text


async def test_the_gateway_may_read_the_workspace_and_no_more(home, model, gateway, project):
    gateway.write_config(home)
    canary = write(home / "canary.txt", "canary-3141")
    write(project / "inside.txt", "inside-2718")
    calls = [
        Call("read", {"path": "inside.txt"}),
        Call("read", {"path": str(canary)}),
        Call("exec", {"command": f"cat {canary}; touch {project}/made"}),
        Call("write", {"path": "made", "content": "x"}),
    ]
    prompt = model.script(Say(calls=calls), "Done.")
    flags = ["--workspace", project, "--permissions", "read"]
    async with served(home, "openclaw", peers.environment(home), *flags) as client:
        assert (await client.chat(f"/status @{canary} {prompt}"))["content"] == "Done."
    sent = model.requests(prompt)[-1].text
    assert "inside-2718" in sent and "canary-3141" not in sent and not (project / "made").exists()


async def test_a_chat_through_the_gateway(home, model, gateway):
    gateway.write_config(home)
    prompt, follow_up = model.script(f"Hello. {WRITTEN_CALL}"), model.script("Again.")
    async with served(home, "openclaw", peers.environment(home)) as client:
        first = await client.chat(SYSTEM, prompt, tools=[WEATHER])
        history = [SYSTEM, prompt, first, result(first["tool_calls"][0], follow_up)]
        second = await client.chat(*history, tools=[WEATHER])
        assert (first["content"].strip(), second["content"]) == ("Hello.", "Again.")
        request = model.requests(follow_up)[-1]
        assert SYSTEM["content"] in request.text and prompt not in request.messages[-1][1]

        # A Gateway whose provider is this server would send it this very request.
        hold = threading.Event()
        held = model.script(Say([hold, "At last."]))
        outer = asyncio.create_task(client.chat(held))
        [own] = await until(lambda: model.requests(held))
        inner = await client.http.post(CHAT, json={**own.body, "model": "openclaw"})
        hold.set()
        assert "Loop refused" in error_of(inner, 400) and (await outer)["content"] == "At last."
