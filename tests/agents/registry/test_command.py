import json
import tomllib

import pytest

from tests.support.command import SAVED, crosstie
from tests.support.machine import configure, npm_install
from tests.support.programs import shell_program


def listed(*flags):
    return {agent["id"]: agent for agent in json.loads(crosstie("agents", "--json", *flags).out)}


def entries(home):
    return tomllib.loads((home / "crosstie/config.toml").read_text()).get("agents", {})


def test_the_table_puts_installed_agents_first(tmp_path):
    file = npm_install(tmp_path, "@openai/codex", "codex", "0.1.0\x1b[2J")
    result = crosstie("agents")
    head, first, second, *_ = result.out.splitlines()
    assert head.split() == ["ID", "NAME", "STATUS", "VERSION", "WHERE"]
    assert first.startswith("codex") and " 0.1.0" in first and first.endswith(str(file))
    assert "not installed" in second and "\x1b" not in result.out
    assert (result.status, result.err) == (0, "")


def test_with_nothing_installed_the_demo_is_suggested():
    assert "--agent demo" in crosstie("agents").err


def test_json_and_refresh(path):
    assert listed()["claude"]["installed"] is False
    shell_program(path / "claude", "echo 2.0.1")
    claude = listed("--refresh")["claude"]
    assert (claude["version"], claude["version_command"]) == ("2.0.1", "claude --version")


def test_a_wrong_entry_fails_the_command_but_the_rest_is_listed(home, caplog):
    configure(home, "[agents.mine]\nbinry = 'x'")
    result = crosstie("agents", "--json")
    assert result.status == 1 and json.loads(result.out)
    assert "did you mean binary" in caplog.text


@pytest.mark.parametrize("saved", ["clean", "bom", "crlf", "utf-16"])
def test_add_then_remove_keeps_the_rest_of_the_file(home, project, monkeypatch, saved):
    file = configure(home, SAVED[saved]("# keep me\n[routes]\nbest = ['claude']\n"))
    program = shell_program(project / "my cli", "echo 1.0")
    monkeypatch.chdir(project)
    flags = ["--binary", "./my cli", "--arg=--format", "--arg", "a b", "--env", "A=b=c"]
    result = crosstie("agents", "add", "Mine", *flags)
    assert result.status == 0 and "crosstie run --agent mine" in result.err
    entry = {"binary": str(program), "spawn_args": ["--format", "a b"], "env": {"A": "b=c"}}
    assert entries(home) == {"mine": entry}
    assert listed()["mine"]["installed"]

    assert crosstie("agents", "remove", "MINE").status == 0
    assert "mine" not in listed()
    assert file.read_text().strip() == "# keep me\n[routes]\nbest = ['claude']"


def test_arguments_in_the_binary_are_pointed_out():
    assert "belong in spawn_args" in crosstie("agents", "add", "a", "--binary", "x --chat").err


def test_an_entry_is_replaced_only_on_request(home):
    assert "is not installed" in crosstie("agents", "add", "a", "--binary", "x", "--name", "X").err
    assert "--replace" in crosstie("agents", "add", "a", "--binary", "y").err
    assert entries(home)["a"]["binary"] == "x"
    assert crosstie("agents", "add", "a", "--binary", "y", "--replace").status == 0
    assert entries(home) == {"a": {"binary": "y"}}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "--binary or --url"),
        (["--binary", "x", "--version-command", "x; y"], "no shell"),
        (["--binary", "x", "--env", "A"], "VAR=VALUE"),
        (["--url", "nowhere"], "a URL such as"),
    ],
)
def test_a_wrong_entry_is_not_saved(home, flags, words):
    result = crosstie("agents", "add", "mine", *flags)
    assert result.status == 2 and words in result.err
    assert not (home / "crosstie/config.toml").exists()


def test_removing_a_built_in_agent_removes_only_its_overrides():
    assert "It is built in" in crosstie("agents", "remove", "claude").err
    crosstie("agents", "add", "claude", "--name", "Mine")
    assert listed()["claude"]["name"] == "Mine"
    assert crosstie("agents", "remove", "claude").status == 0
    assert listed()["claude"]["name"] == "Claude Code"
