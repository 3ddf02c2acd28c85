"""Crosstie connects editors and programs to the AI agents that you already run."""

from crosstie._version import __version__

__all__ = ["__version__"]
