import os

import pytest
from hypothesis import HealthCheck, settings

from crosstie import trace

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
# `--hypothesis-profile long` is for benchmarks/fuzz.py, which ends each run by the clock.
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=2000
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test gets a scratch HOME, and none of the developer's settings."""
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("OPENCLAW_", "CROSSTIE_", "XDG_")) and name != "CROSSTIE_PEERS":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    monkeypatch.setenv("CROSSTIE_HOME", str(folder / "crosstie"))
    return folder


@pytest.fixture(autouse=True)
def no_known_secrets(monkeypatch):
    """One test's secret would else be masked in the next one's text."""
    monkeypatch.setattr(trace, "_secrets", set())


@pytest.fixture
def project(tmp_path):
    """An empty folder for an agent to work in."""
    folder = tmp_path.resolve() / "project"
    folder.mkdir()
    return folder
