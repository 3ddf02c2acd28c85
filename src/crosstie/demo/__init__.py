"""The built-in agent. It has no model: it takes a few fixed commands and really carries them out."""

from crosstie.demo.backend import DemoBackend

__all__ = ["DemoBackend"]
