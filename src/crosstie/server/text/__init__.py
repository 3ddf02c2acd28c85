"""The text that goes to an agent and the text that comes back. Nothing here does I/O."""
