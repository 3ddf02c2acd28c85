"""`crosstie acp client`, with piped input and at a terminal."""

import json
import os
import shlex
import subprocess
import sys

import psutil
import pytest

from crosstie.acp import updates
from tests.support import scripted_agent
from tests.support.editor import CROSSTIE
from tests.support.scripted_agent import steps
from tests.support.tty import CTRL_A, CTRL_C, CTRL_D, ENTER, UP, in_terminal

CLIENT = [*CROSSTIE, "acp", "client"]
SCRIPTED = ["--server", shlex.join(scripted_agent.COMMAND)]
STEERING = "\x1b]0;title\x07\x1b[2J\x1b]52;c;aGk=\x1b\\\x9b6n\x08"


def piped(lines, *flags, **options):
    text = lines if isinstance(lines, str) else "\n".join(lines)
    return subprocess.run([*CLIENT, *flags], input=text, capture_output=True, text=True, **options)


def permission(**call):
    request = updates.permission_request({"toolCallId": "c", **call}, "allow_once", "reject_once")
    return {"request": ["session/request_permission", request]}


def test_piped_lines_are_prompts_until_exit(project):
    (project / "a.txt").write_text("one\n")
    (project / "json.py").write_text("raise SystemExit('the project was imported')")
    lines = "\ufeffread a.txt\r\n\r\nwrite a.txt two\r\n Exit \r\nread a.txt\r\n"
    script = os.path.join(os.path.dirname(sys.executable), "crosstie")
    command = [script, "acp", "client", "--agent", "demo"]
    done = subprocess.run(command, input=lines, capture_output=True, text=True, cwd=project)
    assert done.stdout == "one\nPermission was denied, so a.txt is unchanged.\n"
    assert "✓ read: a.txt" in done.stderr and "Denied: write: a.txt (no terminal" in done.stderr
    assert (done.returncode, (project / "a.txt").read_text()) == (0, "one\n")


def test_with_no_terminal_only_the_allowlist_is_approved(project):
    prompt = steps(
        permission(title="read: a.txt"),
        permission(title="web_search: weather"),
        permission(title="read: ../a.txt"),
        permission(title="Look", kind="read"),
    )
    answers = map(json.loads, piped(prompt, "--cwd", project, *SCRIPTED).stdout.splitlines())
    assert [*map(updates.selected_option, answers)] == ["allow_once"] * 2 + ["reject_once"] * 2


def test_a_failed_turn_is_reported_and_the_next_one_runs():
    error = {"code": -32603, "message": "Internal error", "data": {"details": "Quota used up"}}
    done = piped([steps({"error": error}), steps({"stop": "max_tokens"}), "next"], *SCRIPTED)
    assert (done.returncode, done.stdout) == (1, "next\n")
    assert "Quota used up" in done.stderr and "length limit" in done.stderr


def test_a_flood_on_the_agents_stderr_holds_nothing_up():
    done = piped(steps({"stderr": "x" * 99 + "\n", "times": 50_000}, {"say": "done"}), *SCRIPTED)
    assert (done.returncode, done.stdout) == (0, "done\n")


@pytest.mark.parametrize(
    ("flags", "status", "reason"),
    [
        ([*SCRIPTED, "--server-args", "--crash"], 1, "no licence file"),
        ([*SCRIPTED, "--server-args", "--locked"], 1, "Authentication required"),
        (["--server", "./no such program"], 1, "./no"),
        (["--agent", "nobody"], 1, "Unknown agent: nobody"),
        (["--server", "'"], 2, "Cannot read --server"),
        (["--cwd", "no-such-folder"], 2, "is not a folder"),
    ],
)
def test_an_agent_that_does_not_start_is_explained(flags, status, reason):
    done = piped("hello", *flags)
    assert (done.returncode, done.stdout) == (status, "")
    assert reason in done.stderr and "Traceback" not in done.stderr


def test_another_server_is_marked_and_gets_none_of_our_secrets():
    env = {**os.environ, "OPENCLAW_GATEWAY_TOKEN": "secret", "KEPT": "yes"}
    flags = [*SCRIPTED, "--server-verbose", "--server-args", "a b", "--cwd"]
    report = json.loads(piped(steps({"report": None}), *flags, env=env).stdout)
    assert report["argv"] == ["a b", "--cwd", "--verbose"]
    assert (report["env"]["OPENCLAW_SHELL"], report["env"]["KEPT"]) == ("acp-client", "yes")
    assert "OPENCLAW_GATEWAY_TOKEN" not in report["env"]


