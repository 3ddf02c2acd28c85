"""The built-in agents that speak a protocol: ACP, claude's stream-json or codex's app-server."""

import json
import os

from msgspec.structs import replace

from crosstie.agents.drivers.acp.quirks import POLICIES, Quirks, Setup
from crosstie.agents.spec import AgentSpec, Program

_ACP_COMMAND = r"(?im)^\s*(?:\S+ )?acp\b"  # in the help of a program whose name others use too


def _acp(
    command: str, *packages: str, identity: str | None = None, quirks: Quirks | None = None
) -> Program:
    """Without `quirks`, the agent was never run: its MCP tools may not reach its model."""
    binary, *args = command.split()
    return Program(
        binary=binary,
        driver="acp",
        spawn_args=tuple(args),
        identity=identity,
        packages=packages,
        quirks=replace(quirks or Quirks(mcp_tools=False), protocol_args=tuple(args)),
    )


def _agent(
    agent_id: str,
    name: str,
    *programs: Program,
    alias: str | None = None,
    login: str | None = None,
    billed_env: tuple[str, ...] = (),
) -> AgentSpec:
    package = next(iter(programs[0].packages), None)
    return AgentSpec(
        id=agent_id,
        name=name,
        programs=programs,
        provider_alias=alias or agent_id,
        login_command=login,
        install_command=package and f"npm install -g {package}",
        billed_env=billed_env,
    )


_GEMINI = Quirks(
    always=Setup(env={"GEMINI_CLI_NO_RELAUNCH": "true"}),  # saves a second Node process
    asking=Setup(mode="default"),
    own_choice=("--yolo", "-y", "--approval-mode"),
    toolless=Setup(args=(f"--policy={os.path.join(POLICIES, 'gemini-no-tools.toml')}",)),
    mcp_tools=False,
    trust_variable="GEMINI_CLI_TRUST_WORKSPACE",
    mcp_note="Gemini CLI starts MCP servers only in a folder that it trusts.",
    retry_report=r"\[Retry \d+/\d+\] (?P<reason>.*)\. Retrying in ",
)
_QWEN_TOOLS = (  # those that are not "core"
    *("tool_search", "tool_call"),  # without them, it offers the tools of MCP servers directly
    *("agent", "list_agents", "send_message", "task_stop", "skill", "ask_user_question"),
    *("enter_plan_mode", "exit_plan_mode", "enter_worktree", "exit_worktree"),
    *("get_goal", "update_goal", "record_artifact", "report_findings"),
)
_QWEN_DEFAULTS = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
_QWEN = Quirks(
    always=Setup(env={"QWEN_CODE_NO_RELAUNCH": "true"}),
    asking=Setup(mode="default"),
    own_choice=("--yolo", "-y", "--approval-mode"),
    # In every mode it would run `cat` on any file unasked, and no flag changes that.
    defaults=Setup(env={_QWEN_DEFAULTS: os.path.join(POLICIES, "qwen-asking.json")}),
    own_defaults=(
        _QWEN_DEFAULTS,
        "QWEN_CODE_SYSTEM_SETTINGS_PATH",  # it looks for its defaults beside that file
        "/etc/qwen-code/system-defaults.json",
        "/Library/Application Support/QwenCode/system-defaults.json",
        r"C:\ProgramData\qwen-code\system-defaults.json",
    ),
    # It would also tell one conversation what another said.
    guarded=Setup(env={_QWEN_DEFAULTS: os.path.join(POLICIES, "qwen-guarded.json")}),
    toolless=Setup(args=("--core-tools=none", f"--exclude-tools={','.join(_QWEN_TOOLS)}")),
)
_OPENCODE_TOOLS = (
    *("bash", "read", "edit", "glob", "grep", "list", "lsp", "task", "skill", "question"),
    *("todowrite", "webfetch", "websearch", "codesearch", "external_directory"),
)
_OPENCODE_NO_TOOLS = json.dumps({"*": "ask"} | dict.fromkeys(_OPENCODE_TOOLS, "deny"))
# Not "*", or it would ask about each read without naming the file. "*_*" is any MCP tool.
_OPENCODE_ASKS = json.dumps(dict.fromkeys(("bash", "edit", "webfetch", "*_*"), "ask"))
_OPENCODE = Quirks(
    always=Setup(args=("--print-logs", "--log-level=ERROR")),
    asking=Setup(env={"OPENCODE_PERMISSION": _OPENCODE_ASKS}),
    own_choice=("OPENCODE_PERMISSION",),
    toolless=Setup(
        env={
            "OPENCODE_PERMISSION": _OPENCODE_NO_TOOLS,
            "OPENCODE_DISABLE_CLAUDE_CODE": "1",
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
        }
    ),
    retry_report=r"session\.id=(?P<session>\S+) small=false .*?error\.error=\"(?P<reason>.*)\"",
)
_CLINE = Quirks(
    always=Setup(env={"CLINE_SESSION_BACKEND_MODE": "local"}),  # or it leaves a daemon behind
    mcp_tools=False,
    drops_images=True,
    mcp_note="Cline ignores a session's MCP servers; add them with `cline mcp`.",
)
_GOOSE = Quirks(
    asking=Setup(mode="approve"),
    own_choice=("GOOSE_MODE",),
    toolless=Setup(env={"CONTEXT_FILE_NAMES": "[]"}),
    chat_mode="chat",  # in a session with MCP servers, it loads none of its own tools anyway
    error_text=r"Ran into this error: (.*?)\.?\s+Please retry if you think .*",
)

