"""Reads a session's history from the Gateway, page by page from its newest end."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from crosstie.acp import Json
from crosstie.acp.values import as_count, as_object, as_objects, as_text
from crosstie.openclaw.connection.handshake import CallError
from crosstie.openclaw.connection.link import Link
from crosstie.openclaw.translate import rows

# The first three are the most that the Gateway gives.
PAGE_ROWS = 1000
PAGE_TEXT_CHARS = 500_000
ROW_TEXT_CHARS = 2_000_000
MAX_PAGES = 200
FIRST_PAGE_ROWS = 20


class History(NamedTuple):
    rows: list[Json]
    newest_page: Json
    cut: bool
    """There are older rows that were wanted."""


async def read_history(
    link: Link,
    key: str,
    *,
    back_to: Callable[[Json], bool] | None = None,
    with_text: bool = True,
    prompt_id: str = "",
) -> History:
    """All of it, or the pages up to the first that holds a row for which `back_to` is true."""
    params: Json = {"sessionKey": key, "maxChars": PAGE_TEXT_CHARS if with_text else 1}
    first = {"limit": FIRST_PAGE_ROWS if back_to else PAGE_ROWS}
    page = newest = await link.call(
        "chat.history", params | first | ({"inputRunIds": [prompt_id]} if prompt_id else {})
    )
    pages: list[list[Json]] = []
    seen: set[tuple[str, str]] = set()
    offset = 0
    while True:
        # Rows that are added meanwhile shift the offsets, so pages can overlap.
        found = [row for row in as_objects(page.get("messages")) if _identity(row) not in seen]
        seen.update(_identity(row) for row in found if rows.row_id(row))
        pages.append(found)
        more = page.get("hasMore") is True and not (back_to and any(map(back_to, found)))
        if not more or len(pages) == MAX_PAGES or as_count(page.get("nextOffset")) <= offset:
            break
        offset = page["nextOffset"]
        page = await link.call("chat.history", params | {"limit": PAGE_ROWS, "offset": offset})
    return History([row for found in reversed(pages) for row in found], newest, more)


async def with_whole_rows(link: Link, key: str, history: list[Json]) -> list[Json]:
    """A page holds only a placeholder for a large row. Of two with one id, the last can be had."""
    last = {rows.row_id(row): row for row in history}
    return [
        await _whole(link, key, row) if rows.is_cut(row) and last[rows.row_id(row)] is row else row
        for row in history
    ]


async def _whole(link: Link, key: str, row: Json) -> Json:
    params = {"sessionKey": key, "messageId": rows.row_id(row), "maxChars": ROW_TEXT_CHARS}
    with contextlib.suppress(CallError):
        return as_object((await link.call("chat.message.get", params)).get("message")) or row
    return row


def _identity(row: Json) -> tuple[str, str]:
    """The text before a tool call is a row of its own, under the id of the call's row."""
    return rows.row_id(row), rows.preamble_id(row) or as_text(row.get("role"))
