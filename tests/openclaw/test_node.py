"""The guard before the editor's tools, against a Gateway that asks for what it should not."""

import asyncio
import contextlib
import json
import sys
import uuid

import pytest

from crosstie.openclaw.node import lender, mcp, slots
from crosstie.openclaw.node.tools import EDITOR, MAX_TOOLS, Tool, assign_names
from tests.openclaw.fake import Refusal, connected, open_session, refuse, say
from tests.support.desk import CAPABILITIES, Desk
from tests.support.host import choose, until

CALL_TOOL = "mcp.tools.call.v1"
BOTH = frozenset({"files", "terminal"})


async def invoke(gateway, key, command, params, card=None, **fields):
    """The session's run announces the call first, by default as what it is."""
    call_id, (run,) = uuid.uuid4().hex, gateway.runs.values()
    name = card or (f"editor_{params['tool']}" if command == CALL_TOOL else "exec")
    await run.agent("tool", phase="start", toolCallId=call_id, name=name, args={"command": "x"})
    request = {"id": call_id, "command": command, "paramsJSON": json.dumps(params)}
    request |= {"sessionKey": key, "idempotencyKey": call_id, **fields}
    await gateway.emit("node.invoke.request", request, "node")
    (reply,) = await until(
        lambda: [r for r in gateway.called("node.invoke.result") if r["id"] == request["id"]]
    )
    return reply["payloadJSON"] if reply["ok"] else reply["error"]["message"]


def editor_call(gateway, key, tool, timeout_ms=0, **arguments):
    params = {"server": EDITOR, "tool": tool, "arguments": arguments}
    return invoke(gateway, key, CALL_TOOL, params, timeoutMs=timeout_ms)


@contextlib.asynccontextmanager
async def in_a_call(gateway, project, desk, tools=BOTH, client=CAPABILITIES, **options):
    """A session whose turn has an open tool call."""
    start = {"phase": "start", "toolCallId": "call", "name": "exec", "args": {"command": "x"}}
    gateway.on_run = lambda run: run.agent("tool", **start)
    async with connected(gateway, client, editor_tools=tools) as backend:
        session, host = await open_session(backend, project, desk.answers, **options)
        turn = say(session)
        await until(lambda: host.cards)
        yield session, host
    await turn


def published(gateway):
    return [tool["name"] for tool in gateway.called("node.pluginTools.update")[-1]["tools"]]


async def test_only_what_is_switched_on_and_advertised_is_offered(gateway, project):
    client = {"fs": {"readTextFile": True}}
    async with in_a_call(gateway, project, Desk(), client=client) as (session, host):
        assert gateway.called("connect")[1]["commands"] == [CALL_TOOL]
        assert published(gateway) == ["editor_read"]
        assert "not offer" in await invoke(gateway, session.id, "system.run", {"command": ["id"]})
        assert "Refused" in await editor_call(gateway, session.id, "write", path="a", content="")
        assert not host.requests


async def test_a_session_that_lends_nothing_opens_no_node(gateway, project):
    async with in_a_call(gateway, project, Desk(), client={}):
        assert [hello["role"] for hello in gateway.called("connect")] == ["operator"]


async def test_calls_outside_our_own_running_turn_are_refused(gateway, project, monkeypatch):
    monkeypatch.setattr(lender, "ANNOUNCE_SECONDS", 0.05)
    read = {"server": EDITOR, "tool": "read", "arguments": {"path": "a"}}
    async with in_a_call(gateway, project, Desk({str(project / "a"): "text"})) as (session, host):
        assert "text" in await invoke(gateway, session.id, CALL_TOOL, read)
        host.requests.clear()
        assert "Refused" in await invoke(gateway, "agent:main:other", CALL_TOOL, read)
        assert "Refused" in await invoke(gateway, None, CALL_TOOL, read)
        assert "Refused" in await invoke(gateway, session.id, CALL_TOOL, read, idempotencyKey="b")
        assert "Refused" in await invoke(gateway, session.id, CALL_TOOL, read, card="exec")
        assert "Refused" in await invoke(
            gateway, None, CALL_TOOL, read | {"sessionKey": session.id}
        )
        run = {"command": ["id"], "sessionKey": "agent:main:other"}
        assert "Refused" in await invoke(gateway, session.id, "system.run", run)
        await session.cancel()
        await until(lambda: host.cards[0]["status"] == "failed")
        assert "Refused" in await invoke(gateway, session.id, CALL_TOOL, read)
        assert not host.requests


