"""`crosstie completion`: a script for the shell, made from the commands' own parsers."""

import argparse

import shtab

from crosstie import catalog
from crosstie.cli import COMMANDS, command_parser, main_parser
from crosstie.config.keys import ANY_NAME, dotted, known_keys

SHELLS = ("bash", "zsh", "fish", "powershell")

_PATHS = {"FILE": shtab.FILE, "DIR": shtab.DIRECTORY}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shell", metavar="SHELL", type=str.lower, choices=SHELLS, help=", ".join(SHELLS)
    )
    parser.epilog = """\
The script starts no program while you type. Make it anew after an upgrade or a new agent.

examples:
  crosstie completion bash > ~/.local/share/bash-completion/completions/crosstie
  crosstie completion zsh > "${fpath[1]}/_crosstie"
  crosstie completion fish > ~/.config/fish/completions/crosstie.fish"""


def run(arguments: argparse.Namespace) -> int:
    print(shtab.complete(_command_tree(), arguments.shell))
    return 0


def _command_tree() -> argparse.ArgumentParser:
    """One parser for all commands. The program has none, as it imports only the one it runs."""
    parsers = {"": main_parser()}
    branches = {}
    for command, (_, summary) in COMMANDS.items():
        parent, _, name = command.rpartition(" ")
        if parent not in branches:
            branches[parent] = parsers[parent].add_subparsers()
        own = command_parser(command)
        _add_candidates(own)
        parsers[command] = branches[parent].add_parser(
            name, help=summary, description=summary, parents=[own], add_help=False
        )
    return parsers[""]


def _add_candidates(parser: argparse.ArgumentParser) -> None:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                _add_candidates(inner)
        elif action.metavar in _PATHS:
            vars(action)["complete"] = _PATHS[str(action.metavar)]
        elif "--agent" in action.option_strings:
            action.choices = catalog.agent_names()
        elif action.metavar == "KEY" and not action.option_strings:
            action.choices = [dotted(key) for key in known_keys() if ANY_NAME not in key]
