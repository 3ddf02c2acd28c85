"""The agents, and whether each is logged in. Nothing is looked up until a page asks."""

import asyncio
import logging

from msgspec import Struct

from crosstie import catalog, trace
from crosstie.acp import Json
from crosstie.errors import CrosstieError, NotLoggedInError, RateLimitError
from crosstie.server.service import Finished
from crosstie.server.workspace import Workspace

log = logging.getLogger(__name__)

MAX_PARALLEL_CHECKS = 2  # each starts an agent, which can take hundreds of megabytes
CHECK_SECONDS = 60


class Row(Struct):
    id: str
    name: str
    version: str | None
    state: str
    """checking, ready, logged_out, limited, failing, unknown, unconfigured or missing."""
    detail: str | None = None
    login_command: str | None = None


class Roster:
    def __init__(self, workspace: Workspace) -> None:
        self.usable: list[str] = []
        self._workspace = workspace
        self._rows: dict[str, Row] = {}
        self._problem: str | None = None
        self._looking: asyncio.Task[None] | None = None
        self._slots = asyncio.Semaphore(MAX_PARALLEL_CHECKS)

    def describe(self) -> Json:
        is_busy = self._looking is not None and not self._looking.done()
        return {"agents": list(self._rows.values()), "busy": is_busy, "problem": self._problem}

    def look_once(self) -> None:
        if self._looking is None:
            self._looking = asyncio.create_task(self._look(afresh=False))

    def look_again(self) -> None:
        if self._looking is None or self._looking.done():
            self._looking = asyncio.create_task(self._look(afresh=True))

    def learn_from(self, request: Finished) -> None:
        """A turn tells more than any check: only it shows whether the provider takes the key."""
        row = self._rows.get((request.agent or "").partition("/")[0])
        if row and request.status == 200:
            row.state, row.detail = "ready", None
        elif row and request.error_code == "agent_not_logged_in":
            row.state, row.detail = "logged_out", request.error

    async def close(self) -> None:
        if self._looking:
            self._looking.cancel()
            await asyncio.wait([self._looking])

    async def _look(self, *, afresh: bool) -> None:
        try:
            self._rows, self.usable = await asyncio.to_thread(_survey, afresh)
        except CrosstieError as error:
            self._problem = str(error)
            return
        self._problem = None
        async with asyncio.TaskGroup() as checks:
            for row in self._rows.values():
                if row.state == "checking":
                    checks.create_task(self._check(row))

    async def _check(self, row: Row) -> None:
        try:
            async with self._slots:
                await self._try_login(row.id)
            state, detail = "ready", None
        except CrosstieError as error:
            kinds = {"logged_out": NotLoggedInError, "limited": RateLimitError}
            state = next((n for n, kind in kinds.items() if isinstance(error, kind)), "failing")
            detail = trace.without_secrets(str(error))
        except TimeoutError:
            state, detail = "failing", f"No answer in {CHECK_SECONDS} s. Try `crosstie doctor`."
        except Exception:
            log.exception("Failed to check %s.", row.id)
            state, detail = "failing", "Internal error in Crosstie; its stderr has details."
        if row.state == "checking":
            row.state, row.detail = state, detail

    async def _try_login(self, agent_id: str) -> None:
        backend = await asyncio.to_thread(self._workspace.open_backend, agent_id)
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                await backend.start({})
                await backend.check_login(self._workspace.root)
        finally:
            await backend.close()


def _survey(afresh: bool) -> tuple[dict[str, Row], list[str]]:
    agents = catalog.refresh_agent_cache() if afresh else catalog.detect_installed_agents()
    usable = catalog.usable_agents()
    rows = {}
    for agent in agents:
        row = rows[agent.id] = Row(agent.id, agent.name, agent.version, "missing")
        if agent.id in usable:
            report = catalog.inspect_agent(agent.id, thorough=False)
            row.state = "checking" if report.tells_login else "unknown"
            row.login_command = report.login_command
        elif agent.installed:
            row.state = "unconfigured"
    return rows, usable
