"""Runs a command where a real peer can reach neither the network nor the developer's secrets.

On Linux the command gets network and process namespaces of its own, so all that it starts ends
with it. Elsewhere it gets only the scratch HOME and the empty environment.
"""

import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile

from tests.interop.peers import CACHE

SIOCSIFFLAGS = 0x8914
IFF_UP = 1
INSIDE = "--inside"


def be_init(command):
    """The first process of the namespace: brings loopback up, and reaps orphans."""
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    child = subprocess.Popen(
        command, env={k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    )
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        pid, status = os.wait()
        if pid == child.pid:
            return os.waitstatus_to_exitcode(status)


def seal(command):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        env = {"HOME": home, "TMPDIR": home, "LANG": "C.UTF-8", "PATH": "/usr/bin:/bin"}
        env["CROSSTIE_PEERS"] = str(CACHE)
        if sys.platform == "linux":
            env["PYTHONPATH"] = os.environ["PYTHONPATH"]
            as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
            unshare = ["unshare", *as_root, "--net", "--pid", "--kill-child", "--mount-proc"]
            command = [*unshare, sys.executable, "-m", __spec__.name, INSIDE, *command]
        return subprocess.call(command, env=env)


if __name__ == "__main__":
    sys.exit(be_init(sys.argv[2:]) if sys.argv[1] == INSIDE else seal(sys.argv[1:]))
