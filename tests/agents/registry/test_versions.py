"""Where versions come from, and for how long they are believed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import crosstie
from crosstie import catalog
from crosstie.agents import detect, probe
from crosstie.agents.locate import MAX_VERSION_CHARS, parse_version
from crosstie.agents.packages import package_version
from tests.support.command import write
from tests.support.machine import npm_install
from tests.support.programs import descendants, is_running, shell_program


def version(agent):
    return crosstie.get_agent_by_id(agent).version


def counting(file, says):
    """A program that notes each of its runs."""
    shell_program(file, f'echo >> "$HOME/runs"; echo {says}')


def runs(home):
    return len((home / "runs").read_text())


@pytest.fixture
def no_memory(monkeypatch):
    """Each call is like the first one of a new process."""
    monkeypatch.setattr(detect, "CACHE_SECONDS", 0)


def test_npm_metadata_spares_a_probe(tmp_path):
    npm_install(tmp_path, "@google/gemini-cli", "gemini", "0.72.0")
    assert version("gemini") == "0.72.0"


def test_a_package_for_one_platform_counts_but_no_other(tmp_path):
    file = str(npm_install(tmp_path, "@cline/cli-linux-x64", "cline", "3.0.76"))
    assert package_version(file, ["cline", "@cline/cli-*"]) == "3.0.76"
    assert package_version(file, ["cline", "cli-linux-x64"]) is None


def test_pypi_metadata_spares_a_probe(tmp_path, path):
    venv = tmp_path / "pipx/venvs/aider-chat"
    (path / "aider").symlink_to(shell_program(venv / "bin/aider", "exit 1"))
    record = venv / "lib/python3.12/site-packages/aider_chat-0.86.2.dist-info/RECORD"
    write(record, "../../../bin/aider,sha256=x,200\n")
    assert version("aider") == "0.86.2"


@pytest.mark.parametrize("manifest", ["{", "[]", '{"version": 3}', b"\xff", "[" * 100_000])
def test_damaged_metadata_falls_back_to_a_probe(tmp_path, manifest):
    npm_install(tmp_path, "@openai/codex", "codex", "unused", "echo codex-cli 0.5.0")
    write(tmp_path / "lib/node_modules/@openai/codex/package.json", manifest)
    assert version("codex") == "0.5.0"


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("2.1.358 (Claude Code)\n", "2.1.358"),
        ("codex-cli 0.177.3-alpha.1\r\n", "0.177.3-alpha.1"),
        ("(node:12) Warning: Node 18.2 is old\nv1.2.3\n", "1.2.3"),
        ("2026.09.18-7ae6800", "2026.09.18-7ae6800"),
        ("nightly\n", "nightly"),
        ("\n", None),
    ],
)
def test_a_version_is_picked_out(output, expected):
    assert parse_version(output) == expected


@given(st.text() | st.text("0123456789.-+ av\n\x1b"))
def test_fuzz_a_version_is_short_printable_text(output):
    found = parse_version(output)
    assert found is None or (found.isprintable() and 0 < len(found) <= MAX_VERSION_CHARS)


def test_a_failing_version_command_leaves_the_agent_installed(path):
    shell_program(path / "claude", "echo needs node 18.0 >&2; exit 1")
    agent = crosstie.get_agent_by_id("claude")
    assert (agent.installed, agent.version) == (True, None)


def test_results_last_a_minute_or_until_a_refresh(path, monkeypatch):
    assert crosstie.get_available_agents() == []
    shell_program(path / "claude", "echo 1.0")
    assert crosstie.get_available_agents() == []
    assert [a.id for a in crosstie.refresh_agent_cache() if a.installed] == ["claude"]

    (path / "claude").unlink()
    later = detect.time.monotonic() + 61
    monkeypatch.setattr(detect.time, "monotonic", lambda: later)
    assert crosstie.get_available_agents() == []


def test_a_caller_cannot_spoil_the_cache():
    crosstie.get_agent_by_id("gemini").spawn_args.append("--yolo")
    assert "--yolo" not in crosstie.get_agent_by_id("gemini").spawn_args


def test_a_probe_is_remembered_on_disk_until_the_binary_changes(home, path, no_memory):
    counting(path / "claude", "1.0")
    assert (version("claude"), version("claude"), runs(home)) == ("1.0", "1.0", 1)
    counting(path / "claude", "1.10")
    assert (version("claude"), runs(home)) == ("1.10", 2)
    crosstie.refresh_agent_cache()
    assert runs(home) == 3


def test_an_answer_through_a_version_manager_is_not_believed_for_ever(home, no_memory, monkeypatch):
    counting(home / ".asdf/shims/claude", "1.0")
    assert (version("claude"), version("claude"), runs(home)) == ("1.0", "1.0", 1)
    monkeypatch.setattr(probe, "RETRY_SECONDS", 0)
    assert (version("claude"), runs(home)) == ("1.0", 2)


@pytest.mark.parametrize("content", ["", "{", '{"format": 1, "probes": 3}', '{"format": 99}', None])
def test_a_damaged_or_unwritable_cache_costs_only_time(home, path, content):
    cache = home / "crosstie/probes.json"
    cache.mkdir(parents=True) if content is None else write(cache, content)
    shell_program(path / "claude", "echo 1.0")
    assert version("claude") == "1.0"


def test_probes_run_side_by_side(path, monkeypatch):
    monkeypatch.setattr(probe, "PROBE_SECONDS", 60)
    for name, other in ("claude", "codex"), ("codex", "claude"):
        meet = f"echo > ~/{name}; until [ -e ~/{other} ]; do /bin/sleep 0.01; done; echo 1.0"
        shell_program(path / name, meet)
    assert [agent.version for agent in crosstie.get_available_agents()] == ["1.0", "1.0"]


def test_a_probe_that_hangs_is_ended_and_not_repeated(home, tmp_path, no_memory, monkeypatch):
    monkeypatch.setattr(probe, "PROBE_SECONDS", 1)
    before = descendants()
    shell_program(tmp_path / "bin/claude", "trap '' TERM; /bin/sleep 600 & echo $! >> ~/pids; wait")
    npm_install(tmp_path, "@openai/codex", "codex", "0.1.0")
    assert version("codex") == "0.1.0"
    assert not (home / "pids").exists()
    for _ in range(2):
        found = {agent.id: agent.version for agent in crosstie.get_available_agents()}
        assert found == {"claude": None, "codex": "0.1.0"}
    (pid,) = (home / "pids").read_text().split()
    assert not is_running(pid)
    assert descendants() <= before


def test_a_namesake_that_hangs_delays_one_start_only(home, path, monkeypatch):
    shell_program(home / ".local/bin/forge", "echo ForgeCode 1.0")
    catalog.open_backend("forge")
    monkeypatch.setattr(probe, "PROBE_SECONDS", 0.5)
    shell_program(path / "forge", "echo >> ~/runs; /bin/sleep 600")
    for _ in range(3):
        catalog.open_backend("forge")
    assert runs(home) == 1


def test_the_wanted_agent_gets_more_time_to_say_what_it_is(path, monkeypatch):
    monkeypatch.setattr(probe, "PROBE_SECONDS", 0.01)
    shell_program(path / "forge", "/bin/sleep 0.2; echo ForgeCode 1.0")
    assert crosstie.get_available_agents() == []
    assert catalog.open_backend("forge")
