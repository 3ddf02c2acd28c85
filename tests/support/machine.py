"""A machine on which nothing is installed, until a test installs it."""

import json
import os

import pytest

from crosstie import catalog
from crosstie.agents import search
from tests.support.command import write
from tests.support.programs import shell_program


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    """The one folder on PATH. A folder of tests gets it through its conftest.py."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setattr(search, "SYSTEM_FOLDERS", ())
    for pattern in search.USUAL_FOLDERS:
        if pattern.startswith("$"):
            monkeypatch.delenv(pattern[1:].partition("/")[0], raising=False)
    yield folder
    catalog.set_custom_agents([])


def configure(home, text):
    return write(home / "crosstie/config.toml", text)


def npm_install(prefix, package, binary, version, body="exit 1"):
    """As `npm install -g` lays it out. By default the program fails, so a probe tells nothing."""
    folder = prefix / "lib/node_modules" / package
    write(folder / "package.json", json.dumps({"name": package, "version": version}))
    (prefix / "bin").mkdir(exist_ok=True)
    os.symlink(shell_program(folder / "dist/cli.js", body), prefix / "bin" / binary)
    return prefix / "bin" / binary
