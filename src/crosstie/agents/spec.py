"""What Crosstie knows about one agent. Agents are data; drivers are code for a protocol."""

from collections.abc import Mapping
from pathlib import PurePath

from msgspec import Struct

GATEWAY_DRIVER = "gateway"  # not a module: the catalog opens the Gateway back end
TEXT_DRIVERS = ("lines", "oneshot")


class Program(Struct, frozen=True, kw_only=True):
    """One executable that can be the agent, and how to speak to it."""

    binary: str
    driver: str
    """The module in `agents/drivers/` that speaks its protocol."""
    spawn_args: tuple[str, ...] = ()
    version_args: tuple[str, ...] = ("--version",)
    identity: str | None = None
    """For a name that other tools use too: a pattern that `identity_args` must print."""
    identity_args: tuple[str, ...] = ("--help",)
    packages: tuple[str, ...] = ()
    """The npm or PyPI packages whose metadata holds its version. An npm name may end in `*`."""
    quirks: object = None
    """The driver's own settings for this program."""


class AgentSpec(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    programs: tuple[Program, ...]
    """Today's executable first, then the older ones."""
    provider_alias: str
    env: Mapping[str, str] = {}
    unset_env: tuple[str, ...] = ()
    login_command: str | None = None
    install_command: str | None = None
    billed_env: tuple[str, ...] = ()
    """Variables whose API key the agent bills instead of the user's plan."""
    protocol: str = "stdio"
    url: str | None = None
    """Where a remote agent (`protocol = "http"`) listens."""
    token: str | None = None
    token_file: str | None = None
    version_command: str | None = None
    """The user's own; it replaces package metadata and the program's `version_args`."""
    is_custom: bool = False

    def programs_named(self, binary: str) -> list[Program]:
        """The programs that a name or a path can mean; today's, if it is none of their names."""
        stem = PurePath(binary).stem.lower()
        named = [p for p in self.programs if PurePath(p.binary).stem.lower() == stem]
        return named or [self.programs[0]]


class TextQuirks(Struct, frozen=True, kw_only=True):
    """The settings of the `oneshot` and `lines` drivers.

    Arguments may hold the placeholders that `drivers/text/command.py` lists.
    """

    subcommand: tuple[str, ...] = ()
    """Put in front of a user's arguments that lack it."""
    args: tuple[str, ...] = ()
    """What the driver needs; they follow `spawn_args`, or the caller's arguments."""
    modes: Mapping[str, tuple[str, ...]] = {}
    """Each mode's arguments. A session starts in the first, the most restrictive."""
    mode_flags: tuple[str, ...] = ()
    """With one of these among the arguments, the user has chosen the mode."""
    no_tools_args: tuple[str, ...] = ()
    model_args: tuple[str, ...] = ()
    resume_args: tuple[str, ...] = ()
    """Added once the agent has named its conversation."""
    mcp_args: tuple[str, ...] = ()
    reader: str = "plain"
    """Which of `drivers/text/readers` finds the answer in its output."""
    asks: bool = False
    """It puts questions on stdout, and reads the replies from stdin."""
    eof_means_yes: bool = False
    """It takes the end of its input for a yes, so it must never see that."""
    command_prefixes: tuple[str, ...] = ()
    """What would make the program take a prompt for a command."""
    file_mention: str | None = None
    """A pattern for the part of a file's name that makes it send the file to its model."""
    ready_pattern: str | None = None
    idle_seconds: float = 2.0
    multiline_fence: str | None = None
    """The line that opens and closes a prompt of several lines."""
