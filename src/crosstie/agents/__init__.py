"""Coding-agent CLIs: which exist, where they are installed, and a driver per protocol."""
