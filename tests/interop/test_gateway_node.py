"""The editor's MCP servers, files and terminal, used by an agent on the real Gateway."""

import asyncio
import collections
import contextlib
import re
import socket
import sys
import threading
from pathlib import Path

import psutil
import pytest

from tests.interop.bridge import bridge, call, set_option, unique_key, wrapped
from tests.interop.gateway import free_port
from tests.interop.model import Call, Say
from tests.interop.relay import Relay
from tests.interop.test_gateway_turns import PIXEL
from tests.support.desk import Desk
from tests.support.host import choose, until

SERVER = str(Path(__file__).with_name("mcp_server.py"))
EVERYTHING = ("--editor-tools", "files,terminal")


def stdio(identity, name="kit"):
    return {"name": name, "command": sys.executable, "args": [SERVER, identity], "env": []}


def use(name, **arguments):
    """A step that calls a tool under the name that the prompt's note gives it."""

    def step(request):
        note = re.findall(r"\[Editor tools: [^\]]*", request.text)[-1]
        return Say(calls=[wrapped(re.search(rf"{name}\w*", note)[0], **arguments)])

    return step


def run(command, **more):
    return Say(calls=[Call("exec", {"command": command, **more})])


async def results(editor, session, model, *steps):
    """Runs a turn, and returns what the model was told of each step."""
    prompt = model.script(*steps, "Over.")
    assert (await editor.ask(session, prompt)).endswith("Over.")
    return model.requests(prompt)[-1].tool_results[-len(steps) :]


@contextlib.asynccontextmanager
async def web_server(transport, port=None):
    port = port or free_port()
    process = await asyncio.create_subprocess_exec(
        sys.executable, SERVER, transport, transport, str(port)
    )
    try:
        await until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        await process.wait()


async def test_mcp_servers_of_each_kind_serve_the_first_prompt(gateway, model, project):
    async with web_server("streamable-http") as http, web_server("sse") as sse:
        servers = [
            stdio("local"),
            {"type": "http", "name": "by http", "url": f"{http}/mcp", "headers": []},
            {"type": "sse", "name": "by.sse", "url": f"{sse}/sse", "headers": []},
            {"name": "broken", "command": str(project / "missing"), "args": [], "env": []},
        ]
        async with bridge(gateway) as editor:
            session = await editor.new_session(project, mcpServers=servers)
            steps = [use(f"{name}_whoami") for name in ("kit", "by_http", "by_sse")]
            steps += [use("kit_fail"), use("kit_picture", data=PIXEL), use("kit_grow")]
            told = await results(editor, session, model, *steps)
            for text, part in zip(told, ["local", "streamable-http", "sse", "ink"], strict=False):
                assert part in text
            assert "The MCP server broken did not start" in str(editor.received)
            assert [card["status"] == "failed" for card in editor.cards] == [0, 0, 0, 1, 0, 0]
            assert "image" in str(editor.cards[4]["rawOutput"])
            assert "fresh result" in (await results(editor, session, model, use("kit_fresh")))[0]

            mark = project / "mark"
            turn = editor.prompt(session, model.script(use("kit_hang", mark=str(mark))))
            await until(mark.exists)
            editor.notify("session/cancel", sessionId=session)
            assert (await turn)["stopReason"] == "cancelled"
            await until(lambda: mark.read_text() == "cancelled")

            await results(editor, session, model, use("kit_die"))
            assert "last words" in editor.text
            (again,) = await results(editor, session, model, use("kit_whoami"))
            await editor.request("session/close", sessionId=session)
            assert not psutil.pid_exists(int(re.search(r"process (\d+)", again)[1]))


