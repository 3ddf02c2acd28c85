"""Carries out one command, with the plan, tool cards and questions that a real agent sends."""

import asyncio
import contextlib
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable

from crosstie.acp import Json, updates
from crosstie.backend import Host
from crosstie.demo.commands import HELP, USAGE, Command
from crosstie.demo.files import Folder, ToolError
from crosstie.errors import CrosstieError
from crosstie.permissions import REQUEST_PERMISSION

CHUNK_CHARS = 16 * 1024


class Turn:
    """`send` takes the updates; `client` is what the front advertised."""

    def __init__(
        self, folder: Folder, host: Host, client: Json, send: Callable[[Json], Awaitable[None]]
    ) -> None:
        self._folder = folder
        self._host = host
        self._client = client
        self._send = send

    async def run(self, command: Command | None) -> None:
        try:
            answer = await self._answer(command) if command else HELP
        except CrosstieError as error:
            answer = f"{error}\n"
        for start in range(0, len(answer), CHUNK_CHARS):
            await self._send(updates.chunk(updates.MESSAGE, answer[start : start + CHUNK_CHARS]))
            await asyncio.sleep(0)  # lets a cancel in, and other sessions run

    async def _answer(self, command: Command) -> str:
        match command:
            case ("list", ([] | [_]) as folder):
                return await self._list(folder[0] if folder else ".")
            case ("read", [name]):
                return await self._read(name)
            case ("search", [text]):
                return await self._search(text)
            case ("write" | "append", [name]) if self._has("elicitation", "form"):
                text = await self._ask_for_text(name)
                return await self._answer(Command(command.name, (name, text)))
            case ("write", [name, text]):
                return await self._change("write", name, lambda _: f"{text}\n")
            case ("append", [name, text]):
                return await self._change("append", name, lambda old: _appended(old or "", text))
            case ("edit", [name, old, new]) if old:
                return await self._change("edit", name, lambda now: _edited(name, now, old, new))
        return f"Say it like this: `{command.name} {USAGE[command.name][0]}`\n"

    async def _list(self, name: str) -> str:
        async with self._card("list", "read", name, {"path": name}):
            names = await asyncio.to_thread(self._folder.entries, name)
        return "".join(f"- {entry}\n" for entry in names) or f"{name} is empty.\n"

    async def _read(self, name: str) -> str:
        async with self._card("read", "read", name, {"path": name}):
            text = _existing(name, await self._text(name)).removeprefix("\ufeff")
        return text or f"{name} is empty.\n"

    async def _search(self, text: str) -> str:
        stop = threading.Event()
        async with self._card("search", "search", text, {"query": text}):
            try:
                matches = await asyncio.to_thread(self._folder.search, text, stop)
            finally:
                stop.set()
        return "".join(f"- {line}\n" for line in matches) or f"No file holds {text!r}.\n"

    async def _change(self, tool: str, name: str, change: Callable[[str | None], str]) -> str:
        look, apply = f"Work out the change to {name}", "Apply it, with your permission"
        path = str(self._folder.resolve(name))
        await self._send(updates.plan([(look, "in_progress"), (apply, "pending")]))
        before = await self._text(name)
        after = change(before)
        await self._send(updates.plan([(look, "completed"), (apply, "in_progress")]))
        diff = [updates.tool_diff(path, before, after)]
        async with self._card(tool, "edit", name, {"path": name}, diff) as card:
            request = updates.permission_request(card, "allow_once", "reject_once")
            answer = await self._host.request(REQUEST_PERMISSION, request)
            if updates.selected_option(answer) != "allow_once":
                raise ToolError(f"Permission was denied, so {name} is unchanged.")
            if await self._text(name) != before:
                raise ToolError(f"{name} changed while the question was open; nothing was written.")
            if self._has("fs", "writeTextFile"):
                await self._host.request("fs/write_text_file", {"path": path, "content": after})
            else:
                await asyncio.to_thread(self._folder.write, name, after)
        await self._send(updates.plan([(look, "completed"), (apply, "completed")]))
        return f"{'Created' if before is None else 'Changed'} {name}.\n"

    async def _text(self, name: str) -> str | None:
        """From the editor where it can, so that unsaved changes count."""
        text = await asyncio.to_thread(self._folder.read, name)
        if text is None or not self._has("fs", "readTextFile"):
            return text
        path = str(self._folder.resolve(name))
        match await self._host.request("fs/read_text_file", {"path": path}):
            case {"content": str(content)}:
                return content
        raise ToolError(f"The editor sent no text for {name}.")

    async def _ask_for_text(self, name: str) -> str:
        field = {"text": {"type": "string", "title": "Text"}}
        form = {"type": "object", "properties": field, "required": ["text"]}
        question = {"mode": "form", "message": f"What goes into {name}?", "requestedSchema": form}
        match await self._host.request("elicitation/create", question):
            case {"action": "accept", "content": {"text": str(text)}}:
                return text
        raise ToolError(f"No text was given, so {name} is unchanged.")

    @contextlib.asynccontextmanager
    async def _card(
        self, tool: str, kind: str, subject: str, raw_input: Json, diff: list[Json] | None = None
    ) -> AsyncIterator[Json]:
        call_id = f"call-{os.urandom(6).hex()}"
        card: Json = {"toolCallId": call_id, "name": tool, "kind": kind, "rawInput": raw_input}
        card["title"] = f"{tool}: {subject}"
        if "path" in raw_input:
            card["locations"] = [{"path": str(self._folder.resolve(subject))}]
        if diff:
            card["content"] = diff
        status = "pending" if diff else "in_progress"
        await self._send({"sessionUpdate": "tool_call", "status": status, **card})
        status = "failed"
        try:
            yield card
            status = "completed"
        finally:
            ending = {"sessionUpdate": "tool_call_update", "toolCallId": call_id, "status": status}
            await self._send(ending)

    def _has(self, group: str, name: str) -> bool:
        features = self._client.get(group)
        return isinstance(features, dict) and features.get(name) not in (None, False)


def _existing(name: str, text: str | None) -> str:
    if text is None:
        raise ToolError(f"There is no file {name}. `list` shows what is here.")
    return text


def _appended(text: str, line: str) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    gap = newline if text and not text.endswith("\n") else ""
    return f"{text}{gap}{line}{newline}"


def _edited(name: str, text: str | None, old: str, new: str) -> str:
    text = _existing(name, text)
    if (count := text.count(old)) != 1:
        raise ToolError(f"{name} holds {old!r} {count} times; name text that it holds once.")
    return text.replace(old, new)
