"""The built-in agents that speak a protocol: ACP, claude's stream-json or codex's app-server."""

from crosstie.agents.spec import AgentSpec, Program


def _listed(
    agent_id: str, name: str, command: str, package: str = "", identity: str | None = None
) -> AgentSpec:
    """An agent of which only its ACP command is known."""
    binary, *args = command.split()
    program = Program(
        binary=binary,
        driver="acp",
        spawn_args=tuple(args),
        identity=identity,
        packages=(package,) if package else (),
    )
    return AgentSpec(id=agent_id, name=name, programs=(program,), provider_alias=agent_id)


AGENTS: tuple[AgentSpec, ...] = (
    AgentSpec(
        id="claude",
        name="Claude Code",
        provider_alias="claude",
        programs=(
            Program(binary="claude", driver="claude", packages=("@anthropic-ai/claude-code",)),
        ),
        login_command="claude auth login",
        install_command="npm install -g @anthropic-ai/claude-code",
        billed_env=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ),
    AgentSpec(
        id="codex",
        name="Codex",
        provider_alias="codex",
        programs=(
            Program(
                binary="codex",
                driver="codex",
                spawn_args=("app-server",),
                packages=("@openai/codex",),
            ),
        ),
        login_command="codex login",
        install_command="npm install -g @openai/codex",
        billed_env=("CODEX_API_KEY",),
    ),
    _listed("gemini", "Gemini CLI", "gemini --acp", "@google/gemini-cli"),
    _listed("qwen", "Qwen Code", "qwen --acp", "@qwen-code/qwen-code"),
    _listed("opencode", "OpenCode", "opencode acp", "opencode-ai"),
    _listed("cline", "Cline", "cline --acp", "cline"),
    _listed("goose", "Goose", "goose acp", identity=r"(?im)^\s*acp\b"),
    _listed("cursor-cli", "Cursor CLI", "cursor-agent acp"),
)
