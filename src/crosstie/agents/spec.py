"""What Crosstie knows about one agent. Agents are data; drivers are code for a protocol."""

from collections.abc import Mapping

from msgspec import Struct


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
    """The npm or PyPI packages that install it, whose metadata holds its version."""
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
    is_custom: bool = False
