"""Starting and ending sessions, and the events on the way."""

import asyncio
import json
import operator
import re
import subprocess
import sys
from datetime import UTC, datetime

import psutil
import pytest

import crosstie
from crosstie.manager import session as session_module
from tests.support.command import write
from tests.support.host import until
from tests.support.programs import descendants, is_running, shell_program
from tests.support.scripted_agent import COMMAND, steps


def custom(path, body, **entry):
    shell_program(path / "mycli", body)
    crosstie.set_custom_agents([{"id": "mine", "binary": "mycli", **entry}])
    return "mine"


async def test_a_sessions_fields_and_its_end(manager):
    session, other = await asyncio.gather(manager.spawn("Scripted"), manager.spawn("scripted"))
    assert re.fullmatch(r"acp-scripted-\d+-\w+", session.id) and session.agent_id == "scripted"
    assert session.alive and session.created_at <= datetime.now(UTC)
    assert session.process.pid != other.process.pid
    assert manager.get_session(session.id) is session
    assert manager.get_active_sessions() == [session, other]

    assert await manager.kill(session.id) is True
    assert not session.alive and not is_running(session.process.pid)
    assert manager.get_session(session.id) is None and manager.get_active_sessions() == [other]
    assert await manager.kill(session.id) is False
    assert manager.events["exit"] == [crosstie.AcpEvent(session.id, code=0)]

    await manager.kill_all()
    assert not is_running(other.process.pid) and manager.get_active_sessions() == []
    assert not manager.events["error"]


async def test_binary_args_env_and_cwd(manager, project):
    binary = shell_program(project / "wrapper", f'exec "{COMMAND[0]}" "$@"')
    session = await manager.spawn("scripted", binary, [*COMMAND[1:], "a b"], {"A": "1"}, project)
    facts = json.loads(await manager.send_prompt(session.id, steps({"report": 1})))
    assert (facts["argv"], facts["env"]["A"], facts["env"]["PWD"]) == (["a b"], "1", str(project))
    assert facts["env"]["OPENCLAW_SHELL"] == "acp" and "HOME" in facts["env"]


async def test_what_cannot_start_raises_a_typed_error(manager, path):
    with pytest.raises(crosstie.UnknownAgentError, match=r"^Unknown agent: nobody$"):
        await manager.spawn("nobody")
    with pytest.raises(crosstie.NotInstalledError, match="is not installed"):
        await manager.spawn("gemini")
    with pytest.raises(crosstie.NotExecutableError, match="is not executable"):
        await manager.spawn("gemini", write(path / "plain", "", 0o644))
    with pytest.raises(crosstie.NotLoggedInError):
        await manager.spawn("scripted", args=[*COMMAND[1:], "--locked"])
    with pytest.raises(crosstie.ConnectionLostError, match="no licence file") as raised:
        await manager.spawn("scripted", args=[*COMMAND[1:], "--crash"])
    assert manager.events["error"][-1].error is raised.value
    assert manager.get_active_sessions() == []


@pytest.mark.parametrize("wrong", [{"args": "--print"}, {"env": {"A": 1}}, {"cwd": "/no/such"}])
async def test_wrong_arguments_are_refused(manager, wrong):
    with pytest.raises(crosstie.UsageError):
        await manager.spawn("scripted", **wrong)


async def test_a_session_that_has_ended_is_not_alive(manager):
    session = await manager.spawn("scripted")
    await manager.kill(session.id)
    for call in (
        manager.send_prompt(session.id, "Hi"),
        manager.send_input(session.id, "Hi"),
        manager.cancel(session.id),
        anext(manager.stream(session.id, "Hi")),
    ):
        with pytest.raises(crosstie.SessionNotAliveError) as raised:
            await call
        assert str(raised.value) == f"Session {session.id} is not alive"


async def test_a_process_that_is_killed_from_outside_ends_its_session(manager):
    session = await manager.spawn("scripted")
    psutil.Process(session.process.pid).kill()
    await until(lambda: manager.events["exit"])
    assert manager.events["exit"] == [crosstie.AcpEvent(session.id, signal="SIGKILL")]
    assert "SIGKILL" in str(manager.events["error"][0].error) and not session.alive