@pytest.mark.parametrize("path", ["..", "../project-2/a", "~/a", "/etc/passwd", "out/a", "a\0", ""])
async def test_paths_stay_in_the_sessions_folders(gateway, project, path):
    (project / "out").symlink_to(project.parent)
    more = project.parent / "more"
    desk = Desk({str(more / "a"): "also ours"})
    async with in_a_call(gateway, project, desk, additional_directories=[str(more)]) as (s, host):
        assert json.loads(await editor_call(gateway, s.id, "read", path=path))["isError"]
        assert not host.requests
        assert "also ours" in await editor_call(gateway, s.id, "read", path="../more/a")


async def test_an_edit_needs_one_exact_match_in_a_buffer_that_has_not_changed(gateway, project):
    def type_meanwhile(params):
        desk.buffers[path] += " typed"
        return choose("allow_once")(params)

    path = str(project / "a")
    desk = Desk({path: "aaa b"})
    desk.answers["session/request_permission"] = type_meanwhile
    async with in_a_call(gateway, project, desk) as (session, _):
        for old, why in (
            ("aa", "more than once"),
            ("c", "not in the file"),
            ("b", "changed while"),
        ):
            edit = {"path": "a", "oldText": old, "newText": "x"}
            assert why in await editor_call(gateway, session.id, "edit", **edit)
    assert desk.buffers == {path: "aaa b typed"}


async def test_an_answer_after_the_gateway_gave_up_does_nothing(gateway, project):
    desk = Desk({str(project / "a"): "old"})
    desk.answers["session/request_permission"] = lambda params: asyncio.sleep(600)
    async with in_a_call(gateway, project, desk) as (session, host):
        reply = await editor_call(gateway, session.id, "write", 50, path="a", content="new")
        assert "given up" in reply and "fs/write_text_file" not in dict(host.requests)
        run = {"command": ["id"], "timeoutMs": 50}
        assert "not run" in await invoke(gateway, session.id, "system.run", run)


async def test_a_binding_lasts_until_the_last_turn_on_its_key_ends(gateway, project):
    gateway.on_run = lambda run: run.start()
    gateway.methods["sessions.patch"] = lambda params: gateway.sessions["a:b"].update(params)
    async with connected(gateway, CAPABILITIES, editor_tools=BOTH, session="a:b") as backend:
        sessions = [(await open_session(backend, project))[0] for _ in range(2)]
        turns = [say(session) for session in sessions]
        await until(lambda: len(gateway.runs) == 2)
        for session, turn in zip(sessions, turns, strict=True):
            assert gateway.sessions["a:b"]["execNode"]
            await session.cancel()
            await turn
        assert gateway.sessions["a:b"]["execNode"] is None


async def test_the_user_is_shown_what_runs_whatever_the_gateway_says(gateway, project):
    run = {
        "command": ["rm", "a b"],
        "rawCommand": "x",
        "env": {"LD_PRELOAD": "y"},
        "approved": True,
    }
    desk = Desk()
    async with in_a_call(gateway, project, desk) as (session, host):
        assert "did not allow" in await invoke(gateway, session.id, "system.run", run)
    ((_, asked),) = host.requests
    shown = {"command": "rm 'a b'", "cwd": str(project), "env": {"LD_PRELOAD": "y"}}
    assert asked["toolCall"]["rawInput"] == shown and not desk.terminals


