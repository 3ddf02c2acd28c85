"""How a run ended, as ACP's stop reason or as an error with its cause."""

from crosstie.acp import Json
from crosstie.acp.values import as_object, as_text
from crosstie.errors import AgentError, CrosstieError, RateLimitError, UnavailableError
from crosstie.openclaw.connection.handshake import MAX_QUOTED_CHARS

Ending = str | CrosstieError

END_TURN, CANCELLED = "end_turn", "cancelled"

_STOP_REASONS = {"length": "max_tokens", "max_tokens": "max_tokens", "refusal": "refusal"}


def stop_reason(reason: object) -> str:
    return _STOP_REASONS.get(as_text(reason), END_TURN)


def is_restart(event: Json) -> bool:
    """A Gateway that stops a run in order to restart resumes it afterwards."""
    return event.get("stopReason") == "restart"


def of_abort(event: Json) -> Ending:
    if event.get("stopReason") == "timeout":
        return AgentError("The Gateway stopped the turn at its agents.defaults.timeoutSeconds.")
    return CANCELLED


def of_error(event: Json, detail: str = "") -> Ending:
    """`detail` is the provider's own message, which the Gateway's summary often leaves out."""
    facts = as_object(event.get("errorDetail"))
    kind = event.get("errorKind") or facts.get("failoverReason")
    if kind == "refusal":
        return "refusal"
    summary = as_text(event.get("errorMessage")) or "no reason given; see the Gateway's log"
    detail = as_text(facts.get("providerErrorMessagePreview")) or detail
    cause = summary if detail in summary else f"{summary} ({detail})"
    message = f"The agent failed: {cause[:MAX_QUOTED_CHARS]}"
    if kind == "rate_limit" or facts.get("httpStatus") == 429:
        return RateLimitError(message)
    # Not NotLoggedInError: an editor would offer a login, and only the Gateway's host has one.
    if kind in ("auth", "auth_permanent", "billing") or facts.get("httpStatus") == 401:
        return UnavailableError(message)
    return AgentError(message)
