import json
import os
import signal
import subprocess

import psutil
import pytest

from crosstie.acp import updates
from crosstie.terminal.piped import MAX_PROMPT_BYTES
from tests.support import scripted_agent
from tests.support.command import crosstie
from tests.support.editor import CROSSTIE
from tests.support.scripted_agent import steps
from tests.support.tty import CTRL_C, ENTER, default_signals, in_terminal

RUN = [*CROSSTIE, "run"]


@pytest.fixture(autouse=True)
def in_a_project(home, project, monkeypatch):
    scripted_agent.register(home)
    monkeypatch.chdir(project)


def run(agent, *words, stdin=b""):
    done = subprocess.run([*RUN, "--agent", agent, *words], input=stdin, capture_output=True)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def started(*script):
    """The command and its agent's process, in the middle of a turn."""
    command = [*RUN, "--agent", "scripted", steps({"report": None}, *script)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(command, **pipes, preexec_fn=default_signals)
    return process, psutil.Process(json.loads(process.stdout.readline())["pid"])


@pytest.mark.parametrize("size", [20, 10_000_000])
def test_the_answer_goes_to_stdout_and_progress_to_stderr(project, size):
    text = "Grüße 🦊\n" * (size // 13)
    (project / "README.md").write_text(text)
    status, out, err = run("demo", "read README.md")
    assert (status, out == text) == (0, True)
    assert "no model" in err and "✓ read: README.md" in err


def test_with_no_agent_named_it_says_which_it_takes(monkeypatch, capfd):
    monkeypatch.setattr("crosstie.catalog.default_agent", lambda: "scripted")
    result = crosstie("run", "two", "words")
    assert (result.status, result.err) == (0, "Using scripted. Choose another with --agent.\n")
    assert capfd.readouterr().out == "two words\n"


def test_a_dash_stands_for_stdin():
    assert run("scripted", "-", stdin="\ufeffGrüße\r\n".encode())[:2] == (0, "Grüße\n")
    assert run("scripted", "Review:", "-", stdin=b"a\nb\n")[:2] == (0, "Review:\n\na\nb\n")


@pytest.mark.parametrize(
    ("stdin", "reason"),
    [(b" \n", "no prompt"), ("hi".encode("utf-16"), "Save it as UTF-8"), (None, "limit of 16 MiB")],
)
def test_stdin_that_is_no_prompt_is_refused(stdin, reason):
    status, out, err = run("demo", "-", stdin=stdin or b"x" * (MAX_PROMPT_BYTES + 1))
    assert (status, out) == (2, "")
    assert reason in err


@pytest.mark.parametrize(
    "words", [[], [" "], ["--timeout", "0", "hi"], ["--timeout=nan", "hi"], ["--cwd", "no", "hi"]]
)
def test_wrong_usage(words):
    assert crosstie("run", "--agent", "demo", *words)[:2] == (2, "")


@pytest.mark.parametrize(
    ("policy", "note"), [("ask", "add --permissions all"), ("read", "Denied"), ("all", "+hello")]
)
def test_with_no_terminal_only_all_writes(project, policy, note):
    status, _, err = run("demo", "--permissions", policy, "write a.txt hello")
    assert (status, (project / "a.txt").exists()) == (0, policy == "all")
    assert note in err


@pytest.mark.parametrize(("keys", "status"), [(f"y{ENTER}", 0), (CTRL_C, 130)])
def test_at_a_terminal_it_asks(project, keys, status):
    with in_terminal(*RUN, "--agent", "demo", "write a.txt hello") as tty:
        tty.answer("Allow?", keys)
        assert tty.wait() == status
    assert (project / "a.txt").exists() == (status == 0)


def test_json_lines_are_the_updates_and_then_the_result(home):
    sent = [updates.chunk(updates.THOUGHT, "hm"), updates.chunk(updates.MESSAGE, "\x1b[1m\x9b")]
    prompt = steps(*({"update": update} for update in sent))
    status, out, _ = run("scripted", "--json", "--trace", home / "trace", prompt)
    assert (status, [*map(json.loads, out.splitlines())]) == (
        0,
        [*sent, {"stopReason": "end_turn"}],
    )
    assert out.replace("\n", "").isprintable()
    frames = [json.loads(line)["frame"] for line in (home / "trace").read_text().splitlines()]
    assert [frame["params"]["update"] for frame in frames[-3:-1]] == sent


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ([{"error": {"code": -32603, "message": "The model is down"}}], "The model is down"),
        ([{"stderr": "out of memory"}, {"exit": 3}], "out of memory"),
        ([{"stop": "max_tokens"}], "length limit"),
    ],
)
def test_a_failure_keeps_the_text_so_far_and_names_its_cause(script, reason):
    status, out, err = run("scripted", steps({"say": "Half"}, *script))
    assert (status, out) == (1, "Half\n")
    assert reason in err


def test_a_timeout_is_a_failure_also_in_json():
    status, out, err = run("scripted", "--json", "--timeout", "0.5", steps({"wait": "cancel"}))
    assert status == 1
    assert "ACP timeout after 0.5 s" in json.loads(out)["error"]["message"] in err


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_cancels_the_turn_and_ends_the_agent(name):
    process, agent = started({"wait": "cancel"}, {"say": "Told to stop"})
    process.send_signal(signal.Signals[name])
    assert process.communicate(timeout=60) == (b"Told to stop\n", b"")
    assert (process.returncode, agent.is_running()) == (128 + signal.Signals[name], False)


def test_a_reader_that_leaves_ends_the_run_quietly():
    process, agent = started({"flood": 5000}, {"wait": "cancel"})
    with process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait(60), agent.is_running()) == (b"", 1, False)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_a_failure():
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*RUN, "--agent=demo", "hi"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert b"Cannot write to stdout: No space left" in done.stderr
