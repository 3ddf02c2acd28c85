import pytest

from crosstie.config.paths import config_file
from tests.support.command import crosstie, write


def test_a_new_machine_has_nothing_broken_and_says_what_to_do(home):
    result = crosstie("doctor")
    assert result.status == 0
    assert result.out.endswith("Nothing that is configured is broken.\n")
    assert "gateway.remote.url" in result.out and "crosstie setup EDITOR" in result.out
    assert "Checking" in result.err and "Checking" not in result.out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[serve\n", "line 1"),
        ("[serve]\nprot = 1", "Did you mean serve.port?"),
        ("[routes]\nbest = ['nobody']", "routes.best"),
        ("[agents.x]\nname = 'X'", "needs a binary"),
        ("agents = 1", "agents"),
        ('["\\u001b[2J"]', "is not a setting"),
    ],
)
def test_a_mistake_in_our_file_fails(doctor, text, cause):
    write(config_file(), text)
    assert cause in doctor()["config.toml"]["problems"]
    result = crosstie("doctor")
    assert result.status == 1
    assert "FAIL  config.toml" in result.out and "Broken: config.toml" in result.out
    assert "\x1b" not in result.out + result.err


def test_a_secret_that_others_can_read(doctor):
    write(config_file(), "[agents.claude.env]\nMY_TOKEN = 'hunter22'", 0o644)
    assert "chmod 600" in doctor()["config.toml"]["problems"]


def test_a_fault_in_one_check_costs_no_other(doctor, monkeypatch):
    monkeypatch.setattr("crosstie.doctor.gateway.gateway_configured", lambda options: 1 / 0)
    report = doctor()
    assert (report.status, report["config.toml"]["status"]) == (1, "ok")
    assert "ZeroDivisionError" in report["openclaw"]["problems"]
