"""The bridge in memory, between the tests' editor and a back end whose turns a test writes."""

import asyncio
import contextlib
import itertools

from crosstie import bridge
from crosstie.acp import updates
from crosstie.acp.transport import LineTransport
from crosstie.backend import Backend, Capabilities, Session
from crosstie.errors import NotFoundError
from tests.support.editor import Editor

END_TURN = {"stopReason": "end_turn"}
EVERYTHING = {
    "loadSession": True,
    "sessionCapabilities": {"list": {}, "resume": {}, "delete": {}, "additionalDirectories": {}},
}


def say(text):
    return updates.chunk(updates.MESSAGE, text)


async def echo(session, blocks):
    await session.host.update(say("".join(block.get("text", "") for block in blocks)))


class StagedSession(Session):
    def __init__(self, backend, session_id, options, host):
        self.id, self.options, self.host = session_id, options, host
        self.backend = backend
        self.prompts = []
        self.cancelled = asyncio.Event()
        self.closed = False
        self.mode = None

    def describe(self):
        return {"configOptions": self.backend.config} if self.backend.config else {}

    async def prompt(self, blocks, meta=None):
        self.prompts.append((blocks, meta))
        self.cancelled.clear()
        return await self.backend.turn(self, blocks) or END_TURN

    async def cancel(self):
        self.cancelled.set()

    async def set_mode(self, mode_id):
        self.mode = mode_id

    async def set_config_option(self, config_id, value):
        next(o for o in self.backend.config if o["id"] == config_id)["currentValue"] = value
        return self.backend.config

    async def close(self):
        self.closed = True


class StagedBackend(Backend):
    """`turn(session, blocks)` runs each prompt, and `opening(session)` each opening."""

    def __init__(self, turn=echo, *, opening=None, history=(), config=(), **capabilities):
        self.turn, self.opening, self.history, self.config = turn, opening, history, list(config)
        self.capabilities = Capabilities(**{"acp": EVERYTHING, **capabilities})
        self.sessions = []
        self.client = None
        self.logged_in = self.closed = False
        self._numbers = itertools.count(1)

    async def start(self, client_capabilities):
        self.client = client_capabilities
        return self.capabilities

    async def new_session(self, options, host):
        return await self._open(f"s{next(self._numbers)}", options, host)

    async def load_session(self, session_id, options, host, *, replay):
        if session_id == "missing":
            raise NotFoundError("No such session.")
        for update in self.history if replay else ():
            await host.update(update)
        return await self._open(session_id, options, host)

    async def list_sessions(self, cwd, cursor):
        return {"sessions": [{"sessionId": cursor or "first", "cwd": cwd or "/"}]}

    async def delete_session(self, session_id):
        raise NotFoundError("No such session.")

    async def authenticate(self, params):
        self.logged_in = params["methodId"]
        return {}

    async def logout(self):
        self.logged_in = False

    async def close(self):
        self.closed = True

    async def _open(self, session_id, options, host):
        session = StagedSession(self, session_id, options, host)
        if self.opening:
            await self.opening(session)
        self.sessions.append(session)
        return session


class _BridgeInMemory:
    """Looks like a process to `Editor`."""

    def __init__(self, backend, **options):
        self.stdin, self.stdout = self, asyncio.StreamReader(limit=1 << 27)
        self.stderr = asyncio.StreamReader()
        self.stderr.feed_eof()
        self._input = asyncio.Queue()
        self.write = self._input.put_nowait
        transport = LineTransport(self._input.get, self._output)
        self.serving = asyncio.create_task(bridge.serve(transport, backend, **options))
        self.serving.add_done_callback(lambda _: self.stdout.feed_eof())

    def close(self):
        self.write(b"")

    async def wait(self):
        await self.serving

    async def _output(self, data):
        self.stdout.feed_data(data)


@contextlib.asynccontextmanager
async def staged(backend, *, capabilities=None, answers=None, initialize=True, **options):
    editor = Editor(_BridgeInMemory(backend, **options), answers or {})
    try:
        if initialize:
            editor.hello = await editor.request(
                "initialize", protocolVersion=1, clientCapabilities=capabilities or {}
            )
        yield editor
    finally:
        await editor.finish()
        for task in editor._answering:
            task.cancel()
