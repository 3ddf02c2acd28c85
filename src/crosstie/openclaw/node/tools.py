"""The tools that a node publishes, and their names. No I/O."""

import itertools
import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from crosstie.acp import Json

CALL_TOOL = "mcp.tools.call.v1"
EDITOR = "(editor)"  # the server of the editor's own tools; no MCP server is allowed this name

# The Gateway's limits.
MAX_TOOLS = 128
MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 1024


class Tool(NamedTuple):
    """Sessions that have an equal tool share its name. A call still goes to its own session's."""

    server: str
    name: str
    description: str
    schema_json: str

    @classmethod
    def of(cls, server: str, name: str, description: str, schema: Json) -> "Tool":
        return cls(server, name, description, json.dumps({**schema, "type": "object"}))

    def descriptor(self, public_name: str) -> Json:
        description = self.description.strip() or f"{self.name} of {self.server}"
        units = description.encode("utf-16-le", "replace")[: 2 * MAX_DESCRIPTION_CHARS]
        return {
            "pluginId": "node-mcp",  # which a Gateway's tool policy knows as MCP tools
            "name": public_name,
            "description": units.decode("utf-16-le", "ignore"),
            "parameters": json.loads(self.schema_json),
            "command": CALL_TOOL,
            "mcp": {"server": self.server, "tool": self.name},
        }


def assign_names(
    tools: Iterable[Tool], before: dict[Tool, str], taken: Collection[str], node_id: str
) -> dict[Tool, str]:
    """A tool keeps its name unless that is `taken`, in lower case, by the Gateway or a node."""
    wanted = dict.fromkeys(tools)
    names = {t: before[t] for t in wanted if t in before and before[t].lower() not in taken}
    used = {*taken, *(name.lower() for name in names.values())}
    for tool in wanted:
        if tool not in names and len(names) < MAX_TOOLS:
            names[tool] = next(n for n in _candidates(tool, node_id) if n.lower() not in used)
            used.add(names[tool].lower())
    return names


def _candidates(tool: Tool, node_id: str) -> Iterator[str]:
    server = "editor" if tool.server == EDITOR else tool.server
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}_{tool.name}")
    name = name if name[0].isalpha() else f"mcp_{name}"
    yield name[:MAX_NAME_CHARS]
    for number in itertools.count(1):
        suffix = f"_{node_id[:4]}{number if number > 1 else ''}"
        yield name[: MAX_NAME_CHARS - len(suffix)] + suffix


def result(text: str, *, failed: bool = False) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": failed}
