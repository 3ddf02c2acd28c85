import pytest

from crosstie import catalog
from crosstie.acp.updates import text_block
from crosstie.backend import Launch, SessionOptions
from tests.support.host import RecordingHost
from tests.support.machine import path
from tests.support.programs import descendants

__all__ = ["path"]


class Chat(RecordingHost):
    async def say(self, prompt):
        self.updates.clear()
        self.response = await self.session.prompt([text_block(prompt)])
        return self.text


@pytest.fixture
async def start(project):
    """Opens a chat with an agent, and checks afterwards that no process is left."""
    before, backends = descendants(), []

    async def start(name, *, load=None, mcp_servers=(), **launch):
        chat, options = Chat(), SessionOptions(cwd=str(project), mcp_servers=mcp_servers)
        backends.append(backend := catalog.open_backend(name, launch=Launch(**launch)))
        await backend.start({})
        if load:
            chat.session = await backend.load_session(load, options, chat, replay=True)
        else:
            chat.session = await backend.new_session(options, chat)
        return chat

    yield start
    for backend in backends:
        await backend.close()
    assert descendants() <= before
