"""The built-in agents that, in some or all of their releases, speak no two-way protocol."""

from crosstie.agents.drivers.acp.quirks import Quirks
from crosstie.agents.spec import AgentSpec, Program, TextQuirks

_NEVER_RUN = Quirks(protocol_args=("acp",), mcp_tools=False)

_AIDER = Program(
    binary="aider",
    driver="oneshot",
    packages=("aider-chat",),
    quirks=TextQuirks(
        args=(
            "--message-file={prompt_file}",
            "--chat-history-file={history_file}",
            "--input-history-file={history_file}.input",
            "--restore-chat-history",
            "--no-pretty",
            "--no-fancy-input",
            "--no-check-update",
            "--no-show-release-notes",
            "--no-show-model-warnings",
            "--no-analytics",
            "--no-gitignore",
            "--no-detect-urls",
            "--no-suggest-shell-commands",
        ),
        modes={
            "ask": ("--chat-mode=ask", "--map-tokens=0"),  # the map's cache lies in the project
            "code": ("--no-auto-commits", "--no-dirty-commits", "--no-auto-lint"),
        },
        mode_flags=("--chat-mode", "--edit-format", "--architect", "--yes-always", "--yes"),
        no_tools_args=("--no-git",),
        model_args=("--model={model}",),
        reader="aider",
        asks=True,
        eof_means_yes=True,
        command_prefixes=("/", "!"),
    ),
)

_OLD_INTERPRETER_VERSION = r"Open Interpreter 0\.[0-4]\.\d+ [A-Z]"
_INTERPRETERS = (
    Program(
        binary="interpreter",
        driver="acp",
        spawn_args=("acp",),
        identity=rf"(?s)\A(?!.*{_OLD_INTERPRETER_VERSION}).*\d\.\d",
        identity_args=("--version",),
        quirks=_NEVER_RUN,
    ),
    Program(
        binary="interpreter",
        driver="lines",
        identity=_OLD_INTERPRETER_VERSION,
        identity_args=("--version",),
        packages=("open-interpreter",),
        quirks=TextQuirks(
            # `--offline` keeps its model, and drops the set-up dialogues.
            args=("--plain", "--offline", "--multi_line"),
            model_args=("--model={model}",),
            reader="interpreter",
            asks=True,
            command_prefixes=("%", "```", "interpreter --local", "pip install"),
            file_mention=r"(?i)\.(?=png|jpe?g)",
            multiline_fence='"""',
        ),
    ),
)

_KIRO = Program(binary="kiro-cli", driver="acp", spawn_args=("acp",), quirks=_NEVER_RUN)
_OLD_Q = Program(
    binary="q",
    driver="oneshot",
    spawn_args=("chat",),
    identity=r"(?i)amazon q|kiro",
    quirks=TextQuirks(
        subcommand=("chat",),
        # Its `--resume` takes the folder's latest conversation, which may be another session's.
        args=("--no-interactive",),
        modes={"no-tools": ("--trust-tools=",), "all-tools": ("--trust-all-tools",)},
        mode_flags=("--trust-tools", "--trust-all-tools", "-a"),
        model_args=("--model={model}",),
        reader="q",
        command_prefixes=("/", "!", "@"),
    ),
)

_FORGE = Program(
    binary="forge",
    driver="oneshot",
    identity=r"(?i)--conversation-id|forge ?code",
    packages=("forgecode", "@antinomyhq/forge"),
    quirks=TextQuirks(
        args=("--conversation-id={conversation}",),
        modes={name: (f"--agent={name}",) for name in ("sage", "muse", "forge")},
        mode_flags=("--agent", "--aid"),
        reader="forge",
        command_prefixes=("/", "!", ":"),
    ),
)


def _warp(binary: str) -> Program:
    return Program(
        binary=binary,
        driver="oneshot",
        spawn_args=("agent", "run"),
        identity=r"(?im)^\s*agent\b|warp\.dev",
        quirks=TextQuirks(
            subcommand=("agent", "run"),
            args=("--output-format=ndjson", "--cwd={cwd}", "--prompt={prompt}"),
            model_args=("--model={model}",),
            resume_args=("--conversation={conversation}",),
            mcp_args=("--mcp={mcp_file}",),
            reader="warp",
            command_prefixes=("/", "!"),
        ),
    )


_ZCODE = Program(
    binary="zcode",
    driver="oneshot",
    quirks=TextQuirks(
        args=("--output-format=stream-json", "--prompt={prompt}"),
        modes={name: (f"--mode={name}",) for name in ("plan", "guarded", "build", "edit", "yolo")},
        mode_flags=("--mode",),
        resume_args=("--resume={conversation}",),
        reader="zcode",
        command_prefixes=("/",),
    ),
)

AGENTS: tuple[AgentSpec, ...] = (
    AgentSpec(
        id="amazon-q",
        name="Amazon Q Developer (Kiro CLI)",
        provider_alias="kiro",
        programs=(_KIRO, _OLD_Q),
        login_command="kiro-cli login",
    ),
    AgentSpec(
        id="aider",
        name="Aider",
        provider_alias="aider",
        programs=(_AIDER,),
        install_command="pipx install aider-chat",
    ),
    AgentSpec(
        id="interpreter",
        name="Open Interpreter",
        provider_alias="open-interpreter",
        programs=_INTERPRETERS,
    ),
    AgentSpec(
        id="forge",
        name="ForgeCode",
        provider_alias="forgecode",
        programs=(_FORGE,),
        login_command="forge provider login",
    ),
    AgentSpec(
        id="warp",
        name="Warp",
        provider_alias="oz",
        programs=(_warp("oz"), _warp("warp")),
        login_command="oz login",
    ),
    AgentSpec(
        id="zcode",
        name="ZCode",
        provider_alias="zcode",
        programs=(_ZCODE,),
        login_command="zcode login",
    ),
)
