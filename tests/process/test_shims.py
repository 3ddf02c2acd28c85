"""Windows' shims, read here as files. No test runs on Windows itself."""

import pytest

from crosstie.errors import UsageError
from crosstie.process.shims import shim_target, windows_command
from tests.support.command import write

SCRIPT = "node_modules/@scope/agent/cli.js"
SHIMS = {
    "npm": 'SET "_prog=node"\r\nendLocal & "%_prog%"  "%dp0%\\{}" %*\r\n',
    "pnpm": '@IF EXIST "%~dp0\\node.exe" (\r\n  "%~dp0\\node.exe"  "%~dp0\\{}" %*\r\n)\r\n',
}


def install(folder, shim, target=SCRIPT):
    write(folder / target, "")
    return str(write(folder / "agent.cmd", shim.format(target.replace("/", "\\")), 0o755))


@pytest.mark.parametrize("manager", SHIMS)
def test_a_shim_starts_as_node_with_its_script_and_no_shell(tmp_path, manager):
    folder = tmp_path / "Program Files"
    shim = install(folder, SHIMS[manager])
    node = write(tmp_path / "nodejs/node", "", 0o755)
    command = windows_command([shim, "a b & c"], str(node.parent))
    assert command == [str(node), str(folder / SCRIPT), "a b & c"]
    beside = write(folder / "node.exe", "")
    assert windows_command([shim], str(node.parent))[0] == str(beside)


def test_a_shim_of_a_native_program_starts_that_program(tmp_path):
    shim = install(tmp_path, '"%dp0%\\{}"   %*\r\n', "node_modules/agent/bin/agent.exe")
    assert windows_command([shim, "%PATH%"], "") == [
        str(tmp_path / "node_modules/agent/bin/agent.exe"),
        "%PATH%",
    ]


@pytest.mark.parametrize("argument", ["a & b", "%PATH%", '"', "a\nb", "!x!", "a|b"])
def test_any_other_batch_file_gets_no_argument_that_cmd_would_run(tmp_path, argument):
    batch = str(write(tmp_path / "agent.bat", "@other %*\r\n", 0o755))
    assert windows_command([batch, "--acp"], "") == [batch, "--acp"]
    with pytest.raises(UsageError, match="batch file"):
        windows_command([batch, argument], "")


def test_a_shim_whose_target_is_gone_has_none(tmp_path):
    shim = install(tmp_path, SHIMS["npm"])
    (tmp_path / SCRIPT).unlink()
    assert shim_target(shim) is None
