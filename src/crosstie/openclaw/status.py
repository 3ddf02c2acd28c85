"""Keeps the editor's picture of a session current: settings, title, commands, plan and usage."""

import asyncio
import contextlib
import logging
from collections.abc import Collection

from crosstie.acp import Json, updates
from crosstie.acp.values import as_object, as_text
from crosstie.backend import Host
from crosstie.errors import CrosstieError
from crosstie.openclaw.connection.handshake import CallError
from crosstie.openclaw.connection.operator import Operator
from crosstie.openclaw.directory import info_of
from crosstie.openclaw.history import read_history, with_whole_rows
from crosstie.openclaw.translate import keys, prompt
from crosstie.openclaw.translate.answer import plan
from crosstie.openclaw.translate.commands import commands_update
from crosstie.openclaw.translate.options import Settings
from crosstie.openclaw.translate.replay import replay
from crosstie.openclaw.translate.usage import Ledger, turn_usage

log = logging.getLogger(__name__)

USAGE_SECONDS = 5  # how long a finished turn waits for its figures


class Status:
    def __init__(self, operator: Operator, settings: Settings, host: Host, *, is_new: bool) -> None:
        self.key: str = settings.row["key"]
        self.settings = settings
        self._operator = operator
        self._host = host
        self._folder = as_text(settings.row.get("spawnedCwd"))
        self._ledger = Ledger()
        self._counted = is_new
        self._title = "" if is_new and "label" not in settings.row else self._known_title()

    async def replay(self, cwd: str) -> None:
        history = await read_history(self._operator, self.key)
        if history.cut:
            title = f"Only the last {len(history.rows)} messages of this session are shown."
            await self._host.update(updates.notice("warning", title))
        rows = await with_whole_rows(self._operator, self.key, history.rows)
        self._ledger.add(rows)
        self._counted = True
        for update in replay(rows, cwd):
            await self._host.update(update)
        with contextlib.suppress(CallError):
            reply = await self._operator.call("progressCard.get", {"sessionKey": self.key})
            if steps := as_object(reply.get("card")).get("steps"):
                await self._host.update(plan(steps))

    async def greet(self, *, commands: bool) -> None:
        """What can follow the opening, so that it need not wait."""
        try:
            await self._operator.subscribe(self.key)
            if self._title:
                await self._send_info()
            if commands:
                agent = {"agentId": agent} if (agent := keys.agent_of(self.key)) else {}
                reply = await self._operator.call("commands.list", agent)
                await self._host.update(commands_update(reply))
            if not self._counted:
                await self._count()
            if self.settings.row.get("totalTokens"):
                await self._send_usage()
        except CrosstieError as error:
            log.warning("%s", error)

    async def name_after(self, text: str) -> None:
        if not self._title and not prompt.is_command(text) and (title := prompt.title(text)):
            self._title = title
            await self._send_info()

    async def after_turn(self, runs: Collection[str]) -> Json:
        """Returns the turn's tokens. A turn that has its answer does not fail for want of them."""
        before = self.settings.describe()
        try:
            async with asyncio.timeout(USAGE_SECONDS):
                rows, entry = await self._count()
        except (CrosstieError, TimeoutError) as error:
            log.debug("No usage for this turn: %r", error)
            return {}
        if entry:
            # A slash command or another client may have changed the settings.
            self.settings.row = entry | {"key": self.key}
            self._title = self._known_title() or self._title
            await self._send_changes(before)
            await self._send_info()
            await self._send_usage()
        return turn_usage(rows, runs)

    async def keep_folder(self, *, was_reset: bool) -> None:
        """A reset makes the Gateway forget where the session's tools run."""
        if self._folder and (was_reset or not self.settings.row.get("spawnedCwd")):
            params = {"key": self.key, "cwd": self._folder}
            try:
                self.settings.absorb(await self._operator.call("sessions.create", params))
            except CallError as error:
                title = f"The agent's tools no longer run in {self._folder}."
                self._folder = ""
                await self._host.update(updates.notice("warning", title, str(error)))

    async def change(self, config_id: str, value: str | bool) -> None:
        before = self.settings.describe()
        if fields := self.settings.patch(config_id, value):
            await self._operator.connect()
            self.settings.absorb(
                await self._operator.call("sessions.patch", {"key": self.key, **fields})
            )
            await self._send_changes(before)

    async def _count(self) -> tuple[list[Json], Json]:
        history = await read_history(
            self._operator, self.key, back_to=self._ledger.knows, with_text=False
        )
        self._ledger.add(history.rows)
        return history.rows, as_object(history.newest_page.get("sessionInfo"))

    def _known_title(self) -> str:
        return str(info_of(self.settings.row).get("title", ""))

    async def _send_changes(self, before: Json) -> None:
        now = self.settings.describe()
        if now["configOptions"] != before["configOptions"]:
            options = {"configOptions": now["configOptions"]}
            await self._host.update({"sessionUpdate": "config_option_update", **options})
        if "modes" in now and now["modes"] != before.get("modes"):
            mode = {"currentModeId": self.settings.level}
            await self._host.update({"sessionUpdate": "current_mode_update", **mode})

    async def _send_info(self) -> None:
        info = info_of(self.settings.row) | ({"title": self._title} if self._title else {})
        await self._host.update({"sessionUpdate": "session_info_update", **info})

    async def _send_usage(self) -> None:
        if update := self._ledger.update(self.settings.row):
            await self._host.update(update)
