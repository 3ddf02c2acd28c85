"""Checks the settings, the Gateway, the agents and the editors' entries. Spends no tokens."""

import asyncio
import os
import tempfile
from collections.abc import Awaitable, Callable

from crosstie.backend import GatewayOptions
from crosstie.doctor import agents, editors, gateway, settings
from crosstie.doctor.report import Check
from crosstie.errors import CrosstieError

CHECK_SECONDS = 90
MAX_PARALLEL_PROGRAMS = min(max(os.cpu_count() or 1, 4), 8)  # an agent can take 300 MB to start

__all__ = ["Check", "examine"]


async def examine(options: GatewayOptions, progress: Callable[[list[str]], None]) -> list[Check]:
    """`progress` is given the names of the checks that are still running, as they change."""
    own, routed = settings.check_settings()
    entries, unreadable = editors.find_entries()
    wanted = routed | {editors.agent_of(entry) for _, entry in entries}
    reports, unusable = await asyncio.to_thread(agents.find_agents, wanted)
    slots = asyncio.Semaphore(MAX_PARALLEL_PROGRAMS)
    running: list[Check] = []

    async def run(check: Check, work: Callable[[], Awaitable[None]]) -> Check:
        try:
            async with slots, asyncio.timeout(CHECK_SECONDS):
                await work()
        except CrosstieError as error:
            check.fail(str(error))
        except TimeoutError:
            check.fail(
                f"No answer within {CHECK_SECONDS} s. Start it by hand to see what it awaits."
            )
        except Exception as error:  # the other checks are still worth having
            check.fail(f"The check itself failed, which is a fault in Crosstie: {error!r}")
        running.remove(check)
        progress([check.name for check in running])
        return check

    # An empty folder, so that no agent acts on the settings of the project that we are in.
    with tempfile.TemporaryDirectory(prefix="crosstie-", ignore_cleanup_errors=True) as folder:
        jobs = [
            gateway.job(options),
            *(agents.job(report, needed, folder) for report, needed in reports),
            *(editors.job(editor, entry, folder) for editor, entry in entries),
        ]
        running += [check for check, _ in jobs]
        progress([check.name for check in running])
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(run(*job)) for job in jobs]
    return [own, *(task.result() for task in tasks), *unusable, *unreadable]
