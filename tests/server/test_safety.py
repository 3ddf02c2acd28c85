"""Who is let in, and what an agent may do."""

import asyncio
import json
import os
import shutil
import stat

import pytest

from crosstie import trace
from crosstie.errors import ConfigError, NotLoggedInError
from crosstie.server.sessions.loops import remove_own_address
from crosstie.server.settings import Settings
from crosstie.server.web.key import load_key
from crosstie.server.workspace import Workspace
from tests.server.fakes import hang, raises
from tests.server.process import KEY, until
from tests.server.running import CHAT, PATHS, body_for, error_of


@pytest.mark.parametrize("shown", ["", "Bearer", "Bearer wrong", f"Basic {KEY}", f"Bearer {KEY}x"])
async def test_every_route_needs_the_key(server, agent, shown):
    headers = {"authorization": shown}
    for path in PATHS:
        error_of(await server.http.post(path, json=body_for(path), headers=headers), 401)
    for path in ("/v1/models", "/api/acp/agents", "/v1/messages/count_tokens", "/nothing"):
        assert "--print-key" in error_of(await server.http.get(path, headers=headers), 401)
    assert (await server.http.get("/healthz", headers=headers)).json() == {"status": "ok"}
    assert not agent.backends


async def test_the_key_goes_in_either_header(server):
    for headers in ({"authorization": f"bearer  {KEY}"}, {"authorization": "", "x-api-key": KEY}):
        assert (await server.http.get("/v1/models", headers=headers)).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "example.invalid"},
        {"host": "localhost.example.invalid"},
        {"host": "[broken"},
        {"origin": "https://example.invalid"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
    ],
)
async def test_a_foreign_host_or_origin_starts_nothing(server, agent, headers):
    reply = await server.http.post(CHAT, json=body_for(CHAT), headers=headers)
    assert "serve.allowed_" in error_of(reply, 403) and not agent.backends


async def test_hosts_and_origins_can_be_allowed(start):
    server = await start(allowed_hosts=["Box.lan"], allowed_origins=["https://App.lan/"])
    page = {"host": "box.lan:8787", "origin": "https://app.lan"}
    asking = {"authorization": "", "access-control-request-method": "POST"}
    assert (await server.http.options(CHAT, headers=page | asking)).status_code == 200
    reply = await server.http.post(CHAT, json=body_for(CHAT), headers=page)
    assert reply.status_code == 200
    assert reply.headers["access-control-allow-origin"] == "https://app.lan"


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
async def test_no_route_defines_an_agent(server, method):
    agent = {"id": "mine", "binary": "true", "version_command": "true"}
    assert (await server.http.request(method, "/api/acp/agents", json=agent)).status_code == 405


def test_the_key_is_made_once_and_kept_private(monkeypatch):
    first, second = load_key(), load_key()
    assert (first.is_new, second.is_new, second.value) == (True, False, first.value)
    assert stat.S_IMODE(first.file.stat().st_mode) == 0o600
    monkeypatch.setenv("CROSSTIE_API_KEY", " mine\r\n")
    assert load_key().value == "mine"
    monkeypatch.setenv("CROSSTIE_API_KEY", "two words")
    with pytest.raises(ConfigError, match="no spaces"):
        load_key()


async def test_a_secret_in_an_error_reaches_no_client_log_or_page(server, agent, caplog):
    secret = "a-secret-of-this-host"
    trace.hide(secret)
    agent.script = raises(NotLoggedInError(f"{secret} was rejected."))
    with caplog.at_level("INFO", "crosstie"):
        message = error_of(await server.post("hi"), 502)
    await until(lambda: server.finished)
    for text in (message, caplog.text, server.finished[0].error):
        assert "was rejected" in text and secret not in text


async def test_by_default_the_folder_is_empty_and_own_tools_are_off(server, agent):
    await server.chat("hi")
    [session] = agent.sessions
    assert os.listdir(session.options.cwd) == []
    assert not session.backend.launch.own_tools and session.backend.client == {}


@pytest.mark.parametrize(
    ("policy", "verdicts"), [("none", [0, 0, 0]), ("read", [1, 0, 0]), ("all", [1, 1, 1])]
)
async def test_permissions(start, agent, project, policy, verdicts):
    async def script(turn):
        reads = [{"name": "read", "rawInput": {"path": path}} for path in ("a.txt", "../a.txt")]
        calls = [*reads, {"name": "bash", "kind": "read"}]
        await turn.say(json.dumps([await turn.is_allowed(**call) for call in calls]))

    agent.script = script
    server = await start(workspace=str(project), permissions=policy)
    assert json.loads((await server.chat("hi"))["content"]) == verdicts
    assert agent.sessions[0].options.cwd == str(project)
    assert agent.backends[0].launch.mentions == (policy == "all")


async def test_conversations_that_may_write_get_a_folder_each(start, agent):
    server = await start(permissions="all", idle_seconds=0.5)
    await asyncio.gather(server.chat("one"), server.chat("two"))
    folders = {turn.session.options.cwd for turn in agent.turns}
    assert len(folders) == 2
    await until(lambda: not any(map(os.path.exists, folders)))


@pytest.mark.parametrize("policy", ["none", "all"])
def test_the_empty_folder_outlives_a_cleaned_cache_and_leaves_nothing(policy):
    workspace = Workspace(Settings(permissions=policy))
    cache = os.path.dirname(workspace.root)
    shutil.rmtree(cache)
    assert os.listdir(workspace.claim()) == []
    workspace.close()
    assert os.listdir(cache) == []


@pytest.mark.parametrize("text", ["/logout", " !touch made", "\ufeff/logout"])
async def test_a_command_arrives_as_text(server, agent, text):
    await server.chat(text)
    assert agent.turns[0].text == f"<user>\n{text}\n</user>\n"


def test_agents_do_not_inherit_this_servers_address_or_key():
    kept = {"OTHER_URL": "http://localhost:1", "CROSSTIE_API_KEY": KEY, "BROKEN": "http://[:x"}
    environ = {"OPENAI_BASE_URL": " http://LOCALHOST:8787/v1", "OPENAI_API_KEY": KEY, **kept}
    removed = remove_own_address(environ, {"localhost"}, 8787, KEY)
    assert (removed, environ) == (["OPENAI_API_KEY", "OPENAI_BASE_URL"], kept)


async def test_a_request_that_names_a_running_session_is_a_loop(server, agent):
    agent.script = hang
    outer = asyncio.create_task(server.post("hi"))
    await until(lambda: agent.turns)
    agent.sessions[0].id = "0123456789abcdef"
    inner = await server.post("hi", user="session_0123456789abcdef")
    assert "Loop refused" in error_of(inner, 400)
    outer.cancel()
