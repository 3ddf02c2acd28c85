import json
import sys

import psutil
import pytest

from crosstie.backend import GatewayOptions
from crosstie.errors import ConfigError
from crosstie.openclaw.settings import resolve_gateway
from tests.support.command import write

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses file modes and #!")


@pytest.fixture
def refer(theirs):
    def token(source, id, **provider):
        reference = {"source": source, "provider": "mine", "id": id}
        theirs(
            mode="local",
            auth={"token": reference},
            remote={"token": "never-the-fallback"},
            secrets={"providers": {"mine": {"source": source, **provider}}},
        )
        return resolve_gateway(GatewayOptions()).token

    return token


@pytest.fixture
def program(home):
    def save(body):
        source = f"#!{sys.executable}\nimport json, os, subprocess, sys, time\n{body}\n"
        return str(write(home / "provider", source, 0o700))

    return save


def failure(call, *args, **kwargs):
    with pytest.raises(ConfigError, match=r"gateway\.auth\.token in ") as caught:
        call(*args, **kwargs)
    assert "hunter22" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("value", [{"source": "env", "provider": "default", "id": "T"}, "$T"])
def test_a_variable_needs_no_provider(theirs, monkeypatch, value):
    theirs(auth={"token": value})
    assert "T is not set" in failure(resolve_gateway, GatewayOptions())
    monkeypatch.setenv("T", "secret")
    assert resolve_gateway(GatewayOptions()).token == "secret"


def test_an_allowlist_holds(refer, monkeypatch):
    monkeypatch.setenv("T", "hunter22")
    assert refer("env", "T", allowlist=["T"]) == "hunter22"
    assert "allowlist" in failure(refer, "env", "T", allowlist=["U"])


def test_a_reference_in_our_file(ours, home):
    write(home / "token", "secret\n")
    ours(
        "[gateway.remote]\nurl = 'wss://box'\n"
        "token = { source = 'file', provider = 'mine', id = 'value' }\n"
        "[secrets.providers.mine]\nsource = 'file'\npath = '~/token'\nmode = 'singleValue'\n"
    )
    assert resolve_gateway(GatewayOptions()).token == "secret"


def test_a_json_pointer(refer, home):
    write(home / "secrets.json", json.dumps({"a/b": [{"~": "hunter22"}], "n": 1}))
    assert refer("file", "/a~1b/0/~0", path="~/secrets.json") == "hunter22"
    assert "nothing at /x" in failure(refer, "file", "/x", path="~/secrets.json")
    assert "no text" in failure(refer, "file", "/n", path="~/secrets.json")


def test_a_file_that_others_could_read_or_swap_is_refused(refer, home):
    path = write(home / "token", "hunter22", 0o644)
    assert "chmod 600" in failure(refer, "file", "value", path=str(path), mode="singleValue")
    (home / "link").symlink_to(path)
    assert "regular file" in failure(refer, "file", "value", path="~/link", mode="singleValue")
    assert "absolute" in failure(refer, "file", "value", path="token", mode="singleValue")


def test_a_program_speaks_the_protocol_and_sees_only_what_is_passed(refer, program, monkeypatch):
    monkeypatch.setenv("PASSED", "p")
    monkeypatch.setenv("OTHER", "o")
    command = program(
        "asked = json.load(sys.stdin)\n"
        "seen = [os.environ.get(n, '-') for n in ('PASSED', 'OTHER', 'OWN')]\n"
        "value = ' '.join([asked['provider'], *sys.argv[1:], *seen])\n"
        "print(json.dumps({'protocolVersion': 1, 'values': {asked['ids'][0]: value}}))"
    )
    settings = {"args": ["a;b"], "passEnv": ["PASSED"], "env": {"OWN": "w"}, "timeoutMs": 60_000}
    assert refer("exec", "gateway/token", command=command, **settings) == "mine a;b p - w"


async def test_a_bare_secret_also_inside_an_event_loop(refer, program):
    command = program("print('12345')")
    assert refer("exec", "x", command=command, jsonOnly=False, timeoutMs=60_000) == "12345"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("print('hunter22')", "jsonOnly"),
        ("print('hunter22', file=sys.stderr); sys.exit(3)", "status 3"),
        ("while True: print('hunter22' * 999)", "maxOutputBytes"),
        (
            "print(json.dumps({'protocolVersion': 1, 'errors': {'x': {'message': 'hunter22'}}}))",
            "reported an error",
        ),
    ],
)
def test_a_failing_program(refer, program, body, cause):
    assert cause in failure(refer, "exec", "x", command=program(body), timeoutMs=60_000)


def test_a_program_that_hangs_is_ended_with_its_children(refer, home):
    command = write(home / "provider", "#!/bin/sh\n/bin/sleep 99 &\necho $! > pid\nwait\n", 0o700)
    assert "timeoutMs" in failure(refer, "exec", "x", command=str(command), timeoutMs=500)
    for pid in (home / "pid").read_text().split() if (home / "pid").exists() else ():
        alive = [p for p in psutil.process_iter(["status"]) if p.pid == int(pid)]
        _, alive = psutil.wait_procs([p for p in alive if p.info["status"] != "zombie"], 10)
        assert all(process.status() == "zombie" for process in alive)


def test_a_program_must_be_trusted(refer, program, home):
    command = program("open('ran', 'w')")
    assert "trustedDirs" in failure(refer, "exec", "x", command=command, trustedDirs=["~/bin"])
    assert "id" in failure(refer, "exec", "a/../b", command=command)
    (home / "provider").chmod(0o777)
    assert "chmod go-w" in failure(refer, "exec", "x", command=command)
    assert not (home / "ran").exists()


def test_what_only_openclaw_can_open_names_the_way_out(refer):
    assert "--token-file" in failure(refer, "store", "X")
    assert "--token-file" in failure(refer, "exec", "x", pluginIntegration={})
