import pytest

from crosstie.openclaw.turn import follower
from tests.openclaw.fake import FakeGateway, connected


@pytest.fixture
async def gateway():
    gateway = await FakeGateway().start()
    yield gateway
    await gateway.stop()


@pytest.fixture
async def backend(gateway):
    async with connected(gateway) as backend:
        yield backend


@pytest.fixture
def impatient(monkeypatch):
    """Shrinks a turn's waits, so that a test can run past them."""
    for name in ("SILENCE", "POLL", "PREAMBLE", "OUTAGE_NOTICE"):
        monkeypatch.setattr(follower, f"{name}_SECONDS", 0.02)
    for name in ("UNCLEAR", "OUTAGE"):
        monkeypatch.setattr(follower, f"{name}_SECONDS", 0.3)
