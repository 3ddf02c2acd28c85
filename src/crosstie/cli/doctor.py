"""`crosstie doctor`: checks everything between an editor and an agent."""

import argparse
import asyncio
import contextlib
import json
import logging
import signal
import sys
from collections.abc import Callable, Iterator

from crosstie import doctor
from crosstie.backend import GatewayOptions
from crosstie.cli import EXIT_FAILURE, printable
from crosstie.cli.signals import TERMINATION, until_signal
from crosstie.doctor.report import as_json, as_lines


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    add = parser.add_argument_group("to check another OpenClaw Gateway").add_argument
    add("--url", metavar="URL", help="the Gateway's WebSocket URL; no stored secret is sent to it")
    add("--token-file", metavar="FILE", help="read the token from a file")
    add("--password-file", metavar="FILE", help="read the password from a file")
    add("--profile", metavar="NAME", help="read the settings of this OpenClaw profile")
    parser.epilog = """\
It sends no prompt and prints no secret. The exit status is 1 if something that is configured is
broken; an agent that is merely installed gets a warning.

examples:
  crosstie doctor
  crosstie doctor --json --profile work"""


def run(arguments: argparse.Namespace) -> int:
    options = GatewayOptions(
        url=arguments.url,
        token_file=arguments.token_file,
        password_file=arguments.password_file,
        profile=arguments.profile,
    )
    # The report says the same, and with secrets masked.
    logging.getLogger("crosstie").setLevel(logging.ERROR)

    async def report() -> int:
        with _progress() as progress:
            result = as_json(await doctor.examine(options, progress))
        text = json.dumps(result, indent=2) if arguments.json else "\n".join(as_lines(result))
        print(printable(text))
        return 0 if result["ok"] else EXIT_FAILURE

    return asyncio.run(until_signal(report(), signal.SIGINT, *TERMINATION))


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[list[str]], None]]:
    def line(names: list[str]) -> str:
        return printable(f"Checking {', '.join(names)} ...")

    if not sys.stderr.isatty():
        yield lambda names: print(line(names), file=sys.stderr) if names else None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Looking for agents ...") as status:
        yield lambda names: status.update(Text(line(names)))
