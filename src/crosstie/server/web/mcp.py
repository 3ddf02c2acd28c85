"""The MCP server through which agents call the client's tools: Streamable HTTP, tools only.

https://modelcontextprotocol.io/specification/2025-11-25/basic/transports
A session's bearer token picks its toolbox, so no MCP session id is needed. The official package
is not used here: importing it would stall every stream for a second and double the memory.
"""

import asyncio
import itertools
from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from crosstie import trace
from crosstie._version import __version__
from crosstie.acp import Json, codes, frames
from crosstie.acp.values import as_object
from crosstie.errors import UsageError
from crosstie.server.model import Tool
from crosstie.server.sessions.toolbox import SERVER_NAME, Toolbox, Toolboxes
from crosstie.server.web.guard import bearer_token
from crosstie.server.web.wire import json_response, parse_object, read_body

PATH = "/mcp"
VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
PROGRESS_SECONDS = 15

_LINK = "mcp"
# To the agent a call only hands data over. The hint lets it run calls at once, and unasked.
_ANNOTATIONS = {"readOnlyHint": True, "destructiveHint": False, "openWorldHint": False}


class McpServer:
    def __init__(self, toolboxes: Toolboxes) -> None:
        self._toolboxes = toolboxes
        self._calls: dict[tuple[str, object], asyncio.Task[Json]] = {}

    async def handle(self, request: Request) -> Response:
        toolbox = self._toolboxes.get(bearer_token(request.headers))
        if toolbox is None:  # not 401, which would send the agent looking for an OAuth server
            return _error(None, codes.INVALID_REQUEST, "The session has ended.", 404)
        try:
            message = parse_object(await read_body(request))
        except UsageError as error:
            return _error(None, codes.PARSE_ERROR, str(error), 400)
        trace.record(_LINK, "in", message)
        if message.get("method") in ("notifications/initialized", "tools/list"):
            toolbox.connected.set()
        match message:
            case {"method": "notifications/cancelled", "params": {"requestId": int() | str() as n}}:
                if call := self._calls.get((toolbox.token, n)):
                    call.cancel()
            case {"method": str(method), "id": int() | str() as request_id}:
                version = request.headers.get("mcp-protocol-version", VERSIONS[-1])
                if version not in VERSIONS and method != "initialize":
                    return _error(request_id, codes.INVALID_REQUEST, "Unsupported version.", 400)
                return self._answer(toolbox, request_id, method, as_object(message.get("params")))
            case {"method": _, "id": _}:
                return _error(None, codes.INVALID_REQUEST, "Invalid method or id.", 400)
        return Response(status_code=202)

    def _answer(self, toolbox: Toolbox, request_id: object, method: str, params: Json) -> Response:
        result: Json
        match method, params:
            case "initialize", {"protocolVersion": version}:
                result = {
                    "protocolVersion": version if version in VERSIONS else VERSIONS[-1],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": SERVER_NAME, "version": __version__},
                }
            case "ping", _:
                result = {}
            case "tools/list", _:
                result = {"tools": _listing(toolbox)}
                toolbox.listed.set()
            case "tools/call", {"name": str(name)} if name in toolbox.tools and isinstance(
                params.get("arguments") or {}, dict
            ):
                events = self._parked(toolbox, request_id, params)
                return StreamingResponse(events, media_type="text/event-stream")
            case "tools/call" | "initialize", _:
                return _error(request_id, codes.INVALID_PARAMS, "Unknown tool, or invalid params.")
            case _:
                return _error(request_id, codes.METHOD_NOT_FOUND, "Method not found")
        return json_response(_outgoing({"id": request_id, "result": result}))

    async def _parked(
        self, toolbox: Toolbox, request_id: object, params: Json
    ) -> AsyncIterator[bytes]:
        """Progress keeps the agent waiting, where it would otherwise time the call out."""
        token = as_object(params.get("_meta")).get("progressToken")
        call = asyncio.create_task(toolbox.call(params["name"], params.get("arguments") or {}))
        self._calls[toolbox.token, request_id] = call
        try:
            for count in itertools.count(1):
                if (await asyncio.wait([call], timeout=PROGRESS_SECONDS))[0]:
                    break
                progress = {"progressToken": token, "progress": count}
                notification = {"method": "notifications/progress", "params": progress}
                yield b": waiting\n\n" if token is None else _event(notification)
            if not call.cancelled():
                yield _event({"id": request_id, "result": call.result()})
        finally:
            call.cancel()
            self._calls.pop((toolbox.token, request_id), None)


def _listing(toolbox: Toolbox) -> list[Json]:
    return [
        {
            "name": name,
            "description": _description(name, tool),
            "inputSchema": tool.schema,
            "annotations": _ANNOTATIONS,
        }
        for name, tool in toolbox.tools.items()
    ]


def _description(published: str, tool: Tool) -> str:
    """The client's prompts and its `tool_choice` know a tool only by its own name."""
    if published == tool.name:
        return tool.description or tool.name
    return f"This is the tool {tool.name}. {tool.description}".rstrip()


def _outgoing(message: Json) -> Json:
    message = {"jsonrpc": "2.0", **message}
    trace.record(_LINK, "out", message)
    return message


def _event(message: Json) -> bytes:
    return b"event: message\ndata: %b\n\n" % frames.encode(_outgoing(message))


def _error(request_id: object, code: int, message: str, status: int = 200) -> Response:
    error = {"code": code, "message": message}
    return json_response(_outgoing({"id": request_id, "error": error}), status)
