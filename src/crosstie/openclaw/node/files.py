"""The tools that read and change files through the editor, with its unsaved buffers."""

import os
from pathlib import Path

from crosstie.acp import Json, codes, updates
from crosstie.acp.values import as_count, as_object, as_text
from crosstie.backend import Host, SessionOptions
from crosstie.errors import CrosstieError, UsageError
from crosstie.openclaw.node.tools import EDITOR, Tool, result
from crosstie.openclaw.translate.cards import Call, title
from crosstie.permissions import REQUEST_PERMISSION

MAX_READ_CHARS = 200_000
MAX_PATH_CHARS = 4096

_TEXT = {"type": "string"}
_PATH = {"path": {**_TEXT, "description": "Absolute, or relative to the working directory"}}
_NUMBER = {"type": "integer", "minimum": 1}


def _tool(name: str, description: str, required: Json, optional: Json | None = None) -> Tool:
    schema = {"properties": _PATH | required | (optional or {}), "required": [*_PATH, *required]}
    return Tool.of(EDITOR, name, description, schema)


_READ = _tool(
    "read",
    "Read a text file of the user's project as the editor has it, with unsaved changes. "
    "`line` and `limit` choose a range of lines.",
    {},
    {"line": _NUMBER, "limit": _NUMBER},
)
_WRITE = _tool("write", "Create or replace a text file of the user's project.", {"content": _TEXT})
_EDIT = _tool(
    "edit",
    "Replace text in a file of the user's project. `oldText` must occur exactly once.",
    {"oldText": _TEXT, "newText": _TEXT},
)


class Files:
    def __init__(self, options: SessionOptions, host: Host, *, read: bool, write: bool) -> None:
        offered = ((_READ, read), (_WRITE, write), (_EDIT, read and write))
        self.tools = [tool for tool, possible in offered if possible]
        self._folders = [options.cwd, *options.additional_directories]
        self._host = host
        self._can_read = read
        self._always = False

    async def call(self, name: str, arguments: Json, call: Call) -> Json:
        """A failure is a result, from which the agent can learn."""
        try:
            path = self._inside(_text(arguments, "path"))
            card: Json = {
                "kind": "read" if name == "read" else "edit",
                "locations": [{"path": path}],
            }
            card["toolCallId"] = call.id
            await self._host.update({"sessionUpdate": "tool_call_update", **card})
            if name == "read":
                return result(await self._excerpt(path, arguments))
            old = await self._read_if_there(path)
            new = _text(arguments, "content") if name == "write" else _edited(old, arguments)
            await self._write(name, path, old, new, call)
        except CrosstieError as error:
            return result(str(error), failed=True)
        return result(f"Wrote {path}.")

    def _inside(self, name: str) -> str:
        """The path as the editor spells it, once it is known to lead into the session's folders."""
        try:
            if not name.strip() or len(name) > MAX_PATH_CHARS:
                raise ValueError
            path = os.path.normpath(os.path.join(self._folders[0], os.path.expanduser(name)))
            real = Path(os.path.realpath(path))
        except (OSError, ValueError):
            raise UsageError("`path` is not a file's name.") from None
        if not any(real.is_relative_to(os.path.realpath(folder)) for folder in self._folders):
            raise UsageError(f"{name} is outside the session's folders: {', '.join(self._folders)}")
        return path

    async def _read(self, path: str, **part: int) -> str:
        reply = await self._host.request("fs/read_text_file", {"path": path, **part})
        if not isinstance(content := as_object(reply).get("content"), str):
            raise UsageError("The editor sent no content.")
        return content

    async def _excerpt(self, path: str, arguments: Json) -> str:
        part = {name: n for name in ("line", "limit") if (n := as_count(arguments.get(name))) > 0}
        text = await self._read(path, **{name: min(n, 2**31) for name, n in part.items()})
        if len(text) <= MAX_READ_CHARS:
            return text or "(empty)"
        following = part.get("line", 1) + text.count("\n", 0, MAX_READ_CHARS)
        return f"{text[:MAX_READ_CHARS]}\n[Cut here. Read on with line={following}.]"

    async def _read_if_there(self, path: str) -> str | None:
        try:
            return await self._read(path) if self._can_read else None
        except codes.RpcError:
            if os.path.lexists(path):  # editors differ in the error for a missing file
                raise
            return None

    async def _write(self, name: str, path: str, old: str | None, new: str, call: Call) -> None:
        diff = [updates.tool_diff(path, old, new)]
        if not self._always:
            card = {
                "toolCallId": call.id,
                "name": f"editor_{name}",
                "title": title(f"editor_{name}", path),
                "kind": "edit",
                "content": diff,
                "locations": [{"path": path}],
            }
            params = updates.permission_request(card, "allow_once", "allow_always", "reject_once")
            choice = updates.selected_option(await self._host.request(REQUEST_PERMISSION, params))
            if choice not in ("allow_once", "allow_always"):
                raise UsageError("The user did not allow this change.")
            self._always = self._always or choice == "allow_always"
            if await self._read_if_there(self._inside(path)) != old:
                raise UsageError("The file changed while the user was asked. Read it again.")
        await self._host.request("fs/write_text_file", {"path": path, "content": new})
        call.content = diff


def _text(arguments: Json, name: str) -> str:
    if not isinstance(arguments.get(name), str):
        raise UsageError(f"`{name}` must be a string.")
    return as_text(arguments[name])


def _edited(text: str | None, arguments: Json) -> str:
    old, new = _text(arguments, "oldText"), _text(arguments, "newText")
    if text is None:
        raise UsageError("There is no such file. Create it with editor_write.")
    if "\r\n" in text and text.count("\n") == text.count("\r\n"):  # models write bare line feeds
        old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
    first = text.find(old) if old else -1
    if first < 0:
        raise UsageError("`oldText` is not in the file. Read it again, and copy the text exactly.")
    if text.find(old, first + 1) >= 0:
        raise UsageError("`oldText` occurs more than once. Include more of the text around it.")
    return text.replace(old, new)
