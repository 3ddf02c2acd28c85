import shutil
import subprocess

import pytest

from crosstie.cli.completion import SHELLS
from crosstie.config.paths import config_file
from tests.support.command import crosstie, write

PRESS_TAB = """
source "$1"; shift
COMP_WORDS=(crosstie "$@") COMP_CWORD=$#
$(complete -p crosstie | sed -E 's/.* -F ([^ ]+) .*/\\1/')
printf '%s\\n' "${COMPREPLY[@]}"
"""


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("co", ["completion", "config"]),
        ("acp cl", ["client"]),
        ("acp --token", ["--token", "--token-file"]),
        ("acp client --server-v", ["--server-verbose"]),
        ("acp --token-file no", ["notes"]),
        ("run --agent my", ["my-cli"]),
        ("setup je", ["jetbrains"]),
        ("config set gateway.remote.u", ["gateway.remote.url"]),
    ],
)
def test_bash_completes(project, line, offered):
    write(config_file(), "[agents.my-cli]\nbinary = 'mycli'")
    write(project / "notes", "")
    script = write(project / "script", crosstie("completion", "bash").out)
    command = ["bash", "-c", PRESS_TAB, "bash", script, *line.split()]
    assert sorted(subprocess.check_output(command, cwd=project, text=True).split()) == offered


@pytest.mark.parametrize("shell", SHELLS)
def test_every_shell_gets_the_flags_but_no_hidden_one(shell):
    script = crosstie("completion", shell.title()).out
    assert "reset-session" in script and "gateway-url" not in script


def test_a_broken_config_file_gives_no_half_script():
    write(config_file(), "[")
    result = crosstie("completion", "bash")
    assert (result.status, result.out) == (1, "")
    assert "config.toml is not valid TOML" in result.err
