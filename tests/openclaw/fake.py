"""A Gateway for speed and for faults. Its frames are shaped as those of OpenClaw 2026.9."""

import asyncio
import contextlib
import inspect
import itertools
import json
import time

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from crosstie.backend import GatewayOptions, Launch, SessionOptions
from crosstie.openclaw.backend import GatewayBackend
from tests.support.host import RecordingHost

TOKEN = "fake-gateway-token"


class Refusal(Exception):
    def __init__(self, message, code="INVALID_REQUEST", **details):
        self.error = {"code": code, "message": message, "details": details}


def assistant(text):
    return {"role": "assistant", "content": [{"type": "text", "text": text}]}


class Run:
    """One accepted prompt."""

    def __init__(self, gateway, params):
        self.gateway, self.params = gateway, params
        self.id, self.key = params["idempotencyKey"], params["sessionKey"]
        self.status = "timeout"

    async def chat(self, state, text=None, **fields):
        message = {} if text is None else {"message": assistant(text)}
        await self.event("chat", state=state, **message, **fields)

    async def agent(self, stream, **data):
        await self.event("agent", stream=stream, data=data)

    async def event(self, name, **payload):
        await self.gateway.emit(name, {"runId": self.id, "sessionKey": self.key, **payload})

    async def start(self):
        self.store({"role": "user", "content": "prompt", "idempotencyKey": f"{self.id}:user"})
        self.status = "pending"
        await self.agent("lifecycle", phase="start")

    async def finish(self, text):
        self.store(assistant(text) | {"stopReason": "stop"})
        self.status = "ok"
        await self.chat("final", text, stopReason="stop")

    def store(self, row):
        rows = self.gateway.history.setdefault(self.key, [])
        rows.append(row | {"__openclaw": {"id": f"row{len(rows)}", "runId": self.id}})


class FakeGateway:
    """`on_run` plays each prompt. An entry in `methods` answers that method."""

    def __init__(self):
        self.scopes = ["operator.admin"]
        self.defaults = {"defaultAgentId": "main"}
        self.policy = {}
        self.calls = []
        self.sessions = {}
        self.history = {}
        self.runs = {}
        self.wires = {}  # each open socket, and the params of its `connect`
        self.on_run = self._answer_ok
        self._tasks = set()
        self._seq = {}
        self.methods = {
            "connect": self.hello,
            "sessions.create": self._create,
            "sessions.resolve": lambda p: {"key": p["key"]} if p["key"] in self.sessions else {},
            "sessions.describe": lambda p: {"session": self.sessions.get(p["key"])},
            "chat.send": self.send,
            "chat.abort": lambda p: {"aborted": True},
            "chat.history": self.page,
            "agent.wait": lambda p: {"status": getattr(self.runs.get(p["runId"]), "status", "")},
            "node.pluginTools.update": lambda p: p,
        }

    async def start(self, port=0, **options):
        self._server = await serve(self._talk, "127.0.0.1", port, max_size=None, **options)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"{'wss' if 'ssl' in options else 'ws'}://127.0.0.1:{self.port}"
        return self

    async def stop(self):
        self._server.close()
        self.cut()
        for task in self._tasks:
            task.cancel()
        await self._server.wait_closed()

    def cut(self):
        for wire in self.wires:
            wire.transport.abort()

    def called(self, method):
        return [params for name, params in self.calls if name == method]

    async def emit(self, name, payload, role="operator"):
        for wire, hello in list(self.wires.items()):
            if hello.get("role") == role:
                frame = {"type": "event", "event": name, "payload": payload}
                with contextlib.suppress(ConnectionClosed):
                    await wire.send(json.dumps(frame | {"seq": next(self._seq[wire])}))

    def lose_an_event(self):
        for counter in self._seq.values():
            next(counter)

    def hello(self, params):
        return {
            "protocol": 4,
            "auth": {"scopes": self.scopes, "deviceToken": "issued-device-token"},
            "policy": self.policy,
            "snapshot": {"sessionDefaults": self.defaults},
        }

    def send(self, params):
        if params["idempotencyKey"] in self.runs:
            return {"status": "in_flight"}
        run = self.runs[params["idempotencyKey"]] = Run(self, params)
        self._spawn(self.on_run(run))
        return {"runId": run.id, "status": "started"}

    def page(self, params):
        rows = self.history.get(params["sessionKey"], [])
        end = len(rows) - params.get("offset", 0)
        start = max(0, end - params["limit"])
        return {"messages": rows[start:end], "hasMore": start > 0, "nextOffset": len(rows) - start}

    def _create(self, params):
        row = self.sessions[params["key"]] = {"spawnedCwd": params.get("cwd")}
        return {"key": params["key"], "entry": row}

    async def _answer_ok(self, run):
        await run.start()
        await run.finish("OK")

    def _spawn(self, work):
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _talk(self, wire):
        self.wires[wire], self._seq[wire] = {}, itertools.count(1)
        challenge = {"event": "connect.challenge", "payload": {"ts": int(time.time() * 1000)}}
        try:
            await wire.send(json.dumps({"type": "event", **challenge}))
            async for text in wire:
                self._spawn(self._respond(wire, json.loads(text)))
        except ConnectionClosed:
            pass
        finally:
            del self.wires[wire]

    async def _respond(self, wire, request):
        method, params = request["method"], request["params"]
        self.calls.append((method, params))
        try:
            payload = self.methods.get(method, lambda params: {})(params)
            reply = {
                "ok": True,
                "payload": await payload if inspect.isawaitable(payload) else payload,
            }
        except Refusal as refusal:
            reply = {"ok": False, "error": refusal.error}
        if method == "connect" and wire in self.wires:
            self.wires[wire] = params
        with contextlib.suppress(ConnectionClosed):
            await wire.send(json.dumps({"type": "res", "id": request["id"], **reply}))


def refuse(*args, **details):
    def method(params):
        raise Refusal(*args, **details)

    return method


@contextlib.asynccontextmanager
async def connected(gateway, client=None, launch=None, agent_id=None, **options):
    options = GatewayOptions(**{"url": gateway.url, "token": TOKEN, **options})
    backend = GatewayBackend(options, launch or Launch(), agent_id)
    try:
        await backend.start(client or {})
        yield backend
    finally:
        await backend.close()


async def open_session(backend, cwd="/project", answers=None, **options):
    host = RecordingHost(answers)
    return await backend.new_session(SessionOptions(cwd=str(cwd), **options), host), host


def say(session, text="Hello"):
    return asyncio.ensure_future(session.prompt([{"type": "text", "text": text}]))
