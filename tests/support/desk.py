"""An editor's buffers and terminals, as answers to ACP's `fs/*` and `terminal/*`."""

import asyncio
import contextlib
import os
import signal

from tests.support.host import choose

CAPABILITIES = {"fs": {"readTextFile": True, "writeTextFile": True}, "terminal": True}


class Desk:
    def __init__(self, buffers=None, permission="reject_once"):
        self.buffers = buffers or {}
        self.terminals = {}
        self.released = []
        self.answers = {
            "session/request_permission": choose(permission),
            "fs/read_text_file": lambda params: {"content": self.buffers[params["path"]]},
            "fs/write_text_file": self._write,
            "terminal/create": self._create,
            "terminal/wait_for_exit": self._wait,
            "terminal/output": self._output,
            "terminal/kill": self._kill,
            "terminal/release": self._release,
        }
        self.options = {"capabilities": CAPABILITIES, "answers": self.answers}

    def _write(self, params):
        self.buffers[params["path"]] = params["content"]
        return {}

    async def _create(self, params):
        process = await asyncio.create_subprocess_exec(
            params["command"],
            *params["args"],
            cwd=params["cwd"],
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        self.terminals[name := f"terminal-{process.pid}"] = process
        return {"terminalId": name}

    async def _wait(self, params):
        code = await self.terminals[params["terminalId"]].wait()
        return {"exitCode": code} if code >= 0 else {"signal": signal.Signals(-code).name}

    async def _output(self, params):
        data = await self.terminals[params["terminalId"]].stdout.read()
        return {"output": data.decode(), "truncated": False}

    async def _kill(self, params):
        process = self.terminals[params["terminalId"]]
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        return {}

    async def _release(self, params):
        self.released.append(params["terminalId"])
        return await self._kill(params)
