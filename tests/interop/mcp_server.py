"""An MCP server on the official package: `python FILE NAME [sse|streamable-http PORT]`."""

import asyncio
import base64
import os
import sys
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image
from mcp.server.mcpserver.exceptions import ToolError

name, *network = sys.argv[1:]
server = MCPServer(name)


@server.tool()
def whoami() -> str:
    """Says which server this is."""
    return f"I am {name}, process {os.getpid()}."


@server.tool()
def picture(data: str) -> Image:
    return Image(data=base64.b64decode(data), format="png")


@server.tool()
def fail() -> str:
    raise ToolError("out of ink")


@server.tool()
def die() -> str:
    print("last words", file=sys.stderr, flush=True)
    os._exit(3)


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "fresh result", name="fresh")
    await context.session.send_tool_list_changed()
    return "grown"


@server.tool()
async def hang(mark: str) -> str:
    Path(mark).write_text("began")
    try:
        return await asyncio.Future()
    finally:
        Path(mark).write_text("cancelled")


if network:
    server.run(network[0], port=int(network[1]))
else:
    print("A banner that is not MCP", flush=True)
    server.run()
