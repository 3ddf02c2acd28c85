"""The flags of `crosstie acp`, and what it loads."""

import contextlib
import json
import socket
import subprocess
import sys

import pytest

from crosstie import __version__
from crosstie.backend import GatewayOptions
from crosstie.cli import command_parser
from crosstie.cli.acp import gateway_options
from tests.support import scripted_agent
from tests.support.command import crosstie
from tests.support.editor import CROSSTIE, ErrorReply, start_editor
from tests.support.tty import CTRL_D, in_terminal

NOT_FOR_THE_BRIDGE = (
    "crosstie.server starlette uvicorn httptools prometheus_client http.server"
    " mcp pydantic jsonschema rich prompt_toolkit tomlkit crosstie.manager"
    " http.client email zipfile"
)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--url ws://a --token t --password p", {"url": "ws://a", "token": "t", "password": "p"}),
        ("--gateway-url=ws://a --gateway-token-file f", {"url": "ws://a", "token_file": "f"}),
        ("--password-file ~/p --profile work", {"password_file": "~/p", "profile": "work"}),
        ("--session k --reset-session", {"session": "k", "reset_session": True}),
        ("--session-label l --require-existing", {"session_label": "l", "require_existing": True}),
        ("--no-prefix-cwd --provenance META", {"prefix_cwd": False, "provenance": "meta"}),
        ("--provenance meta+receipt", {"provenance": "meta+receipt"}),
        ("--editor-tools Files,terminal,", {"editor_tools": {"files", "terminal"}}),
        ("--editor-tools none", {"editor_tools": set()}),
    ],
)
def test_flags_become_the_gateways_options(flags, options):
    arguments = command_parser("acp").parse_args(flags.split())
    assert gateway_options(arguments) == GatewayOptions(**options)


@pytest.mark.parametrize("flags", ["--provenance all", "--editor-tools mouse", "--tok", "extra"])
def test_a_wrong_flag_is_named(flags):
    result = crosstie("acp", *flags.split())
    assert (result.status, result.out) == (2, "")
    assert flags.split()[-1] in result.err.splitlines()[-1]


async def test_a_secret_in_a_flag_draws_a_warning_and_stays_out_of_the_trace(project, home):
    flags = ["--agent", "demo", "--token", "tok-123456", "--trace", "~/trace.jsonl", "-v"]
    server = {"name": "m", "command": "m", "args": [], "env": [{"name": "K", "value": "k-98765"}]}
    async with start_editor(*flags) as editor:
        await editor.ask(await editor.new_session(project, mcpServers=[server]), "cat tok-123456")
    trace = (home / "trace.jsonl").read_text()
    assert "--token shows in process lists" in editor.stderr
    assert "tok-123456" not in trace + editor.stderr and "k-98765" not in trace
    directions = [json.loads(line)["direction"] for line in trace.splitlines()]
    assert directions.count("out") == len(editor.received)
    assert directions.count("in") == 3


async def test_an_agent_that_is_not_there_yet_is_explained_in_the_editor(project, home):
    async with start_editor("--agent", "scripted") as editor:
        with pytest.raises(ErrorReply, match="Unknown agent: scripted"):
            await editor.new_session(project)
        scripted_agent.register(home)
        assert await editor.ask(await editor.new_session(project), "Hello") == "Hello"
    assert editor.process.returncode == 0


def test_a_person_who_starts_the_bridge_is_pointed_to_the_client():
    with in_terminal(*CROSSTIE, "acp", "--agent", "demo") as tty:
        tty.expect("crosstie acp client")
        tty.press(CTRL_D)
        assert tty.wait() == 0
    with in_terminal(*CROSSTIE, "acp", "--agent", "nobody") as tty:
        assert tty.wait() == 2
        assert "Unknown agent: nobody" in tty.text


async def test_the_terminal_login_that_an_editor_is_offered_runs_the_agents_own(home):
    scripted_agent.register(home)
    capabilities = {"auth": {"terminal": True}}
    async with start_editor("--agent", "scripted", capabilities=capabilities) as editor:
        (login,) = (way for way in editor.hello["authMethods"] if way.get("type") == "terminal")
    command = [*CROSSTIE, "acp", "--agent", "scripted", *login["args"]]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "signed in with A=1\n")


@pytest.mark.parametrize("agent", ["demo", "openclaw", "scripted"])
async def test_the_bridge_loads_no_http_server_and_no_other_front(agent, home, project):
    scripted_agent.register(home)
    report = (
        "import sys, crosstie.cli as c; c.main(); print('loaded', *sys.modules, file=sys.stderr)"
    )
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        flags = ["--agent", agent, "--url", f"ws://127.0.0.1:{refusing.getsockname()[1]}"]
        async with start_editor(*flags, command=[sys.executable, "-c", report, "acp"]) as editor:
            with pytest.raises(ErrorReply) if agent == "openclaw" else contextlib.nullcontext():
                await editor.ask(await editor.new_session(project), "list")
    loaded = set(editor.stderr.rpartition("loaded ")[2].split())
    assert "crosstie.bridge" in loaded
    assert not loaded.intersection(NOT_FOR_THE_BRIDGE.split())


def test_a_deferred_module_works_once_it_is_used():
    program = """if True:
        from crosstie.cli.deferred import defer
        defer("importlib.metadata")
        import importlib.metadata as held, sys
        assert "email" not in sys.modules
        from importlib.metadata import version
        assert version is held.version is sys.modules["importlib.metadata"].version
        print(version("crosstie"))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == f"{__version__}\n"
