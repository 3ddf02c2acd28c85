"""Starts, feeds and ends a child process and all that it starts."""

from crosstie.process.child import Child
from crosstie.process.environment import inherited_environment

__all__ = ["Child", "inherited_environment"]
