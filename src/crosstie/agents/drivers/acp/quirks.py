"""How one ACP agent departs from what the driver expects. The values are in the agent table."""

from collections.abc import Mapping

from msgspec import Struct


class Setup(Struct, frozen=True, kw_only=True):
    """One way to bring an agent into a wanted state."""

    args: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    mode: str | None = None
    """Set in each session as it opens."""


class Quirks(Struct, frozen=True, kw_only=True):
    protocol_flags: tuple[str, ...] = ()
    """Spellings of the argument that turns ACP on. The first is added if the caller gave none."""
    env: Mapping[str, str] = {}
    """Variables to set unless the user has."""
    asking: Setup = Setup()
    """Makes it ask before it runs a command or writes."""
    own_choice: tuple[str, ...] = ()
    """Flags and variables with which a user decides otherwise."""
    toolless: Setup = Setup()
    """Turns its own tools off; applied on top of `asking`."""
    mcp_tools: bool = True
    """Whether the tools of a session's MCP servers reach its model."""
    error_text: str | None = None
    """A pattern for the chunk with which it reports a failure as if that were the answer."""