def test_a_secret_reaches_the_bridge_by_a_private_file():
    with in_terminal(*CLIENT, "--agent", "demo", "--server-args", "--token", "s3cret") as tty:
        tty.expect("Session ")
        (bridge,) = (p for p in psutil.Process(tty.process.pid).children() if "acp" in p.cmdline())
        argv = bridge.cmdline()
        path = argv[argv.index("--token-file") + 1]
        assert "s3cret" not in " ".join(argv)
        with open(path) as file:
            assert (file.read(), os.stat(path).st_mode & 0o077) == ("s3cret", 0)
        tty.answer(">", CTRL_D)
        assert tty.wait() == 0
    assert not os.path.exists(path) and not bridge.is_running()


def test_at_a_terminal_lines_are_edited_and_a_change_is_shown_and_asked(project):
    with in_terminal(*CLIENT, "--agent", "demo", "--cwd", project) as tty:
        tty.enter(f"a.txt hello{CTRL_A}write ")
        tty.expect("Plan", "Permission needed: write: a.txt", "a.txt (new file)", "+hello")
        tty.answer("Allow?", ENTER)
        tty.expect("a.txt is unchanged")
        tty.enter(UP)
        tty.answer("Allow?", f"y{ENTER}")
        tty.expect("Created a.txt")
        tty.enter("append a.txt")
        tty.answer("Text:", f"world{ENTER}")
        tty.answer("Allow?", f"1{ENTER}")
        tty.expect("Changed a.txt")
        tty.enter("exit")
        assert tty.wait() == 0
    assert (project / "a.txt").read_text() == "hello\nworld\n"


def test_ctrl_c_cancels_a_turn_or_a_question_and_twice_ends_the_client():
    with in_terminal(*CLIENT, *SCRIPTED) as tty:
        tty.answer(">", f"half a line{CTRL_C}")
        tty.enter(steps({"say": "\nWorking"}, {"wait": "cancel"}))
        tty.expect("\nWorking")
        tty.press(CTRL_C)
        tty.expect("The turn was cancelled.")
        tty.enter(steps(permission(title="exec: ls")))
        tty.answer("Allow?", CTRL_C)
        tty.expect('{"outcome": "cancelled"}')
        tty.enter(steps({"say": "\nStuck"}, {"wait": "ever"}))
        tty.expect("\nStuck")
        children = psutil.Process(tty.process.pid).children()
        (agent,) = (child for child in children if scripted_agent.__file__ in child.cmdline())
        tty.press(CTRL_C)
        tty.expect("Ctrl-C again")
        tty.press(CTRL_C)
        assert tty.wait() == 130
    assert not agent.is_running()


def test_keys_pressed_before_a_question_do_not_answer_it():
    with in_terminal(*CLIENT, *SCRIPTED) as tty:
        tty.enter(steps(permission(title="exec: ls")) + f"{ENTER}y")
        tty.answer("Allow?", ENTER)
        tty.expect('"optionId": "reject_once"')


def test_an_agents_escape_codes_never_reach_the_terminal():
    call = {"title": STEERING, "rawInput": {"command": STEERING}}
    content = [updates.tool_text(STEERING), updates.tool_diff(STEERING, None, STEERING)]
    prompt = steps(
        *({"say": piece} for piece in ("A\x1b]0;ti", "tle\x07\x1b", "[2JB\n")),
        {"update": updates.chunk(updates.THOUGHT, STEERING)},
        {"update": updates.plan([(STEERING, "pending")])},
        {"update": updates.notice("error", STEERING)},
        {"update": {"sessionUpdate": "tool_call", "toolCallId": "c", "content": content, **call}},
        {"stdout": STEERING},
        permission(),
        {"stderr": STEERING},  # not sooner, or it could overtake the answer and split it
        {"error": {"code": 1, "message": f"{STEERING}end"}},
    )
    with in_terminal(*CLIENT, *SCRIPTED) as tty:
        tty.enter(f"\x1b[200~{prompt}\x1b[201~")
        tty.expect("AB", r"command: \x1b]0;title")
        tty.answer("Allow?", ENTER)
        tty.expect("Error: ")
        tty.answer(">", CTRL_D)
        assert tty.wait() == 0
    assert not [code for code in ("\x1b]", "\x1b[2J", "\x9b", "\x07") if code in tty.raw]


def test_an_agent_that_dies_while_the_user_types_is_reported():
    with in_terminal(*CLIENT, *SCRIPTED) as tty:
        tty.answer(">", "hel")
        children = psutil.Process(tty.process.pid).children()
        next(child for child in children if scripted_agent.__file__ in child.cmdline()).kill()
        assert tty.wait() == 1
    assert "crosstie: The agent" in tty.text and "Traceback" not in tty.text
