import signal
import subprocess
import sys

import pytest

from crosstie.config.paths import state_dir
from crosstie.openclaw.connection.identity import Device

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses fork, limits and signals")

IMPORT = "import os, resource; from crosstie.openclaw.connection.identity import Device\n"
URL = "wss://box"
NO_ROOM = "resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))"
KILL = "os.fsync = lambda _: os.kill(os.getpid(), 9)"

# Each has found no key before the first of them may store its own.
RACE = """
import multiprocessing
everyone, fsync = multiprocessing.Barrier(20), os.fsync
os.fsync = lambda file: (everyone.wait(), fsync(file))
for _ in range(20):
    if not os.fork():
        os.write(1, f"{Device().id}\\n".encode())
        os._exit(0)
for _ in range(20):
    os.wait()
"""


def run(program):
    return subprocess.run([sys.executable, "-Bc", IMPORT + program], capture_output=True, text=True)


def test_twenty_processes_on_a_new_home_share_one_identity():
    assert run(RACE).stdout.split() == [Device().id] * 20
    assert [path.name for path in state_dir().iterdir()] == ["device.json"]


@pytest.mark.parametrize(("fault", "status"), [(NO_ROOM, 1), (KILL, -signal.SIGKILL)])
def test_a_failed_first_write_leaves_no_half_key(fault, status):
    assert run(f"{fault}; Device()").returncode == status
    assert not (state_dir() / "device.json").exists()
    assert Device().id == Device().id


@pytest.mark.parametrize(("fault", "status"), [(NO_ROOM, 0), (KILL, -signal.SIGKILL)])
def test_a_failed_write_keeps_the_old_device_token(fault, status):
    Device().keep_token(URL, "old-token", ["operator.write"])
    assert run(f"{fault}; Device().keep_token({URL!r}, 'new-token', [])").returncode == status
    assert Device().token(URL) == ("old-token", ["operator.write"])
