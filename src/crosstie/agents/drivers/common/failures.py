"""An agent's own words about a failure, as one of Crosstie's errors. No I/O."""

import re

from crosstie.agents.spec import AgentSpec
from crosstie.errors import AgentError, CrosstieError, NotLoggedInError, RateLimitError
from crosstie.trace import without_secrets

MAX_QUOTED_CHARS = 4000
QUOTED_CHARS = 1000  # of what a program printed
MAX_RETRIES = 10  # in a row, of one request to a model; some agents would never stop
MAX_RATE_LIMIT_RETRIES = 1

_STATUS = r"(?:^|status|code|error|http)\W{0,4}"
_LOGIN = re.compile(
    rf"{_STATUS}401\b|\bunauthori[sz]ed\b|\bunauthenticated\b|not (?:logged|signed) in"
    r"|authentication.{0,2}(?:required|failed|error)|(?:missing|resolve) provider"
    r"|(?:invalid|incorrect|missing|expired|no).{0,3}api.?key|api.?key.{0,4}(?:not valid|invalid)",
    re.I,
)
_LIMIT = re.compile(
    rf"{_STATUS}429\b|rate.?limit|too many requests|usage limit|resource.exhausted"
    r"|insufficient.quota|quota.{0,20}(?:exceeded|exhausted)|(?:exceeded|exhausted).{0,20}quota",
    re.I,
)
_WAIT = re.compile(r"(?:retry|again)\W(?:in|after)\W{1,3}(\d{1,6}(?:\.\d{1,9})?) ?(ms|m|h|)", re.I)
_SECONDS = {"ms": 0.001, "": 1, "m": 60, "h": 3600}


def failure(
    spec: AgentSpec, reason: str, status: object = None, retry_after: float | None = None
) -> CrosstieError:
    """`status` is the provider's HTTP status. Where it is known, it outranks the words."""
    reason = without_secrets(reason).strip()[:MAX_QUOTED_CHARS] or "It gave no reason."
    if status == 401 or (status in (None, 400, 403) and names_login(reason)):
        return not_logged_in(spec, reason)
    if status == 429 or (status is None and _LIMIT.search(reason)):
        if retry_after is None and (wait := _WAIT.search(reason)):
            retry_after = float(wait[1]) * _SECONDS[wait[2].lower()]
        return RateLimitError(f"{spec.name} has reached a rate limit: {reason}", retry_after)
    return AgentError(f"{spec.name} failed: {reason}")


def is_hopeless(error: CrosstieError, tries: int) -> bool:
    """Whether to end a turn whose request has failed `tries` times, though the agent goes on."""
    limit = MAX_RATE_LIMIT_RETRIES if isinstance(error, RateLimitError) else MAX_RETRIES
    return isinstance(error, NotLoggedInError) or tries > limit


def names_login(text: str) -> bool:
    return bool(_LOGIN.search(text))


def not_logged_in(spec: AgentSpec, reason: str = "") -> NotLoggedInError:
    cause = f" ({without_secrets(reason).rstrip('. ')})" if reason else ""
    remedy = f"Run `{spec.login_command}`" if spec.login_command else "Log in with its own command"
    return NotLoggedInError(
        f"{spec.name} is not logged in, or its key was rejected{cause}. {remedy}, then try again."
    )


def quoted(output: str) -> str:
    """The end of a program's output, to append to an error."""
    output = without_secrets(output).strip()[-QUOTED_CHARS:]
    return f"\nIt printed:\n{output}" if output else ""
