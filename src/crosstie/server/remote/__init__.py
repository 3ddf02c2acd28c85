"""Agents as ACP over WebSocket, for clients on other hosts."""
