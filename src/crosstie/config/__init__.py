"""Settings, and where state lives."""
