"""`crosstie acp client`: start an ACP agent and talk to it in the terminal."""

import argparse
import asyncio
import contextlib
import logging
import os
import re
import shlex
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from crosstie.cli import EXIT_FAILURE, existing_folder
from crosstie.cli.signals import TERMINATION, interrupt, until_signal
from crosstie.config.files import write_atomic
from crosstie.errors import UsageError
from crosstie.process import inherited_environment
from crosstie.terminal.client import Client

log = logging.getLogger(__name__)

_BRIDGES = ("crosstie", "openclaw")
_SECRET_FLAG = re.compile(r"--(?:gateway-)?(token|password)(?:=(.*))?", re.S)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--cwd", metavar="DIR", type=existing_folder, default=".", help="the folder to work in")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--agent", metavar="NAME", help="the agent behind the bridge (default: openclaw)")
    add("--server", metavar="CMD", help="start this ACP agent in place of `crosstie acp`")
    add = parser.add_argument
    add("--server-verbose", action="store_true", help="start the agent with --verbose")
    add("-v", "--verbose", action="store_true", help="log each of the client's steps to stderr")
    add("--trace", metavar="FILE", help="append every frame to FILE, with secrets masked")
    add(
        "--server-args",
        metavar="ARG",
        nargs=argparse.REMAINDER,
        default=[],
        help="give all the remaining arguments to the agent",
    )
    parser.epilog = (
        "examples:\n"
        "  crosstie acp client --agent demo\n"
        "  crosstie acp client --server-args --url wss://gateway-host:18789 --token-file ~/token\n"
        "  crosstie acp client --server gemini --server-args --acp"
    )


def run(arguments: argparse.Namespace) -> int:
    argv = _server_command(arguments)
    is_bridge = any(Path(word).stem.lower() in _BRIDGES for word in argv[:4])
    # Only a bridge needs the Gateway's secrets, and only a bridge is known to take them by file.
    env = {**(os.environ if is_bridge else inherited_environment()), "OPENCLAW_SHELL": "acp-client"}
    if not is_bridge and any(map(_SECRET_FLAG.fullmatch, argv)):
        log.warning("A token or password in --server-args shows in process lists.")
    client = Client(arguments.cwd, interrupt)

    async def converse() -> int:
        with _secrets_in_files(argv) if is_bridge else contextlib.nullcontext(argv) as safe_argv:
            return 0 if await client.run(safe_argv, env) else EXIT_FAILURE

    signals = (signal.SIGINT, *TERMINATION)
    return asyncio.run(until_signal(converse(), *signals, take_interrupt=client.cancel_turn))


def _server_command(arguments: argparse.Namespace) -> list[str]:
    extra = list(arguments.server_args)
    if arguments.server is None:
        # -P keeps a project's own crosstie.py or json.py from being imported.
        command = [sys.executable, "-P", "-m", "crosstie"]
        extra += ["--agent", arguments.agent] if arguments.agent else []
    else:
        command = _words(arguments.server)
    if Path(command[-1]).stem.lower() in _BRIDGES and extra[:1] != ["acp"]:
        command.append("acp")
    if arguments.server_verbose and not {"-v", "--verbose"} & set(extra):
        extra.append("--verbose")
    return command + extra


def _words(command: str) -> list[str]:
    """A program's path, which may hold spaces, or a whole command line. No shell is involved."""
    try:
        is_path = os.path.isfile(os.path.expanduser(command))
        words = [command] if is_path else shlex.split(command, posix=os.name != "nt")
    except ValueError as error:
        raise UsageError(f"Cannot read --server: {error}.") from error
    if not words:
        raise UsageError("--server is empty.")
    return [os.path.expanduser(word.strip('"') if os.name == "nt" else word) for word in words]


@contextlib.contextmanager
def _secrets_in_files(argv: list[str]) -> Iterator[list[str]]:
    """`argv` with each `--token X` as `--token-file F`, where F lasts as long as the client."""
    with contextlib.ExitStack() as cleanup:
        safe, words = [], iter(argv)
        for word in words:
            if flag := _SECRET_FLAG.fullmatch(word):
                secret = next(words, None) if flag[2] is None else flag[2]
                if secret is None:
                    raise UsageError(f"{word} needs a value.")
                path = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), flag[1])
                write_atomic(path, os.fsencode(secret))
                safe += [f"--{flag[1]}-file", str(path)]
            else:
                safe.append(word)
        yield safe
