import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from crosstie.cli import command_parser
from crosstie.demo.commands import USAGE

PAGE = (Path(__file__).parents[2] / "docs/terminal.md").read_text()
EXAMPLES = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.S)).splitlines()


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_works_on_the_folders_files(example, project):
    (project / "README.md").write_text("How to install\n")
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}
    out = subprocess.check_output(["sh", "-c", example], cwd=project, env=env, text=True, input="")
    assert re.search("How to install|- README.md|Created notes.txt", out)


def test_every_flag_and_demo_command_is_described():
    flags = {
        flag
        for command in ("run", "acp client")
        for flag in re.findall(r"\[(-[\w-]+)", command_parser(command).format_usage())
    }
    assert [flag for flag in flags - {"-h"} if f"`{flag}" not in PAGE] == []
    assert all(f"`{name} {hint}`" in PAGE for name, (hint, _) in USAGE.items())
