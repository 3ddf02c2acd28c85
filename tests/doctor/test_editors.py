import json

from crosstie.editors.known import EDITORS
from tests.support.command import crosstie, write
from tests.support.editor import CROSSTIE


def zed_entry(command, *args, **env):
    entry = {"command": str(command), "args": args, "env": env}
    write(EDITORS["zed"].file(), json.dumps({"agent_servers": {"Crosstie": entry}}))


def test_each_entry_that_setup_wrote_starts(doctor):
    for editor in EDITORS:
        crosstie("setup", editor, "-y", "--agent", "demo")
    report = doctor()
    for name in ("zed: Crosstie", "jetbrains: Crosstie", "acpx: crosstie"):
        assert (report[name]["status"], report[name]["facts"]["starts"]) == ("ok", "yes")


def test_an_installation_that_has_moved(doctor, home):
    zed_entry(home / "old" / "crosstie", "acp", "--agent", "demo")
    report = doctor()
    assert report.status == 1
    assert f"{home}/old/crosstie" in report["zed: Crosstie"]["problems"]
    assert "crosstie setup zed" in report["zed: Crosstie"]["problems"]


def test_a_command_that_exits_is_quoted(doctor):
    zed_entry(*CROSSTIE, "acp", "--no-such-flag")
    assert "unrecognized arguments: --no-such-flag" in doctor()["zed: Crosstie"]["problems"]


def test_a_command_that_only_the_shells_path_finds(doctor, programs):
    write(programs / "crosstie-here", f'#!/bin/sh\nexec {CROSSTIE[0]} -m crosstie "$@"\n', 0o755)
    zed_entry("crosstie-here", "acp", "--agent", "demo")
    report = doctor()
    assert (report.status, report["zed: Crosstie"]["status"]) == (0, "warning")
    assert "only with this shell's variables" in report["zed: Crosstie"]["problems"]


def test_a_secret_in_an_entry_is_warned_of_and_never_shown(doctor):
    zed_entry(*CROSSTIE, "acp", "--agent", "demo", "--token", "hunter22")
    report = doctor()
    assert "--token-file" in report["zed: Crosstie"]["problems"]
    assert "hunter22" not in report.output


def test_a_broken_file_is_a_failure_only_if_it_mentions_us(doctor):
    path = write(EDITORS["zed"].file(), '{\n"theme" 1}')
    report = doctor()
    assert (report.status, report["zed"]["status"]) == (0, "warning")
    assert f"{path}, line 2" in report["zed"]["problems"]
    write(path, '{"agent_servers": {"Crosstie"')
    assert doctor().status == 1
