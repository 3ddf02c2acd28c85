"""The official Python SDK and the real acpx as clients of `crosstie acp --agent demo`."""

import asyncio
import json
import shlex
import subprocess
from types import SimpleNamespace

import acp
import pytest
from acp import schema as sdk

from tests.interop import peers
from tests.interop.schema import assert_fits_schema, definitions
from tests.support.editor import CROSSTIE, ErrorReply, start_editor
from tests.support.host import choose


@pytest.fixture
def bridge(tmp_path):
    """The bridge's command. What it sent is checked against the schema after the test."""
    trace = tmp_path / "trace.jsonl"
    yield [*CROSSTIE, "acp", "--agent", "demo", "--trace", str(trace)]
    entries = [json.loads(line) for line in trace.read_text().splitlines()]
    wire = [("in" if entry["direction"] == "out" else "out", entry["frame"]) for entry in entries]
    starts = [n for n, (_, frame) in enumerate(wire) if frame.get("method") == "initialize"]
    assert starts[0] == 0
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        received = [frame for way, frame in wire[start:end] if way == "in"]
        assert_fits_schema(SimpleNamespace(wire=wire[start:end], received=received))


class SdkClient:
    def __init__(self):
        self.updates = []
        self.asked = asyncio.Event()
        self.answers = asyncio.Queue()

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.set()
        return sdk.RequestPermissionResponse(outcome=await self.answers.get())

    @property
    def text(self):
        return "".join(u.content.text for u in self.updates if isinstance(u, sdk.AgentMessageChunk))


async def test_the_official_sdk_runs_a_session_from_start_to_end(bridge, home, project):
    client, cwd = SdkClient(), str(project)
    async with acp.spawn_agent_process(client, *bridge, env=peers.environment(home)) as (agent, _):
        hello = await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        assert (hello.protocol_version, hello.agent_info.name) == (1, "crosstie")
        session = (await agent.new_session(cwd=cwd, mcp_servers=[])).session_id

        async def turn(text):
            reply = await agent.prompt(
                session_id=session, prompt=[sdk.TextContentBlock(type="text", text=text)]
            )
            return reply.stop_reason

        client.answers.put_nowait(sdk.AllowedOutcome(outcome="selected", option_id="allow_once"))
        assert await turn("write a.txt Grüße 🦊") == await turn("read a.txt") == "end_turn"
        assert client.text == "Created a.txt.\nGrüße 🦊\n"
        assert {sdk.ToolCallStart, sdk.AgentPlanUpdate} <= set(map(type, client.updates))

        client.asked.clear()
        waiting = asyncio.create_task(turn("write a.txt never"))
        await client.asked.wait()
        await agent.cancel(session_id=session)
        client.answers.put_nowait(sdk.DeniedOutcome(outcome="cancelled"))
        assert await waiting == "cancelled"

        await agent.close_session(session_id=session)
        with pytest.raises(acp.RequestError) as refusal:
            await turn("list")
        assert (refusal.value.code, refusal.value.data) == (-32002, {"sessionId": session})
        client.updates.clear()
        await agent.load_session(session_id=session, cwd=cwd, mcp_servers=[])
        assert client.text == "Created a.txt.\nGrüße 🦊\n"
        await agent.resume_session(session_id=session, cwd=cwd)
        assert [row.session_id for row in (await agent.list_sessions(cwd=cwd)).sessions] == [
            session
        ]
        await agent.delete_session(session_id=session)
        assert (await agent.list_sessions()).sessions == []
    assert (project / "a.txt").read_text() == "Grüße 🦊\n"


@pytest.fixture
def acpx(bridge, home, project):
    def run(*words):
        command = [peers.program("gateway", "acpx"), "--agent", shlex.join(bridge), *words]
        env = peers.environment(home)
        return subprocess.run(
            command, input="", capture_output=True, text=True, cwd=project, env=env
        )

    return run


def test_acpx_edits_a_file_only_with_permission(acpx, project):
    (project / "a.txt").write_text("red fox\n")
    denied = acpx("--deny-all", "--no-fs", "exec", "edit a.txt red grey")
    assert "a.txt is unchanged" in denied.stdout, denied.stderr
    allowed = acpx("--approve-all", "exec", "edit a.txt red blue")
    assert (allowed.returncode, "Changed a.txt." in allowed.stdout) == (0, True), allowed.stderr
    assert (project / "a.txt").read_text() == "blue fox\n"


def test_acpx_goes_on_in_a_named_session_that_the_demo_agent_has_forgotten(acpx, project):
    (project / "a.txt").write_text("red fox\n")
    assert acpx("sessions", "new", "--name", "work").returncode == 0
    done = acpx("--format", "quiet", "prompt", "--session", "work", "read a.txt")
    assert acpx("sessions", "close", "work").returncode == 0
    assert (done.returncode, done.stdout.strip()) == (0, "red fox"), done.stderr


async def test_every_reply_and_request_fits_the_schema_and_adds_no_field_to_it(project, home):
    capabilities = {
        "fs": {"readTextFile": True, "writeTextFile": True},
        "elicitation": {"form": {}},
        "session": {"notices": {}},
    }
    answers = {
        "session/request_permission": choose("allow_once"),
        "elicitation/create": lambda _: {"action": "accept", "content": {"text": "typed"}},
        "fs/read_text_file": lambda _: {"content": "unsaved"},
        "fs/write_text_file": lambda _: {},
    }
    opening = {
        "mcpServers": [{"name": "unused", "command": "/bin/true", "args": [], "env": []}],
        "systemPrompt": {"mode": "append", "content": [{"type": "text", "text": "Be brief."}]},
    }
    link = {"type": "resource_link", "name": "a.txt", "uri": (project / "a.txt").as_uri()}
    embedded = {"type": "resource", "resource": {"uri": link["uri"], "text": "saved"}}
    (project / "a.txt").write_text("saved")
    async with start_editor(
        "--agent", "demo", env=peers.environment(home), capabilities=capabilities, answers=answers
    ) as editor:
        session = await editor.new_session(project, **opening)
        assert session != await editor.new_session(project)
        for prompt in (["append a.txt"], ["read ", link], ["read ", embedded], ["search a"], ["?"]):
            assert await editor.ask(session, *prompt)
        with pytest.raises(ErrorReply):
            await editor.request("session/fork", sessionId=session)
        for method in ("load", "resume", "list", "close", "delete", "delete"):
            params = {"sessionId": session, "cwd": str(project), "mcpServers": []}
            await editor.request(f"session/{method}", **params)
    assert {method for method, _ in editor.requests} == set(answers)
    assert_fits_schema(editor)
    asked = {
        frame.get("id"): frame.get("method")
        for way, frame in editor.wire
        if way == "out" and "method" in frame
    }
    for frame in editor.received:
        method = frame.get("method") or asked[frame["id"]]
        fields = set(frame.get("params") or frame.get("result") or ())
        assert fields <= {
            f for d in definitions().values() if d.get("x-method") == method for f in _fields(d)
        }


def _fields(definition):
    yield from definition.get("properties", ())
    if "$ref" in definition:
        yield from _fields(definitions()[definition["$ref"].rpartition("/")[2]])
    for keyword in ("allOf", "anyOf", "oneOf"):
        for part in definition.get(keyword, ()):
            yield from _fields(part)
