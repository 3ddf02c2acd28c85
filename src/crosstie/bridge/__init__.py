"""Serves any back end as an ACP v1 agent, over any transport."""

import asyncio
import logging
from collections.abc import Callable

from crosstie.acp.transport import Transport
from crosstie.backend import Backend
from crosstie.bridge.agent import Agent

log = logging.getLogger(__name__)

__all__ = ["serve"]


async def serve(
    transport: Transport,
    backend: Backend | Callable[[], Backend],
    *,
    finish_seconds: float = 0,
    local: bool = False,
) -> None:
    """Answer one client until it stops sending or this task is cancelled; then close `backend`.

    A function in place of the back end is called on first use, and again as long as it fails.
    `finish_seconds` is how long replies in flight may take after the client's last frame. It suits
    a transport such as stdio, whose client can stop sending and still listen.
    A `local` client runs on this machine as this user, and is offered the agent's terminal logins.
    """
    agent = Agent(transport, backend, local=local)
    try:
        await agent.peer.run()
        try:
            async with asyncio.timeout(finish_seconds):
                await agent.peer.finish()
        except TimeoutError:
            if finish_seconds:
                log.warning("Gave up on open requests %g s after input ended.", finish_seconds)
    finally:
        await _to_the_end(asyncio.create_task(agent.close()))


async def _to_the_end(closing: asyncio.Task[None]) -> None:
    """A cancel that arrives during the close must not leave the back end half closed."""
    try:
        await asyncio.shield(closing)
    except asyncio.CancelledError:
        await closing
        raise
