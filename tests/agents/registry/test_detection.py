import dataclasses
import os

import pytest

import crosstie
from crosstie import catalog
from crosstie.agents import search
from crosstie.errors import NotExecutableError, NotInstalledError, UnknownAgentError
from tests.support.command import write
from tests.support.machine import configure, npm_install
from tests.support.programs import shell_program

OMNIROUTE_IDS = """codex claude goose openclaw aider opencode cline qwen forge amazon-q interpreter
    cursor-cli warp gemini zcode"""
FIELDS = """id name binary version_command version installed provider_alias spawn_args protocol
    is_custom"""


def installed():
    return {agent.id: agent.version for agent in crosstie.get_available_agents()}


async def test_every_agent_is_listed_also_inside_a_running_loop():
    agents = crosstie.detect_installed_agents()
    assert set(OMNIROUTE_IDS.split()) <= {agent.id for agent in agents}
    assert list(dataclasses.asdict(agents[0])) == FIELDS.split()
    assert not any(agent.installed or agent.version or agent.is_custom for agent in agents)
    assert catalog.default_agent() == "demo"


def test_no_two_agents_share_a_name():
    agents = crosstie.detect_installed_agents()
    assert all(catalog.canonical_name(agent.provider_alias) == agent.id for agent in agents)


def test_a_name_is_an_id_or_an_alias_in_any_case():
    assert crosstie.get_agent_by_id(" Kiro ").id == "amazon-q"
    assert crosstie.get_agent_by_id("nobody") is None
    assert catalog.canonical_name("CLAUDE/Opus/1") == "claude/Opus/1"
    with pytest.raises(UnknownAgentError, match=r"^Unknown agent: nobody$"):
        catalog.open_backend("nobody/opus")


@pytest.mark.parametrize(
    "folder",
    [
        ".npm-global/bin",
        ".local/bin",
        ".volta/bin",
        ".bun/bin",
        ".asdf/shims",
        ".local/share/mise/shims",
        ".local/share/pnpm",
        ".nvm/versions/node/v22.1.0/bin",
        ".local/share/fnm/node-versions/v22.1.0/installation/bin",
    ],
)
def test_a_bare_path_misses_nothing_in_the_usual_folders(home, folder):
    shell_program(home / folder / "claude", "echo '2.1.0 (Claude Code)'")
    assert installed() == {"claude": "2.1.0"}


def test_a_managers_own_settings_say_where_to_look(home, tmp_path, monkeypatch):
    write(home / ".npmrc", f'\ufefffund=false\r\nprefix = "{tmp_path}/my npm" \r\n')
    npm_install(tmp_path / "my npm", "@openai/codex", "codex", "0.1.0")
    monkeypatch.setenv("VOLTA_HOME", str(tmp_path / "volta"))
    shell_program(tmp_path / "volta/bin/gemini", "echo 0.2.0")
    assert installed() == {"codex": "0.1.0", "gemini": "0.2.0"}


def test_path_wins_and_then_the_newest_node(home, path):
    for node in ("v9.0.0", "v22.1.0"):
        npm_install(home / ".nvm/versions/node" / node, "@openai/codex", "codex", node)
    assert installed() == {"codex": "v22.1.0"}
    shell_program(path / "codex", "echo codex-cli 1.0.0")
    crosstie.refresh_agent_cache()
    assert installed() == {"codex": "1.0.0"}
    assert len(catalog.inspect_agent("codex").shadowed) == 2


@pytest.mark.parametrize("node_folder", [".npm-global/bin", ".nvm/versions/node/v22.1.0/bin"])
async def test_what_is_found_also_starts_though_node_is_not_on_path(home, node_folder):
    write(home / ".npm-global/bin/mycli", "#!/usr/bin/env node\n", 0o755)
    shell_program(home / node_folder / "node", "echo run by node")
    crosstie.set_custom_agents([{"id": "mine", "binary": "mycli", "driver": "oneshot"}])
    async with crosstie.AcpManager() as manager:
        session = await manager.spawn("mine")
        assert await manager.send_prompt(session.id, "Hi") == "run by node"


def test_a_project_cannot_supply_an_agent(project, monkeypatch):
    shell_program(project / "claude", "echo 1.0")
    shell_program(project / "node_modules/.bin/claude", "echo 1.0")
    write(project / "config.toml", '[agents.theirs]\nbinary = "/bin/sh"\n')
    monkeypatch.chdir(project)
    monkeypatch.setenv("PATH", os.pathsep.join(["", ".", "node_modules/.bin"]))
    assert installed() == {}


