"""The seam between fronts and back ends, in ACP's vocabulary.

Updates, prompts and requests are ACP's own JSON objects, without `sessionId`. Failures are errors
from `crosstie.errors`, never an answer or an empty turn.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from crosstie.acp import Json
from crosstie.errors import UnsupportedError

if TYPE_CHECKING:
    from crosstie.process import Child


class Host(Protocol):
    """Whoever is in front of one session."""

    async def update(self, update: Json) -> None:
        """Take the next update. Waiting here slows the agent down; it must not raise."""

    async def request(self, method: str, params: Json) -> Any:
        """Answer an ACP client method: a permission, a question, a file or a terminal.

        Only what the front advertised to `Backend.start` is asked, and permissions always are.
        """


class _Nobody:
    """The host of a session that is opened only to see whether it opens."""

    async def update(self, update: Json) -> None:
        """Nobody is there to read it."""

    async def request(self, method: str, params: Json) -> Any:
        raise UnsupportedError("Nobody is there to answer.")


class Capabilities(Struct, frozen=True, kw_only=True):
    acp: Json
    """ACP's `agentCapabilities`."""
    auth_methods: Sequence[Json] = ()
    mcp_tools: bool = False
    """The tools of a session's MCP servers really reach the model."""
    system_prompt: bool = False
    """`SessionOptions.system_prompt` is honoured; otherwise a front puts it into the prompt."""
    shared_process: bool = False
    """Several sessions can run at once without a process for each."""

    @property
    def images(self) -> bool:
        return bool((self.acp.get("promptCapabilities") or {}).get("image"))


class Launch(Struct, frozen=True, kw_only=True):
    """How to start an agent that is a child process. None keeps the agent's own setting."""

    binary: str | None = None
    args: Sequence[str] | None = None
    env: Mapping[str, str] = {}
    cwd: str | None = None
    own_tools: bool = True
    """False turns off the agent's own tools, mentions and commands, as far as it allows."""
    mentions: bool = True
    """False keeps a prompt's `@path`, `/command` and `!command` plain text, even with own tools."""
    permissions: str = "all"
    """The front's policy, for a Gateway, which asks nothing unless its session is told to."""
    on_child: Callable[[Child], None] | None = None
    """Called with each process as it starts, before any of its output is read."""


class GatewayOptions(Struct, frozen=True, kw_only=True):
    """The flags of `openclaw acp`, for an agent that is an OpenClaw Gateway."""

    url: str | None = None
    token: str | None = None
    token_file: str | None = None
    password: str | None = None
    password_file: str | None = None
    profile: str | None = None
    session: str | None = None
    session_label: str | None = None
    require_existing: bool = False
    reset_session: bool = False
    prefix_cwd: bool = True
    provenance: str = "off"
    editor_tools: frozenset[str] | None = None
    """None leaves the choice to config.toml."""


class SessionOptions(Struct, frozen=True, kw_only=True):
    cwd: str
    additional_directories: Sequence[str] = ()
    mcp_servers: Sequence[Json] = ()
    system_prompt: str | None = None
    meta: Json = {}
    """The request's `_meta`."""


class Session(ABC):
    """One conversation. It runs one turn at a time."""

    id: str

    @property
    def process(self) -> Child | None:
        """The child process that serves this session now, where there is one."""
        return None

    def describe(self) -> Json:
        """What ACP's reply to opening a session holds beside the id: `modes`, `configOptions`."""
        return {}

    @abstractmethod
    async def prompt(self, blocks: Sequence[Json], meta: Json | None = None) -> Json:
        """Run a turn and return ACP's response: `stopReason`, and `usage` where it is known.

        All of the turn's updates have reached the host by then. Cancelling the calling task
        cancels the turn too.
        """

    @abstractmethod
    async def cancel(self) -> None:
        """Ask the running turn, if any, to stop; its `prompt` then returns `cancelled`."""

    async def set_mode(self, mode_id: str) -> None:
        raise UnsupportedError("This agent has no modes.")

    async def set_config_option(self, config_id: str, value: str | bool) -> list[Json]:
        """Change one option and return them all."""
        raise UnsupportedError("This agent has no options.")

    @abstractmethod
    async def close(self) -> None:
        """End the turn and free what the session holds. Safe to repeat."""


class Backend(ABC):
    """One agent. Creating it does no I/O; a front calls `start` first and `close` last."""

    @abstractmethod
    async def start(self, client_capabilities: Json) -> Capabilities:
        """Learn what the front can do (ACP's `clientCapabilities`) and say what the agent can."""

    @abstractmethod
    async def new_session(self, options: SessionOptions, host: Host) -> Session: ...

    async def load_session(
        self, session_id: str, options: SessionOptions, host: Host, *, replay: bool
    ) -> Session:
        """Reopen a session. With `replay`, its history reaches the host before this returns."""
        raise UnsupportedError("This agent cannot reopen a session.")

    async def list_sessions(self, cwd: str | None, cursor: str | None) -> Json:
        """One page: ACP's `sessions`, and `nextCursor` if there are more."""
        raise UnsupportedError("This agent cannot list its sessions.")

    async def delete_session(self, session_id: str) -> None:
        raise UnsupportedError("This agent cannot delete a session.")

    async def check_login(self, cwd: str) -> None:
        """Raise NotLoggedInError if a turn would fail for want of a login. Spends no tokens.

        Call it after `start`. Many agents can tell only by opening a session, which is the default.
        """
        session = await self.new_session(SessionOptions(cwd=cwd), _Nobody())
        await session.close()

    async def authenticate(self, params: Json) -> Json:
        raise UnsupportedError("This agent has no login through the editor.")

    async def logout(self) -> None:
        raise UnsupportedError("This agent has no logout through the editor.")

    def terminal_login(self, method: Json) -> tuple[list[str], dict[str, str]]:
        """The command and environment of one of `auth_methods` that needs a terminal."""
        raise UnsupportedError("This agent has no login that Crosstie can start.")

    @abstractmethod
    async def close(self) -> None:
        """Close every session and end every process. Safe to repeat."""
