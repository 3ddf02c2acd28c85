"""`crosstie serve`: the agents behind the OpenAI and Anthropic HTTP APIs."""

from __future__ import annotations

import argparse
import asyncio
import json
import logging
import os
import signal
import socket
import sys
from typing import TYPE_CHECKING
from urllib.parse import quote

from crosstie import bridge, catalog, trace
from crosstie.cli import EXIT_INTERRUPT, printable
from crosstie.cli.signals import TERMINATION, on_signals
from crosstie.server.settings import Settings, load_settings
from crosstie.server.web.key import KEY_VARIABLE, Key, load_key

if TYPE_CHECKING:
    from crosstie.server.service import Finished, Service

log = logging.getLogger(__name__)

DRAIN_SECONDS = 30  # for the requests in flight when a signal asks the server to end
MAX_PORT = 65535


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", metavar="HOST", help="the address to listen on (default: 127.0.0.1)")
    add("--port", metavar="N", type=_port, help="the port; 0 picks a free one (default: 8787)")
    add("--workspace", metavar="DIR", help="run the agents in DIR, not in an empty folder")
    add(
        "--permissions",
        type=lambda text: text.strip().lower(),
        choices=("read", "all", "none"),
        help="what the agents may do with their own tools (default: none)",
    )
    add("--print-key", action="store_true", help="print the API key and exit")
    add("--trace", metavar="FILE", help="append every frame to FILE, with secrets masked")
    add("-v", "--verbose", action="store_true", help="log each request to stderr")
    parser.epilog = (
        f"Clients need the API key: {KEY_VARIABLE}, or else one that is made at the first start.\n"
        "\nexamples:\n  crosstie serve\n  crosstie serve --workspace . --permissions read"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.print_key:
        print(load_key().value)
        return 0
    flags = ("host", "port", "workspace", "permissions")
    settings = load_settings(**{flag: getattr(arguments, flag) for flag in flags})
    # Imported here, as completion and the manual load every command.
    from crosstie.server.web.listener import listen

    with listen(settings.host, settings.port) as listener:
        return asyncio.run(_serve(listener, settings, load_key()))


async def _serve(listener: socket.socket, settings: Settings, key: Key) -> int:
    from crosstie.server.web.listener import local_url, serving

    trace.hide(key.value)
    withheld = _prepare_environment(listener, settings, key)
    signals: asyncio.Queue[int] = asyncio.Queue()
    on_signals(signals.put_nowait, signal.SIGINT, *TERMINATION)
    async with serving(listener, settings, key.value, bridge.serve) as service:
        service.observers.append(_log_request)
        agents = await asyncio.to_thread(catalog.usable_agents)
        for line in _greeting(local_url(listener), settings, key, agents):
            print(printable(line), file=sys.stderr)
        _warn(settings, withheld)
        received = await signals.get()
        await _drain(service, signals)
    return EXIT_INTERRUPT if received == signal.SIGINT else 0


def _prepare_environment(listener: socket.socket, settings: Settings, key: Key) -> list[str]:
    """Shape what the agents inherit, and return the names of the variables that were removed."""
    from crosstie.server.sessions.loops import remove_own_address
    from crosstie.server.web.guard import host_name, own_names
    from crosstie.server.web.listener import local_url

    if any(os.environ.get(n) for n in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY")):
        # An agent's tool calls come straight here, not through the user's web proxy.
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        if direct != "*":
            own = ",".join(filter(None, [direct, host_name(local_url(listener))]))
            os.environ.update(no_proxy=own, NO_PROXY=own)
    return remove_own_address(os.environ, own_names(settings), listener.getsockname()[1], key.value)


async def _drain(service: Service, signals: asyncio.Queue[int]) -> None:
    if service.in_flight:
        message = "Waiting up to %d s for the requests in flight (%d). Ctrl-C ends them now."
        log.warning(message, DRAIN_SECONDS, service.in_flight)
    waits = [asyncio.create_task(service.drain()), asyncio.create_task(signals.get())]
    await asyncio.wait(waits, timeout=DRAIN_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()


def _greeting(url: str, settings: Settings, key: Key, agents: list[str]) -> list[str]:
    """An old key is shown only at a terminal, as stderr may be a service's log."""
    if key.file is None:
        about_key, shown = f"from {KEY_VARIABLE}", f"${KEY_VARIABLE}"
    elif key.is_new:
        about_key, shown = f"{key.value} (new, stored in {key.file})", key.value
    else:
        about_key, shown = f"stored in {key.file}", "$(crosstie serve --print-key)"
    link = f"#key={quote(key.value, safe='')}" if key.is_new or sys.stderr.isatty() else ""
    model, prompt = ("auto", "Say hello") if agents else (catalog.DEMO, "help")
    body = json.dumps({"model": model, "messages": [{"role": "user", "content": prompt}]})
    return [
        f"Crosstie is serving on {url}",
        f"  Models:     {', '.join([*settings.routes, *agents]) or 'demo (no agent is installed)'}",
        f"  Workspace:  {settings.workspace or 'an empty folder'}",
        f"  Own tools:  {settings.permissions}",
        f"  API key:    {about_key}",
        f"  Dashboard:  {url}/{link}",
        "Try it:",
        f'  curl {url}/v1/chat/completions -H "Authorization: Bearer {shown}"'
        f" -H 'Content-Type: application/json' -d '{body}'",
    ]


def _warn(settings: Settings, withheld: list[str]) -> None:
    from crosstie.server.web.guard import LOOPBACK_NAMES

    if withheld:
        log.warning("Agents do not get %s: they would call this server.", ", ".join(withheld))
    if settings.workspace and settings.permissions == "none":
        log.warning("Agents cannot look into the workspace without --permissions read or all.")
    if settings.host.lower() not in LOOPBACK_NAMES:
        log.warning("Other hosts can connect, without encryption. Put a TLS proxy in front.")


def _log_request(request: Finished) -> None:
    level = logging.WARNING if request.status in (502, 504) else logging.INFO
    what = f"{request.dialect} {request.agent or '-'} {request.status} {request.seconds:.2f} s"
    log.log(level, "%s", f"{what}: {request.error}" if request.error else what)


def _port(text: str) -> int:
    if not text.strip().isdecimal() or int(text) > MAX_PORT:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to {MAX_PORT}")
    return int(text)