@pytest.mark.parametrize(("kind", "transport"), [("http", "streamable-http"), ("sse", "sse")])
async def test_a_remote_server_that_restarts_serves_the_next_prompt(
    gateway, model, project, kind, transport
):
    port, session = free_port(), None
    url = f"http://127.0.0.1:{port}/{'mcp' if kind == 'http' else 'sse'}"
    servers = [{"type": kind, "name": "kit", "url": url, "headers": []}]
    async with bridge(gateway) as editor:
        for _ in range(2):
            async with web_server(transport, port):
                session = session or await editor.new_session(project, mcpServers=servers)
                assert "I am" in (await results(editor, session, model, use("kit_whoami")))[0]


async def test_a_message_that_is_steered_into_our_turn_gets_no_tools(gateway, model, project):
    desk, hold = Desk({str(project / "a.txt"): "unsaved"}), threading.Event()
    ours = model.script(Say(["Mine.", hold], calls=[Call("ls", {})]), "Over.")
    theirs = model.script(use("editor_read", path="a.txt"), "Theirs.")
    async with bridge(gateway, "--editor-tools", "files", **desk.options) as editor:
        session = await editor.new_session(project)
        turn = editor.prompt(session, ours)
        await until(lambda: model.requests(ours))
        await call(gateway, "chat.send", sessionKey=session, message=theirs, idempotencyKey=theirs)
        while (await call(gateway, "agent.wait", runId=theirs, timeoutMs=500))[
            "status"
        ] == "timeout":
            hold.set()
        hold.set()
        await turn
        assert "has joined this turn" in editor.text and not editor.requests
    assert "Refused" in model.requests(theirs)[-1].tool_results[-1]


async def test_sessions_reach_only_their_own_servers(gateway, model, project):
    hold = threading.Event()
    async with bridge(gateway) as editor, bridge(gateway) as stranger:
        one = await editor.new_session(project, mcpServers=[stdio("one")])
        two = await editor.new_session(project, mcpServers=[stdio("two")])
        assert "I am one" in (await results(editor, one, model, use("kit_whoami")))[0]
        assert "I am two" in (await results(editor, two, model, use("kit_whoami")))[0]

        trespass = Say(calls=[wrapped("kit_whoami")])
        same_key = await stranger.new_session(project, _meta={"sessionKey": one})
        assert "Refused" in (await results(stranger, same_key, model, trespass))[0]
        busy = editor.prompt(one, model.script(Say([hold, "Waited."])))
        for client in (editor, stranger):
            foreign = await client.new_session(project)
            assert "Refused" in (await results(client, foreign, model, trespass))[0]
        hold.set()
        await busy


async def test_files_are_the_editors_and_a_write_asks_first(gateway, model, project):
    desk = Desk({str(project / "a.txt"): "unsaved\r\ntext\r\n"})
    (project / "a.txt").write_text("saved")
    (project.parent / "secret").write_text("outside")
    (project / "link").symlink_to(project.parent)
    async with bridge(gateway, "--editor-tools", "files", **desk.options) as editor:
        session = await editor.new_session(project)
        read, up, linked, denied = await results(
            editor,
            session,
            model,
            use("editor_read", path="a.txt"),
            use("editor_read", path="../secret"),
            use("editor_write", path="link/secret", content="x"),
            use("editor_write", path="b.txt", content="x"),
        )
        assert "unsaved" in read and "did not allow" in denied
        assert "outside the session" in up and "outside the session" in linked
        assert len(desk.buffers) == 1

        editor.answers["session/request_permission"] = choose("allow_always")
        editor.requests.clear()
        edit = use("editor_edit", path="a.txt", oldText="unsaved\ntext", newText="new\ntext")
        await results(editor, session, model, edit, use("editor_write", path="b.txt", content="b"))
        assert list(desk.buffers.values()) == ["new\r\ntext\r\n", "b"]
        assert [m for m, _ in editor.requests].count("session/request_permission") == 1
        assert [card["content"][0]["type"] for card in editor.cards] == ["diff", "diff"]


