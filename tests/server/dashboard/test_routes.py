import asyncio
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from crosstie import catalog
from crosstie.errors import AgentError, ConfigError, NotLoggedInError, RateLimitError
from crosstie.server.dashboard import PAGE_PATHS, roster, routes
from crosstie.server.dashboard.memory import tree_memory
from tests.server.fakes import FakeAgent, hang, raises
from tests.server.process import KEY, until
from tests.server.running import start_server
from tests.support.editor import CROSSTIE
from tests.support.tty import in_terminal

NO_KEY = {"authorization": ""}


@pytest.fixture(autouse=True)
def detected(agents, monkeypatch):
    def detect():
        return [
            SimpleNamespace(id=name, name=name.title(), version="1.0", installed=agent.installed)
            for name, agent in agents.items()
        ]

    def inspect(name, thorough):
        return SimpleNamespace(tells_login=name != "aider", login_command="log in")

    monkeypatch.setattr(catalog, "detect_installed_agents", detect)
    monkeypatch.setattr(catalog, "refresh_agent_cache", detect)
    monkeypatch.setattr(catalog, "inspect_agent", inspect)


def failing(error):
    async def start(backend):
        raise error

    return start


async def snapshot(server):
    """Once the agents have been checked."""
    async with asyncio.timeout(60):
        while (state := (await server.http.get("/api/dashboard")).json())["roster"]["busy"]:
            await asyncio.sleep(0.01)
    return state


async def logins(server):
    rows = (await snapshot(server))["roster"]["agents"]
    return {row["id"]: (row["state"], row["detail"]) for row in rows}


async def test_the_page_needs_no_key_holds_no_data_and_names_only_its_own_files(server):
    named = {"/"}
    for path in PAGE_PATHS:
        response = await server.http.get(path, headers=NO_KEY)
        assert response.status_code == 200
        assert response.headers["content-security-policy"].startswith("default-src 'none';")
        assert KEY not in response.text and "claude" not in response.text
        named |= {f"/{link}" for link in re.findall(r'(?:src|href)="(.*?)"', response.text)}
        named |= {f"/dashboard/{name}" for name in re.findall(r'from "\./(.*?)"', response.text)}
    assert named == PAGE_PATHS


@pytest.mark.parametrize(
    "route",
    [
        "GET /api/dashboard",
        "POST /api/dashboard/refresh",
        "DELETE /api/dashboard/sessions/1",
        "GET /metrics",
        "GET /dashboard/%2e%2e/routes.py",
    ],
)
async def test_all_else_needs_the_key(server, agent, route):
    assert (await server.http.request(*route.split(), headers=NO_KEY)).status_code == 401
    assert not agent.backends


async def test_each_agents_login_is_checked_once_without_a_prompt_until_a_refresh(
    server, agents, monkeypatch
):
    agents.update({name: FakeAgent() for name in ("gemini", "qwen", "goose", "aider", "warp")})
    agents["codex"].on_start = failing(NotLoggedInError("Run `codex login`."))
    agents["gemini"].on_start = failing(RateLimitError("Used up."))
    agents["qwen"].on_start = failing(AgentError("Crashed."))
    agents["goose"].on_start = hang
    agents["warp"].installed = False
    monkeypatch.setattr(roster, "CHECK_SECONDS", 0.2)
    before = await logins(server)
    assert before == {
        "claude": ("ready", None),
        "codex": ("logged_out", "Run `codex login`."),
        "gemini": ("limited", "Used up."),
        "qwen": ("failing", "Crashed."),
        "goose": ("failing", "No answer in 0.2 s. Try `crosstie doctor`."),
        "aider": ("unknown", None),
        "warp": ("missing", None),
    }
    agents["codex"].on_start = agents["claude"].on_start
    assert await logins(server) == before
    assert (await server.http.post("/api/dashboard/refresh")).status_code == 202
    assert await logins(server) == {**before, "codex": ("ready", None)}
    assert [(b.closed, b.launch.own_tools) for b in agents["goose"].backends] == [(True, False)] * 2
    assert not any(agent.turns for agent in agents.values())

    await server.chat("hi", model="aider/large")
    agents["claude"].script = raises(NotLoggedInError("The key has expired."))
    await server.post("hi")
    await until(lambda: len(server.finished) == 2)
    after = await logins(server)
    assert after["aider"] == ("ready", None)
    assert after["claude"] == ("logged_out", "The key has expired.")


