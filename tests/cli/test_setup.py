import json
import os
import sys

import pyjson5
import pytest

from crosstie.editors.known import EDITORS, Entry
from crosstie.editors.settings import Settings
from crosstie.errors import ConfigError
from tests.support.command import SAVED, crosstie, write
from tests.support.editor import start_editor

ZED = """\
// Zed settings
{
  "theme": "One Dark", // mine
  "agent_servers": {
    "Other": { "type": "custom", "command": "other", "env": { "KEY": "hunter22" } },
  },
  /* the end */
}
"""


@pytest.fixture
def zed():
    return EDITORS["zed"].file()


def entry_in(path, name="Crosstie"):
    return pyjson5.decode(path.read_text())["agent_servers"][name]


async def test_the_written_command_answers_under_a_bare_path(zed, home, project):
    assert crosstie("setup", "Zed", "--agent", "demo", "--yes").status == 0
    entry = entry_in(zed)
    assert entry["type"] == "custom"
    assert os.path.isabs(entry["command"])
    write(project / "README.md", "Hello there.")
    env = {"HOME": str(home), "PATH": "", **entry["env"]}
    async with start_editor(command=[entry["command"], *entry["args"]], env=env) as editor:
        session = await editor.new_session(project)
        assert "Hello there." in await editor.ask(session, "read README.md")


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("text", [ZED, '{\n  "agent_servers": {\n  }\n}\n', "// Nothing yet\n", ""])
def test_twice_changes_nothing_and_remove_undoes_it(zed, save, text):
    before = write(zed, save(text), 0o664).read_bytes()
    assert crosstie("setup", "zed", "-y").status == 0
    after = zed.read_bytes()
    assert [entry.name for entry in Settings(EDITORS["zed"]).entries()] == ["Crosstie"]
    assert zed.with_name("settings.json.crosstie-backup").read_bytes() == before
    again = crosstie("setup", "zed")
    assert (again.status, again.out, zed.read_bytes()) == (0, "", after)
    assert crosstie("setup", "zed", "--remove", "-y").status == 0
    assert (zed.read_bytes(), zed.stat().st_mode & 0o777) == (before, 0o664)


def test_line_ends_and_the_mark_survive(zed):
    write(zed, ZED.replace("\n", "\r\n").encode("utf-8-sig"))
    crosstie("setup", "zed", "-y")
    data = zed.read_bytes()
    assert data.startswith(b"\xef\xbb\xbf// Zed")
    assert data.count(b"\n") == data.count(b"\r\n") > ZED.count("\n")


def test_remove_keeps_what_was_changed_since(zed):
    write(zed, ZED)
    crosstie("setup", "zed", "-y")
    write(zed, zed.read_text().replace("One Dark", "Ayu"))
    crosstie("setup", "zed", "--remove", "-y")
    assert zed.read_text() == ZED.replace("One Dark", "Ayu")


def test_remove_leaves_another_programs_entry_and_creates_no_file(zed):
    assert crosstie("setup", "zed", "--remove", "-y").status == 0
    assert not zed.exists()
    write(zed, ZED)
    assert "no entry Other" in crosstie("setup", "zed", "--remove", "-y", "--name", "Other").err
    assert zed.read_text() == ZED


def test_remove_gives_a_replaced_entry_back(zed):
    write(zed, ZED)
    crosstie("setup", "zed", "-y", "--name", "other")
    assert list(pyjson5.decode(zed.read_text())["agent_servers"]) == ["Other"]
    assert entry_in(zed, "Other")["args"][-1] == "acp"
    crosstie("setup", "zed", "--remove", "-y", "--name", "OTHER")
    assert zed.read_text() == ZED


def test_remove_after_an_update_leaves_no_entry(zed):
    write(zed, ZED)
    crosstie("setup", "zed", "-y")
    crosstie("setup", "zed", "-y", "--agent", "demo")
    crosstie("setup", "zed", "--remove", "-y")
    assert zed.read_text() == ZED


def test_an_update_keeps_the_users_own_members(zed, home):
    old = '"command": "/old/crosstie", /* why */ "args": [], "env": {"A": "1"}, "default_mode": "x"'
    write(zed, f'{{"agent_servers": {{"Crosstie": {{{old}}}}}}}')
    crosstie("setup", "zed", "-y", "--agent", "demo")
    entry = entry_in(zed)
    assert entry["args"][-3:] == ["acp", "--agent", "demo"]
    assert entry["env"] == {"A": "1", "CROSSTIE_HOME": str(home / "crosstie")}
    assert entry["default_mode"] == "x"
    assert "/* why */" in zed.read_text()


def test_flags_go_into_the_entry_with_absolute_paths(zed, project, monkeypatch):
    monkeypatch.chdir(project)
    flags = ["--gateway-url", "wss://box", "--token-file", "a b", "--session-label=-x"]
    crosstie("setup", "zed", "-yv", *flags, "--no-prefix-cwd", "--editor-tools", "none")
    args = entry_in(zed)["args"]
    assert args[args.index("acp") + 1 :] == [
        *("--verbose", "--url", "wss://box", "--token-file", str(project / "a b")),
        *("--session-label=-x", "--no-prefix-cwd", "--editor-tools", "none"),
    ]


