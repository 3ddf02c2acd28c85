"""The agents' processes and sessions, and which request may use which."""