async def test_few_checks_run_at_once_and_the_servers_end_ends_them(agents):
    agents.update(gemini=FakeAgent())
    for agent in agents.values():
        agent.on_start = hang

    def backends():
        return [backend for agent in agents.values() for backend in agent.backends]

    async with start_server() as server:
        await server.http.get("/api/dashboard")
        await until(lambda: len(backends()) == roster.MAX_PARALLEL_CHECKS)
        await server.http.post("/api/dashboard/refresh")
    assert [backend.closed for backend in backends()] == [True] * roster.MAX_PARALLEL_CHECKS


async def test_broken_settings_are_shown_and_the_rest_still_works(server, monkeypatch):
    def detect():
        raise ConfigError("config.toml, line 3: no value.")

    monkeypatch.setattr(catalog, "detect_installed_agents", detect)
    state = await snapshot(server)
    assert state["roster"]["problem"] == "config.toml, line 3: no value."
    assert state["models"] == ["demo"]


async def test_a_running_session_is_listed_and_can_be_stopped(server, agent):
    agent.script = hang
    request = asyncio.create_task(server.post("hi"))
    await until(lambda: agent.turns)
    state = await snapshot(server)
    (session,) = state["sessions"]
    assert (session["agent"], session["state"], state["in_flight"]) == ("claude", "running", 1)
    assert 0 <= session["age_seconds"] < 120
    path = f"/api/dashboard/sessions/{session['id']}"
    assert (await server.http.delete(path)).status_code == 204
    assert "stopped on the server" in (await request).json()["error"]["message"]
    assert (await server.http.delete(path)).status_code == 404
    assert (await snapshot(server))["sessions"] == []


async def test_only_the_latest_requests_are_kept_and_none_of_their_text(start, agent, monkeypatch):
    monkeypatch.setattr(routes, "MAX_RECENT_REQUESTS", 2)
    server = await start()
    for _ in range(2):
        await server.chat("a private prompt")
    agent.script = raises(AgentError("x" * 9999))
    await server.post("hi")
    await until(lambda: len(server.finished) == 3)
    state = await snapshot(server)
    good, bad = state["requests"]
    assert (good["number"], good["status"], good["output_tokens"]) == (2, 200, 5)
    assert 0 < good["first_token_seconds"] <= good["seconds"]
    assert (bad["status"], bad["first_token_seconds"]) == (502, None)
    assert len(bad["error"]) == routes.MAX_ERROR_CHARS
    assert "private" not in str(state)


def test_a_sessions_memory_includes_the_processes_that_its_agent_started():
    program = "data = b'x' * (64 << 20); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-Sc", program], stdin=-1, stdout=-1) as child:
        child.stdout.readline()
        total = tree_memory({os.getpid()})[os.getpid()]
        assert total - psutil.Process().memory_info().rss > 60 << 20
        child.communicate(b"\n")
    assert tree_memory({child.pid}) == {child.pid: 0}


def test_the_link_at_a_terminal_carries_the_key_in_its_fragment():
    env = {**os.environ, "CROSSTIE_API_KEY": "a+b/c&d=1234567890"}
    with in_terminal(*CROSSTIE, "serve", "--port", "0", env=env) as tty:
        tty.expect("Dashboard:  http://127.0.0.1:", "/#key=a%2Bb%2Fc%26d%3D1234567890\r\n")
        tty.process.terminate()
        assert tty.wait() == 0
