"""The real clients, each finishing real work on the real Gateway."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from tests.interop import peers
from tests.interop.model import Call, Say
from tests.support.host import until


@pytest.fixture
def user(gateway, home, project):
    """Runs a command as a user who has OpenClaw, acpx and Crosstie, and no settings of ours."""
    gateway.write_config(home)
    env = peers.environment(home, "gateway")
    env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env["PATH"]])

    def run(*command, typed=""):
        done = subprocess.run(
            command, input=typed, capture_output=True, text=True, cwd=project, env=env
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_acpx_and_our_own_client_each_edit_a_file(user, model, project):
    def edit(old, new):
        edits = [{"oldText": old, "newText": new}]
        return model.script(Say(calls=[Call("edit", {"path": "a.txt", "edits": edits})]), "Edited.")

    (project / "a.txt").write_text("red fox\n")
    assert "Edited." in user("acpx", "--agent", "crosstie acp", "exec", edit("red", "grey"))
    shown = user("crosstie", "acp", "client", typed=edit("fox", "wolf") + "\n")
    assert "Edited." in shown
    assert (project / "a.txt").read_text() == "grey wolf\n"


async def test_acpxs_openclaw_target_holds_a_named_session(user, model, home, project):
    def all_have_exited():
        return all(p.info["cwd"] != str(project) for p in psutil.process_iter(["cwd"]))

    (home / ".acpx").mkdir()
    settings = {"agents": {"openclaw": {"command": "crosstie acp"}}}
    (home / ".acpx" / "config.json").write_text(json.dumps(settings))
    first, second = model.script("Noted."), model.script("Still here.")
    user("acpx", "openclaw", "sessions", "ensure", "--name", "work")
    quiet = ("acpx", "--format", "quiet", "--ttl", "1", "openclaw", "-s", "work")
    assert user(*quiet, first).strip() == "Noted."
    await until(all_have_exited)  # so that a new bridge has to load the session
    assert user(*quiet, second).strip() == "Still here."
    user("acpx", "openclaw", "sessions", "close", "work")
    assert first in model.requests(second)[0].text


def test_a_command_runs_in_acpxs_terminal_unless_it_is_denied(user, model, project):
    acpx = ("acpx", "--agent", "crosstie acp --editor-tools terminal")
    command = "touch ran; echo parent is $(cat /proc/$PPID/cmdline | tr '\\0' ' ')"
    prompt = model.script(Say(calls=[Call("exec", {"command": command})]), "Over.")
    with pytest.raises(AssertionError, match="did not allow"):
        user(*acpx, "--deny-all", "exec", prompt)
    assert not (project / "ran").exists()
    user(*acpx, "--approve-all", "exec", prompt)
    assert "acpx" in model.requests(prompt)[-1].tool_results[-1]
    assert (project / "ran").exists()


def test_run_lets_the_gateway_change_nothing_unless_told(user, model, project):
    calls = [Call("exec", {"command": "touch a"}), Call("write", {"path": "b", "content": ""})]
    prompt = model.script(Say(calls=calls), "Over.")
    user("crosstie", "run", prompt)
    assert not list(project.iterdir())
    user("crosstie", "run", "--permissions", "all", prompt)
    assert sorted(path.name for path in project.iterdir()) == ["a", "b"]
