"""One editor's settings file, and Crosstie's entries in it."""

import contextlib
import difflib
import json
import os
import re
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from crosstie.config.files import PRIVATE_FILE, write_atomic
from crosstie.config.masking import is_secret, secrets_in
from crosstie.config.text import TextFile, read_text_file
from crosstie.editors.jsonc import Document, JsoncError
from crosstie.editors.known import Editor, Entry
from crosstie.errors import ConfigError
from crosstie.trace import MASK, MIN_SECRET_LENGTH

BACKUP_SUFFIX = ".crosstie-backup"


class Settings:
    """The file as it was when this was created. Raises ConfigError if it does not parse."""

    def __init__(self, editor: Editor) -> None:
        self.editor = editor
        self.path = editor.file()
        self.backup = self.path.with_name(self.path.name + BACKUP_SUFFIX)
        self._file = read_text_file(self.path)
        self.text, self._encoding = self._file or TextFile("", "utf-8")
        with self._parsing():
            self._document = Document(self.text)

    def entries(self) -> list[Entry]:
        """Those that start Crosstie, or bear its name."""
        table = self._document.get((self.editor.table,))
        items = table.items() if isinstance(table, dict) else ()
        return list(filter(_is_ours, (_entry(self.editor, *item) for item in items)))

    def spelled(self, name: str) -> str:
        """The name as the file has it, since acpx takes two spellings for one agent."""
        table = self._document.get((self.editor.table,))
        names = table if isinstance(table, dict) and name not in table else ()
        return next((other for other in names if other.lower() == name.lower()), name)

    def unreadable_because(self) -> str | None:
        """Why the editor itself would refuse a file that we can read."""
        if self._encoding not in ("utf-8", "utf-8-sig"):
            return f"{self.path} is not UTF-8, as {self.editor.title} needs. Save it as UTF-8."
        if self.editor.plain_json and not self._document.is_plain_json:
            return f"{self.editor.title} refuses comments and trailing commas. Mend {self.path}."
        if self.editor.plain_json and self._encoding != "utf-8":
            return f"{self.editor.title} refuses a byte-order mark. Save {self.path} without it."
        return None

    def with_entry(self, entry: Entry) -> str:
        """The text with the entry added or updated. What else the user put into it stays."""
        with self._parsing():
            return self._added(self._document, entry).text

    def without_entry(self, name: str) -> str:
        entry = next((entry for entry in self.entries() if entry.name == name), None)
        if entry is None:
            return self.text
        key = (self.editor.table, name)
        # Only the backup can tell what the entry replaced: an empty table, or another's entry.
        with contextlib.suppress(ConfigError, JsoncError):
            saved = read_text_file(self.backup)
            before = Document(saved.text if saved else "")
            replaced = before.get(key)
            was_ours = replaced is not None and _is_ours(_entry(self.editor, name, replaced))
            if saved and not was_ours and self._added(before, entry).text == self.text:
                return before.text
        with self._parsing():
            return self._document.remove(key).remove_if_empty(key[:1]).text

    def diff(self, text: str) -> str:
        """Editors keep API keys in this file, so the lines around the change are masked."""
        with self._parsing():
            secrets = secrets_in(self._document.data, is_secret)
        hidden = {
            json.dumps(secret, ensure_ascii=escaped)[1:-1]
            for secret in secrets
            for escaped in (True, False)
            if len(secret) >= MIN_SECRET_LENGTH
        }
        name = str(self.path)
        lines = difflib.unified_diff(_lines(self.text), _lines(text), name, name, lineterm="")
        header, body = [next(lines, ""), next(lines, "")], "\n".join(lines)
        for secret in sorted(hidden, key=len, reverse=True):
            body = body.replace(f'{secret}"', f'{MASK}"')
        return "\n".join([*header, body])

    def save(self, text: str) -> Path | None:
        """Replace the file, and return the backup if there was a file."""
        if read_text_file(self.path) != self._file:
            raise ConfigError(f"{self.path} has changed meanwhile. Run the command again.")
        try:
            data = text.encode(self._encoding)
        except UnicodeError:
            raise ConfigError("A path or a flag is not valid Unicode, as JSON needs.") from None
        if self._file is None:
            write_atomic(self.path, data, PRIVATE_FILE)
            return None
        if not os.access(self.path, os.W_OK):
            raise ConfigError(f"{self.path} is read-only. Make the change where it comes from.")
        write_atomic(self.backup, self.path.read_bytes())
        write_atomic(self.path, data, stat.S_IMODE(self.path.stat().st_mode))
        return self.backup

    def _added(self, document: Document, entry: Entry) -> Document:
        key = (self.editor.table, entry.name)
        fields: dict[str, Any] = dict(self.editor.fixed)
        if self.editor.from_shell:
            fields["argv"] = list(entry.argv)
        else:
            fields |= {"command": entry.argv[0], "args": list(entry.argv[1:])}
        env = {} if self.editor.from_shell else entry.env
        if not isinstance(document.get(key), dict):
            return document.set(key, fields | ({} if self.editor.from_shell else {"env": env}))
        for name, value in fields.items():
            document = document.set((*key, name), value)
        for name, value in env.items():
            document = document.set((*key, "env", name), value)
        if self.editor.from_shell:  # the older form, which may not stand beside `argv`
            document = document.remove((*key, "command")).remove((*key, "args"))
        return document

    @contextlib.contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except JsoncError as error:
            raise ConfigError(f"{self.path}, {error}. The file was left alone.") from None


def bridge_arguments(argv: tuple[str, ...]) -> tuple[str, ...] | None:
    """What follows the program's name, if `argv` starts the bridge, be it through `uvx` or such."""
    for index, word in enumerate(argv):
        program = re.split(r"[\\/]", word)[-1].lower().removesuffix(".exe")
        if program == "crosstie" and "acp" in argv[index + 1 :]:
            return argv[index + 1 :]
    return None


def _is_ours(entry: Entry) -> bool:
    return entry.name.lower() == "crosstie" or bridge_arguments(entry.argv) is not None


def _entry(editor: Editor, name: str, value: Any) -> Entry:
    fields = value if isinstance(value, dict) else {}
    command, env = fields.get("command"), fields.get("env")
    args = fields.get("args", [])
    words: Any = [command, *args] if isinstance(args, list) else None
    if editor.from_shell and "argv" in fields:
        words = fields["argv"]
    elif editor.from_shell and "args" not in fields and isinstance(command, str):
        with contextlib.suppress(ValueError):
            words = shlex.split(command)
    is_text = isinstance(words, list) and all(isinstance(word, str) for word in words)
    variables = {k: str(v) for k, v in env.items()} if isinstance(env, dict) else {}
    return Entry(name, tuple(words) if is_text else (), variables)


def _lines(text: str) -> list[str]:
    return re.split(r"\r?\n", text.removesuffix("\n").removesuffix("\r")) if text else []
