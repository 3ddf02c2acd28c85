"""Runs the examples of docs/configuration.md and docs/editors.md."""

import json
import re
import shlex
from pathlib import Path

import pytest

from crosstie.backend import GatewayOptions
from crosstie.config.keys import ANY_NAME, KEYS, dotted, known_keys, shape_of
from crosstie.config.paths import config_file
from crosstie.doctor.settings import check_settings
from crosstie.editors.known import EDITORS
from crosstie.openclaw.settings import resolve_gateway
from tests.support.command import crosstie, write

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    found = re.findall(rf"(?s)```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"))
    assert found
    return found


@pytest.mark.parametrize("page", ["configuration.md", "editors.md"])
def test_the_commands_work(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        result = crosstie(*shlex.split(line)[1:], stdin=b"yes\n")
        assert result.status == 0, f"{line}: {result.err}"


@pytest.mark.parametrize("text", blocks("configuration.md", "toml"), ids=lambda text: len(text))
def test_the_files_are_sound_and_lead_to_their_token(text, home, monkeypatch):
    write(config_file(), text)
    write(home / "gateway.token", "the-token\n")
    monkeypatch.setenv("MY_GATEWAY_TOKEN", "the-token")
    assert check_settings()[0].problems == []
    assert resolve_gateway(GatewayOptions()).token == "the-token"


def test_every_table_and_gateway_key_is_explained():
    keys = [key for key in known_keys() if key[0] == "gateway" and ANY_NAME not in key]
    names = [dotted(key) for key in keys if not isinstance(shape_of(key), dict)]
    names += [*KEYS, *KEYS["secrets"]["providers"][ANY_NAME], *KEYS["bridge"]]
    page = (DOCS / "configuration.md").read_text("utf-8")
    assert [name for name in names if f"`{name}`" not in page] == []


def test_the_entries_are_those_that_setup_writes(monkeypatch):
    monkeypatch.delenv("CROSSTIE_HOME")
    monkeypatch.setattr("crosstie.cli.setup._this_program", lambda: ["/path/to/crosstie"])
    for editor, shown in zip(EDITORS.values(), blocks("editors.md", "json"), strict=True):
        crosstie("setup", editor.id, "--yes")
        assert json.loads(editor.file().read_text()) == json.loads(shown)
