import json
import sys
from pathlib import Path

import pytest

from crosstie import catalog
from crosstie.acp.updates import text_block
from crosstie.backend import Launch, SessionOptions
from tests.support.host import RecordingHost
from tests.support.programs import descendants

PUPPET = Path(__file__).with_name("puppet.py")


class Chat(RecordingHost):
    async def say(self, *prompt):
        """Takes a text, or the puppet's steps, and returns the answer."""
        self.updates.clear()
        text = prompt[0] if isinstance(prompt[0], str) else json.dumps(prompt)
        self.response = await self.session.prompt([text_block(text)])
        return self.text


class Puppet:
    """A back end whose program is the puppet."""

    def __init__(self, backend, log, cwd):
        self.backend, self._log, self._cwd = backend, log, cwd

    async def chat(self, answers=None, **options):
        chat = Chat(answers)
        chat.session = await self.backend.new_session(
            SessionOptions(cwd=self._cwd, **options), chat
        )
        return chat

    @property
    def log(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]

    def sent(self, method):
        return [frame["params"] for frame in self.log if frame.get("method") == method]


@pytest.fixture
async def puppet(tmp_path, project):
    """Starts the named agent on the puppet, and checks afterwards that no process is left."""
    before, backends = descendants(), []
    program = tmp_path / "puppet"
    program.write_text(f"#!{sys.executable} -IS\n{PUPPET.read_text()}")
    program.chmod(0o755)

    async def start(name, *, replies=None, client=None, env=None, **launch):
        log, agent = tmp_path / f"log{len(backends)}", name.partition("/")[0]
        env = {"PUPPET_LOG": str(log), "PUPPET_REPLIES": json.dumps(replies or {}), **(env or {})}
        env["PUPPET_SPEAKS"] = agent if agent in ("claude", "codex") else "acp"
        launch = Launch(binary=str(program), env=env, cwd=str(project), **launch)
        backends.append(backend := catalog.open_backend(name, launch=launch))
        started = Puppet(backend, log, str(project))
        started.capabilities = await backend.start(client or {})
        return started

    yield start
    for backend in backends:
        await backend.close()
    assert descendants() == before
