import asyncio
import os
import sys

import psutil
import pytest

from crosstie.errors import NotExecutableError, NotInstalledError, UsageError
from crosstie.process import Child, inherited_environment
from crosstie.process import child as child_module
from crosstie.process.capture import capture
from tests.support.command import write
from tests.support.host import until
from tests.support.programs import descendants, shell_program

ENV = {"PATH": os.defpath}


async def start(script, *words, **options):
    return await Child.start(["sh", "-c", script, "sh", *words], env=ENV, **options)


async def read_all(child):
    output = bytearray()
    while data := await child.read():
        output += data
    return bytes(output)


async def test_arguments_arrive_intact(tmp_path):
    program = shell_program(tmp_path / "a folder/my agent", 'printf "[%s]" "$@"')
    child = await Child.start([str(program), "a b & c", "$HOME", "'", ""], env=ENV)
    assert await read_all(child) == b"[a b & c][$HOME]['][]"
    await child.stop()


async def test_large_input_and_output_flow_at_once():
    child, data = await start("cat"), os.urandom(8 << 20)
    reading = asyncio.create_task(read_all(child))
    await child.write(data)
    child.close_stdin()
    assert await reading == data
    assert await child.wait() == 0
    with pytest.raises(BrokenPipeError):
        await child.write(b"late")
    await child.stop()


async def test_a_flood_on_stderr_blocks_nothing_and_only_its_tail_is_kept():
    child = await start("head -c 5000000 /dev/zero >&2; echo why >&2; echo answer; exit 3")
    assert await read_all(child) == b"answer\n"
    await child.wait()
    assert len(child.stderr_tail) == child_module.STDERR_TAIL_BYTES
    message = child.describe_exit("Mine")
    assert message.startswith("Mine exited with status 3:\n") and message.endswith("why")
    await child.stop()


async def test_a_child_waits_for_a_reader_that_lags():
    received = []
    child = await start("yes", on_start=lambda child: child.on("stdout", received.append))
    await until(lambda: sum(map(len, received)) > child_module.UNREAD_BYTES)
    await asyncio.sleep(0.1)
    assert len(await child.read()) <= 2 * child_module.UNREAD_BYTES
    await child.stop(at_once=True)


async def test_an_endless_input_carries_data_but_no_eof():
    descriptors = psutil.Process().num_fds()
    child = await start("read a; echo $a; read b; echo took EOF for a yes", endless_input=True)
    await child.write(b"no\n")
    assert await child.read() == b"no\n"
    await child.stop()
    assert (await read_all(child), child.exit_signal) == (b"", "SIGTERM")
    with pytest.raises(NotInstalledError):
        await Child.start(["/no/such"], env=ENV, endless_input=True)
    await until(lambda: psutil.Process().num_fds() <= descriptors)


async def test_a_signal_is_named():
    child = await start("kill -SEGV $$")
    assert await child.wait() == -11
    assert child.describe_exit("Mine") == "Mine was ended by SIGSEGV."
    await child.stop()


async def test_a_failing_listener_disturbs_nothing(caplog):
    child = await start("echo hi", on_start=lambda child: child.on("stdout", lambda _: 1 / 0))
    assert await read_all(child) == b"hi\n"
    assert "ZeroDivisionError" in caplog.text
    await child.stop()


@pytest.mark.parametrize(
    ("content", "mode", "error", "words"),
    [
        (None, 0, NotInstalledError, "not installed"),
        ("#!/bin/sh\n", 0o644, NotExecutableError, "chmod \\+x"),
        ("#!/no/such/node\n", 0o755, NotExecutableError, "interpreter that it names is missing"),
        (b"\x00\x01", 0o755, NotExecutableError, "Exec format error"),
    ],
)
async def test_a_program_that_cannot_start_says_why(tmp_path, content, mode, error, words):
    before = descendants()
    if content:
        write(tmp_path / "agent", content, mode)
    with pytest.raises(error, match=words):
        await Child.start([str(tmp_path / "agent")], env=ENV)
    assert descendants() <= before


async def test_bad_folders_and_arguments_are_the_callers_mistake(tmp_path):
    with pytest.raises(UsageError, match="Cannot work in the folder"):
        await start("true", cwd=str(tmp_path / "gone"))
    with pytest.raises(UsageError, match="not valid text"):
        await start("true", "a\0b")
    with pytest.raises(UsageError, match="too long"):
        await start("true", "x" * (3 << 20))


async def test_a_start_that_is_cancelled_leaves_nothing():
    before = descendants()
    starting = asyncio.create_task(start("sleep 600 & cat"))
    await asyncio.sleep(0)
    starting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await starting
    assert descendants() <= before


async def test_capture_works_inside_a_loop_and_is_bounded():
    options = {"env": ENV, "cwd": None, "keep": 10}
    assert capture(["sh", "-c", "echo a; echo b >&2"], seconds=60, **options) == (b"a\n\nb\n", 0)
    assert capture(["yes"], seconds=0.2, **options)[1] is None
    assert (
        capture([sys.executable, "-Sc", "print('x' * 99)"], seconds=60, **options)[0] == b"x" * 10
    )


def test_children_get_no_secret_of_crosstie(monkeypatch, home):
    secrets = ["CROSSTIE_API_KEY", "OPENCLAW_GATEWAY_TOKEN", "OPENCLAW_GATEWAY_PASSWORD", "A", "B"]
    for name in [*secrets, "ANTHROPIC_API_KEY"]:
        monkeypatch.setenv(name, "dummy")
    config = '[gateway.remote]\ntoken = { source = "env", id = "A" }\npassword = "${B}"\n'
    write(home / "crosstie/config.toml", config)
    variables = inherited_environment()
    assert not set(secrets) & set(variables)
    assert (variables["ANTHROPIC_API_KEY"], variables["OPENCLAW_SHELL"]) == ("dummy", "acp")
