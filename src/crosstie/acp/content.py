"""Prompt blocks as plain text, for agents that take nothing richer."""

from collections.abc import Iterable

from crosstie.acp import Json
from crosstie.errors import UnsupportedError


def block_text(block: Json) -> str:
    """One block as text. Raises UnsupportedError for what has no text form, such as an image."""
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "resource_link", "uri": str(uri)}:
            return f"[{block.get('title') or block.get('name') or 'resource'}]({uri})"
        case {"type": "resource", "resource": {"text": str(text)} as resource}:
            uri = str(resource.get("uri", "")).replace('"', "%22")
            return f'<resource uri="{uri}">\n{text}\n</resource>'
        case {"type": "resource"}:
            raise UnsupportedError("This agent cannot take a binary resource; send it as text.")
    raise UnsupportedError(f"This agent cannot take content of type {block.get('type')!r}.")


def prompt_text(blocks: Iterable[Json]) -> str:
    return "\n".join(map(block_text, blocks))