AGENTS: tuple[AgentSpec, ...] = (
    _agent(
        "claude",
        "Claude Code",
        Program(binary="claude", driver="claude", packages=("@anthropic-ai/claude-code",)),
        login="claude auth login",
        billed_env=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ),
    _agent(
        "codex",
        "Codex",
        Program(
            binary="codex", driver="codex", spawn_args=("app-server",), packages=("@openai/codex",)
        ),
        login="codex login",
        billed_env=("CODEX_API_KEY",),
    ),
    _agent(
        "gemini",
        "Gemini CLI",
        _acp("gemini --acp", "@google/gemini-cli", quirks=_GEMINI),
        alias="gemini-cli",
        login="gemini",
    ),
    _agent(
        "qwen", "Qwen Code", _acp("qwen --acp", "@qwen-code/qwen-code", quirks=_QWEN), login="qwen"
    ),
    _agent(
        "opencode",
        "OpenCode",
        _acp("opencode acp", "opencode-ai", quirks=_OPENCODE),
        login="opencode auth login",
    ),
    _agent(
        "cline",
        "Cline",
        _acp("cline --acp", "cline", "@cline/cli-*", quirks=_CLINE),
        login="cline auth",
    ),
    _agent(
        "goose",
        "Goose",
        _acp("goose acp", identity=_ACP_COMMAND, quirks=_GOOSE),
        login="goose configure",
    ),
    _agent(
        "cursor-cli",
        "Cursor CLI",
        _acp("cursor-agent acp"),
        _acp("agent acp", identity=r"(?i)cursor agent"),
        _acp("cursor acp", identity=_ACP_COMMAND),  # mostly the editor
        alias="cursor",
        login="cursor-agent login",
    ),
    _agent(
        "copilot",
        "GitHub Copilot CLI",
        _acp("copilot --acp --stdio", "@github/copilot", identity=r"--acp\b"),
    ),
    _agent("auggie", "Auggie", _acp("auggie --acp", "@augmentcode/auggie")),
    _agent(
        "droid",
        "Factory Droid",
        _acp("droid exec --output-format acp", identity=r"(?im)factory|^\s*exec\b"),
        alias="factory",
    ),
    _agent("kimi", "Kimi CLI", _acp("kimi acp")),
    _agent("vibe", "Mistral Vibe", _acp("vibe-acp"), alias="mistral"),
    _agent("junie", "Junie", _acp("junie --acp=true")),
    _agent("qoder", "Qoder CLI", _acp("qodercli --acp")),
    _agent("stakpak", "Stakpak", _acp("stakpak acp")),
    _agent("cagent", "Docker cagent", _acp("cagent acp", identity=r"(?im)docker|^\s*acp\b")),
    _agent("kilo", "Kilo", _acp("kilo acp", "@kilocode/cli", identity=_ACP_COMMAND)),
    _agent("devin", "Devin CLI", _acp("devin acp")),
    _agent("grok", "Grok Build", _acp("grok agent stdio", identity=r"(?im)^\s*agent\b")),
    _agent("pi", "Pi", _acp("pi-acp", "pi-acp")),
    _agent("pool", "Poolside", _acp("pool acp", identity=_ACP_COMMAND), alias="poolside"),
)
