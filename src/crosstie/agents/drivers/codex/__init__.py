"""Codex, over its app-server protocol. One process holds every conversation, as a thread."""

from crosstie.agents.drivers.codex.backend import CodexBackend as create_backend

__all__ = ["create_backend"]
