"""`crosstie run` and `crosstie acp client` before the real Gateway and real agents."""

import subprocess
import threading

import pytest

from tests.interop import peers
from tests.interop.agents import AGENTS
from tests.interop.model import Call, Say
from tests.support.editor import CROSSTIE
from tests.support.tty import CTRL_C, CTRL_D, ENTER, in_terminal


def run(*words, **options):
    command = [*CROSSTIE, "run", *words]
    return subprocess.run(command, input="", capture_output=True, text=True, **options)


def test_run_takes_the_configured_gateway(gateway, model, home, project):
    gateway.write_config(home)
    (project / "a.txt").write_text("red fox\n")
    prompt = model.script(Say("Looking.", calls=[Call("read", {"path": "a.txt"})]), "It is red.")
    done = run(prompt, cwd=project, env=peers.environment(home))
    assert (done.returncode, done.stdout) == (0, "Looking.\n\nIt is red.\n"), done.stderr
    assert done.stderr.startswith("Using openclaw.") and "✓ read" in done.stderr
    assert "red fox" in model.requests(prompt)[-1].tool_results[0]


def test_the_client_edits_through_the_gateway_and_cancels_a_turn(gateway, model, home, project):
    gateway.write_config(home)
    (project / "a.txt").write_text("red fox\n")
    edit = Call("edit", {"path": "a.txt", "edits": [{"oldText": "red", "newText": "blue"}]})
    release = threading.Event()
    with in_terminal(*CROSSTIE, "acp", "client", cwd=project, env=peers.environment(home)) as tty:
        tty.enter(model.script(Say(calls=[edit]), "Edited."))
        tty.expect("-red", "+blue", "Edited.")
        tty.enter(model.script(Say(["Once upon a time ", release])))
        tty.expect("Once upon")
        tty.press(CTRL_C)
        tty.expect("The turn was cancelled.")
        release.set()
        tty.enter(model.script("Still here."))
        tty.expect("Still here.")
        tty.answer(">", CTRL_D)
        assert tty.wait() == 0
    assert (project / "a.txt").read_text() == "blue fox\n"


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_run_shows_an_agents_command_and_runs_it_only_on_a_yes(name, model, home, project):
    options = {"cwd": project, "env": AGENTS[name].environment(home, model.url)}
    prompt = model.script(Say(calls=[AGENTS[name].shell("touch made")]), "Finished.")
    done = run("--agent", name, prompt, **options)
    assert "Denied: " in done.stderr and not (project / "made").exists()
    assert (done.returncode, done.stdout) == (0, "Finished.\n"), done.stderr
    with in_terminal(*CROSSTIE, "run", "--agent", name, prompt, **options) as tty:
        tty.expect("Permission needed", "touch made")
        tty.answer("Allow?", f"y{ENTER}")
        assert tty.wait() == 0
    assert (project / "made").exists()
