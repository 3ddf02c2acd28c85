"""A new user's way from `setup` to an answer, and `doctor` on each thing that then breaks."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sysconfig

import pyjson5
import pytest

from tests.interop import peers
from tests.interop.agents import AGENTS, KEY
from tests.interop.gateway import TOKEN
from tests.interop.model import Say
from tests.interop.schema import assert_fits_schema
from tests.support.command import SAVED, write
from tests.support.editor import start_editor

PROGRAM = os.path.join(sysconfig.get_path("scripts"), "crosstie")
ZED = '// Zed settings\n{\n  "theme": "One Dark", // mine\n}\n'


class User:
    """Has a HOME, Node, and nothing else."""

    def __init__(self, home):
        self.home = home
        self.env = peers.environment(home)
        self.zed = home / ".config/zed/settings.json"

    def run(self, *words, program=PROGRAM, status=0, stdin=""):
        options = {"env": self.env, "cwd": self.home, "input": stdin, "text": True}
        result = subprocess.run([program, *words], capture_output=True, **options)
        output = result.stdout + result.stderr
        assert result.returncode == status, output
        assert TOKEN not in output and KEY not in output
        return result.stdout

    def doctor(self, *flags, status):
        checks = json.loads(self.run("doctor", "--json", *flags, status=status))["checks"]
        return {c["name"]: {**c["facts"], **c, "problems": " ".join(c["problems"])} for c in checks}

    def install(self, name):
        link = self.home / ".local/bin" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(peers.program("agents", name))
        return link

    def start_zed(self):
        entry = pyjson5.decode(self.zed.read_text("utf-8-sig"))["agent_servers"]["Crosstie"]
        env = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", **entry["env"]}
        return start_editor(command=[entry["command"], *entry["args"]], env=env)

    async def ask_in_zed(self, prompt, project):
        async with self.start_zed() as editor:
            answer = await editor.ask(await editor.new_session(project), prompt)
        assert_fits_schema(editor)
        return answer


@pytest.fixture
def user(home):
    return User(home)


@pytest.fixture
def openclaw_user(user, gateway):
    gateway.write_config(user.home)
    user.run("setup", "zed", stdin="y\n")
    return user


async def test_setup_zed_leads_to_an_answer(openclaw_user, gateway, model, project):
    assert "It works." in await openclaw_user.ask_in_zed(model.script(Say("It works.")), project)
    report = openclaw_user.doctor(status=0)
    assert report["openclaw"]["passed"] == "reach, protocol, credential, pairing, scopes"
    assert (report["openclaw"]["status"], report["openclaw"]["url"]) == ("ok", gateway.url)
    assert report["zed: Crosstie"]["starts"] == "yes"


async def test_files_that_windows_saved_lead_to_an_answer(user, gateway, model, project):
    write(user.zed, ZED.replace("\n", "\r\n").encode("utf-8-sig"))
    write(user.home / "token", SAVED["utf-16"](f"{TOKEN}\n"))
    config = f"[gateway.remote]\nurl = '{gateway.url}'\n"
    write(user.home / ".config/crosstie/config.toml", SAVED["bom"](config))
    user.run("setup", "zed", "--yes", "--token-file", "~/token")
    assert "Still works." in await user.ask_in_zed(model.script(Say("Still works.")), project)


async def test_twenty_windows_on_a_new_home_are_one_device(openclaw_user, project):
    async def window():
        async with openclaw_user.start_zed() as editor:
            assert (await editor.request("session/list", cwd=str(project)))["sessions"] == []
        assert_fits_schema(editor)

    await asyncio.gather(*(window() for _ in range(20)))
    # A token's file is named after its device.
    assert len(list(openclaw_user.home.glob(".local/share/crosstie/tokens/*"))) == 1


def test_doctor_names_a_wrong_token(openclaw_user):
    path = openclaw_user.home / ".openclaw/openclaw.json"
    path.write_text(path.read_text().replace(TOKEN, "a-stale-token"))
    report = openclaw_user.doctor(status=1)
    assert report["openclaw"]["failed_at"] == "credential"
    for name in ("openclaw", "zed: Crosstie"):
        assert f"gateway.auth.token in {path}" in report[name]["problems"]
    assert "a-stale-token" not in str(report)


def test_doctor_names_a_wrong_port(openclaw_user, gateway):
    path = openclaw_user.home / ".openclaw/openclaw.json"
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        write(path, json.dumps({"gateway": gateway.config["gateway"] | {"port": port}}))
        check = openclaw_user.doctor(status=1)["openclaw"]
    assert check["failed_at"] == "reach"
    assert f"{port} (from gateway.port in {path})" in check["problems"]


def test_doctor_names_tls_to_a_gateway_without(user, gateway):
    check = user.doctor("--url", gateway.url.replace("ws:", "wss:"), status=1)["openclaw"]
    assert (check["failed_at"], "use ws://" in check["problems"]) == ("tls", True)


def test_doctor_names_a_lost_login_and_a_broken_binary(user, model):
    link = user.install("claude")
    user.env |= AGENTS["claude"].prepare(user.home, model.url)
    user.run("setup", "zed", "--yes", "--agent", "claude")
    check = user.doctor(status=0)["claude"]
    assert (check["path"], check["login"]) == (str(link), "accepted")
    assert "ANTHROPIC_API_KEY in the environment will be billed" in check["problems"]

    del user.env["ANTHROPIC_API_KEY"]
    check = user.doctor(status=1)["claude"]
    assert check["login"] == "missing or refused"
    assert "claude auth login" in check["problems"]

    link.unlink()
    link.symlink_to(user.home / "uninstalled")
    assert "npm install -g @anthropic-ai/claude-code" in user.doctor(status=1)["claude"]["problems"]


def test_doctor_names_an_installation_that_is_gone(user):
    copy = shutil.copy(PROGRAM, user.home / "crosstie")
    user.run("setup", "zed", "--yes", "--agent", "demo", program=copy)
    os.unlink(copy)
    problems = user.doctor(status=1)["zed: Crosstie"]["problems"]
    assert str(copy) in problems and "crosstie setup zed" in problems


def test_acpx_runs_the_entry_and_refuses_what_setup_warns_of(user):
    acpx = peers.program("gateway", "acpx")
    write(user.home / "README.md", "Read through acpx.")
    path = write(user.home / ".acpx/config.json", '{"agents": {"openclaw": {"command": "old"}}}')
    user.run("setup", "acpx", "--yes", "--agent", "demo", "--name", "openclaw")
    assert "Read through acpx." in user.run("openclaw", "exec", "read README.md", program=acpx)
    for text in (path.read_text() + "// mine", "\ufeff" + path.read_text()):
        write(path, text)
        user.run("config", "show", program=acpx, status=1)
        assert "acpx refuses" in user.doctor(status=1)["acpx"]["problems"]
