"""Starts, feeds and ends a child process and all that it starts."""

from typing import TYPE_CHECKING

from crosstie.process.environment import inherited_environment

if TYPE_CHECKING:
    from crosstie.process.child import Child

__all__ = ["Child", "inherited_environment"]


def __getattr__(name: str) -> object:
    """Listing the agents, and the reaper, do without asyncio."""
    if name != "Child":
        raise AttributeError(name)
    from crosstie.process.child import Child

    return Child
