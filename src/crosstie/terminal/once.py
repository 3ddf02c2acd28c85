"""One prompt to one back end, from its start to its close."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from msgspec import Struct

from crosstie.acp import Json, codes, updates
from crosstie.backend import Backend, Session, SessionOptions
from crosstie.errors import AgentError, AgentTimeoutError, CrosstieError
from crosstie.terminal.host import TerminalHost, json_line, shortfall
from crosstie.terminal.screen import open_screen
from crosstie.terminal.view import line

CANCEL_SECONDS = 3  # for the agent to confirm a cancel before it is closed anyway


class Job(Struct, frozen=True, kw_only=True):
    prompt: str
    cwd: str
    permissions: str
    timeout: float | None
    as_json: bool


async def run_once(backend: Backend, job: Job, interrupt: Callable[[], object]) -> None:
    """Show the answer, or raise. `interrupt` is called for a Ctrl-C that raised no signal."""
    async with open_screen() as screen:
        host = TerminalHost(screen, job.cwd, job.permissions, interrupt, as_json=job.as_json)
        try:
            response = await _in_time(screen.while_read(_converse(backend, host, job)), job.timeout)
            await host.end_turn()
            if job.as_json:
                screen.put([json_line(response)])
            if host.denied_unasked and job.permissions == "ask":
                screen.put([line("To allow every tool call, add --permissions all.", "dim")])
        except CrosstieError as error:
            if job.as_json:
                screen.put([json_line({"error": codes.to_wire(error)})])
            raise
        finally:
            await host.end_turn()
            await backend.close()
    screen.check_stdout()
    if reason := shortfall(response):
        raise AgentError(reason)


async def _in_time(work: Awaitable[Json], seconds: float | None) -> Json:
    try:
        async with asyncio.timeout(seconds) as deadline:
            return await work
    except TimeoutError:
        if not deadline.expired():
            raise
        reason = f"ACP timeout after {seconds:g} s. Allow more with --timeout."
        raise AgentTimeoutError(reason) from None


async def _converse(backend: Backend, host: TerminalHost, job: Job) -> Json:
    await backend.start(host.capabilities)
    session = await backend.new_session(SessionOptions(cwd=job.cwd), host)
    host.begin_turn()
    turn = asyncio.create_task(session.prompt([updates.text_block(job.prompt)]))
    try:
        return await asyncio.shield(turn)
    except asyncio.CancelledError:
        host.stop_asking()
        await _cancel(session, turn)
        raise


async def _cancel(session: Session, turn: asyncio.Task[Json]) -> None:
    """A Gateway's run would outlive this process, so the cancel gets time to arrive."""
    with contextlib.suppress(TimeoutError, CrosstieError):
        async with asyncio.timeout(CANCEL_SECONDS):
            await session.cancel()
            await asyncio.wait([turn])
    turn.cancel()
    await asyncio.gather(turn, return_exceptions=True)
