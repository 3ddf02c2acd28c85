"""The WebSocket to a Gateway: who we are, the handshake, calls, and reconnecting."""
