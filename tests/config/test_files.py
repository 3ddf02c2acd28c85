import os
import signal
import subprocess
import sys

import pytest

from crosstie.config.document import read_config
from crosstie.config.files import write_atomic
from crosstie.config.paths import config_file
from crosstie.config.state import create_state, read_state, write_state
from crosstie.config.text import read_text
from crosstie.errors import ConfigError
from tests.support.command import crosstie, write

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX limits and signals")

BEFORE = "# mine\n[serve]\nport = 1\n"


def set_after(preparation):
    program = f"{preparation}\nfrom crosstie.cli import main; raise SystemExit(main())"
    words = ["config", "set", "serve.host", "x" * 9000]
    return subprocess.run([sys.executable, "-Bc", program, *words], capture_output=True, text=True)


def test_a_full_disk_damages_nothing():
    path = write(config_file(), BEFORE)
    result = set_after("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))")
    assert result.returncode == 1
    assert result.stderr.startswith(f"crosstie: Cannot write {path}")
    assert path.read_text() == BEFORE
    assert not list(path.parent.glob("*.tmp"))


def test_a_kill_during_a_write_damages_nothing_and_holds_no_lock():
    path = write(config_file(), BEFORE)
    result = set_after("import os; os.fsync = lambda _: os.kill(os.getpid(), 9)")
    assert result.returncode == -signal.SIGKILL
    assert path.read_text() == BEFORE
    assert all(file.stat().st_mode & 0o077 == 0 for file in path.parent.iterdir())
    assert crosstie("config", "set", "serve.port", "2").status == 0


def test_writers_at_once_lose_no_change():
    program = (
        "import sys; from crosstie.cli import main\n"
        "for n in range(10): assert main(['config', 'set', f'routes.{sys.argv[1]}{n}', 'x']) == 0"
    )
    writers = [subprocess.Popen([sys.executable, "-c", program, name]) for name in "abcd"]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert len(read_config()["routes"]) == 40


def test_a_link_stays_a_link(tmp_path):
    real = write(tmp_path / "real", "old", 0o644)
    (tmp_path / "link").symlink_to(real)
    write_atomic(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_pipe_that_nobody_writes_to_does_not_hang(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert read_text(tmp_path / "pipe") == ""


def test_the_first_to_create_state_wins(tmp_path):
    path = tmp_path / "new" / "state.json"
    assert read_state(path) is None
    assert create_state(path, {"n": 1}) == create_state(path, {"n": 2}) == {"format": 1, "n": 1}
    write_state(path, {"n": 3})
    assert read_state(path)["n"] == 3
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)


@pytest.mark.parametrize(
    ("content", "cause"), [("", "damaged"), ("{}", "damaged"), ('{"format": 2}', "newer")]
)
def test_state_that_cannot_be_used_is_named(tmp_path, content, cause):
    with pytest.raises(ConfigError, match=cause):
        read_state(write(tmp_path / "state.json", content))
