"""What claude is sent: its command line, its set-up and each prompt. No I/O."""

from collections.abc import Sequence

from crosstie.acp import Json
from crosstie.acp.content import block_text
from crosstie.acp.values import as_text, as_texts
from crosstie.agents.drivers.common import shapes
from crosstie.agents.drivers.common.options import has_flag
from crosstie.agents.drivers.common.prompts import PLAIN_SYSTEM_PROMPT, defuse, is_guarded
from crosstie.agents.drivers.common.session import TOOL_CALL_SECONDS
from crosstie.agents.launch import AgentCommand
from crosstie.backend import Launch, SessionOptions

BYPASS_FLAGS = ("--dangerously-skip-permissions", "--allow-dangerously-skip-permissions")

# They follow the caller's arguments, as claude keeps the last value of a flag.
_PROTOCOL = (
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--include-partial-messages",
    "--permission-prompt-tool=stdio",
)
_NO_TOOLS = (
    "--tools=",
    "--strict-mcp-config",
    "--disable-slash-commands",
    "--no-session-persistence",
)
_NO_NOTES = {"CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1"}
_GUARDED = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1", "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}


def arguments(
    agent: AgentCommand, options: SessionOptions, session_id: str, *, resume: bool
) -> list[str]:
    """Each value is joined to its flag, so that none can be taken for a flag."""
    guarded = is_guarded(agent.launch)
    args = [*(arg for arg in agent.args if not (guarded and arg in BYPASS_FLAGS)), *_PROTOCOL]
    if guarded or not has_flag(args, "--permission-mode", BYPASS_FLAGS[0]):
        args.append("--permission-mode=default")
    if resume:
        args.append(f"--resume={session_id}")
    elif not has_flag(args, "--resume", "-r", "--continue", "-c", "--session-id"):
        args.append(f"--session-id={session_id}")
    if agent.variant:
        args.append(f"--model={agent.variant}")
    args += (f"--add-dir={folder}" for folder in options.additional_directories)
    return args if agent.launch.own_tools else [*args, *_NO_TOOLS]


def variables(launch: Launch) -> dict[str, str]:
    return ({} if launch.own_tools else _NO_NOTES) | (_GUARDED if is_guarded(launch) else {})


def system_prompt(launch: Launch, text: str | None) -> Json:
    """Fields of `initialize`. claude's own prompt is about its tools, and goes with them."""
    if not launch.own_tools:
        return {"systemPrompt": [text or PLAIN_SYSTEM_PROMPT]}
    return {"appendSystemPrompt": text} if text else {}


def mcp_servers(launch: Launch, servers: Sequence[Json]) -> Json:
    # With no tools of its own, claude has none with which to look up a deferred one.
    extra = {} if launch.own_tools else {"alwaysLoad": True}
    return {
        as_text(server.get("name")): {**_mcp_server(server), **extra}
        | {"timeout": TOOL_CALL_SECONDS * 1000}
        for server in servers
    }


def user_message(launch: Launch, blocks: Sequence[Json], message_id: str) -> Json:
    guarded = is_guarded(launch)
    content = [_content(block) for block in (defuse(blocks) if guarded else blocks)]
    return {
        "type": "user",
        "uuid": message_id,
        "message": {"role": "user", "content": content},
        **({"client_composed": True} if guarded else {}),
    }


def _mcp_server(server: Json) -> Json:
    if server.get("type") in ("http", "sse"):
        headers = shapes.named_values(server.get("headers"))
        return {"type": server["type"], "url": server.get("url"), "headers": headers}
    command = {"command": server.get("command"), "args": as_texts(server.get("args"))}
    return {"type": "stdio", **command, "env": shapes.named_values(server.get("env"))}


def _content(block: Json) -> Json:
    match block:
        case {"type": "image", "data": data, "mimeType": kind}:
            return _encoded("image", kind, data)
        case {"resource": {"blob": data, "mimeType": "application/pdf" as kind}}:
            return _encoded("document", kind, data)
        case {"resource": {"blob": data, "mimeType": str(kind)}} if kind.startswith("image/"):
            return _encoded("image", kind, data)
    return {"type": "text", "text": block_text(block)}


def _encoded(block_type: str, media_type: object, data: object) -> Json:
    source = {"type": "base64", "media_type": media_type, "data": data}
    return {"type": block_type, "source": source}
