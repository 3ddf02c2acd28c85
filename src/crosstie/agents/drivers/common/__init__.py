"""What the drivers of the protocol agents (acp, claude, codex) have in common. Not a driver."""