async def test_output_is_announced_and_its_buffers_are_bounded(manager, monkeypatch):
    monkeypatch.setattr(session_module, "MAX_BUFFER_BYTES", 10_000)
    session = await manager.spawn("scripted")
    script = steps({"stderr": "é", "times": 2_500_000}, {"flood": 100})
    assert len(await manager.send_prompt(session.id, script)) == 100 * 1024
    await manager.kill(session.id)
    assert "".join(event.data for event in manager.events["stderr"]) == "é" * 2_500_000 + "\n"
    printed = "".join(event.data for event in manager.events["stdout"])
    assert session.stdout_buffer == printed[-10_000:] and "end_turn" in printed
    assert len(session.stderr_buffer) <= 5001 and session.stderr_buffer.endswith("é\n")


async def test_listeners_may_be_async_may_fail_and_can_be_removed(manager, caplog):
    heard, removed = [], []

    async def listener(event):
        heard.append(event.session_id)

    for each in (lambda _: 1 / 0, listener, removed.append):
        manager.on("exit", each)
    manager.off("exit", removed.append)
    session = await manager.spawn("scripted")
    await manager.kill(session.id)
    assert await until(lambda: heard) == [session.id]
    assert not removed and "ZeroDivisionError" in caplog.text
    with pytest.raises(crosstie.UsageError, match="choose from stdout"):
        manager.on("close", listener)


async def test_send_input_writes_as_it_is(manager, path):
    session = await manager.spawn(custom(path, "exec /bin/cat"))
    await manager.send_input(session.id, "é")
    await manager.send_input(session.id, b"!\n")
    await until(lambda: session.stdout_buffer == "é!\n")


async def test_a_oneshot_session_outlives_each_turns_process(manager, path):
    session = await manager.spawn(custom(path, "echo $$", driver="oneshot"))
    assert session.process is None
    with pytest.raises(crosstie.UnsupportedError, match="use send_prompt"):
        await manager.send_input(session.id, "x")
    for _ in range(2):
        assert await manager.send_prompt(session.id, "Hi") == str(session.process.pid)
    assert session.alive and [event.code for event in manager.events["exit"]] == [0, 0]


async def test_a_lines_agent_that_exits_gives_its_answer_first(manager, path):
    session = await manager.spawn(custom(path, 'read line; echo "got $line"'))
    assert await manager.send_prompt(session.id, "Hi") == "got Hi"
    assert not session.alive


async def test_a_start_that_hangs_can_be_given_up_or_killed(manager, path):
    agent, before = custom(path, "/bin/cat >/dev/null", driver="acp"), descendants()
    for _ in range(5):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(manager.spawn(agent), 0.1)
        assert descendants() <= before
    starting = asyncio.create_task(manager.spawn(agent))
    await until(lambda: descendants() - before)
    await manager.kill_all()
    with pytest.raises(crosstie.SessionNotAliveError):
        await starting


async def test_fifty_timeouts_leave_no_task_descriptor_or_process(manager, path):
    def resources():
        return len(asyncio.all_tasks()), psutil.Process().num_fds(), len(descendants())

    async def time_out():
        session = await manager.spawn(agent)
        with pytest.raises(crosstie.AgentTimeoutError):
            await manager.send_prompt(session.id, "Hi", timeout=0.05)

    agent, before = custom(path, "/bin/cat >/dev/null"), resources()
    await asyncio.gather(*(time_out() for _ in range(50)))
    await until(lambda: all(map(operator.le, resources(), before)))


async def test_the_ready_manager_needs_no_clean_up_and_serves_several_loops(manager):
    program = """if True:
        import asyncio, crosstie
        async def main():
            session = await crosstie.acp_manager.spawn("scripted")
            await crosstie.acp_manager.send_prompt(session.id, "Hi")
            return session
        for _ in range(2):
            session = asyncio.run(main())
            print(session.process.returncode, crosstie.acp_manager.get_active_sessions())
    """
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("0 []\n0 []\n", "")
