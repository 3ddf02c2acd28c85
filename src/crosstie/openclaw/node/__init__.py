"""Lends the editor's MCP servers, files and terminal to a Gateway, over a socket as a node."""
