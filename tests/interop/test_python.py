"""Detection, docs/python.md and the example programs, on the real agents."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import crosstie
from tests.interop import peers
from tests.interop.agents import AGENTS
from tests.interop.gateway import TOKEN
from tests.interop.model import UNSCRIPTED, Say
from tests.support.programs import processes_of

ROOT = Path(__file__).parents[2]
FIRST, LISTING, PERMISSIONS = re.findall(
    r"^```python\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.M | re.S
)
VERSIONS = {
    "openclaw": "2026.9.6",
    "claude": "2.1.358",
    "codex": "0.177.3",
    "gemini": "0.72.0",
    "qwen": "0.24.4",
    "opencode": "1.19.5",
    "cline": "3.0.76",
    "aider": "0.86.2",
    "interpreter": "0.4.3",
}


@pytest.fixture
def python(home, project, model):
    """Runs Python as an editor would: the agents and Node lie in their managers' folders only."""
    links = {
        ".npm-global/bin": peers.bin_dir("agents"),
        ".nvm/versions/node/v24.0.0/bin": peers.bin_dir("node"),
        ".local/bin/openclaw": peers.program("gateway", "openclaw"),
        ".local/bin/aider": peers.program("aider", "aider"),
        ".local/bin/interpreter": peers.program("interpreter", "interpreter"),
    }
    for name, target in links.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).symlink_to(target)
    env = {}
    for agent in AGENTS.values():
        env |= agent.environment(home, model.url)
    env["PATH"] = "/usr/bin:/bin"

    def python(*words, without=None):
        variables = {k: v for k, v in env.items() if k != without}
        command = [sys.executable, *map(str, words)]
        ran = subprocess.run(command, env=variables, cwd=project, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        assert processes_of(home) == []
        return ran

    return python


def test_every_real_agent_is_found_from_a_bare_path(python):
    # The package that is pinned has another version than the goose in it.
    goose = python("-c", "import os; os.system('~/.npm-global/bin/goose --version')").stdout
    expected = VERSIONS | {"goose": goose.strip()}
    agents = json.loads(python("-m", "crosstie", "agents", "--json").stdout)
    assert {agent["id"]: agent["version"] for agent in agents if agent["installed"]} == expected
    assert dict(line.split() for line in python("-c", LISTING).stdout.splitlines()) == expected


def test_the_first_example_returns_claudes_answers(python, model):
    script = model.script("Four.", "Twelve.")
    first, *updates = python("-c", FIRST.replace("2+2?", f"2+2? {script}")).stdout.splitlines()
    assert first == "Four."
    assert any("agent_message_chunk" in line and "Twelve." in line for line in updates)


def test_the_permission_example_allows_its_command_and_no_other(python, model, project):
    calls = [Say(calls=[AGENTS["claude"].shell(f"touch {name}")]) for name in ("other", "wanted")]
    code = PERMISSIONS.replace("Run make test.", model.script(*calls, "Done."))
    ran = python("-c", code.replace("make test", "touch wanted"))
    assert re.fullmatch(r"Done\.\nexit \w+ \w+\n", ran.stdout)
    assert [path.name for path in project.iterdir()] == ["wanted"]


def test_a_custom_agent_can_use_a_native_driver(python, model):
    wrapper = {"id": "mine", "binary": peers.program("agents", "claude"), "driver": "claude"}
    code = FIRST.replace('"claude"', '"mine"').replace("2+2?", model.script("Four."))
    setup = f"import crosstie; crosstie.set_custom_agents([{wrapper}])\n"
    assert python("-c", setup + code).stdout.startswith("Four.\n")


async def test_the_manager_reaches_the_gateway_with_no_process(
    gateway, model, monkeypatch, project
):
    monkeypatch.setenv("OPENCLAW_GATEWAY_URL", gateway.url)
    monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", TOKEN)
    agent = crosstie.get_agent_by_id("openclaw")
    async with crosstie.AcpManager() as manager:
        session = await manager.spawn(agent.id, agent.binary, agent.spawn_args, cwd=project)
        assert await manager.send_prompt(session.id, model.script("Four."), None) == "Four."
    assert agent.installed and session.process is None


def test_use_claude(python):
    assert python(ROOT / "examples/use_claude.py").stdout == f"{UNSCRIPTED}\n" * 2


def test_a_logged_out_claude_falls_back_to_codex_which_needs_node(python, model):
    ran = python(ROOT / "examples/fall_back.py", model.script("Hi."), without="ANTHROPIC_API_KEY")
    assert ran.stdout == "codex: Hi.\n"
    assert "claude auth login" in ran.stderr
