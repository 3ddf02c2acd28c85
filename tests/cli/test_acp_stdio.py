"""`crosstie acp` as a process: what happens on, and to, its pipes."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import scripted_agent
from tests.support.editor import CROSSTIE
from tests.support.scripted_agent import steps
from tests.support.tty import default_signals

MIB = 1024 * 1024


class Pipes:
    """Reads only when told to, unlike the tests' editor."""

    def __init__(self, process):
        self.process = process

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, method, **params):
        self.write(frame(method, **params))

    def read(self):
        return json.loads(self.process.stdout.readline())

    def reply(self):
        while "method" in (message := self.read()):
            pass
        return message

    def call(self, method, **params):
        self.send(method, **params)
        return self.reply()["result"]

    def open(self, cwd):
        self.call("initialize", protocolVersion=1)
        self.session = self.call("session/new", cwd=str(cwd), mcpServers=[])["sessionId"]

    def prompt(self, text, *blocks):
        blocks = [{"type": "text", "text": text}, *blocks]
        self.send("session/prompt", sessionId=self.session, prompt=blocks)

    def agent_in_a_turn(self, *script):
        self.prompt(steps({"report": None}, *script))
        return psutil.Process(json.loads(self.read()["params"]["update"]["content"]["text"])["pid"])


def frame(method, **params):
    message = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
    return json.dumps(message).encode() + b"\n"


@contextlib.contextmanager
def bridge(*flags):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*CROSSTIE, "acp", *flags], **pipes, preexec_fn=default_signals
    ) as process:
        try:
            yield Pipes(process)
        finally:
            process.kill()


@pytest.fixture
def scripted(home, project):
    scripted_agent.register(home)
    with bridge("--agent", "scripted") as pipes:
        pipes.open(project)
        yield pipes


def test_each_bad_line_gets_its_error_and_the_next_request_works(project):
    bad_lines = [
        (b"Welcome to zsh!\n", None, -32700),
        (b'{"id": 1, "method": "\xff\xfe"}\n', None, -32700),
        (b"[" * 200_000 + b"]" * 200_000 + b"\n", None, -32700),
        (b'{"id": 1, "method": "initialize"\n', None, -32700),
        (b'{"foo": "bar"}\n', None, -32600),
        (b"[]\n", None, -32600),
        (frame("session/new", cwd=7), "session/new", -32602),
        (frame("_zed/unknown"), "_zed/unknown", -32601),
        (frame("session/prompt", sessionId="none", prompt=["hi"]), "session/prompt", -32002),
    ]
    with bridge("--agent", "demo", "--verbose") as pipes:
        pipes.open(project)
        for line, request_id, code in bad_lines:
            pipes.write(line)
            reply = pipes.reply()
            assert (reply["id"], reply["error"]["code"]) == (request_id, code)
            assert reply["error"]["message"].isprintable()
            assert len(pipes.call("session/list")["sessions"]) == 1
        out, err = pipes.process.communicate()
    assert (pipes.process.returncode, out) == (0, b"")
    assert b"session/list" in err and b"Traceback" not in err


def test_a_large_image_is_read_and_a_line_over_the_limit_is_refused_before_it_ends(project):
    with bridge("--agent", "demo") as pipes:
        pipes.open(project)
        pipes.prompt("list", {"type": "image", "mimeType": "image/png", "data": "A" * 8 * MIB})
        assert pipes.reply()["result"] == {"stopReason": "end_turn"}
        pipes.write(b'{"jsonrpc":"2.0","id":9,"method":"session/prompt","params":{"x":"')
        pipes.write(b"A" * 64 * MIB)
        reply = pipes.reply()
        assert (reply["id"], reply["error"]["code"]) == (9, -32600)
        assert "64 MiB" in reply["error"]["message"]
        for _ in range(200):
            pipes.write(b"A" * MIB)
        assert psutil.Process(pipes.process.pid).memory_info().rss < 150 * MIB
        pipes.write(b'"}}\n')
        assert pipes.call("session/list")["sessions"]


