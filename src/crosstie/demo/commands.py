"""The demo agent's commands, and how a prompt is read as one. No I/O."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from crosstie.acp import Json

USAGE = {
    "read": ("FILE", "print a file"),
    "list": ("[FOLDER]", "list a folder"),
    "search": ("TEXT", "find the lines that hold TEXT"),
    "write": ("FILE TEXT", "create or replace a file, with your permission"),
    "append": ("FILE TEXT", "add a line to a file, with your permission"),
    "edit": ("FILE OLD NEW", "replace OLD with NEW in a file, with your permission"),
}
NO_MODEL = "This is Crosstie's demo agent. It has no model, and follows only fixed commands."
TOOLS_OFF = f"{NO_MODEL} They are switched off here, as an agent's own tools are.\n"
HELP = (
    f"{NO_MODEL}\n\n"
    + "".join(f"- `{name} {hint}`: {text}\n" for name, (hint, text) in USAGE.items())
    + "\nIt stays inside the session's folder. Put quotes around a name or text with spaces."
    " For a real agent, pick one from `crosstie agents`.\n"
)
AVAILABLE = {
    "sessionUpdate": "available_commands_update",
    "availableCommands": [
        {"name": name, "description": text.capitalize(), "input": {"hint": hint}}
        for name, (hint, text) in USAGE.items()
    ],
}

_SYNONYMS = {"ls": "list", "cat": "read", "show": "read", "grep": "search", "find": "search"}
_WORD = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|`([^`]*)`|(\S+))(?=\s|$)""")


class Command(NamedTuple):
    name: str
    arguments: tuple[str, ...]
    """Fewer than the command needs if the prompt left some out."""


def parse(blocks: Sequence[Json]) -> Command | None:
    """The first command that a text block begins. A file that is mentioned stands for its name."""
    for index, block in enumerate(blocks):
        word, rest = _first_word(str(block.get("text", "")).lstrip("\ufeff"))
        name = word.removeprefix("/").removesuffix(":").lower()
        name = _SYNONYMS.get(name, name)
        if name in USAGE:
            rest += "".join(map(_as_words, blocks[index + 1 :]))
            return Command(name, _split(rest, len(USAGE[name][0].split())))
    return None


def _as_words(block: Json) -> str:
    resource = block.get("resource")
    uri = (resource if isinstance(resource, dict) else block).get("uri")
    if not isinstance(uri, str) or not uri.startswith("file:"):
        return str(block.get("text", ""))
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    try:
        return f' "{url2pathname(urlsplit(uri).path)}" '
    except ValueError:
        return f" {uri} "


def _split(text: str, count: int) -> tuple[str, ...]:
    """At most `count` arguments, of which the last takes the rest of the text."""
    arguments: list[str] = []
    while text.strip():
        word, rest = _first_word(text)
        if len(arguments) == count - 1 and rest.strip():
            word, rest = text.strip(), ""
        arguments.append(word)
        text = rest
    return tuple(arguments)


def _first_word(text: str) -> tuple[str, str]:
    found = _WORD.match(text.lstrip())
    if found is None:
        return "", ""
    return found[found.lastindex or 0], found.string[found.end() :]
