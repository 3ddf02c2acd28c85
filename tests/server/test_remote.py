"""`/acp/NAME`, with the official SDK's WebSocket transport as the client."""

import asyncio
import contextlib
import json

import acp
import pytest
from acp.schema import HttpMcpServer, McpServerStdio, RequestPermissionResponse
from acp.ws.client import create_websocket_stream
from websockets import InvalidStatus

from crosstie.acp.updates import text_block
from crosstie.server.remote import confined, endpoint
from tests.server.fakes import hang
from tests.server.process import KEY, until

AUTHORIZED = {"Authorization": f"Bearer {KEY}"}


class Approving:
    """A client that says yes to everything."""

    def __init__(self):
        self.text, self.asked = "", 0

    async def session_update(self, session_id, update, **_):
        if update.session_update == "agent_message_chunk":
            self.text += update.content.text

    async def request_permission(self, **_):
        self.asked += 1
        outcome = {"outcome": "selected", "optionId": "allow_once"}
        return RequestPermissionResponse.model_validate({"outcome": outcome})


def dial(server, name="claude", headers=AUTHORIZED):
    return create_websocket_stream(f"ws{server.url[4:]}/acp/{name}", headers=headers)


@contextlib.asynccontextmanager
async def connected(server, **hello):
    client = Approving()
    link = acp.connect_to_agent(client, await dial(server))
    try:
        await link.initialize(protocol_version=1, **hello)
        yield link, client
    finally:
        await link.close()


async def opened(link, cwd="/", **more):
    return (await link.new_session(cwd=str(cwd), **{"mcp_servers": [], **more})).session_id


def prompt(link, session, text="hi", **more):
    return link.prompt(session_id=session, prompt=[text_block(text)], **more)


async def test_a_turn_and_the_end_of_the_connection(server, agent):
    async with connected(server) as (link, client):
        assert (await prompt(link, await opened(link))).stop_reason == "end_turn"
        await until(lambda: client.text == "You said: hi")
        assert server.states() == ["remote"]
    await until(lambda: agent.backends[0].closed and not server.states())


async def test_a_turn_can_be_cancelled(server, agent):
    agent.script = hang
    async with connected(server) as (link, _):
        session = await opened(link)
        turn = asyncio.create_task(prompt(link, session))
        await until(lambda: agent.turns)
        await link.cancel(session_id=session)
        assert (await turn).stop_reason == "cancelled"


@pytest.mark.parametrize(
    ("name", "headers", "status"),
    [
        ("claude", {}, 401),
        ("claude", {**AUTHORIZED, "Origin": "https://example.invalid"}, 403),
        ("nobody", AUTHORIZED, 404),
        ("claude", AUTHORIZED, 429),
    ],
)
async def test_refusals_have_a_status(server, agent, name, headers, status, monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_CONNECTIONS", 0)
    with pytest.raises(InvalidStatus, match=str(status)):
        await dial(server, name, headers)
    assert not agent.backends


async def test_commands_and_variables_in_mcp_servers_are_refused(start, agent):
    agent.fetches_tools = False
    server = await start(permissions="all")
    web = {"type": "http", "name": "web", "url": f"{server.url}/none"}
    stdio = McpServerStdio(name="local", command="/bin/true", args=[], env=[])
    leaking = HttpMcpServer(**web, headers=[{"name": "x", "value": "${SOME_KEY}"}])
    async with connected(server) as (link, _):
        for refused, cause in ((stdio, "a command"), (leaking, "a variable")):
            with pytest.raises(acp.RequestError, match=cause):
                await opened(link, mcp_servers=[refused])
        await opened(link, mcp_servers=[HttpMcpServer(**web, headers=[])])
    assert [session.options.mcp_servers for session in agent.sessions] == [[{**web, "headers": []}]]


async def test_meta_and_the_clients_files_do_not_reach_the_agent(start, agent):
    server = await start(permissions="all")
    capabilities = acp.schema.ClientCapabilities(terminal=True, field_meta={"secret": 1})
    async with connected(server, client_capabilities=capabilities) as (link, _):
        session = await opened(link, secret=1)
        block = acp.schema.TextContentBlock(type="text", text="hi", field_meta={"secret": 1})
        await link.prompt(session_id=session, prompt=[block], secret=1)
    [turn] = agent.turns
    seen = json.dumps([turn.blocks, turn.meta, turn.session.options.meta, agent.backends[0].client])
    assert "secret" not in seen and "terminal" not in seen


async def test_the_folder_stays_inside_the_workspace(start, agent, project):
    (project / "part").mkdir()
    (project / "out").symlink_to(project.parent)
    async with connected(await start(workspace=str(project))) as (link, _):
        for cwd in (project / "part", project / "out", project / "..", "/nowhere"):
            await opened(link, cwd)
    folders = [session.options.cwd for session in agent.sessions]
    assert folders == [str(project / "part"), *[str(project)] * 3]


@pytest.mark.parametrize("policy", ["none", "read", "all"])
async def test_nothing_goes_past_the_permissions(start, agent, policy):
    async def script(turn):
        await turn.say(str(await turn.is_allowed(name="bash", title="rm x")))

    agent.script, is_free = script, policy == "all"
    async with connected(await start(permissions=policy)) as (link, client):
        session = await opened(link)
        await link.set_config_option(session_id=session, config_id="effort", value="high")
        for change in (
            link.set_session_mode(session_id=session, mode_id="yolo"),
            link.set_config_option(session_id=session, config_id="mode", value="yolo"),
        ):
            with contextlib.nullcontext() if is_free else pytest.raises(acp.RequestError):
                await change
        link_block = {"type": "resource_link", "name": "a", "uri": "file:///a"}
        await link.prompt(session_id=session, prompt=[text_block("/yolo"), link_block])
        await until(lambda: client.text)
    assert (client.text, client.asked) == (str(is_free), is_free)
    assert agent.sessions[0].settings == {"effort": "high", **({"mode": "yolo"} if is_free else {})}
    assert agent.turns[0].text.startswith("/") == is_free
    assert (agent.turns[0].blocks[1]["type"] == "resource_link") == is_free


async def test_only_sessions_opened_remotely_can_be_listed_and_loaded(server):
    async with connected(server) as (link, _):
        session = await opened(link)
    async with connected(server) as (link, _):
        assert [each.session_id for each in (await link.list_sessions()).sessions] == [session]
        await link.load_session(cwd="/", session_id=session, mcp_servers=[])
        with pytest.raises(acp.RequestError, match="No such session"):
            await link.load_session(cwd="/", session_id="private", mcp_servers=[])


async def test_the_longest_idle_session_makes_room(server, agent, monkeypatch):
    monkeypatch.setattr(confined, "MAX_SHARED", 2)
    async with connected(server) as (link, _):
        first, second = await opened(link), await opened(link)
        await prompt(link, first)
        await opened(link)
        assert [session.closed for session in agent.sessions] == [False, True, False]
        with pytest.raises(acp.RequestError, match="Load it"):
            await prompt(link, second)
        await link.load_session(cwd="/", session_id=second, mcp_servers=[])
        assert (await prompt(link, second)).stop_reason == "end_turn"