@pytest.mark.parametrize(
    "flags",
    [
        ["--token", "hunter22"],
        ["--gateway-password", "hunter22"],
        ["--url", "wss://me:hunter22@box"],
        ["--url", "https://box/#token=hunter22"],
        ["--agent", "no-such-agent"],
        ["--session", "a\nb"],
    ],
)
@pytest.mark.parametrize("editor", ["zed", "neovim"])
def test_a_secret_or_a_mistake_is_refused(zed, editor, flags):
    result = crosstie("setup", editor, "-y", *flags)
    assert (result.status, result.out, zed.exists()) == (2, "", False)
    assert "hunter22" not in result.err


def test_secrets_in_the_shell_and_the_file_stay_where_they_are(zed, monkeypatch):
    monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", "from-the-shell")
    write(zed, ZED)
    result = crosstie("setup", "zed", "-y")
    assert '"KEY": "***"' in result.out
    assert '+    "Crosstie": {' in result.out
    assert "may not see OPENCLAW_GATEWAY_TOKEN" in result.err
    assert "from-the-shell" not in zed.read_text() + result.out + result.err


@pytest.mark.parametrize(
    ("answer", "status"), [(b"y\n", 0), (b" YES\r\n", 0), (b"\n", 1), (b"", 1)]
)
def test_it_asks(zed, answer, status):
    result = crosstie("setup", "zed", stdin=answer)
    assert (result.status, zed.exists()) == (status, status == 0)
    assert '+  "agent_servers"' in result.out


def test_a_file_that_does_not_parse_is_left_alone(zed):
    write(zed, ZED.replace('Dark",', 'Dark"'))
    result = crosstie("setup", "zed", "-y")
    assert result.status == 1
    assert f"{zed}, line 4" in result.err
    assert [path.name for path in zed.parent.iterdir()] == ["settings.json"]


def test_a_file_that_changed_during_the_question_is_left_alone(zed):
    write(zed, ZED)
    settings = Settings(EDITORS["zed"])
    text = settings.with_entry(Entry("Crosstie", ("crosstie", "acp")))
    write(zed, "{}")
    with pytest.raises(ConfigError, match="changed meanwhile"):
        settings.save(text)
    assert zed.read_text() == "{}"


def test_a_linked_file_stays_linked(zed, home):
    real = write(home / "dotfiles" / "zed.json", ZED)
    zed.parent.mkdir(parents=True)
    zed.symlink_to(real)
    crosstie("setup", "zed", "-y")
    assert zed.is_symlink()
    assert entry_in(real)["type"] == "custom"
    assert list(real.parent.iterdir()) == [real]


@pytest.mark.parametrize(
    ("platform", "variable", "folder"),
    [
        ("linux", None, ".config/zed"),
        ("linux", "XDG_CONFIG_HOME", "moved/zed"),
        ("darwin", "XDG_CONFIG_HOME", ".config/zed"),
        ("win32", "APPDATA", "moved/Zed"),
    ],
)
def test_zeds_file_on_each_platform(home, monkeypatch, platform, variable, folder):
    if variable:
        monkeypatch.setenv(variable, str(home / "moved"))
    monkeypatch.setattr(sys, "platform", platform)
    assert EDITORS["zed"].file() == home / folder / "settings.json"


def test_jetbrains(home):
    crosstie("setup", "jetbrains", "-y")
    entry = json.loads((home / ".jetbrains/acp.json").read_text())["agent_servers"]["Crosstie"]
    assert list(entry) == ["command", "args", "env"]


def test_acpx_gets_argv_alone_and_hears_of_what_it_cannot_read(home):
    path = write(
        home / ".acpx/config.json", '{"agents": {"openclaw": {"command": "openclaw acp"}}}'
    )
    crosstie("setup", "acpx", "-y", "--name", "openclaw")
    entry = json.loads(path.read_text())["agents"]["openclaw"]
    assert (list(entry), entry["argv"][-1]) == (["argv"], "acp")
    write(path, "{} // mine")
    assert "acpx refuses comments" in crosstie("setup", "acpx", "-y").err


@pytest.mark.parametrize(
    ("editor", "expected"),
    [
        ("neovim", ['"acp", "--session", "a\\"b\\\\" }', "acp_providers", "codecompanion"]),
        ("emacs", ['"acp" "--session" "a\\"b\\\\")', "agent-shell-make-agent-config"]),
    ],
)
def test_a_snippet_quotes_its_arguments_and_writes_no_file(home, editor, expected):
    result = crosstie("setup", editor, "--session", 'a"b\\')
    assert [text for text in expected if text not in result.out] == []
    assert list(home.iterdir()) == []
