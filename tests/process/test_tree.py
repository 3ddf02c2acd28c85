"""No process outlives its session, or Crosstie however it dies."""

import asyncio
import os
import signal
import sys

import psutil
import pytest

from crosstie.process import Child, tree
from tests.support.host import until
from tests.support.programs import descendants, is_running, python_program

ENV = {"PATH": os.defpath}

# Prints its pid and those of descendants that have each escaped in another way.
FAMILY = """
    import subprocess

    def sleeper(**options):
        return subprocess.Popen(["/bin/sleep", "600"], **options).pid

    def orphan(**options):
        reading, writing = os.pipe()
        if not (parent := os.fork()):
            os.write(writing, b"%d" % sleeper(**options))
            os._exit(0)
        os.waitpid(parent, 0)
        return int(os.read(reading, 20))

    pids = [
        os.getpid(),
        sleeper(),
        sleeper(process_group=0, env={}),
        sleeper(start_new_session=True),
        orphan(process_group=0, env={}),
        orphan(start_new_session=True),
    ]
    if "hidden" in sys.argv:
        pids.append(sleeper(start_new_session=True, env={}))
    os.write(1, f"{' '.join(map(str, pids))}\\n".encode())
    if "exit" not in sys.argv:
        time.sleep(600) if "deaf" in sys.argv else sys.stdin.read()
"""

# Starts the family as Crosstie does, then ends in the way that its input names.
OWNER = """
import asyncio, os, signal, sys
from crosstie.process import Child

signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup

async def main():
    child = await Child.start(sys.argv[1:], env=os.environ)
    print((await child.read()).decode(), end="", flush=True)
    while line := sys.stdin.readline():
        if line == "another\\n":
            await Child.start(["/bin/cat"], env={})
            print("started", flush=True)
        elif line == "fork\\n":
            if os.fork():
                os._exit(1)
            sys.stdin.read()
            os._exit(0)
        elif line == "raise\\n":
            raise RuntimeError
        else:
            return

asyncio.run(main())
"""


@pytest.fixture
def family(tmp_path):
    return str(python_program(tmp_path / "family", FAMILY))


async def members(read):
    pids = [int(word) for word in (await read()).split()]
    assert len(pids) >= 6
    return pids


@pytest.mark.parametrize("manner", ["polite", "deaf"])
async def test_stopping_ends_every_descendant(family, manner, monkeypatch):
    monkeypatch.setattr(tree, "EOF_GRACE_SECONDS", 60 if manner == "polite" else 0.1)
    before = descendants()
    child = await Child.start([family, manner, "hidden"], env=ENV)
    pids = await members(child.read)
    assert all(map(is_running, pids))
    await asyncio.gather(child.stop(), child.stop())
    assert not any(map(is_running, pids))
    assert child.returncode == (0 if manner == "polite" else -signal.SIGTERM)
    assert descendants() <= before, "the reaper goes with the last child"


async def test_what_a_child_leaves_behind_ends_with_it(family):
    child = await Child.start([family, "exit"], env=ENV)
    pids = await members(child.read)
    assert await child.wait() == 0
    await until(lambda: not any(map(is_running, pids)))
    await child.stop()


async def test_another_childs_tree_is_left_alone(family):
    one, other = [await Child.start([family], env=ENV) for _ in range(2)]
    await members(one.read)
    pids = await members(other.read)
    await one.stop()
    assert all(map(is_running, pids))
    await other.stop()


async def test_stopping_is_eof_then_one_sigterm_then_sigkill(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "TERM_GRACE_SECONDS", 1)
    stubborn = python_program(
        tmp_path / "stubborn",
        """
        signal.signal(signal.SIGTERM, lambda *_: os.write(2, b"TERM "))
        print(flush=True)
        sys.stdin.read()
        os.write(2, b"EOF ")
        time.sleep(600)
        """,
    )
    child = await Child.start([str(stubborn)], env=ENV)
    await child.read()
    stopping = asyncio.create_task(child.stop())
    await until(lambda: not child.alive)
    stopping.cancel()  # it goes on without its caller
    await child.wait()
    assert (child.stderr_tail, child.exit_signal) == ("EOF TERM ", "SIGKILL")
    await child.stop()


async def test_stopping_does_not_sit_out_the_grace_periods(monkeypatch):
    monkeypatch.setattr(tree, "EOF_GRACE_SECONDS", 600)
    monkeypatch.setattr(tree, "TERM_GRACE_SECONDS", 600)
    child = await Child.start(["sh", "-c", "sleep 600 & echo; cat"], env=ENV)
    await child.read()
    await asyncio.wait_for(child.stop(), 60)
    assert child.returncode == 0


@pytest.fixture
async def owner(family):
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", OWNER, family, "deaf", start_new_session=True, **pipes
    )
    process.family = await members(process.stdout.readline)
    (process.reaper,) = reapers(process)
    yield process
    process.stdin.close()
    await process.communicate()


def reapers(owner):
    children = psutil.Process(owner.pid).children()
    return [c for c in children if is_running(c.pid) and "reaper.py" in c.cmdline()]


async def all_end(owner):
    await until(lambda: not any(map(is_running, [*owner.family, owner.reaper.pid])))


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM", "SIGHUP"])
async def test_nothing_outlives_a_signal_to_crosstie_and_its_group(owner, name):
    os.killpg(owner.pid, signal.Signals[name])
    await all_end(owner)


@pytest.mark.parametrize("ending", ["return", "raise", "fork"])
async def test_nothing_outlives_a_program_that_never_stops_its_child(owner, ending):
    owner.stdin.write(f"{ending}\n".encode())
    await all_end(owner)


async def test_nothing_outlives_a_kill_by_name(owner):
    assert "crosstie" not in " ".join(owner.reaper.cmdline()[1:])
    await until(lambda: owner.reaper.cwd() == "/")  # it is past its start
    owner.reaper.terminate()
    owner.terminate()
    await all_end(owner)


async def test_a_reaper_that_was_killed_is_replaced_and_told_of_older_trees(owner):
    owner.reaper.kill()
    await until(lambda: not is_running(owner.reaper.pid))
    owner.stdin.write(b"another\n")
    await owner.stdout.readline()
    (owner.reaper,) = reapers(owner)
    owner.kill()
    await all_end(owner)
