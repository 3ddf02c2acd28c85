import subprocess
import sys

import pytest

import crosstie
from crosstie import errors

FUNCTIONS = """detect_installed_agents get_available_agents get_agent_by_id set_custom_agents
    refresh_agent_cache"""
OBJECTS = "AgentInfo AcpManager AcpSession AcpEvent acp_manager __version__"
ERRORS = [name for name in vars(errors) if name.endswith("Error")]


def test_the_public_names_are_these_and_each_exists():
    assert sorted(crosstie.__all__) == sorted([*FUNCTIONS.split(), *OBJECTS.split(), *ERRORS])
    assert all(getattr(crosstie, name) for name in crosstie.__all__)
    assert isinstance(crosstie.acp_manager, crosstie.AcpManager)
    with pytest.raises(AttributeError, match="spawn"):
        _ = crosstie.spawn


def test_listing_the_agents_loads_no_driver_and_no_server():
    code = "import sys, crosstie; crosstie.get_agent_by_id('nobody'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"asyncio", "psutil", "starlette", "websockets", "crosstie.manager"} & set(loaded)
