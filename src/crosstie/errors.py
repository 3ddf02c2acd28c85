"""The one error tree. A message names the cause and says what to do next.

CrosstieError
├── UsageError               the caller asked for something that makes no sense
│   └── UnsupportedError     ... or that this agent cannot do
├── ConfigError              a setting or a stored file is wrong
├── NotFoundError            no such session or other thing
│   └── UnknownAgentError
├── UnavailableError         the agent cannot take work now
│   ├── NotInstalledError
│   ├── NotExecutableError
│   ├── NotLoggedInError     no login, or the provider rejected the key
│   ├── RateLimitError
│   └── ConnectionLostError  the link dropped or the process ended
│       └── SessionNotAliveError
├── AgentError               the agent or its model failed at the work
└── AgentTimeoutError
"""


class CrosstieError(Exception):
    """Base of every error that Crosstie raises on purpose."""


class UsageError(CrosstieError):
    """The caller's arguments or request are wrong."""


class UnsupportedError(UsageError):
    """The request is well formed, but this agent cannot do it."""


class ConfigError(CrosstieError):
    """A setting or a stored file is wrong."""


class NotFoundError(CrosstieError):
    """What the caller named does not exist."""


class UnknownAgentError(NotFoundError):
    """No agent has this id or provider alias."""


class UnavailableError(CrosstieError):
    """The agent cannot take work now; another agent might."""


class NotInstalledError(UnavailableError):
    """The agent's program was not found."""


class NotExecutableError(UnavailableError):
    """The agent's program exists but cannot be started."""


class NotLoggedInError(UnavailableError):
    """The agent has no login, or its provider rejected the key."""


class RateLimitError(UnavailableError):
    """A quota is used up. `retry_after` is in seconds, where it is known."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ConnectionLostError(UnavailableError):
    """The link to a peer dropped, or its process ended."""


class SessionNotAliveError(ConnectionLostError):
    """The session was ended, or its process has exited."""


class AgentError(CrosstieError):
    """The agent or its model failed at the work."""


class AgentTimeoutError(CrosstieError, TimeoutError):
    """The agent did not answer within the limit."""
