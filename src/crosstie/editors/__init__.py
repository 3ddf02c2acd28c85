"""Reads and edits editors' settings."""
