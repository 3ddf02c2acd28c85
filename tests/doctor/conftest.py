import json
import os

import pytest

from crosstie.agents import detect, search
from tests.support.command import crosstie


@pytest.fixture(autouse=True)
def programs(home, monkeypatch):
    """The only folder that is searched, as doctor would start the developer's own agents."""
    folder = home / "bin"
    folder.mkdir()
    for name in os.environ.keys() - {"HOME", "USERPROFILE", "CROSSTIE_HOME", "SYSTEMROOT"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setattr(search, "USUAL_FOLDERS", ())
    monkeypatch.setattr(search, "SYSTEM_FOLDERS", ())
    detect.forget_everything()
    yield folder
    detect.forget_everything()


class Report(dict):
    """The checks by name, each with its problems as one text."""

    def __init__(self, *flags):
        result = crosstie("doctor", "--json", *flags)
        self.status, self.output = result.status, result.out + result.err
        report = json.loads(result.out)
        assert report["ok"] == (self.status == 0)
        for check in report["checks"]:
            self[check["name"]] = check | {"problems": "\n".join(check["problems"])}


@pytest.fixture
def doctor():
    return Report
