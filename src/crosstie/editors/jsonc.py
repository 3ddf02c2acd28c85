"""Changes one member of a JSON file with comments, and leaves every other character as it is.

Comments and trailing commas are overwritten with spaces. What remains is plain JSON with the same
offsets, so the standard parser both checks the file and finds its values.
"""

import json
import re
from typing import Any, NamedTuple

from crosstie.config.document import require_shallow
from crosstie.config.text import line_end, pasting_hint

Key = tuple[str, ...]

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*[\s\S]*?\*/)|/\*[\s\S]*")
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{,:]\s*+,|(,)(?=\s*+[\]}}])")
_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder()


class JsoncError(ValueError):
    def __init__(self, text: str, offset: int, problem: str) -> None:
        line = text.count("\n", 0, offset) + 1
        super().__init__(f"line {line}: {problem}{pasting_hint(text, line)}")


class _Member(NamedTuple):
    name: str
    start: int
    value_start: int
    end: int
    comma: int | None
    """The offset of the comma that follows it."""


class _Object(NamedTuple):
    start: int
    members: list[_Member]
    close: int


class Document:
    """Each change returns a new document. Raises JsoncError for text that does not parse."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._bare = _blanked(_COMMENT, text)
        self._plain = _blanked(_TRAILING_COMMA, self._bare)
        try:
            self.data: dict[str, Any] = json.loads(self._plain if self._plain.strip() else "{}")
            require_shallow(self.data)
        except json.JSONDecodeError as error:
            raise JsoncError(text, error.pos, error.msg.removesuffix(" at").lower()) from None
        except (RecursionError, ValueError):
            raise JsoncError(text, 0, "a value is too deep or too long") from None
        if not isinstance(self.data, dict):
            raise JsoncError(text, self._skip(0), "expecting an object, in braces")

    @property
    def is_plain_json(self) -> bool:
        return self._plain == self.text

    def get(self, key: Key) -> Any:
        value: Any = self.data
        for name in key:
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def set(self, key: Key, value: Any) -> "Document":
        if not self._plain.strip():
            return self._with_root().set(key, value)
        parent, member, depth = self._find(key)
        if depth == len(key) and member and self.get(key) == value:
            return self
        for name in reversed(key[depth:]):
            value = {name: value}
        if member is None:
            return self._append(parent, key[depth - 1], value)
        if depth < len(key) and self.get(key[:depth]) is not None:
            problem = f'"{member.name}" must hold an object, in braces'
            raise JsoncError(self.text, member.start, problem)
        indent = self._indent_if_first(member.start)
        return self._replace(member.value_start, member.end, self._render(value, indent))

    def remove(self, key: Key) -> "Document":
        if not self._plain.strip():
            return self
        parent, member, depth = self._find(key)
        if member is None or depth < len(key):
            return self
        text, end = self.text, member.end
        if member.comma is not None:
            text = text[: member.comma] + text[member.comma + 1 :]
        head = text[: member.start].rstrip(" \t")
        if re.match(r"[ \t]*\r?\n", text[end:]):
            head = head.removesuffix("\n").removesuffix("\r")
        elif head.endswith("\n"):
            head = text[: member.start]
        if member.comma is None and len(parent.members) > 1:
            comma = parent.members[-2].comma or 0
            head = head[:comma] + head[comma + 1 :]
        tail = text[end:]
        if not head[parent.start + 1 :].strip() and tail.lstrip().startswith("}"):
            head, tail = head[: parent.start + 1], tail.lstrip()
        return Document(head + tail)

    def remove_if_empty(self, key: Key) -> "Document":
        """Remove an object that holds nothing, not even a comment."""
        if self.get(key) != {}:
            return self
        _, member, _ = self._find(key)
        assert member
        inside = self.text[member.value_start + 1 : member.end - 1]
        return self if inside.strip() else self.remove(key)

    def _find(self, key: Key) -> tuple[_Object, _Member | None, int]:
        """Follow `key` as far as it leads: the last object, its member, and the names used."""
        start = self._skip(0)
        for depth, name in enumerate(key, 1):
            parent = self._object_at(start)
            named = [member for member in parent.members if member.name == name]
            if len(named) > 1:
                raise JsoncError(self.text, named[1].start, f'"{name}" appears twice')
            member = named[0] if named else None
            if member is None or depth == len(key) or self._plain[member.value_start] != "{":
                return parent, member, depth
            start = member.value_start
        raise ValueError("A key needs a name.")

    def _object_at(self, start: int) -> _Object:
        members = []
        at = self._skip(start + 1)
        while self._bare[at] != "}":
            name, colon = _DECODER.raw_decode(self._plain, at)
            value_start = self._skip(self._skip(colon) + 1)
            _, end = _DECODER.raw_decode(self._plain, value_start)
            after = self._skip(end)
            comma = after if self._bare[after] == "," else None
            members.append(_Member(name, at, value_start, end, comma))
            at = after if comma is None else self._skip(after + 1)
        return _Object(start, members, at)

    def _append(self, parent: _Object, name: str, value: Any) -> "Document":
        text, newline = self.text, line_end(self.text)
        last = parent.members[-1] if parent.members else None
        content_end = len(text[: parent.close].rstrip())
        gap = text[content_end : parent.close]
        label = f"{json.dumps(name, ensure_ascii=False)}: "
        if last and "\n" not in gap:
            added = f" {label}{self._render(value, None)}"
        else:
            outer = self._indent_of_line(parent.start)
            indent = (last and self._indent_if_first(last.start)) or outer + self._unit()
            added = f"{newline}{indent}{label}{self._render(value, indent)}"
            if "\n" in gap:
                # Spaces at the end of the line stay on that line.
                content_end += len(gap) - len(gap.lstrip(" \t"))
            else:
                return self._replace(content_end, parent.close, added + newline + outer)
        if last and last.comma is None:
            return self._replace(last.end, content_end, f",{text[last.end : content_end]}{added}")
        return self._replace(content_end, content_end, added + ("," if last else ""))

    def _with_root(self) -> "Document":
        newline = line_end(self.text)
        gap = newline if self.text and not self.text.endswith("\n") else ""
        return Document(f"{self.text}{gap}{{}}{newline}")

    def _render(self, value: Any, indent: str | None) -> str:
        """An object gets a line for each member, unless `indent` is None."""
        if indent is None or not isinstance(value, dict) or not value:
            return json.dumps(value, ensure_ascii=False)
        inner, newline = indent + self._unit(), line_end(self.text)
        lines = [
            f"{inner}{self._render(name, None)}: {self._render(item, inner)}"
            for name, item in value.items()
        ]
        return "{" + newline + f",{newline}".join(lines) + newline + indent + "}"

    def _unit(self) -> str:
        first = self._skip(self._skip(0) + 1)
        return (self._bare[first] == '"' and self._indent_if_first(first)) or "  "

    def _indent_of_line(self, offset: int) -> str:
        line = self.text[self.text.rfind("\n", 0, offset) + 1 : offset]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _indent_if_first(self, offset: int) -> str | None:
        indent = self._indent_of_line(offset)
        return indent if self.text.endswith("\n" + indent, 0, offset) else None

    def _skip(self, offset: int) -> int:
        space = _SPACE.match(self._bare, offset)
        return space.end() if space else offset

    def _replace(self, start: int, end: int, text: str) -> "Document":
        return Document(self.text[:start] + text + self.text[end:])


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """The patterns also match strings and mistakes, which have no group and stay."""
    return pattern.sub(lambda match: " " * len(match[0]) if match[1] else match[0], text)
