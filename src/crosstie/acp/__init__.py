"""ACP v1: messages, a JSON-RPC peer, and transports."""

from typing import Any

Json = dict[str, Any]
"""A message as it came off the wire, so that data we do not know passes through."""

PROTOCOL_VERSION = 1
