import shlex

import pytest

from crosstie import __version__
from crosstie.cli import COMMANDS, command_parser
from tests.support.command import crosstie


def test_version():
    assert crosstie("--version") == (0, f"crosstie {__version__}\n", "")


def test_help_lists_every_command():
    result = crosstie("--help")
    assert result.status == 0
    assert all(f"\n  {command} " in result.out for command in COMMANDS)
    assert crosstie() == (2, "", result.out)


def test_an_unknown_command_is_told_the_choices():
    result = crosstie("server")
    assert result.status == 2
    assert "unknown command 'server'; choose from acp, " in result.err


@pytest.mark.parametrize("command", COMMANDS)
def test_every_commands_help_has_examples_that_parse(command, home, monkeypatch):
    result = crosstie(*command.split(), "--help")
    assert result.status == 0
    _, _, examples = result.out.rpartition("\nexample")
    lines = [line for line in examples.splitlines() if f"crosstie {command}" in line]
    assert lines
    monkeypatch.setattr("os.path.isdir", lambda _: True)
    for line in lines:
        words = shlex.shlex(line.partition(f"crosstie {command}")[2], None, True, "()<>|")
        words.whitespace_split = True
        arguments = list(iter(lambda words=words: _word(words), None))
        assert command_parser(command).parse_args(arguments).run


def _word(words):
    word = words.get_token()
    return None if word is None or word[0] in "()<>|" else word


@pytest.mark.parametrize("profile", [["--profile", "work"], ["--profile=work"]])
def test_a_profile_may_stand_before_the_command(profile, monkeypatch):
    monkeypatch.setattr("crosstie.cli.acp.run", lambda arguments: print(arguments.profile) or 0)
    assert crosstie(*profile, "acp") == (0, "work\n", "")


def test_an_error_cannot_steer_the_terminal():
    result = crosstie("run", "--agent", "\x1b[2Jx", "hi")
    assert result.status == 2
    assert "\x1b" not in result.err and "Unknown agent" in result.err