@pytest.mark.parametrize("mode", ["default", "guarded"])
async def test_a_command_asks_once_and_runs_in_the_editors_terminal(gateway, model, project, mode):
    desk = Desk()
    async with bridge(gateway, *EVERYTHING, **desk.options) as editor:
        session = await editor.new_session(project)
        await set_option(editor, session, "permission_mode", mode)
        (denied,) = await results(editor, session, model, run("touch denied"))
        assert "did not allow" in denied and not desk.terminals

        await editor.ask(session, f"/new {model.script(run('touch denied'), 'Over.')}")
        assert len(editor.requests) == 2

        editor.answers["session/request_permission"] = choose("allow_always")
        editor.requests.clear()
        command = 'echo "here $PWD"; exit 3'
        told = await results(editor, session, model, run(command), run(command))
        assert all(f"here {project}" in text for text in told)
        assert [m for m, _ in editor.requests].count("session/request_permission") == 1
        assert [card["content"][0]["type"] for card in editor.cards] == ["terminal"] * 2
        assert editor.cards[0]["rawOutput"]["details"]["exitCode"] == 3

        await results(editor, session, model, run("sleep 600", timeoutSeconds=1))
        turn = editor.prompt(session, model.script(run("sleep 601")))
        await until(lambda: len(desk.terminals) == 4)
        editor.notify("session/cancel", sessionId=session)
        assert (await turn)["stopReason"] == "cancelled"
        assert desk.released == list(desk.terminals)
    row = (await call(gateway, "sessions.describe", key=session))["session"]
    assert "execNode" not in row and row["spawnedCwd"] == str(project)
    assert not (project / "denied").exists()


async def test_two_bridges_do_it_all_at_once_and_again_after_a_cut(gateway, model, project):
    # A Gateway fails calls to any node while it records a login or a disconnect. So no tool is
    # called until both prompts have reached the model, and no link is cut until both turns end.
    arrived, arrival = collections.defaultdict(set), threading.Condition()

    def once_all_arrive(name, turn, parties, step):
        def waiting(request):
            with arrival:
                arrived[turn, parties].add(name)
                arrival.notify_all()
                assert arrival.wait_for(lambda: len(arrived[turn, parties]) == parties, 60)
            return step(request)

        return waiting

    async def work(name, relay, both):
        desk = Desk({str(project / "a.txt"): f"buffer of {name}"}, permission="allow_once")
        steps = (use("editor_read", path="a.txt"), run(f"echo ran for {name}"))
        async with bridge(relay, *EVERYTHING, **desk.options) as editor:
            session = await editor.new_session(project, mcpServers=[stdio(name)])
            for turn in range(2):
                first = once_all_arrive(name, turn, both.parties, use("kit_whoami"))
                who, read, ran = await results(editor, session, model, first, *steps)
                assert f"I am {name}" in who and f"buffer of {name}" in read
                assert f"ran for {name}" in ran
                await both.wait()
                relay.cut()
            assert len(desk.terminals) == 2

    async def paired():
        return len((await call(gateway, "node.pair.list"))["paired"])

    before, both = await paired(), asyncio.Barrier(2)
    async with Relay(gateway.port) as one, Relay(gateway.port) as two:
        await asyncio.gather(work("one", one, both), work("two", two, both))
        await work("three", one, asyncio.Barrier(1))
    assert await paired() == before + 2


async def test_a_killed_bridge_leaves_no_server_and_no_binding(gateway, model, project):
    key, desk, hold = unique_key(), Desk(), threading.Event()
    async with bridge(gateway, "--session", key, *EVERYTHING, **desk.options) as editor:
        await editor.new_session(project, mcpServers=[stdio("doomed")])
        prompt = model.script(Say([hold, "Late."]))
        editor.prompt(key, prompt).cancel()
        await until(lambda: model.requests(prompt))
        children = psutil.Process(editor.process.pid).children(recursive=True)
        editor.process.kill()
        await until(lambda: not any(child.is_running() for child in children))
    hold.set()
    assert (await call(gateway, "sessions.describe", key=key))["session"]["execNode"]
    async with bridge(gateway) as editor:
        await editor.load(key, project)
        assert "free again" in (await results(editor, key, model, run("echo free again")))[0]
