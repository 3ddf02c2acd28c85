"""The one place where errors get their HTTP status."""

import logging
import math
from typing import NamedTuple

from crosstie import errors, trace

log = logging.getLogger(__name__)

DEFAULT_RETRY_SECONDS = 30
NO_RETRY = {"x-should-retry": "false"}  # both official packages repeat a 5xx unless told this


class HttpError(errors.CrosstieError):
    """A refusal by the server itself, which no agent had a part in."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class LoopError(errors.UsageError):
    """The request comes from the very agent that it asks for."""


class Failure(NamedTuple):
    status: int
    code: str
    message: str
    headers: dict[str, str]


# An agent's missing login is 502, not 401: the client's own key was right.
_STATUSES: tuple[tuple[type[Exception], int, str], ...] = (
    (LoopError, 400, "loop_detected"),
    (errors.UnsupportedError, 400, "unsupported"),
    (errors.UsageError, 400, "invalid_request"),
    (errors.UnknownAgentError, 404, "model_not_found"),
    (errors.NotInstalledError, 404, "model_not_found"),
    (errors.RateLimitError, 429, "rate_limit_exceeded"),
    (errors.AgentTimeoutError, 504, "timeout"),
    (errors.NotLoggedInError, 502, "agent_not_logged_in"),
    (errors.CrosstieError, 502, "agent_error"),
)


def failure_of(error: Exception) -> Failure:
    if isinstance(error, HttpError):
        challenge = {"www-authenticate": "Bearer"} if error.status == 401 else {}
        return Failure(error.status, error.code, str(error), challenge)
    needs_user = errors.NotLoggedInError | errors.NotExecutableError | errors.ConfigError
    headers = dict(NO_RETRY) if isinstance(error, needs_user) else {}
    if isinstance(error, errors.RateLimitError):
        wait = error.retry_after
        known = wait is not None and 0 <= wait < math.inf
        headers["retry-after"] = str(math.ceil(wait or 1) if known else DEFAULT_RETRY_SECONDS)
    for kind, status, code in _STATUSES:
        if isinstance(error, kind):
            return Failure(status, code, trace.without_secrets(str(error)), headers)
    log.error("A request failed unexpectedly.", exc_info=error)
    message = f"Internal error in Crosstie ({type(error).__name__}); its stderr has details."
    return Failure(500, "internal_error", message, {})
