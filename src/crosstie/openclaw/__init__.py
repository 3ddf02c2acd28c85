"""The back end for an OpenClaw Gateway, over its WebSocket protocol."""
