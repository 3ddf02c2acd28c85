"""Checks each editor's entry by starting its command as the editor would."""

import asyncio
import contextlib
import os
import shlex
from collections.abc import Mapping
from functools import partial
from typing import Any

from crosstie import catalog, trace
from crosstie.acp import PROTOCOL_VERSION, Json, codes
from crosstie.acp.peer import Peer
from crosstie.acp.transport import LineTransport
from crosstie.config.masking import masked_arguments, secrets_in
from crosstie.config.text import read_text
from crosstie.doctor.report import Check, Job
from crosstie.editors.known import EDITORS, Editor, Entry
from crosstie.editors.settings import Settings, bridge_arguments
from crosstie.errors import ConfigError, ConnectionLostError, CrosstieError
from crosstie.process import Child

# What a program gets from the desktop, with no shell's start-up files in between.
_DESKTOP_VARIABLES = ("HOME", "USER", "LOGNAME", "LANG", "TMPDIR", "DBUS_SESSION_BUS_ADDRESS")


def find_entries() -> tuple[list[tuple[Editor, Entry]], list[Check]]:
    """Our entries, and a check for each file that its editor cannot read."""
    entries: list[tuple[Editor, Entry]] = []
    checks = []
    for editor in EDITORS.values():
        try:
            settings = Settings(editor)
            found, problem = settings.entries(), settings.unreadable_because()
        except ConfigError as error:
            found, problem = [], str(error)
        entries += [(editor, entry) for entry in found]
        if problem:
            checks.append(Check("editors", editor.id, optional=not _mentions_us(editor)))
            checks[-1].fail(problem)
    if not entries and not checks:
        checks.append(Check("editors", "none"))
        checks[0].status = "skipped"
        checks[0].facts["reason"] = "no entry yet; `crosstie setup EDITOR` adds one"
    return entries, checks


def agent_of(entry: Entry) -> str:
    """The id of the agent that the entry serves; empty if it is unknown."""
    name, words = catalog.GATEWAY, bridge_arguments(entry.argv) or ()
    for before, word in zip(("", *words), words, strict=False):
        if before == "--agent" or word.startswith("--agent="):
            name = word.removeprefix("--agent=")
    try:
        return catalog.canonical_name(name).partition("/")[0]
    except CrosstieError:
        return ""


def job(editor: Editor, entry: Entry, folder: str) -> Job:
    check = Check("editors", f"{editor.id}: {entry.name}")
    return check, partial(_examine, check, editor, entry, folder)


async def _examine(check: Check, editor: Editor, entry: Entry, folder: str) -> None:
    shown = masked_arguments(list(entry.argv))
    check.facts = {"file": str(editor.file()), "command": shlex.join(shown)}
    named = "" if entry.name == editor.default_name else f" --name {shlex.quote(entry.name)}"
    again = f"Run `crosstie setup {editor.id}{named}` again, with the flags that you want."
    secrets = secrets_in([*entry.argv, dict(entry.env)])
    for secret in secrets:
        trace.hide(secret)
    if shown != list(entry.argv):
        check.warn("Its arguments hold a secret, which process lists show. Use --token-file.")
    if not entry.argv:
        return check.fail(f"The entry has no command. {again}")
    attempt = partial(_problem_starting, entry, folder, again)
    if editor.from_shell or os.name == "nt":
        problem = await attempt(os.environ)
    elif (problem := await attempt(_desktop_environment())) and not await attempt(os.environ):
        return check.warn(
            "It works only with this shell's variables, which an editor started from the desktop "
            f"may lack. Without them: {problem}"
        )
    if problem:
        return check.fail(problem)
    check.facts["starts"] = "yes"
    return None


def _desktop_environment() -> dict[str, str]:
    kept = {n: v for n, v in os.environ.items() if n in _DESKTOP_VARIABLES or n.startswith("XDG_")}
    return kept | {"PATH": os.defpath}


async def _problem_starting(
    entry: Entry, folder: str, again: str, env: Mapping[str, str]
) -> str | None:
    try:
        child = await Child.start(entry.argv, env={**env, **entry.env}, cwd=folder)
    except CrosstieError as error:
        return f"{error} {again}"
    transport = LineTransport(child.read, child.write)
    peer = Peer(transport, entry.name, on_request=_refuse, on_notification=_ignore)
    reading = asyncio.create_task(peer.run())
    try:
        await _converse(peer, folder)
    except ConnectionLostError:
        await child.stop()
        return f"{child.describe_exit('Its command')}\n{again}"
    except CrosstieError as error:
        return str(error)
    finally:
        await child.stop()
        reading.cancel()
        await asyncio.gather(reading, peer.close(), return_exceptions=True)
    return None


async def _converse(peer: Peer, folder: str) -> None:
    """`initialize` always succeeds. Listing reaches the agent, and leaves no session behind."""
    hello = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}}
    await peer.request("initialize", hello)
    try:
        await peer.request("session/list", {"cwd": folder})
    except codes.RpcError as error:
        if error.code != codes.METHOD_NOT_FOUND:
            raise


def _mentions_us(editor: Editor) -> bool:
    with contextlib.suppress(ConfigError):
        return "crosstie" in (read_text(editor.file()) or "").lower()
    return False


async def _refuse(method: str, params: Json) -> Any:
    raise codes.method_not_found(method)


async def _ignore(method: str, params: Json) -> None:
    """No session is open, so there is nothing to follow."""
