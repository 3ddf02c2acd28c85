"""What the dialects share in reading a request."""

import base64
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from crosstie.acp import Json, frames
from crosstie.acp.updates import text_block
from crosstie.errors import UnsupportedError, UsageError
from crosstie.server.model import Message, Tool

Shape = TypeVar("Shape")
Content = str | list[Json] | None


def checked(data: object, shape: type[Shape], what: str = "request") -> Shape:
    try:
        return msgspec.convert(data, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(f"Invalid {what}: {str(error)[:500]}.") from error


def refuse(body: Json, harmless: Mapping[str, Sequence[Any]]) -> None:
    """Refuse each of these parameters unless it is null or has one of its harmless values."""
    for name, values in harmless.items():
        if body.get(name) is not None and body[name] not in values:
            raise UnsupportedError(f"An agent cannot honour `{name}`. Leave it out.")


def unsupported(what: str, item: Json, advice: str = "") -> UnsupportedError:
    kind = item.get("type")
    named = repr(kind[:80]) if isinstance(kind, str) else "none"
    return UnsupportedError(f"{what} of type {named} is malformed or not supported.{advice}")


def blocks_of(content: Content, convert: Callable[[Json], Json]) -> list[Json]:
    """A message's content as ACP blocks. Empty text is left out, as providers reject it."""
    blocks = [text_block(content)] if isinstance(content, str) else map(convert, content or ())
    return [block for block in blocks if block.get("text") != ""]


def system_text(blocks: Iterable[Json]) -> str:
    try:
        return "\n\n".join(block["text"] for block in blocks)
    except KeyError:
        raise UnsupportedError("A system prompt can hold only text.") from None


def image_block(media_type: str, data: str) -> Json:
    data = "".join(data.split())  # `base64` wraps its lines
    try:
        valid = bool(base64.b64decode(data, validate=True))
    except ValueError:
        valid = False
    if not valid or not media_type.lower().startswith("image/"):
        raise UsageError("An image needs an image/... media type and valid base64 data.")
    return {"type": "image", "mimeType": media_type.lower(), "data": data}


def image_from_url(url: str) -> Json:
    head, _, data = url.strip().partition(",")
    if not (head.lower().startswith("data:") and head.lower().endswith(";base64")):
        raise UnsupportedError("Crosstie fetches no URL. Send the image itself, in base64.")
    return image_block(head[len("data:") :].partition(";")[0], data)


def tool_of(name: str, description: str | None, schema: Json | None) -> Tool:
    # MCP clients reject a whole listing if one schema does not say that it is an object.
    schema = {"type": "object", "properties": {}, **(schema or {})}
    if schema["type"] != "object":
        raise UsageError(f"The parameters of the tool {name[:140]!r} must be of type `object`.")
    return Tool(name, description or "", schema)


def without_empty_reply(messages: Sequence[Message]) -> Sequence[Message]:
    """Chat applications send along the empty message that they will show the reply in."""
    match messages:
        case [*earlier, Message(role="assistant", blocks=[], calls=[])]:
            return earlier
    return messages


def arguments_of(text: str | None) -> Json:
    """An earlier call's arguments. Another model's broken JSON is history too, and is kept."""
    try:
        arguments = frames.decode(text or "{}")
    except ValueError:
        arguments = None
    return arguments if isinstance(arguments, dict) else {"arguments": text}
