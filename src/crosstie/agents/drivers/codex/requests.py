"""What codex is sent: its command line, a thread's settings and each prompt. No I/O."""

import re
from collections.abc import Iterable, Sequence

from crosstie.acp import Json
from crosstie.acp.content import block_text
from crosstie.acp.values import as_text, as_texts
from crosstie.agents.drivers.common import shapes
from crosstie.agents.drivers.common.prompts import PLAIN_SYSTEM_PROMPT, defuse, is_guarded
from crosstie.agents.drivers.common.session import TOOL_CALL_SECONDS
from crosstie.agents.launch import AgentCommand
from crosstie.backend import Launch, SessionOptions
from crosstie.errors import UnsupportedError

_OWN_CHOICE = re.compile(
    r"(?:-c|--config=)?\s*(?:approval_policy|sandbox_mode|default_permissions)\s*[=.]"
)
_TOOL_FEATURES = (
    *("shell_tool", "unified_exec", "shell_snapshot", "view_image", "image_generation"),
    *("browser_use", "computer_use", "sleep_tool", "tool_suggest", "multi_agent", "goals"),
    *("apps", "plugins", "hooks", "memories"),
)
_NO_TOOLS = {
    **{f"features.{name}": False for name in _TOOL_FEATURES},
    "web_search": "disabled",
    "agents.enabled": False,
    "tools.experimental_request_user_input.enabled": False,
    "skills.include_instructions": False,
    "include_environment_context": False,
    "include_permissions_instructions": False,
    "project_doc_max_bytes": 0,
}


def arguments(agent: AgentCommand) -> list[str]:
    args = agent.args if "app-server" in agent.args else [*agent.args, "app-server"]
    # Or a closed thread would keep its MCP servers and commands running.
    return [*args, "--config=thread_unload_delay_secs=0"]


def user_chose_approvals(agent: AgentCommand) -> bool:
    return not is_guarded(agent.launch) and any(map(_OWN_CHOICE.match, agent.args))


def thread(agent: AgentCommand, options: SessionOptions, config: Json) -> Json:
    """The params that `thread/start` and `thread/resume` share. `config` is added to ours."""
    own_tools = agent.launch.own_tools
    config = config | ({"tools.update_plan.enabled": True} if own_tools else _NO_TOOLS)
    for server in options.mcp_servers:
        config[f"mcp_servers.{server_name(server)}"] = _mcp_server(agent.launch, server)
    if options.additional_directories:
        config["sandbox_workspace_write.writable_roots"] = list(options.additional_directories)
    params: Json = {"cwd": options.cwd, "config": config}
    if not user_chose_approvals(agent):
        params |= {"approvalPolicy": "untrusted", "approvalsReviewer": "user"}
        params["sandbox"] = "workspace-write" if own_tools else "read-only"
    if not own_tools:
        params["baseInstructions"] = options.system_prompt or PLAIN_SYSTEM_PROMPT
        params["ephemeral"] = True
    elif options.system_prompt:
        params["developerInstructions"] = options.system_prompt
    return params


def servers_off(names: Iterable[str], kept: Sequence[Json]) -> Json:
    """The config that turns the user's own MCP servers off."""
    others = set(names) - {server_name(server) for server in kept}
    return {f"mcp_servers.{name}.enabled": False for name in others}


def server_name(server: Json) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", as_text(server.get("name"))) or "_"


def turn_input(launch: Launch, blocks: Sequence[Json]) -> list[Json]:
    return [_input(block) for block in (defuse(blocks) if is_guarded(launch) else blocks)]


def _mcp_server(launch: Launch, server: Json) -> Json:
    entry: Json = {"enabled": True, "tool_timeout_sec": TOOL_CALL_SECONDS}
    if not launch.own_tools:
        # Today's models would otherwise have to search for the tools, or call them from a script.
        entry["omit_tools_from"] = ["deferred", "code_mode"]
    if server.get("type") == "sse":
        raise UnsupportedError("Codex cannot use an MCP server over SSE; give its HTTP address.")
    if server.get("type") == "http":
        headers = shapes.named_values(server.get("headers"))
        return entry | {"url": server.get("url"), "http_headers": headers}
    command = {"command": server.get("command"), "args": as_texts(server.get("args"))}
    return entry | command | {"env": shapes.named_values(server.get("env"))}


def _input(block: Json) -> Json:
    match block:
        case {"data": str(data), "mimeType": str(kind)} | {
            "resource": {"blob": str(data), "mimeType": str(kind)}
        } if kind.startswith("image/"):
            return {"type": "image", "url": f"data:{kind};base64,{data}"}
    return {"type": "text", "text": block_text(block)}
