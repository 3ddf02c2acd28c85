"""An elicitation form as questions, and typed lines as its values. No I/O."""

import json
import math
import re
from typing import Any

from crosstie.acp import Json
from crosstie.terminal.text import one_line

_YES_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_HINTS = {"boolean": "y or n", "integer": "a whole number", "number": "a number"}
_BOUNDS = {
    "string": ("minLength", "maxLength", " characters"),
    "array": ("minItems", "maxItems", " choices"),
    "integer": ("minimum", "maximum", ""),
    "number": ("minimum", "maximum", ""),
}


class Field:
    def __init__(self, name: str, schema: Json, *, required: bool) -> None:
        self.name = name
        self.label = one_line(schema.get("title") or name)
        self._schema = schema
        self._required = required
        self._type = str(schema.get("type", "string"))
        self._choices = _choices(schema.get("items") if self._type == "array" else schema)

    def help(self) -> list[str]:
        """The lines that go above the question."""
        hints = [_HINTS.get(self._type), "several, with commas" if self._type == "array" else None]
        if self._schema.get("default") is not None:
            hints.append(f"Enter for {json.dumps(self._schema['default'], ensure_ascii=False)}")
        elif not self._required:
            hints.append("Enter to skip")
        hint = "; ".join(filter(None, hints))
        about = f"{self._schema.get('description') or ''} {f'({hint})' if hint else ''}".strip()
        menu = [f"  {number}. {text}" for number, (_, _, text) in enumerate(self._choices, 1)]
        return [one_line(row) for row in (about, *menu) if row]

    def parse(self, typed: str) -> Any:
        """The value, or None to leave the field out. A ValueError says what to type instead."""
        if not typed.strip():
            if self._required and self._schema.get("default") is None:
                raise ValueError("This one needs an answer.")
            return self._schema.get("default")
        value = self._convert(typed.strip())
        low_name, high_name, unit = _BOUNDS.get(self._type, ("", "", ""))
        low, high = self._schema.get(low_name), self._schema.get(high_name)
        size = len(value) if isinstance(value, str | list) else value
        if isinstance(low, int | float) and size < low:
            raise ValueError(f"Give at least {low}{unit}.")
        if isinstance(high, int | float) and size > high:
            raise ValueError(f"Give at most {high}{unit}.")
        return value

    def _convert(self, text: str) -> Any:
        if self._type == "array":
            words = text.split() if re.fullmatch(r"[\d\s]+", text) else text.split(",")
            return list(dict.fromkeys(self._chosen(w.strip()) for w in words if w.strip()))
        if self._type not in _HINTS:
            return self._chosen(text)
        try:
            if self._type == "boolean":
                return _YES_NO[text.lower()]
            number = int(text) if self._type == "integer" else float(text)
            if math.isfinite(number):
                return number
        except (KeyError, ValueError, OverflowError):
            pass
        raise ValueError(f"Type {_HINTS[self._type]}.")

    def _chosen(self, text: str) -> str:
        if not self._choices:
            return text
        by_name = [v for v, title, _ in self._choices if text.lower() in (v.lower(), title.lower())]
        by_number = [v for n, (v, _, _) in enumerate(self._choices, 1) if text == str(n)]
        if chosen := by_number or by_name:
            return chosen[0]
        raise ValueError(f"Type a number from 1 to {len(self._choices)}.")


def fields(form: object) -> list[Field]:
    if not isinstance(form, dict) or not isinstance(form.get("properties"), dict):
        return []
    required = form["required"] if isinstance(form.get("required"), list) else []
    return [
        Field(name, schema, required=name in required)
        for name, schema in form["properties"].items()
        if isinstance(schema, dict)
    ]


def _choices(schema: object) -> list[tuple[str, str, str]]:
    """Each choice's value, title, and line in the menu."""
    match schema:
        case {"oneOf": [_, *_] as options} | {"anyOf": [_, *_] as options}:
            return [_titled(o) for o in options if isinstance(o, dict) and "const" in o]
        case {"enum": [*values]}:
            return [_titled({"const": value}) for value in values]
    return []


def _titled(option: Json) -> tuple[str, str, str]:
    title = str(option.get("title") or option["const"])
    about = f": {option['description']}" if option.get("description") else ""
    return str(option["const"]), title, title + about
