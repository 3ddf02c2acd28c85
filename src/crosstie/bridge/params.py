"""Checks a client's params, and mends the slips whose meaning is clear. No I/O but the notes."""

import functools
import logging
import os
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from crosstie.acp import Json, updates
from crosstie.backend import SessionOptions
from crosstie.errors import UsageError

log = logging.getLogger(__name__)

MAX_NOTES_REMEMBERED = 64

T = TypeVar("T")
Name = Annotated[str, Meta(min_length=1)]

_BLOCK_FIELDS = {
    "text": ("text",),
    "image": ("data", "mimeType"),
    "audio": ("data", "mimeType"),
    "resource_link": ("uri",),
}


class _Params(Struct, rename="camel", kw_only=True):
    meta: Json | None = field(default=None, name="_meta")


class Initialize(_Params):
    protocol_version: int | float | str | None = None
    client_capabilities: Json | None = None


class SystemPrompt(Struct):
    mode: str
    content: Annotated[list[Json], Meta(min_length=1)]


class Open(_Params):
    cwd: Name
    additional_directories: list[str] | None = None
    mcp_servers: list[Json] | Json | None = None
    system_prompt: SystemPrompt | None = None


class ListSessions(_Params):
    cwd: str | None = None
    cursor: str | None = None


class InSession(_Params):
    session_id: Name


class Prompt(InSession):
    prompt: list[Json | str] | Json | str


class SetMode(InSession):
    mode_id: Name


class SetModel(InSession):
    model_id: Name


class SetOption(InSession):
    config_id: Name
    value: str | bool


class Authenticate(_Params):
    method_id: Name


def parse(params: Json, shape: type[T]) -> T:
    try:
        return msgspec.convert(params, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(f"Invalid params: {error}.") from error


@functools.lru_cache(MAX_NOTES_REMEMBERED)
def note(slip: str) -> None:
    """Say once that the client departs from ACP, as it will do so on every request."""
    log.warning("The client %s.", slip)


def client_capabilities(params: Json) -> Json:
    hello = parse(params, Initialize)
    if not isinstance(hello.protocol_version, int):
        note("sent no integer as protocolVersion; speaking version 1")
    return hello.client_capabilities or {}


def session_options(params: Json, *, needs_servers: bool = True) -> SessionOptions:
    request = parse(params, Open)
    servers = request.mcp_servers
    if isinstance(servers, dict) and servers:
        raise UsageError("Invalid params: `mcpServers` must be an array of servers, not an object.")
    if not isinstance(servers, list):
        if needs_servers:
            note("sent no mcpServers array; taking it as empty")
        servers = []
    cwd, folders = absolute(request.cwd), request.additional_directories or ()
    return SessionOptions(
        cwd=cwd,
        additional_directories=[absolute(path, cwd) for path in folders],
        mcp_servers=servers,
        system_prompt=_system_text(request.system_prompt) if request.system_prompt else None,
        meta=request.meta or {},
    )


def absolute(path: str, base: str = "") -> str:
    if "\0" in path:
        raise UsageError("Invalid params: a path holds a NUL character.")
    if os.path.isabs(path):
        return path
    note("sent a folder that is not an absolute path; resolving it")
    try:
        return os.path.abspath(os.path.join(base, os.path.expanduser(path)))
    except OSError as error:
        raise UsageError(f"Cannot resolve {path!r}; send an absolute path.") from error


def prompt_blocks(prompt: list[Json | str] | Json | str) -> list[Json]:
    items = prompt if isinstance(prompt, list) else [prompt]
    if items is not prompt or any(isinstance(item, str) for item in items):
        note("sent a prompt that is not an array of content blocks; making it one")
    if not items:
        raise UsageError("Invalid params: the prompt is empty.")
    return [_checked(item, f"prompt[{index}]") for index, item in enumerate(items)]


def _checked(block: Json | str, place: str) -> Json:
    if isinstance(block, str):
        return updates.text_block(block)
    if "type" not in block and "text" in block:
        note("sent a text block with no type; taking it as text")
        block = {"type": "text", **block}
    _require_strings(block, place, "type")
    _require_strings(block, place, *_BLOCK_FIELDS.get(block["type"], ()))
    if block["type"] == "resource":
        resource = block.get("resource")
        body = "blob" if isinstance(resource, dict) and "blob" in resource else "text"
        _require_strings(resource, f"{place}.resource", "uri", body)
    return block


def _require_strings(value: Any, place: str, *names: str) -> None:
    for name in names:
        if not isinstance(value, dict) or not isinstance(value.get(name), str):
            raise UsageError(f"Invalid params: `{place}.{name}` must be a string.")


def _system_text(prompt: SystemPrompt) -> str:
    if prompt.mode != "append":
        raise UsageError("A system prompt can only be sent in the mode `append`.")
    blocks = [_checked(block, "systemPrompt.content[]") for block in prompt.content]
    if any(block["type"] != "text" for block in blocks):
        raise UsageError("A system prompt can only hold text.")
    return "\n".join(block["text"] for block in blocks)
