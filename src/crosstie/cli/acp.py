"""`crosstie acp`: the bridge on stdin and stdout."""

import argparse
import asyncio
import contextlib
import logging
import signal
import sys
from collections.abc import Callable

from crosstie import bridge, catalog, trace
from crosstie.acp.stdio import StdioTransport, unblocked_log
from crosstie.backend import Backend, GatewayOptions
from crosstie.bridge.capabilities import LOGIN_FLAG
from crosstie.cli.deferred import defer
from crosstie.cli.signals import TERMINATION, until_signal
from crosstie.errors import CrosstieError

log = logging.getLogger(__name__)

FINISH_SECONDS = 600  # for the replies in flight when input ends while the client still listens
FLUSH_SECONDS = 30  # for the client to take the last output

EDITOR_TOOLS = ("files", "terminal")
# OpenClaw's stand-alone bridge also takes each of these with `gateway-` in front.
_CONNECTION_FLAGS = (
    ("url", "URL", "the Gateway's WebSocket URL; no stored secret is sent to it"),
    ("token", "TOKEN", "the Gateway's token (shows in process lists)"),
    ("token-file", "FILE", "read the token from a file"),
    ("password", "PASSWORD", "the Gateway's password (shows in process lists)"),
    ("password-file", "FILE", "read the password from a file"),
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_bridge_flags(parser)
    parser.add_argument(LOGIN_FLAG, metavar="METHOD", help=argparse.SUPPRESS)  # added by editors
    parser.epilog = (
        "To try the bridge without an editor, run `crosstie acp client`.\n\n"
        "examples:\n"
        "  crosstie acp\n"
        "  crosstie acp --url wss://gateway-host:18789 --token-file ~/gateway.token\n"
        "  crosstie acp --agent claude"
    )


def add_bridge_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--agent",
        metavar="NAME",
        default="openclaw",
        help="an agent from `crosstie agents`, such as claude/opus, openclaw/design or demo"
        " (default: openclaw)",
    )
    add("--trace", metavar="FILE", help="append every frame to FILE, with secrets masked")
    add("-v", "--verbose", action="store_true", help="log each step to stderr")
    add = parser.add_argument_group("for an OpenClaw Gateway").add_argument
    for name, metavar, text in _CONNECTION_FLAGS:
        dest = add(f"--{name}", metavar=metavar, help=text).dest
        add(f"--gateway-{name}", dest=dest, help=argparse.SUPPRESS)
    add("--profile", metavar="NAME", help="read the settings of this OpenClaw profile")
    add("--session", metavar="KEY", help="use this session key, such as agent:main:main")
    add("--session-label", metavar="LABEL", help="use the existing session with this label")
    add("--require-existing", action="store_true", help="fail if the session does not exist")
    add("--reset-session", action="store_true", help="reset the session before its first use")
    add("--no-prefix-cwd", action="store_true", help="do not begin prompts with the folder")
    add(
        "--provenance",
        type=lambda text: text.strip().lower(),
        choices=("off", "meta", "meta+receipt"),
        default="off",
        help="tell the Gateway that prompts come through ACP (default: off)",
    )
    add(
        "--editor-tools",
        metavar="LIST",
        type=_editor_tools,
        help="lend the editor's tools to the agent: files, terminal, both with a comma, or none",
    )


def gateway_options(arguments: argparse.Namespace) -> GatewayOptions:
    same_name = set(GatewayOptions.__struct_fields__) - {"prefix_cwd"}
    values = {name: getattr(arguments, name) for name in same_name}
    return GatewayOptions(**values, prefix_cwd=not arguments.no_prefix_cwd)


def run(arguments: argparse.Namespace) -> int:
    # websockets imports these for its development builds and for proxies: an eighth of our start.
    defer("importlib.metadata")
    defer("urllib.request")
    options = gateway_options(arguments)
    for name in ("token", "password"):
        if secret := getattr(options, name):
            trace.hide(secret)
            log.warning("--%s shows in process lists. Prefer --%s-file.", name, name)

    if arguments.login is not None:
        from crosstie.cli.login import log_in

        return log_in(catalog.open_backend(arguments.agent, gateway=options), arguments.login)

    failures: list[CrosstieError] = []

    def open_backend() -> Backend:
        failures.clear()
        try:
            return catalog.open_backend(arguments.agent, gateway=options)
        except CrosstieError as error:
            failures.append(error)
            raise

    backend: Backend | Callable[[], Backend] = open_backend
    # An editor shows a request's error, but not why its agent exited; so the bridge runs anyway.
    with contextlib.suppress(CrosstieError):
        backend = open_backend()
    if not sys.stdin.isatty():
        status = asyncio.run(_serve_stdio(backend))
    elif not failures:
        log.warning("Waiting for ACP on stdin. To type prompts, run `crosstie acp client`.")
        status = asyncio.run(_serve_stdio(backend))
    if failures:
        raise failures[0]
    return status


async def _serve_stdio(backend: Backend | Callable[[], Backend]) -> int:
    async def serve() -> int:
        transport = StdioTransport()
        serving = bridge.serve(transport, backend, finish_seconds=FINISH_SECONDS, local=True)
        task = asyncio.create_task(serving)
        gone = asyncio.create_task(transport.output.gone.wait())
        try:
            await asyncio.wait([task, gone], return_when=asyncio.FIRST_COMPLETED)
        finally:
            gone.cancel()
            task.cancel()
            await asyncio.wait([task])
        if not task.cancelled():
            task.result()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(transport.output.drain(0), FLUSH_SECONDS)
        return 0

    async with unblocked_log():
        return await until_signal(serve(), signal.SIGINT, *TERMINATION)


def _editor_tools(text: str) -> frozenset[str]:
    names = frozenset(text.lower().replace(",", " ").split()) - {"none"}
    if unknown := names.difference(EDITOR_TOOLS):
        choices = ", ".join(EDITOR_TOOLS)
        raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {choices}, none")
    return names