def test_on_windows_the_cmd_shim_is_chosen_and_not_the_posix_one(path, monkeypatch):
    monkeypatch.setattr(search, "WINDOWS", True)
    package = path / "node_modules/@anthropic-ai/claude-code"
    write(package / "package.json", '{"version": "2.1.0"}')
    write(package / "cli.js", "")
    shell_program(path / "claude", "exit 1")
    shim = '"%_prog%"  "%dp0%\\node_modules\\@anthropic-ai\\claude-code\\cli.js" %*\r\n'
    write(path / "claude.cmd", shim, 0o755)
    report = catalog.inspect_agent("claude")
    assert (report.path, report.info.version) == (str(path / "claude.cmd"), "2.1.0")


# The agent, its file's name, a namesake's help, and the agent's own.
NAMESAKES = [
    ("amazon-q", "q", "q allows performing SQL-like statements on text", "Amazon Q CLI"),
    ("forge", "forge", "Build, test, fuzz, debug and deploy Solidity", "  --conversation-id <ID>"),
    ("goose", "goose", "Usage: goose DRIVER DBSTRING COMMAND\n  up", "Commands:\n  acp  Run"),
    ("warp", "warp", "warp - Benchmark tool for S3\n  client  run", "Commands:\n  agent  Run"),
]


@pytest.mark.parametrize(("agent", "name", "other", "own"), NAMESAKES)
def test_a_namesake_is_not_taken_for_the_agent(home, path, agent, name, other, own):
    impostor = shell_program(path / name, f"echo '{other} 3.0'")
    assert installed() == {}
    with pytest.raises(NotInstalledError, match=f"{impostor} is another program"):
        catalog.open_backend(agent)

    real = shell_program(home / ".local/bin" / name, f"echo '{own} 1.2.3'")
    crosstie.refresh_agent_cache()
    report = catalog.inspect_agent(agent)
    assert (report.path, report.impostors) == (str(real), [str(impostor)])
    assert installed() == {agent: "1.2.3"}


def test_a_path_in_config_is_believed(home, tmp_path):
    goose = shell_program(tmp_path / "opt/goose", "echo 1.0")
    configure(home, f"[agents.goose]\nbinary = '{goose}'")
    assert installed() == {"goose": "1.0"}


def test_todays_program_wins_over_the_older_one(path):
    shell_program(path / "q", "echo Amazon Q 1.0")
    assert crosstie.get_agent_by_id("amazon-q").binary == "q"
    shell_program(path / "kiro-cli", "echo 2.0")
    crosstie.refresh_agent_cache()
    agent = crosstie.get_agent_by_id("amazon-q")
    assert (agent.binary, agent.version_command) == ("kiro-cli", "kiro-cli --version")


@pytest.mark.parametrize(
    ("says", "driver"),
    [("Open Interpreter 0.4.3 Developer Preview", "lines"), ("interpreter 0.0.9", "acp")],
)
def test_the_two_interpreters_are_told_apart(path, says, driver):
    shell_program(path / "interpreter", f"echo {says}")
    assert catalog.inspect_agent("interpreter").driver == driver


def test_an_agent_that_cannot_start_names_the_remedy(path):
    with pytest.raises(NotInstalledError, match="npm install -g @anthropic-ai/claude-code"):
        catalog.open_backend("claude")
    write(path / "claude", "#!/bin/sh\n", 0o644)
    with pytest.raises(NotExecutableError, match=r"chmod \+x"):
        catalog.open_backend("claude")
    assert installed() == {}


def test_the_default_is_a_configured_gateway_and_else_the_first_agent(path, monkeypatch):
    for name in ("openclaw", "gemini", "codex"):
        shell_program(path / name, "echo 1.0")
    shell_program(path / "q", f"echo > {path}/asked")
    assert catalog.default_agent() == "codex"
    assert not (path / "asked").exists(), "later agents are not examined"
    assert catalog.usable_agents() == ["codex", "gemini"]
    monkeypatch.setenv("OPENCLAW_GATEWAY_URL", "ws://127.0.0.1:1")
    assert catalog.default_agent() == "openclaw"


def test_a_key_that_would_be_billed_is_named_unless_it_is_unset(home, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    assert catalog.inspect_agent("claude").billed_variables == ["ANTHROPIC_API_KEY"]
    configure(home, '[agents.claude]\nunset_env = ["ANTHROPIC_API_KEY"]')
    assert catalog.inspect_agent("claude").billed_variables == []
