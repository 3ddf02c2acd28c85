"""Crosstie as the client of an agent behind the official SDK's WebSocket transport."""

import subprocess
from pathlib import Path

import pytest

from tests.interop import peers
from tests.interop.agents import write
from tests.interop.schema import assert_fits_schema
from tests.support.editor import ErrorReply, start_editor
from tests.support.host import choose, until

KEY = "key-of-the-remote-agent"


@pytest.fixture
def port(home):
    command = [peers.program("node", "node"), "--input-type=module", "-", KEY]
    place = {"cwd": peers.CACHE / "gateway", "env": peers.environment(home)}
    with (
        Path(__file__).with_name("sdk_ws_agent.mjs").open() as script,
        subprocess.Popen(command, stdin=script, stdout=subprocess.PIPE, **place) as server,
    ):
        yield int(server.stdout.readline())
        server.kill()


def register(home, port, key):
    entry = f'protocol = "http"\nurl = "ws://127.0.0.1:{port}/acp"\ntoken = "{key}"\n'
    write(home / "crosstie/config.toml", f"[agents.box]\n{entry}")


async def test_turns_permissions_cancel_and_a_lost_link(home, project, port):
    register(home, port, KEY)
    answers = {"session/request_permission": choose("allow_once")}
    async with start_editor("--agent", "box", answers=answers) as editor:
        session = await editor.new_session(project)
        long_text = "🦊 and more " * 200_000
        assert await editor.ask(session, long_text) == long_text
        assert await editor.ask(session, "ask") == "go"

        turn = editor.prompt(session, "wait")
        await until(lambda: "waiting" in editor.text)
        editor.notify("session/cancel", sessionId=session)
        assert (await turn)["stopReason"] == "cancelled"

        with pytest.raises(ErrorReply, match=r"The link to .* has closed"):
            await editor.prompt(session, "exit")
        with pytest.raises(ErrorReply, match=r"Cannot reach .* Check agents\.box\.url"):
            await editor.new_session(project)
    assert_fits_schema(editor)
    assert KEY not in editor.stderr


async def test_a_wrong_key_names_the_setting(home, project, port):
    register(home, port, "some-other-key")
    async with start_editor("--agent", "box") as editor:
        with pytest.raises(ErrorReply, match=r"HTTP 401\. Set agents\.box\.token"):
            await editor.new_session(project)
