"""`crosstie config`: reads and changes config.toml."""

import argparse
import contextlib
import getpass
import sys
from collections.abc import Iterator
from typing import Any

import tomlkit
from tomlkit import TOMLDocument

from crosstie import catalog
from crosstie.cli import printable, say
from crosstie.config import keys
from crosstie.config.changes import leaves, parse_key, readings, set_value, unset_value, value_at
from crosstie.config.document import edit_config, read_config
from crosstie.config.keys import Key, dotted
from crosstie.config.masking import is_secret, masked
from crosstie.config.paths import config_file
from crosstie.errors import ConfigError, NotFoundError, UsageError
from crosstie.openclaw.settings import target

MAX_VALUE_BYTES = 64 * 1024

_URL: Key = ("gateway", "remote", "url")
_FINGERPRINT: Key = ("gateway", "remote", "tlsFingerprint")


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str, *examples: str) -> argparse.ArgumentParser:
        lines = "".join(f"\n  crosstie config {name} {words}".rstrip() for words in examples)
        return actions.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example{'s' * (len(examples) > 1)}:{lines}",
            formatter_class=parser.formatter_class,
        )

    get = action("get", "print a value, a table or all, with secrets masked", "gateway.remote", "")
    get.add_argument("key", metavar="KEY", nargs="?", help="names between dots")
    change = action(
        "set",
        "change one value, and keep the file's comments",
        "gateway.remote.url wss://gateway-host:18789",
        "gateway.remote.token -",
        "routes.best claude/opus,codex",
        """agents.claude.spawn_args '["--model", "opus"]'""",
    )
    change.add_argument("key", metavar="KEY", help="names between dots")
    change.add_argument(
        "value",
        metavar="VALUE",
        help="text, a number, true, false, or a list or table in TOML or JSON; - reads stdin, which"
        " keeps a secret out of the shell's history; put -- before a value that starts with a dash",
    )
    unset = action("unset", "remove a value or a table", "gateway.remote")
    unset.add_argument("key", metavar="KEY", help="names between dots")
    action("path", "print where the file is", "")
    parser.epilog = "example:\n  crosstie config set gateway.remote.url wss://gateway-host:18789"


def run(arguments: argparse.Namespace) -> int:
    if arguments.action == "path":
        print(config_file())
        return 0
    key = () if arguments.key is None else parse_key(arguments.key)
    if arguments.action == "get":
        _get(key)
    elif arguments.action == "set":
        _set(key, arguments.value)
    else:
        _unset(key)
    return 0


def _get(key: Key) -> None:
    value = value_at(read_config(), key)
    if value is None:
        _require_known(key)
        raise NotFoundError(f"{dotted(key)} is not set in {config_file()}.")
    value = masked(value, key)
    if not isinstance(value, dict):
        print(printable(value if isinstance(value, str) else _as_toml(value)))
        return
    for inner, item in leaves(value, key):
        print(printable(f"{dotted(inner)} = {_as_toml(item)}"))


def _as_toml(value: Any) -> str:
    # Within an array, a list of tables stays on one line.
    return str(tomlkit.item([value]).as_string())[1:-1]


def _set(key: Key, text: str) -> None:
    _require_known(key)
    value = _value(key, _read_value(key) if text == "-" else text)
    with _editing(key) as document:
        set_value(document, key, value)
    say(f"Set {dotted(key)} in {config_file()}.")
    if key[0] == "gateway":
        _advise_on_gateway()


def _unset(key: Key) -> None:
    # A key that is no setting can still be removed, since that is how a typo gets mended.
    if value_at(read_config(), key) is None:
        _require_known(key)
        say(f"{dotted(key)} was not set.")
        return
    with _editing(key) as document:
        unset_value(document, key)
    say(f"Removed {dotted(key)} from {config_file()}.")


@contextlib.contextmanager
def _editing(key: Key) -> Iterator[TOMLDocument]:
    """Refuses a change that breaks an agent, but not one of several that mend it."""

    def agents_fault(document: TOMLDocument) -> str | None:
        try:
            if key[0] == "agents":
                catalog.check_agents_config(document.unwrap().get("agents", {}))
        except ConfigError as error:
            return str(error)
        return None

    with edit_config() as document:
        before = agents_fault(document)
        yield document
        after = agents_fault(document)
        if after and not before:
            raise UsageError(f"{after} Nothing was changed.")
    if after:
        say(after)


def _require_known(key: Key) -> None:
    try:
        keys.shape_of(key)
    except ConfigError as error:
        raise UsageError(str(error)) from None


def _read_value(key: Key) -> str:
    if sys.stdin.isatty():
        with contextlib.suppress(EOFError):
            return getpass.getpass(f"{dotted(key)} (not shown): ")
        return ""
    data = sys.stdin.buffer.read(MAX_VALUE_BYTES + 1)
    if len(data) > MAX_VALUE_BYTES:
        raise UsageError(f"The value is longer than {MAX_VALUE_BYTES >> 10} KiB.")
    return data.decode("utf-8-sig", "surrogateescape").strip()


def _value(key: Key, text: str) -> Any:
    if not text.strip() and key[-2:-1] != ("env",):
        raise UsageError(f"The value is empty. To remove it: crosstie config unset {dotted(key)}")
    if any("\ud800" <= character <= "\udfff" or character == "\0" for character in text):
        raise UsageError("The value is not UTF-8 text.")
    if is_secret(key) and key[-2] != "env" and len(text.strip().splitlines()) > 1:
        raise UsageError(f"{dotted(key)} must be one line.")
    errors = []
    for reading in readings(text):
        try:
            return _converted(key, reading)
        except ConfigError as error:
            errors.append(error)
    raise UsageError(str(errors[0]))


def _converted(key: Key, value: Any) -> Any:
    value = keys.converted(key, value)
    if key[0] == "agents" and len(key) == 3:
        from crosstie.agents.custom import KEYS

        try:
            KEYS.get(key[2], bool)(value)  # an unknown key is named with the whole entry
        except ValueError as error:
            raise ConfigError(f"{dotted(key)} must be {error}.") from None
    elif key == _URL and "${" not in value:
        target.websocket_url(value, "The value")
    elif key == _FINGERPRINT and "${" not in value:
        target.normal_fingerprint(value, "The value")
    return value


def _advise_on_gateway() -> None:
    config = read_config()
    url, mode = value_at(config, _URL), value_at(config, ("gateway", "mode"))
    if not isinstance(url, str):
        if value_at(config, _URL[:-1]):
            say(f"{dotted(_URL)} is not set yet, so the Gateway is taken to be on this machine.")
    elif str(mode).lower() == "local":
        say(f"{dotted(_URL)} is not used while gateway.mode is local.")
    elif "${" not in url:
        try:
            address = target.websocket_url(url, dotted(_URL))
            target.require_private_if_plain(address, dotted(_URL), allow_names=False)
        except ConfigError as error:
            say(str(error))
