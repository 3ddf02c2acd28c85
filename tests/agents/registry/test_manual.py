"""Runs the examples of docs/custom-agents.md, and the example programs that need no real agent."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import crosstie
from crosstie import catalog
from crosstie.agents.custom import KEYS
from tests.support.machine import configure
from tests.support.programs import python_program

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs/custom-agents.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.M | re.S)


@pytest.fixture(autouse=True)
def mycli(path):
    body = """
        while "--chat" in sys.argv:
            print(input("my> ").upper())
        print((open(sys.argv[2]) if "--file" in sys.argv else sys.stdin).read().upper())
    """
    python_program(path / "mycli", body)


def test_the_commands():
    (script,) = blocks("sh")
    commands = [[sys.executable, "-m", *shlex.split(line)] for line in script.splitlines()]
    assert [subprocess.check_output(words) for words in commands] == [b"", b"HELLO\n", b""]


@pytest.mark.parametrize("entry", blocks("toml"))
async def test_the_entries(home, entry):
    configure(home, entry)
    catalog.check_agents_config()
    if "my-cli" in entry:
        async with crosstie.AcpManager() as manager:
            session = await manager.spawn("my-cli")
            assert await manager.send_prompt(session.id, "Hello") == "HELLO"


def test_the_python(capsys):
    (code,) = blocks("python")
    exec(code, {})
    assert capsys.readouterr().out == "True\n"


def test_every_key_and_public_name_is_described():
    assert [key for key in KEYS if f"`{key}`" not in PAGE] == []
    python = (ROOT / "docs/python.md").read_text()
    names = [*crosstie.__all__, *vars(crosstie.AcpManager)]
    assert [name for name in names if name[0] != "_" and name not in python] == []


def test_the_custom_agent_example(capsys):
    runpy.run_path(str(ROOT / "examples/custom_agent.py"))
    assert capsys.readouterr().out == "HELLO FROM MY OWN AGENT\n"


@pytest.mark.parametrize(
    ("name", "words"), [("use_claude", "not installed"), ("fall_back", "No agent could answer")]
)
def test_the_other_examples_say_when_no_agent_is_installed(name, words):
    with pytest.raises(SystemExit, match=words):
        runpy.run_path(str(ROOT / f"examples/{name}.py"))
