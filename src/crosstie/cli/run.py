"""`crosstie run`: one prompt, one answer."""

import argparse
import asyncio
import math
import os
import signal
import sys

from crosstie import catalog
from crosstie.backend import Launch
from crosstie.cli import existing_folder, printable
from crosstie.cli.signals import TERMINATION, interrupt, until_signal
from crosstie.errors import UsageError
from crosstie.permissions import POLICIES
from crosstie.terminal import piped
from crosstie.terminal.host import has_terminal
from crosstie.terminal.once import Job, run_once


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("prompt", metavar="PROMPT", nargs="+", help="what to ask; - stands for all of stdin")
    add(
        "--agent",
        metavar="NAME",
        help="an agent from `crosstie agents`, such as claude/opus (default: the configured"
        " Gateway, else the first installed agent, else demo)",
    )
    add("--cwd", metavar="DIR", type=existing_folder, default=".", help="the folder to work in")
    add(
        "--permissions",
        type=lambda text: text.strip().lower(),
        choices=POLICIES,
        default="ask",
        help="ask: allow reads and searches, ask about the rest; read: deny the rest; all; none"
        " (default: ask, which acts as read with no terminal)",
    )
    add("--timeout", metavar="S", type=_seconds, help="cancel and fail after S seconds")
    add("--json", action="store_true", help="print each update, then the result, as a JSON line")
    add("--trace", metavar="FILE", help="append every frame to FILE, with secrets masked")
    add("-v", "--verbose", action="store_true", help="log each step to stderr")
    parser.epilog = (
        "examples:\n"
        '  crosstie run --agent demo "read README.md"\n'
        '  crosstie run --agent claude --permissions all "Fix the failing test"\n'
        '  crosstie run --json --timeout 300 "Review the diff that follows." -'
    )


def run(arguments: argparse.Namespace) -> int:
    name = arguments.agent
    if name is None:
        name = catalog.default_agent()
        print(f"Using {printable(name)}. Choose another with --agent.", file=sys.stderr)
    nobody_to_ask = arguments.permissions == "ask" and not has_terminal()
    policy = "read" if nobody_to_ask else arguments.permissions
    backend = catalog.open_backend(name, launch=Launch(cwd=arguments.cwd, permissions=policy))
    job = Job(
        prompt=_prompt(arguments.prompt),
        cwd=arguments.cwd,
        permissions=arguments.permissions,
        timeout=arguments.timeout,
        as_json=arguments.json,
    )

    async def answer() -> int:
        await run_once(backend, job, interrupt)
        return 0

    return asyncio.run(until_signal(answer(), signal.SIGINT, *TERMINATION))


def _prompt(words: list[str]) -> str:
    parts = [" ".join(words)]
    if "-" in (words[0], words[-1]):
        if os.isatty(0):
            print("Type the prompt, then Ctrl-D.", file=sys.stderr)
        text = piped.read_all().rstrip()
        if not text:
            raise UsageError("There is no prompt on stdin.")
        parts = [text, " ".join(words[1:])] if words[0] == "-" else [" ".join(words[:-1]), text]
    prompt = "\n\n".join(filter(None, parts))
    if not prompt.strip():
        raise UsageError("The prompt is empty.")
    return prompt


def _seconds(text: str) -> float:
    try:
        seconds = float(text.strip().lower().removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
    return seconds