async def test_a_lost_node_link_ends_the_command_and_the_tools_come_back(gateway, project):
    desk = Desk(permission="allow_once")
    async with in_a_call(gateway, project, desk) as (session, _):
        running = invoke(gateway, session.id, "system.run", {"command": ["sleep", "600"]})
        running = asyncio.create_task(running)
        await until(lambda: desk.terminals)
        gateway.cut()
        await until(lambda: desk.released and len(gateway.called("node.pluginTools.update")) == 2)
        running.cancel()


async def test_an_unapproved_node_shows_the_command_and_works_once_it_is_approved(gateway, project):
    gateway.methods["node.describe"] = lambda params: {"pendingRequestId": "r-9"}
    gateway.methods["node.pair.approve"] = refuse("missing scope: operator.pairing")
    async with connected(gateway, CAPABILITIES, editor_tools=frozenset({"files"})) as backend:
        session, host = await open_session(backend, project)
        await say(session)
        (notice,) = host.of_kind("notice")
        assert "openclaw nodes approve r-9" in notice["description"]
        del gateway.methods["node.describe"]
        await say(session)
    assert ["editor_read" in p["message"] for p in gateway.called("chat.send")] == [False, True]


async def test_a_remote_node_is_paired_where_we_have_the_scope(gateway, project):
    def hello(params):
        if params["role"] == "node" and not gateway.called("device.pair.approve"):
            refusal = Refusal("pairing required", requestId="d-1")
            refusal.error["details"]["code"] = "PAIRING_REQUIRED"
            raise refusal
        return gateway.hello(params)

    gateway.methods["connect"] = hello
    async with in_a_call(gateway, project, Desk()):
        assert gateway.called("device.pair.approve") == [{"requestId": "d-1"}]
        assert len(published(gateway)) == 3


async def test_a_server_that_fails_is_named_without_its_secrets(gateway, project, monkeypatch):
    monkeypatch.setattr(mcp, "START_SECONDS", 3)
    env = [{"name": "KEY", "value": "very-secret"}]
    leak = "import os, sys; sys.exit('bad key ' + os.environ['KEY'])"
    servers = [
        {"name": "leaky", "command": sys.executable, "args": ["-c", leak], "env": env},
        {"name": "mute", "command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]},
        {"name": "web", "type": "http", "url": f"http://127.0.0.1:{gateway.port}/?key=very-secret"},
        {"name": "odd", "type": "carrier pigeon"},
    ]
    async with in_a_call(gateway, project, Desk(), mcp_servers=servers) as (_, host):
        causes = {n["title"].split()[3]: n["description"] for n in host.of_kind("notice")}
    assert set(causes) == {"leaky", "mute", "web", "odd"}
    assert "bad key ***" in causes["leaky"] and "within 3 s" in causes["mute"]
    assert "very-secret" not in str(causes)


def test_a_hundred_starts_use_one_key_and_bridges_at_once_their_own():
    def key_of_one_start():
        (slot := slots.Slot("tools")).release()
        return slot.device.id

    assert len({key_of_one_start() for _ in range(100)}) == 1
    held = [slots.Slot("tools") for _ in range(3)]
    assert len({slot.device.id for slot in held}) == 3


def test_names_are_made_safe_and_change_only_on_a_clash():
    pairs = [("git hub", "list"), ("git.hub", "list"), ("web", "search"), ("1é", "x" * 99)]
    tools = [Tool.of(server, name, "", {}) for server, name in pairs]
    names = assign_names(tools, {}, {"web_search"}, "abcdef")
    assert list(names.values()) == [
        "git_hub_list",
        "git_hub_list_abcd",
        "web_search_abcd",
        "mcp_1__" + "x" * 57,
    ]
    assert assign_names(tools[1:2], names, set(), "abcdef") == {tools[1]: "git_hub_list_abcd"}
    many = (Tool.of("s", str(n), "", {}) for n in range(200))
    assert len(assign_names(many, {}, set(), "abcdef")) == MAX_TOOLS
