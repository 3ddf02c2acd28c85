import collections

import pytest

import crosstie
from tests.support import scripted_agent
from tests.support.machine import path
from tests.support.programs import descendants

__all__ = ["path"]


@pytest.fixture
async def manager(home):
    """Knows the agent `scripted`, records its events, and leaves no process."""
    scripted_agent.register(home)
    before = descendants()
    async with crosstie.AcpManager() as manager:
        manager.events = collections.defaultdict(list)
        for name in ("stdout", "stderr", "exit", "error"):
            manager.on(name, manager.events[name].append)
        yield manager
    assert descendants() <= before