def test_requests_in_a_file_saved_on_windows_are_all_answered(project, tmp_path):
    requests = frame("initialize", protocolVersion=1) + b"\n"
    requests += frame("session/new", cwd=str(project), mcpServers=[]).rstrip()
    (tmp_path / "in").write_bytes(b"\xef\xbb\xbf" + requests.replace(b"\n", b"\r\n"))
    with (tmp_path / "in").open("rb") as stdin, (tmp_path / "out").open("wb") as stdout:
        subprocess.run([*CROSSTIE, "acp", "--agent=demo"], stdin=stdin, stdout=stdout, check=True)
    hello, session, commands = map(json.loads, (tmp_path / "out").read_text().splitlines())
    assert hello["result"]["protocolVersion"] == 1
    assert commands["params"]["sessionId"] == session["result"]["sessionId"]


def test_a_turn_in_flight_is_finished_when_input_ends(scripted):
    scripted.prompt(steps({"flood": 3000}))
    out, _ = scripted.process.communicate()
    *chunks, last = map(json.loads, out.splitlines())
    assert sum(len(chunk["params"]["update"]["content"]["text"]) for chunk in chunks) == 3000 * 1024
    assert (last["result"], scripted.process.returncode) == ({"stopReason": "end_turn"}, 0)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_a_signal_ends_the_bridge_and_its_agent(scripted, name):
    agent = scripted.agent_in_a_turn({"wait": "cancel"})
    scripted.process.send_signal(signal.Signals[name])
    assert scripted.process.wait(60) == 128 + signal.Signals[name]
    assert not agent.is_running()
    assert b"Traceback" not in scripted.process.stderr.read()


def test_a_closed_stdout_ends_the_bridge_and_its_agent(scripted):
    agent = scripted.agent_in_a_turn({"flood": 5000}, {"wait": "cancel"})
    scripted.process.stdout.close()
    assert scripted.process.wait(60) == 0
    assert not agent.is_running()
    assert b"Traceback" not in scripted.process.stderr.read()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere only a write shows it")
def test_an_editor_that_dies_during_a_silent_turn_leaves_nothing_behind(scripted):
    agent = scripted.agent_in_a_turn({"wait": "cancel"})
    scripted.process.stdin.close()
    scripted.process.stdout.close()
    assert scripted.process.wait(60) == 0
    assert not agent.is_running()


def test_a_reader_that_stalls_stops_the_agent_and_loses_nothing(scripted):
    agent = scripted.agent_in_a_turn({"flood": 12_000})
    spent = None
    while spent != (spent := agent.cpu_times()[:2]):
        time.sleep(0.3)
    if sys.platform == "linux":
        assert agent.io_counters().write_chars < 8 * MIB
    received = 0
    while "method" in (message := scripted.read()):
        received += len(message["params"]["update"]["content"]["text"])
    assert (received, message["result"]) == (12_000 * 1024, {"stopReason": "end_turn"})


def test_an_agents_noise_never_reaches_stdout(scripted):
    scripted.prompt(steps({"stdout": "Update available!"}, {"stderr": "x" * 99}, {"say": "Hi"}))
    out, _ = scripted.process.communicate()
    chunk, reply = map(json.loads, out.splitlines())
    assert (chunk["params"]["update"]["content"]["text"], reply["id"]) == ("Hi", "session/prompt")


def test_a_client_that_never_reads_stderr_does_not_stall_the_bridge(project):
    with bridge("--agent", "demo") as pipes:
        pipes.open(project)
        for_a_warning = {"method": "session/cancel", "params": {"sessionId": "x" * 200}}
        pipes.write((json.dumps(for_a_warning) + "\n").encode() * 5000)
        assert pipes.call("session/list")["sessions"]
        pipes.process.stdin.close()
        assert pipes.process.wait(60) == 0
        assert b"is not open" in pipes.process.stderr.readline()


def test_closed_standard_streams_do_no_harm():
    def close_them():
        os.close(0)
        os.close(2)

    command = [*CROSSTIE, "acp", "--agent", "demo", "--token", "a-secret"]
    done = subprocess.run(command, preexec_fn=close_them, stdout=subprocess.PIPE)
    assert (done.returncode, done.stdout) == (0, b"")
