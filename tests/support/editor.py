"""An editor's end of ACP, written apart from the product's so that it sees the raw wire."""

import asyncio
import contextlib
import itertools
import json
import os
import sys

from tests.support.host import Recording, choose

CROSSTIE = [sys.executable, "-m", "crosstie"]


class ErrorReply(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error["code"]


class Editor(Recording):
    """`answers` maps a client method to a function, plain or async, of its params."""

    def __init__(self, process, answers):
        self.process = process
        self.answers = {"session/request_permission": choose("reject_once"), **answers}
        self.wire = []  # ("in" or "out", frame), in order
        self.updates = []
        self.requests = []
        self.stderr = ""
        self._ids = itertools.count(1)
        self._awaited = {}
        self._answering = set()
        self._readers = asyncio.gather(self._read_frames(), self._read_stderr())

    @property
    def received(self):
        return [frame for direction, frame in self.wire if direction == "in"]

    def send(self, **frame):
        frame = {"jsonrpc": "2.0", **frame}
        self.wire.append(("out", frame))
        self.process.stdin.write(json.dumps(frame).encode() + b"\n")

    def notify(self, method, **params):
        self.send(method=method, params=params)

    def request(self, method, **params):
        """Sends at once, and returns a future of the result."""
        self.last_id = next(self._ids)
        reply = self._awaited[self.last_id] = asyncio.get_running_loop().create_future()
        self.send(id=self.last_id, method=method, params=params)
        return reply

    async def new_session(self, cwd, **params):
        reply = await self.request("session/new", **{"cwd": str(cwd), "mcpServers": [], **params})
        return reply["sessionId"]

    def load(self, session, cwd, **params):
        params = {"sessionId": session, "cwd": str(cwd), "mcpServers": [], **params}
        return self.request("session/load", **params)

    def prompt(self, session, *blocks):
        blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
        return self.request("session/prompt", sessionId=session, prompt=blocks)

    async def ask(self, session, *blocks):
        """Runs a turn to its regular end and returns its text."""
        self.updates.clear()
        assert (await self.prompt(session, *blocks))["stopReason"] == "end_turn"
        return self.text

    async def finish(self):
        """Closes the agent's input and returns its exit status."""
        self.process.stdin.close()
        async with asyncio.timeout(60):
            await self._readers
            return await self.process.wait()

    async def _read_frames(self):
        while line := await self.process.stdout.readline():
            frame = json.loads(line)
            assert frame["jsonrpc"] == "2.0"
            self.wire.append(("in", frame))
            if frame.get("method") == "session/update":
                self.updates.append(frame["params"]["update"])
            elif "method" in frame and "id" in frame:
                self.requests.append((frame["method"], frame["params"]))
                self._answering.add(asyncio.create_task(self._answer(frame)))
            elif "method" not in frame and (reply := self._awaited.pop(frame["id"], None)):
                if reply.cancelled():
                    continue
                if "error" in frame:
                    reply.set_exception(ErrorReply(frame["error"]))
                else:
                    reply.set_result(frame["result"])
        for reply in self._awaited.values():
            if not reply.done():
                reply.set_exception(EOFError(f"The agent exited: {self.stderr}"))

    async def _answer(self, frame):
        try:
            result = self.answers[frame["method"]](frame["params"])
            self.send(
                id=frame["id"], result=await result if asyncio.iscoroutine(result) else result
            )
        except Exception as error:
            self.send(id=frame["id"], error={"code": -32603, "message": repr(error)})

    async def _read_stderr(self):
        while data := await self.process.stderr.read(65536):
            self.stderr += data.decode(errors="replace")


@contextlib.asynccontextmanager
async def start_editor(*flags, command=None, env=None, capabilities=None, answers=None, cwd=None):
    """Starts `crosstie acp FLAGS`, or `command`, and initializes it."""
    process = await asyncio.create_subprocess_exec(
        *(command or [*CROSSTIE, "acp"]),
        *map(str, flags),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        env=os.environ if env is None else env,
        cwd=cwd,
        limit=1 << 27,
    )
    editor = Editor(process, answers or {})
    try:
        editor.hello = await editor.request(
            "initialize", protocolVersion=1, clientCapabilities=capabilities or {}
        )
        yield editor
        await editor.finish()
    finally:
        for task in editor._answering:
            task.cancel()
        if process.returncode is None:
            process.kill()
            await process.wait()
        print(editor.stderr, file=sys.stderr)
