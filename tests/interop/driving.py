"""Opens a real agent through the catalog, as every front does."""

import contextlib
import os
from unittest import mock

import psutil

from crosstie import catalog
from crosstie.acp import updates
from crosstie.backend import Launch, SessionOptions
from tests.interop.agents import AGENTS
from tests.interop.schema import validator
from tests.support.host import RecordingHost, until

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
IMAGE = {"type": "image", "mimeType": "image/png", "data": PIXEL}


class Talk(RecordingHost):
    """A session together with its host."""

    def __init__(self, answers=None):
        super().__init__(answers)
        self.misfits = []

    async def update(self, update):
        self._check("session/update", {"update": update})
        await super().update(update)

    async def request(self, method, params):
        self._check(method, params)
        return await super().request(method, params)

    def _check(self, method, params):
        errors = validator(method, False).iter_errors({"sessionId": "s", **params})
        self.misfits += [params for _ in errors]

    async def ask(self, *blocks):
        """Runs a turn and returns its response. `text` and `cards` are then that turn's."""
        self.updates.clear()
        self.requests.clear()
        blocks = [updates.text_block(b) if isinstance(b, str) else b for b in blocks]
        response = await self.session.prompt(blocks)
        assert not self.misfits, "These do not fit ACP's schema."
        return response


class Driven:
    def __init__(self, backend, capabilities, cwd):
        self.backend, self.capabilities, self.cwd = backend, capabilities, str(cwd)

    async def talk(self, answers=None, **options):
        talk = Talk(answers)
        talk.session = await self.backend.new_session(SessionOptions(cwd=self.cwd, **options), talk)
        return talk

    async def reopen(self, session_id, *, replay):
        talk, options = Talk(), SessionOptions(cwd=self.cwd)
        talk.session = await self.backend.load_session(session_id, options, talk, replay=replay)
        return talk


def processes_at(home):
    """Those that have this HOME, but for Crosstie's own."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            variables = process.environ()
            ours = process.pid == os.getpid() or "reaper" in " ".join(process.cmdline())
            if variables.get("HOME") == str(home) and not ours:
                found.append(process.cmdline())
    return found


@contextlib.asynccontextmanager
async def driven(name, home, model, cwd, *, client=None, without=(), **launch):
    """Afterwards, no process may be left. `without` names variables to leave out."""
    env = AGENTS[name.partition("/")[0]].environment(home, model.url)
    env = {key: value for key, value in env.items() if key not in without}
    with mock.patch.dict(os.environ, env):
        backend = catalog.open_backend(name, launch=Launch(cwd=str(cwd), **launch))
        try:
            yield Driven(backend, await backend.start(client or {}), cwd)
        finally:
            await backend.close()
    await until(lambda: not processes_at(home), timeout=5)
