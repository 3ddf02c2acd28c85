import json

import pytest

from crosstie.config.paths import config_file
from tests.support.command import write


@pytest.fixture
def theirs(home):
    """Writes OpenClaw's file: text, or the keys of its `gateway` section."""

    def save(text=None, *, folder=".openclaw", secrets=None, **gateway):
        content = json.dumps({"gateway": gateway, "secrets": secrets}) if text is None else text
        return write(home / folder / "openclaw.json", content)

    return save


@pytest.fixture
def ours():
    return lambda text: write(config_file(), text)
