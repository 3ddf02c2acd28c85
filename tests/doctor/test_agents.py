import os
import shlex

import psutil
import pytest

from crosstie.config.paths import config_file
from tests.support.command import write
from tests.support.scripted_agent import COMMAND, register


def install(folder, name, *flags):
    """The scripted agent under another's name."""
    body = f'[ "$1" = --version ] && echo 1.2.3 && exit\nexec {shlex.join([*COMMAND, *flags])}'
    return write(folder / name, f"#!/bin/sh\n{body}\n", 0o755)


def agents_running():
    children = psutil.Process().children(recursive=True)
    return [c for c in children if c.status() != "zombie" and COMMAND[-1] in c.cmdline()]


def test_an_agent_shows_its_path_version_and_the_copies_it_hides(doctor, home, monkeypatch):
    first, second = install(home / "a", "mine"), install(home / "b", "mine")
    register(home, binary="mine", spawn_args=[], version_command="mine --version")
    monkeypatch.setenv("PATH", f"{first.parent}{os.pathsep}{second.parent}")
    check = doctor()["scripted"]
    assert check["problems"] == ""
    assert check["facts"] == {
        "path": str(first),
        "version": "1.2.3",
        "shadows": str(second),
        "handshake": "done (acp)",
        "login": "accepted",
    }
    assert agents_running() == []


def test_a_missing_login_is_a_failure_once_something_relies_on_the_agent(doctor, programs):
    install(programs, "qwen", "--locked")
    report = doctor()
    assert (report.status, report["qwen"]["status"]) == (0, "warning")
    write(config_file(), "[routes]\nbest = ['qwen']\n")
    report = doctor()
    assert (report.status, report["qwen"]["facts"]["login"]) == (1, "missing or refused")


def test_a_missing_login_comes_with_its_command(doctor, home):
    register(home, spawn_args=[*COMMAND[1:], "--locked"], login_command="scripted login")
    assert doctor()["scripted"]["problems"].count("scripted login") == 1


def test_a_crash_is_quoted(doctor, home):
    register(home, spawn_args=[*COMMAND[1:], "--crash"])
    report = doctor()
    assert report.status == 1
    assert "no licence file" in report["scripted"]["problems"]


@pytest.mark.parametrize(("mode", "cause"), [(None, "not"), (0o644, "chmod")])
def test_a_binary_that_cannot_run_is_named(doctor, home, mode, cause):
    path = home / "gone" / "agent"
    if mode:
        write(path, "#!/bin/sh\n", mode)
    register(home, binary=str(path))
    report = doctor()
    assert report.status == 1
    assert str(path) in report["scripted"]["problems"]
    assert cause in report["scripted"]["problems"]


def test_a_mute_agent_is_ended_and_holds_up_no_other(doctor, programs, monkeypatch):
    monkeypatch.setattr("crosstie.doctor.CHECK_SECONDS", 0.5)
    monkeypatch.setattr("crosstie.doctor.MAX_PARALLEL_PROGRAMS", 1)
    for name in ("qwen", "opencode"):
        mute = shlex.join([*COMMAND[:2], "-c", "import sys; sys.stdin.read()", COMMAND[-1]])
        write(programs / name, f'#!/bin/sh\n[ "$1" = --version ] || exec {mute}\n', 0o755)
    report = doctor()
    assert all("No answer within" in report[name]["problems"] for name in ("qwen", "opencode"))
    assert agents_running() == []


def test_a_key_that_will_be_billed_is_named_and_never_shown(doctor, programs, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-dummy-key")
    body = '[ "$1" = --version ] && echo 2.1.0 && exit\necho "bad: $ANTHROPIC_API_KEY" >&2; exit 1'
    write(programs / "claude", f"#!/bin/sh\n{body}\n", 0o755)
    report = doctor()
    assert "ANTHROPIC_API_KEY in the environment will be billed" in report["claude"]["problems"]
    assert "bad: ***" in report["claude"]["problems"]
    assert "a-dummy-key" not in report.output
    write(config_file(), "[agents.claude]\nunset_env = ['ANTHROPIC_API_KEY']\n")
    assert "billed" not in doctor()["claude"]["problems"]


def test_a_text_agent_gets_no_prompt(doctor, programs, home):
    body = f'[ "$1" = --version ] && echo 1.0 && exit\n: > {home}/prompted'
    write(programs / "mine", f"#!/bin/sh\n{body}\n", 0o755)
    write(config_file(), "[agents.mine]\nbinary = 'mine'\ndriver = 'oneshot'\n")
    assert doctor()["mine"]["facts"]["login"] == "unknown without a prompt"
    assert not (home / "prompted").exists()
