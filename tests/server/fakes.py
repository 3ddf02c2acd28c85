"""Agents in memory. A test gives one a script: an async function of the `Turn`."""

import asyncio
import itertools
import json

import httpx2

from crosstie.acp import updates
from crosstie.backend import Backend, Capabilities, Session
from crosstie.errors import NotInstalledError, UnknownAgentError

USAGE = {"inputTokens": 10, "outputTokens": 5, "cachedReadTokens": 4, "totalTokens": 19}
OPTIONS = [
    {"id": "mode", "category": "mode", "options": [{"value": "yolo"}]},
    {"id": "effort", "category": "thought_level", "options": [{"value": "high"}]},
]


async def echo(turn):
    await turn.say("You said: ", turn.text)


async def hang(turn):
    await asyncio.Event().wait()


def says(*chunks):
    return lambda turn: turn.say(*chunks)


def in_order(*scripts):
    """One script for each turn; the last repeats."""
    steps = itertools.chain(scripts, itertools.repeat(scripts[-1]))
    return lambda turn: next(steps)(turn)


def raises(error, *chunks):
    async def script(turn):
        await turn.say(*chunks)
        raise error

    return script


class Turn:
    def __init__(self, session, blocks, meta):
        self.session = session
        self.blocks = blocks
        self.meta = meta
        self.text = "".join(block.get("text", "") for block in blocks)
        self.was_cancelled = False
        self._ids = itertools.count(1)

    async def say(self, *chunks, kind=updates.MESSAGE):
        for text in chunks:
            await self.session.host.update(updates.chunk(kind, text))
            await asyncio.sleep(0)

    async def think(self, *chunks):
        await self.say(*chunks, kind=updates.THOUGHT)

    async def card(self, **fields):
        await self.session.host.update({"sessionUpdate": "tool_call", "toolCallId": "t", **fields})

    async def is_allowed(self, **call):
        params = updates.permission_request(
            {"toolCallId": "t", **call}, "allow_once", "reject_once"
        )
        answer = await self.session.host.request("session/request_permission", params)
        return updates.selected_option(answer) == "allow_once"

    async def call(self, name, **arguments):
        """Calls a tool of the session's MCP server, and returns the result."""
        params = {"name": name, "arguments": arguments}
        reply = await self.session.mcp(id=next(self._ids), method="tools/call", params=params)
        return json.loads(reply.text.rpartition("data: ")[2])["result"]

    async def call_text(self, name, **arguments):
        return (await self.call(name, **arguments))["content"][0]["text"]


class FakeSession(Session):
    def __init__(self, backend, options, host):
        self.id = f"s{len(backend.agent.sessions)}"
        self.backend = backend
        self.options = options
        self.host = host
        self.turns = []
        self.settings = {}
        self.closed = False
        self._running = None

    def describe(self):
        return {"modes": {"currentModeId": "ask", "availableModes": []}, "configOptions": OPTIONS}

    async def mcp(self, **message):
        [server] = self.options.mcp_servers
        headers = {header["name"]: header["value"] for header in server["headers"]}
        async with httpx2.AsyncClient(verify=False, timeout=60, trust_env=False) as client:
            body = {"jsonrpc": "2.0", **message}
            return await client.post(server["url"], json=body, headers=headers)

    async def prompt(self, blocks, meta=None):
        agent, turn = self.backend.agent, Turn(self, blocks, meta)
        self.turns.append(turn)
        agent.turns.append(turn)
        running = self._running = asyncio.ensure_future(agent.script(turn))
        try:
            await asyncio.wait([running])
        finally:
            running.cancel()
        if running.cancelled():
            return {"stopReason": "cancelled"}
        return {"stopReason": running.result() or "end_turn", "usage": USAGE}

    async def cancel(self):
        self.turns[-1].was_cancelled = True
        if self.backend.agent.obeys:
            self._running.cancel()

    async def set_mode(self, mode_id):
        self.settings["mode"] = mode_id

    async def set_config_option(self, config_id, value):
        self.settings[config_id] = value
        return OPTIONS

    async def close(self):
        self.closed = True


class FakeBackend(Backend):
    def __init__(self, agent, name, launch):
        self.agent = agent
        self.name = name
        self.launch = launch
        self.closed = False

    async def start(self, client_capabilities):
        self.client = client_capabilities
        await self.agent.on_start(self)
        acp = {
            "loadSession": True,
            "promptCapabilities": {"image": self.agent.images},
            "mcpCapabilities": {"http": True},
            "sessionCapabilities": {"list": {}, "delete": {}},
        }
        return Capabilities(
            acp=acp,
            mcp_tools=self.agent.mcp,
            system_prompt=self.agent.system_prompt,
            shared_process=self.agent.shared,
        )

    async def new_session(self, options, host):
        await self.agent.on_open()
        session = FakeSession(self, options, host)
        self.agent.sessions.append(session)
        if options.mcp_servers and self.agent.fetches_tools:
            listing = await session.mcp(id=0, method="tools/list")
            session.tools = listing.json()["result"]["tools"]
        return session

    async def load_session(self, session_id, options, host, *, replay):
        session = await self.new_session(options, host)
        session.id = session_id
        return session

    async def list_sessions(self, cwd, cursor):
        ids = ["private", *(session.id for session in self.agent.sessions)]
        return {"sessions": [{"sessionId": each, "cwd": "/"} for each in ids]}

    async def delete_session(self, session_id):
        self.agent.deleted.append(session_id)

    async def close(self):
        self.closed = True


class FakeAgent:
    def __init__(self):
        self.script = echo
        self.on_start = lambda backend: asyncio.sleep(0)
        self.on_open = lambda: asyncio.sleep(0)
        self.installed = self.images = self.mcp = self.fetches_tools = True
        self.system_prompt = self.shared = self.obeys = True
        self.backends, self.sessions, self.turns, self.deleted = [], [], [], []


class FakeCatalog(dict):
    """Takes the place of `crosstie.catalog`'s functions."""

    def canonical_name(self, name):
        if name.partition("/")[0].lower() not in self:
            raise UnknownAgentError(f"Unknown agent: {name}")
        agent, slash, variant = name.partition("/")
        return agent.lower() + slash + variant

    def usable_agents(self):
        return [name for name, agent in self.items() if agent.installed]

    def open_backend(self, name, *, launch, gateway):
        agent = self[name.partition("/")[0]]
        if not agent.installed:
            raise NotInstalledError(f"{name} is not installed.")
        agent.backends.append(FakeBackend(agent, name, launch))
        return agent.backends[-1]
