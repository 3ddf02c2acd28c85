"""`crosstie setup`: puts this installation into an editor's settings."""

import argparse
import os
import shutil
import sys
import sysconfig

from crosstie import catalog
from crosstie.cli import EXIT_FAILURE, printable, say
from crosstie.cli.acp import add_bridge_flags, gateway_options
from crosstie.config.masking import display_url
from crosstie.editors.known import EDITORS, Entry
from crosstie.editors.settings import Settings
from crosstie.editors.snippets import SNIPPETS
from crosstie.errors import UsageError
from crosstie.openclaw.settings import gateway_configured
from crosstie.openclaw.settings.target import ALLOW_INSECURE, websocket_url

# An editor does not see the shell's variables, so those that say where things are go along.
_PATH_VARIABLES = ("CROSSTIE_HOME", "OPENCLAW_HOME", "OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH")
_OTHER_VARIABLES = ("OPENCLAW_PROFILE", "OPENCLAW_GATEWAY_PORT", "OPENCLAW_INCLUDE_ROOTS")
_SECRET_VARIABLES = ("OPENCLAW_GATEWAY_URL", "OPENCLAW_GATEWAY_TOKEN", "OPENCLAW_GATEWAY_PASSWORD")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "editor",
        metavar="EDITOR",
        type=lambda text: text.strip().lower(),
        choices=[*EDITORS, *SNIPPETS],
        help=f"{', '.join(EDITORS)} (edits its file), or {', '.join(SNIPPETS)} (prints a snippet)",
    )
    add("-y", "--yes", action="store_true", help="change the file without asking")
    add("--remove", action="store_true", help="take the entry out again")
    add("--name", metavar="LABEL", help="the entry's name, to have several (default: Crosstie)")
    add_bridge_flags(parser)
    for action in parser._actions:
        if action.dest in ("token", "password"):
            action.help = argparse.SUPPRESS  # still parsed, to say why they are refused
    parser.epilog = """\
The flags of `crosstie acp` go into the entry.

examples:
  crosstie setup zed
  crosstie setup zed --agent claude --name Claude
  crosstie setup jetbrains --url wss://gateway-host:18789 --token-file ~/.gateway-token
  crosstie setup zed --remove"""


def run(arguments: argparse.Namespace) -> int:
    editor = EDITORS.get(arguments.editor)
    name = (arguments.name or "").strip() or (editor.default_name if editor else "Crosstie")
    if editor is None:
        if arguments.remove:
            raise UsageError(f"Crosstie changes no file of {arguments.editor}. Delete the snippet.")
        print(SNIPPETS[arguments.editor](_entry(name, arguments)), end="")
    else:
        settings = Settings(editor)
        name = settings.spelled(name)
        if arguments.remove:
            return _remove(settings, name, arguments.yes)
        if not _add(settings, _entry(name, arguments), arguments.yes):
            return EXIT_FAILURE
    _advise(arguments, from_shell=bool(editor and editor.from_shell))
    return 0


def _add(settings: Settings, entry: Entry, yes: bool) -> bool:
    text = settings.with_entry(entry)
    if text == settings.text:
        say(f"{settings.path} is up to date.")
    elif not _apply(settings, text, yes):
        return False
    say(settings.unreadable_because() or settings.editor.next_step.format(name=entry.name))
    return True


def _remove(settings: Settings, name: str, yes: bool) -> int:
    text = settings.without_entry(name)
    if text != settings.text:
        return 0 if _apply(settings, text, yes) else EXIT_FAILURE
    others = ", ".join(entry.name for entry in settings.entries())
    hint = f" Give --name for one of these: {others}." if others else ""
    say(f"{settings.path} has no entry {name} that starts Crosstie.{hint}")
    return 0


def _apply(settings: Settings, text: str, yes: bool) -> bool:
    print(printable(settings.diff(text)), flush=True)
    if not yes:
        print("Make this change? [y/N] ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline(80) if sys.stdin else ""
        if answer.strip().lower() not in ("y", "yes"):
            say("Nothing was changed." if answer else "\nNothing was changed. Add --yes to agree.")
            return False
    backup = settings.save(text)
    say(f"Saved {settings.path}." + (f" The previous file is {backup.name}." if backup else ""))
    return True


def _entry(name: str, arguments: argparse.Namespace) -> Entry:
    catalog.canonical_name(arguments.agent)
    _refuse_secrets(arguments)
    env = {n: _absolute(text) for n in _PATH_VARIABLES if (text := _variable(n))}
    env |= {n: text for n in (*_OTHER_VARIABLES, ALLOW_INSECURE) if (text := _variable(n))}
    entry = Entry(name, (*_this_program(), "acp", *_bridge_flags(arguments)), env)
    for word in (name, *entry.argv, *env.values()):
        if not word.isprintable():
            raise UsageError(f"{word!r} has a character that cannot go into an editor's settings.")
    return entry


def _refuse_secrets(arguments: argparse.Namespace) -> None:
    for kind in ("token", "password"):
        if getattr(arguments, kind) is not None:
            raise UsageError(
                f"A {kind} does not belong in an editor's settings. Use --{kind}-file, or leave "
                f"out --url and store both: crosstie config set gateway.remote.{kind} -"
            )
    if arguments.url:
        websocket_url(arguments.url, "--url")
        if display_url(arguments.url) != arguments.url:
            raise UsageError(
                "This --url may hold a secret, which does not belong in an editor's settings. "
                "Store it instead: crosstie config set gateway.remote.url -"
            )


def _this_program() -> list[str]:
    """Links are not resolved: the one on PATH outlives an upgrade, and its target may not."""
    installed = os.path.join(sysconfig.get_path("scripts"), "crosstie")
    for candidate in (os.path.abspath(sys.argv[0]), installed):
        if os.path.basename(candidate).lower().removesuffix(".exe") == "crosstie":
            for path in (candidate, f"{candidate}.exe"):
                if shutil.which(path):
                    return [path]
    # Without -P, a project's own files could stand in for our modules.
    return [sys.executable, "-P", "-m", "crosstie"]


def _bridge_flags(arguments: argparse.Namespace) -> list[str]:
    """The bridge's flags that were given, with paths that hold in any folder."""
    bridge = argparse.ArgumentParser(add_help=False)
    add_bridge_flags(bridge)
    words = []
    for action in bridge._actions:
        flag, value = action.option_strings[-1], getattr(arguments, action.dest)
        if action.help == argparse.SUPPRESS or value == action.default:
            continue
        if isinstance(value, frozenset):
            value = ",".join(sorted(value)) or "none"
        elif action.metavar == "FILE":
            value = _absolute(value)
        if value is True:
            words.append(flag)
        else:
            words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    return words


def _advise(arguments: argparse.Namespace, *, from_shell: bool) -> None:
    if catalog.canonical_name(arguments.agent).partition("/")[0] != catalog.GATEWAY:
        return
    if not gateway_configured(gateway_options(arguments)):
        say(
            "No OpenClaw Gateway is configured yet. Name one with `crosstie config set "
            "gateway.remote.url URL`, or run this again with --agent and one of `crosstie agents`."
        )
    if (unseen := [name for name in _SECRET_VARIABLES if _variable(name)]) and not from_shell:
        say(
            f"The editor may not see {' and '.join(unseen)} from this shell. "
            "`crosstie doctor` tries the entry without."
        )


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path.strip()))
