"""How one ACP agent departs from what the driver expects. The values are in the agent table."""

import os
from collections.abc import Mapping

from msgspec import Struct

POLICIES = os.path.join(os.path.dirname(__file__), "policies")
"""Files for the settings that an agent takes from no flag or variable."""


class Setup(Struct, frozen=True, kw_only=True):
    """One way to bring an agent into a wanted state."""

    args: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    mode: str | None = None
    """Set in each session as it opens."""


class Quirks(Struct, frozen=True, kw_only=True):
    protocol_args: tuple[str, ...] = ()
    """What turns ACP on; put in front of a user's arguments that lack it."""
    always: Setup = Setup()
    """Yields to the user's own flags and variables."""
    asking: Setup = Setup()
    """Makes it ask before it runs a command or writes."""
    own_choice: tuple[str, ...] = ()
    """Flags and variables with which a user decides otherwise."""
    defaults: Setup = Setup()
    """The rest of `asking`, which takes the place of the machine's own file of defaults."""
    own_defaults: tuple[str, ...] = ()
    """Variables and paths that show such a file. It may hold restrictions, so it then stays."""
    guarded: Setup = Setup()
    """For prompts that are not the local user's: keeps one conversation from another."""
    toolless: Setup = Setup()
    """Turns its own tools off."""
    chat_mode: str | None = None
    """A mode with no tools at all, for a session that has neither its own nor MCP servers."""
    drops_images: bool = False
    """It claims to take images, and leaves them out."""
    mcp_tools: bool = True
    """Whether the tools of a session's MCP servers are known to reach its model."""
    trust_variable: str | None = None
    """They do only in a trusted folder, and this makes any folder one."""
    mcp_note: str | None = None
    """Shown in a session that has MCP servers, unless their tools are known to reach the model."""
    error_text: str | None = None
    """A pattern for the chunk with which it reports a failure as if that were the answer."""
    retry_report: str | None = None
    """A pattern for the thought, or the line on stderr, that says why it tries a request again.

    Its groups are `reason` and, on stderr, `session`.
    """
