import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import crosstie
from crosstie import catalog
from crosstie.agents.builtin import AGENTS
from crosstie.agents.custom import DRIVERS, KEYS, custom_spec
from crosstie.errors import ConfigError, UsageError
from tests.support.command import SAVED
from tests.support.machine import configure
from tests.support.programs import shell_program

CONFIG = """# mine
[agents.My-CLI]
name = "Mon CLI é"
binary = "mycli"
spawn_args = ["--format", "json"]
version_command = "mycli --version 'a b'"
provider_alias = "my-provider"
"""
EXPECTED = crosstie.AgentInfo(
    id="my-cli",
    name="Mon CLI é",
    binary="mycli",
    version_command="mycli --version 'a b'",
    version="1.2",
    installed=True,
    provider_alias="my-provider",
    spawn_args=["--format", "json"],
    protocol="stdio",
    is_custom=True,
)


@pytest.fixture(autouse=True)
def mycli(path):
    shell_program(path / "mycli", 'echo "mycli 1.$#"')


@pytest.mark.parametrize("saved", SAVED)
def test_an_agent_from_config(home, saved):
    configure(home, SAVED[saved](CONFIG))
    assert crosstie.get_available_agents() == [EXPECTED]
    assert crosstie.get_agent_by_id("my-provider") == EXPECTED


def test_an_agent_from_python_in_omniroutes_spelling():
    entry = {
        "id": "my-cli",
        "name": "Mon CLI é",
        "binary": "mycli",
        "versionCommand": "mycli --version 'a b'",
        "providerAlias": "my-provider",
        "spawnArgs": ["--format", "json"],
        "protocol": "stdio",
    }
    assert crosstie.get_available_agents() == []
    for entries in [entry], [EXPECTED]:
        crosstie.set_custom_agents(entries)
        assert crosstie.get_available_agents() == [EXPECTED]
    crosstie.set_custom_agents([])
    assert crosstie.get_available_agents() == []


def test_python_adds_to_config_and_wins_over_it(home):
    configure(home, CONFIG + '[agents.other]\nbinary = "mycli"')
    crosstie.set_custom_agents([{"id": "my-cli", "binary": "mycli", "name": "Newer"}])
    assert [agent.name for agent in crosstie.get_available_agents()] == ["Newer", "other"]


def test_a_wrong_list_changes_nothing():
    good = {"id": "good", "binary": "mycli"}
    crosstie.set_custom_agents([good])
    for wrong in [{"id": "a"}], [{"binary": "mycli"}], [good, good]:
        with pytest.raises(ConfigError):
            crosstie.set_custom_agents(wrong)
    with pytest.raises(UsageError, match="list of dicts"):
        crosstie.set_custom_agents(good)
    assert catalog.usable_agents() == ["good"]


def test_a_built_in_id_overrides_only_its_fields(home):
    configure(home, '[agents.gemini]\nbinary = "mycli"\n[agents.work]\nextends = "gemini"')
    gemini, work = catalog.inspect_agent("gemini"), catalog.inspect_agent("work")
    assert (gemini.info.installed, gemini.info.is_custom, gemini.driver) == (True, False, "acp")
    assert (work.info.binary, work.info.is_custom, work.driver) == ("gemini", True, "acp")
    assert gemini.info.spawn_args == work.info.spawn_args == ["--acp"]


def test_a_remote_agent_counts_as_installed_and_its_secret_is_not_shown(home):
    configure(home, '[agents.box]\nurl = "https://box.invalid/acp?key=hush"')
    report = catalog.inspect_agent("box")
    assert (report.info.installed, report.info.protocol) == (True, "http")
    assert report.url.startswith("wss://box.invalid/acp") and "hush" not in report.url


def test_a_missing_token_file_is_named(home):
    configure(home, '[agents.box]\nurl = "wss://box.invalid"\ntoken_file = "~/box.key"')
    with pytest.raises(ConfigError, match=r"box\.key is missing or empty"):
        catalog.open_backend("box")


def test_a_wrong_entry_breaks_only_its_own_agent(home, caplog):
    configure(home, CONFIG + "[agents.claude]\nspawn_args = 3")
    assert crosstie.get_available_agents() == [EXPECTED]
    assert "agents.claude: spawn_args must be a list" in caplog.text
    with pytest.raises(ConfigError, match="spawn_args must be a list"):
        catalog.open_backend("claude")


@pytest.mark.parametrize("character", ";&|<>`$\r\n")
def test_a_version_command_with_shell_syntax_is_refused(character):
    with pytest.raises(ConfigError, match="runs with no shell"):
        custom_spec("mine", {"binary": "mycli", "version_command": f"mycli --version{character}"})


def test_a_version_command_runs_with_no_shell(path):
    shell_program(path / "teller", 'echo "$@"')
    command = "teller ~ * (x) # y"
    crosstie.set_custom_agents([{"id": "mine", "binary": "mycli", "version_command": command}])
    assert crosstie.get_agent_by_id("mine").version == "~ * (x) # y"


def test_a_built_in_agents_version_command_names_its_own_binary():
    assert custom_spec("claude", {"version_command": "claude -v"}).version_command == "claude -v"
    for command in ("node -v", "/tmp/claude -v"):
        with pytest.raises(ConfigError, match="must start with claude"):
            custom_spec("claude", {"version_command": command})


@pytest.mark.parametrize(
    ("agent", "entry", "words"),
    [
        ("a/b", {"binary": "x"}, "letters, digits"),
        ("demo", {"binary": "x"}, "taken"),
        ("a", "x", "is a table"),
        ("a", {"binry": "x"}, "did you mean binary"),
        ("a", {"binary": "./x"}, "full path"),
        ("a", {"binary": "x", "spawn_args": "-a -b"}, "a list such as"),
        ("a", {"binary": "x", "spawn_args": [], "spawn-args": []}, "given twice"),
        ("a", {"binary": "x", "driver": "telnet"}, "one of lines"),
        ("a", {"binary": "x", "ready_pattern": "("}, "regular expression"),
        ("a", {"binary": "x", "ready_pattern": ">*"}, "empty text"),
        ("a", {"binary": "x", "driver": "acp", "ready_pattern": ">"}, 'driver "lines"'),
        ("a", {"binary": "x", "idle_seconds": 0}, "above 0"),
        ("a", {"binary": "x", "version_command": "x 'open"}, "quotes in pairs"),
        ("a", {"binary": "x", "url": "wss://h"}, "remote agent"),
        ("a", {"protocol": "http"}, "needs a url"),
        ("a", {"url": "ftp://h"}, "a URL such as"),
        ("openclaw", {"url": "wss://h"}, "gateway.remote.url"),
    ],
)
def test_a_mistake_is_named(agent, entry, words):
    with pytest.raises(ConfigError, match=words):
        custom_spec(agent, entry)


WORDS = st.text(max_size=12) | st.sampled_from([*DRIVERS, *AGENTS, "http", "wss://h", "/bin/x"])
VALUES = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers() | st.floats() | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=4,
)


@given(WORDS, st.dictionaries(st.sampled_from(list(KEYS)), VALUES, max_size=3), st.booleans())
def test_fuzz_an_entry_is_an_agent_or_a_config_error(agent, entry, with_binary):
    with contextlib.suppress(ConfigError):
        spec = custom_spec(agent, {"binary": "x"} | entry if with_binary else entry)
        assert spec.id == agent.strip().lower()
        assert spec.url or spec.programs[0].binary
