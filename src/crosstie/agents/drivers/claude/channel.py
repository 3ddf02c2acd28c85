"""One claude process: its lines, and control requests in both directions."""

import asyncio
import contextlib
import itertools
import logging
from typing import Protocol

from crosstie import trace
from crosstie.acp import Json, frames
from crosstie.acp.frames import Oversized
from crosstie.acp.values import as_object, as_text
from crosstie.agents.drivers.common.link import ProcessLink, answer_in_time, too_long
from crosstie.agents.spec import AgentSpec
from crosstie.errors import ConnectionLostError, CrosstieError, UsageError

log = logging.getLogger(__name__)


class Listener(Protocol):
    async def received(self, line: Json) -> None: ...

    async def requested(self, request: Json) -> Json:
        """Raises CrosstieError to refuse."""

    def missed(self, reason: CrosstieError, head: bytes) -> None:
        """A line was too long to read."""

    def lose(self, reason: CrosstieError) -> None: ...


class Channel:
    def __init__(self, spec: AgentSpec, link: ProcessLink, listener: Listener) -> None:
        self.link = link
        self._spec = spec
        self._listener = listener
        self._ids = itertools.count(1)
        self._awaited: dict[str, asyncio.Future[Json]] = {}
        self._answering: dict[str, asyncio.Task[None]] = {}
        self._starting = True
        self._reader = asyncio.create_task(self._read())

    async def send(self, message: Json) -> None:
        """If the process has gone, the reader reports why."""
        try:
            frame = frames.encode(message)
        except ValueError as error:
            raise UsageError(f"The message cannot be sent as JSON: {error}.") from error
        trace.record(self._spec.name, "out", message)
        with contextlib.suppress(ConnectionLostError):
            await self.link.send(frame)

    async def control(self, subtype: str, **fields: object) -> Json:
        """Raises UsageError if claude refuses."""
        request_id, request = str(next(self._ids)), {"subtype": subtype, **fields}
        reply = self._awaited[request_id] = asyncio.get_running_loop().create_future()
        try:
            async with answer_in_time(self._spec, self.link, subtype, starting=self._starting):
                await self.send(
                    {"type": "control_request", "request_id": request_id, "request": request}
                )
                await asyncio.wait([reply, self._reader], return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._awaited[request_id]
        if not reply.done():
            raise await self.link.loss(starting=self._starting)
        self._starting = False
        if reply.result().get("subtype") == "error":
            raise UsageError(f"{self._spec.name}: {as_text(reply.result().get('error'))}")
        return as_object(reply.result().get("response"))

    async def close(self) -> None:
        tasks = [self._reader, *self._answering.values()]
        try:
            await self.link.close()
        finally:
            for task in tasks:
                task.cancel()
        await asyncio.wait(tasks)

    async def _read(self) -> None:
        while (frame := await self.link.receive()) is not None:
            try:
                await self._take(frame)
            except Exception:
                log.exception("Failed to handle a line from %s.", self._spec.name)
        self._listener.lose(await self.link.loss(starting=self._starting))
        await self.link.close()

    async def _take(self, frame: bytes | Oversized) -> None:
        if isinstance(frame, Oversized):
            return self._listener.missed(too_long(self._spec), frame.head)
        try:
            line = as_object(frames.decode(frame))
        except ValueError:
            line = {}
        trace.record(self._spec.name, "in", line or frame)
        request_id = as_text(line.get("request_id"))
        match line.get("type"):
            case None:
                self.link.note_junk(frame)
            case "control_response":
                response = as_object(line.get("response"))
                reply = self._awaited.get(as_text(response.get("request_id")))
                if reply and not reply.done():
                    reply.set_result(response)
            case "control_request" if request_id not in self._answering:
                work = self._answer(request_id, as_object(line.get("request")))
                task = self._answering[request_id] = asyncio.create_task(work)
                task.add_done_callback(lambda _: self._answering.pop(request_id))
            case "control_cancel_request" if request_id in self._answering:
                self._answering[request_id].cancel()
            case _:
                await self._listener.received(line)
        return None

    async def _answer(self, request_id: str, request: Json) -> None:
        try:
            reply = {"subtype": "success", "response": await self._listener.requested(request)}
        except Exception as error:  # claude would wait for ever
            if not isinstance(error, CrosstieError):
                log.exception("Failed to answer a request from %s.", self._spec.name)
            reply = {"subtype": "error", "error": str(error)}
        await self.send(
            {"type": "control_response", "response": reply | {"request_id": request_id}}
        )
