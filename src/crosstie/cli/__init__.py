"""The `crosstie` command. Each subcommand is a module, imported only when it runs.

A module offers `configure(parser)` and `run(arguments) -> exit status`.
"""

import argparse
import gc
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from crosstie._version import __version__
from crosstie.errors import CrosstieError, UnknownAgentError, UsageError
from crosstie.terminal.text import printable as printable

EXIT_FAILURE = 1
EXIT_USAGE = 2
EXIT_INTERRUPT = 130
OBJECTS_PER_COLLECTION = 50_000  # at the usual 700, a start spends 5% of its time collecting

COMMANDS = {
    "acp": ("acp", "Serve an agent to an editor, over ACP on stdin and stdout"),
    "acp client": ("client", "Talk to an ACP agent in the terminal"),
    "run": ("run", "Send one prompt to an agent and print the answer"),
    "agents": ("agents", "List the agents, or add and remove your own"),
    "serve": ("serve", "Offer the agents behind the OpenAI and Anthropic HTTP APIs"),
    "config": ("config", "Read and change config.toml"),
    "setup": ("setup", "Add Crosstie to an editor's settings"),
    "doctor": ("doctor", "Check the Gateway, the agents and the editors' entries"),
    "completion": ("completion", "Print a completion script for a shell"),
}


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    _fill_closed_streams()
    command, rest = _split_command(list(sys.argv[1:] if argv is None else argv))
    try:
        arguments = command_parser(command).parse_args(rest)
        _start_logging(verbose=getattr(arguments, "verbose", False))
        if trace_file := getattr(arguments, "trace", None):
            from crosstie import trace

            trace.start(trace_file)
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except CrosstieError as error:
        say(f"crosstie: {error}")
        return EXIT_USAGE if isinstance(error, UsageError | UnknownAgentError) else EXIT_FAILURE
    except KeyboardInterrupt:
        return EXIT_INTERRUPT
    except BrokenPipeError:
        # Keeps the interpreter's last flush from failing again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_FAILURE
    return status


def command_parser(command: str) -> argparse.ArgumentParser:
    module_name, summary = COMMANDS[command]
    module = importlib.import_module(f"crosstie.cli.{module_name}")
    parser = argparse.ArgumentParser(
        prog=f"crosstie {command}",
        description=f"{summary}.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    module.configure(parser)
    parser.set_defaults(run=module.run)
    return parser


def main_parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<12}{summary}" for name, (_, summary) in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="crosstie",
        usage="crosstie COMMAND [OPTION ...]",
        description="Connects editors and programs to the AI agents that you already run."
        f"\n\ncommands:\n{listing}",
        epilog='example:\n  crosstie run --agent demo "read README.md"',
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"crosstie {__version__}")
    return parser


def say(text: str) -> None:
    """For all that is not a command's result."""
    print(printable(text), file=sys.stderr)


def existing_folder(text: str) -> str:
    """An argument's type: the absolute path of a folder."""
    path = os.path.expanduser(text)
    try:
        if os.path.isdir(path):
            return os.path.abspath(path)
    except OSError as error:
        raise argparse.ArgumentTypeError("the current folder no longer exists") from error
    raise argparse.ArgumentTypeError(f"{text!r} is not a folder")


def _split_command(words: list[str]) -> tuple[str, list[str]]:
    # OpenClaw takes --profile before the command, and people carry that habit over.
    lead = 2 if words[:1] == ["--profile"] else int(bool(words) and words[0][:10] == "--profile=")
    for length in (2, 1):
        command = " ".join(words[lead : lead + length])
        if command in COMMANDS:
            return command, words[:lead] + words[lead + length :]
    return _exit_without_command(words)


def _exit_without_command(words: list[str]) -> NoReturn:
    parser = main_parser()
    if not words:
        parser.print_help(sys.stderr)
        raise SystemExit(EXIT_USAGE)
    parser.parse_known_args(words[:1])  # exits for --help and --version
    parser.error(f"unknown command {words[0]!r}; choose from {', '.join(COMMANDS)}")


def _fill_closed_streams() -> None:
    """After `<&-` or `2>&-`, the next file or socket that is opened would take that place."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r", closefd=False))


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"crosstie: {printable(super().format(record))}"


def _start_logging(*, verbose: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter())
    logging.basicConfig(handlers=[handler])
    # Only our own loggers get louder: the libraries' debug output holds frames, and so secrets.
    logging.getLogger("crosstie").setLevel(logging.DEBUG if verbose else logging.WARNING)
