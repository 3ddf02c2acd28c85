"""The front for a person at a terminal: one prompt (`once`), or a conversation (`client`)."""
