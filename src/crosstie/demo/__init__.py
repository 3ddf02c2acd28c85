"""The built-in agent. It has no model, and really carries out a few fixed commands."""

from crosstie.demo.backend import DemoBackend

__all__ = ["DemoBackend"]
