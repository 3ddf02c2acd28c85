import asyncio
import contextlib
import types

import pytest

from crosstie import catalog
from tests.server.fakes import FakeAgent, FakeCatalog
from tests.server.running import start_server


@pytest.fixture(autouse=True)
def hurried_uvicorn(monkeypatch):
    """Its pauses of 0.1 s on the way out would take most of each test's time."""
    hurried = {**vars(asyncio), "sleep": lambda seconds: asyncio.sleep(seconds / 20)}
    monkeypatch.setattr("uvicorn.server.asyncio", types.SimpleNamespace(**hurried))


@pytest.fixture
def agents(monkeypatch):
    fakes = FakeCatalog(claude=FakeAgent(), codex=FakeAgent())
    for name in ("canonical_name", "usable_agents", "open_backend"):
        monkeypatch.setattr(catalog, name, getattr(fakes, name))
    return fakes


@pytest.fixture
def agent(agents):
    """The one that answers unless a test names another."""
    return agents["claude"]


@pytest.fixture
async def start(agents):
    """Starts a server with the given settings."""
    async with contextlib.AsyncExitStack() as stack:
        yield lambda **settings: stack.enter_async_context(start_server(**settings))


@pytest.fixture
async def server(start):
    return await start()
