"""The Gateway's sessions: finding, creating, listing and deleting them."""

import asyncio
import re
from datetime import UTC, datetime
from typing import NamedTuple

from crosstie.acp import Json
from crosstie.acp.values import as_count, as_object, as_objects, as_text
from crosstie.errors import NotFoundError, UsageError
from crosstie.openclaw.connection.handshake import ADMIN, CallError
from crosstie.openclaw.connection.operator import Operator
from crosstie.openclaw.translate import keys, prompt
from crosstie.openclaw.translate.keys import Wish
from crosstie.openclaw.translate.options import row_of

LIST_PAGE_ROWS = 100
LAST_TIMESTAMP_MS = 253_402_300_799_000  # the end of the year 9999

_CURSOR = re.compile(r"(\d{1,9}|end),(\d{1,9}|end)")


class Found(NamedTuple):
    row: Json
    is_new: bool = False
    cwd_trouble: str = ""
    """Why a new isolated session's tools do not run in the editor's folder."""


class Directory:
    """`presets` are settings for each session that is created."""

    def __init__(self, operator: Operator, agent_id: str | None, presets: Json) -> None:
        self._operator = operator
        self._scope = {"agentId": agent_id.lower()} if agent_id else {}
        self._presets = presets

    async def find_or_create(self, wish: Wish, cwd: str) -> Found:
        if not wish.key and not wish.label:
            if wish.must_exist:
                raise UsageError("--require-existing needs --session or --session-label.")
            return await self._create_isolated(cwd)
        key = await self._resolve(wish.key, wish.label)
        if not key and (wish.label or wish.must_exist):
            raise _missing(wish.key, wish.label)
        if not key:
            return Found(await self._create(wish.key, self._scope_for(wish.key)), is_new=True)
        if wish.reset:
            await self._call("sessions.reset", {"key": key})
        return Found(await self.describe(key), is_new=wish.reset)

    async def find(self, session_id: str, wish: Wish) -> Found:
        own = keys.key_of(session_id)
        places = [(wish.key, wish.label)] if wish.from_meta else [(own, "")]
        if ":" not in own and not wish.from_meta:  # an id from `openclaw acp`
            named = wish.key or wish.label
            places.append((wish.key, wish.label) if named else (keys.ISOLATED + own, ""))
        for place in places:
            if key := await self._resolve(*place):
                return Found(await self.describe(key))
        raise _missing(*places[0])

    async def describe(self, key: str) -> Json:
        reply = await self._call("sessions.describe", {"key": key, "includeDerivedTitles": True})
        if not as_object(reply.get("session")):
            raise _missing(key, "")
        return {**reply["session"], "key": key}

    async def delete(self, session_id: str) -> None:
        if not (key := await self._resolve(keys.key_of(session_id), "")):
            raise _missing(session_id, "")
        if (await self._operator.socket()).hello.allows(ADMIN):
            await self._call("sessions.delete", {"key": key})
        else:
            await self._call("sessions.patch", {"key": key, "archived": True})
            await self._call("sessions.delete", {"key": key, "archivedOnly": True})

    async def page(self, cwd: str | None, cursor: str | None) -> Json:
        """A folder's sessions are those that run in it, and those that were begun in it."""
        offsets = _CURSOR.fullmatch(cursor or ("0,0" if cwd else "0,end"))
        if not offsets:
            raise UsageError("That cursor is not from this agent. List again without one.")
        filters = [{"workspaceDir": cwd}, {"search": keys.folder_mark(cwd)}] if cwd else [{}, {}]
        (inside, first), (begun, second) = await asyncio.gather(
            *map(self._rows, filters, offsets.groups())
        )
        found = inside + [row for row in begun if row.get("workspaceDir") != cwd]
        found.sort(key=lambda row: -as_count(row.get("updatedAt")))
        folders = {} if cwd or all(map(folder_of, found)) else await self.workspaces()
        sessions = [
            {
                "sessionId": row["key"],
                "cwd": cwd or folder_of(row) or folders.get(keys.agent_of(row["key"]), "/"),
                **info_of(row),
            }
            for row in found
            if as_text(row.get("key"))
        ]
        more = {} if first == second == "end" else {"nextCursor": f"{first},{second}"}
        return {"sessions": sessions, **more}

    async def workspaces(self) -> dict[str, str]:
        agents = as_objects((await self._call("agents.list", {})).get("agents"))
        return {as_text(agent.get("id")): as_text(agent.get("workspace")) for agent in agents}

    async def _rows(self, wanted: Json, offset: str) -> tuple[list[Json], str]:
        if offset == "end":
            return [], offset
        params = {"limit": LIST_PAGE_ROWS, "offset": int(offset), "includeDerivedTitles": True}
        reply = await self._call("sessions.list", params | wanted | self._scope)
        following = as_count(reply.get("nextOffset"))
        return as_objects(reply.get("sessions")), str(following if following else "end")

    async def _create_isolated(self, cwd: str) -> Found:
        defaults = (await self._operator.socket()).hello.session_defaults
        if not self._scope and defaults.get("selectionRequired"):
            raise await self._choose_an_agent("The Gateway has several agents and no default.")
        agent_id = self._scope.get("agentId") or as_text(defaults.get("defaultAgentId")) or "main"
        key = keys.isolated_key(agent_id, cwd)
        try:
            return Found(await self._create(key, {"cwd": cwd}), is_new=True)
        except CallError as error:
            if error.temporary or not (error.lacks_scope or "cwd" in error.reason):
                raise
            trouble = "that needs the scope operator.admin" if error.lacks_scope else error.reason
        return Found(await self._create(key, {}), is_new=True, cwd_trouble=trouble)

    async def _create(self, key: str, fields: Json) -> Json:
        params = {"key": key, **fields, **self._presets}
        return row_of(await self._call("sessions.create", params), key)

    async def _resolve(self, key: str, label: str) -> str:
        wanted = {"label": label, **self._scope} if label else {"key": key, **self._scope_for(key)}
        reply = await self._call("sessions.resolve", wanted | {"allowMissing": True})
        return as_text(reply.get("key"))

    def _scope_for(self, key: str) -> Json:
        return {} if keys.agent_of(key) else self._scope

    async def _call(self, method: str, params: Json) -> Json:
        try:
            return await self._operator.call(method, params)
        except CallError as error:
            if error.reason.lower().startswith("unknown agent"):
                raise await self._choose_an_agent(f"{error.reason.rstrip('.')}.") from error
            raise

    async def _choose_an_agent(self, cause: str) -> UsageError:
        names = ", ".join(f"openclaw/{agent}" for agent in await self.workspaces())
        return UsageError(f"{cause} Choose one with --agent: {names}.")


def folder_of(row: Json) -> str:
    return as_text(row.get("spawnedCwd")) or as_text(row.get("workspaceDir"))


def info_of(row: Json) -> Json:
    """ACP's `title` and `updatedAt`, where the row has them."""
    names = (prompt.title(as_text(row.get(n))) for n in ("label", "displayName", "derivedTitle"))
    info = {"title": title} if (title := next(filter(None, names), "")) else {}
    if 0 < (updated := as_count(row.get("updatedAt"))) <= LAST_TIMESTAMP_MS:
        info["updatedAt"] = datetime.fromtimestamp(updated / 1000, UTC).isoformat()
    return info


def _missing(key: str, label: str) -> NotFoundError:
    what = f"with the label {label[:200]!r}" if label else key[:200]
    return NotFoundError(f"The Gateway has no session {what}. `openclaw sessions` lists them.")
