"""Claude Code, over its stream-json protocol. One process holds one conversation."""

from crosstie.agents.drivers.claude.backend import ClaudeBackend as create_backend

__all__ = ["create_backend"]
