"""Which agents a request's `model` stands for, and in which order they are tried."""

import asyncio
import re
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from crosstie import catalog
from crosstie.errors import (
    ConfigError,
    CrosstieError,
    NotInstalledError,
    RateLimitError,
    UnavailableError,
    UnknownAgentError,
    UnsupportedError,
)

AUTO = "auto"
REST_SECONDS = 30  # for which an agent that could not answer is tried last
MAX_REST_SECONDS = 300  # the same where it named a time itself

_PROVIDERS = (
    (re.compile(r"(?:anthropic/)?(claude-.+)", re.I), "claude"),
    (re.compile(r"(?:openai/)?((?:gpt-|chatgpt-|codex-|o\d+\b).*)", re.I), "codex"),
    (re.compile(r"(?:google/|models/)?(gemini-.+)", re.I), "gemini"),
    (re.compile(r"(qwen.+)", re.I), "qwen"),
)


class Target(NamedTuple):
    name: str
    """An agent's id, with its variant."""

    @property
    def agent(self) -> str:
        return self.name.partition("/")[0]


class Router:
    def __init__(self, routes: Mapping[str, Sequence[str]]) -> None:
        """Raises ConfigError for a route that is empty or names no agent."""
        self._routes = routes
        self._resting: dict[str, float] = {}
        for route, members in routes.items():
            if not members:
                raise ConfigError(f"routes.{route} is empty. List the agents to try, in order.")
            for member in members:
                try:
                    _targets(member)
                except UnknownAgentError:
                    advice = "`crosstie agents` lists the agents; a route cannot hold a route."
                    raise ConfigError(f"routes.{route} names {member!r}. {advice}") from None

    def model_names(self, agents: Sequence[str]) -> list[str]:
        """What to offer a client, given the usable agents."""
        auto = [AUTO] if agents else []
        return list(dict.fromkeys([*auto, *self._routes, *agents, catalog.DEMO]))

    async def targets(self, model: str) -> list[Target]:
        name = model.strip()
        if name.lower() in self._routes:
            targets = [each for member in self._routes[name.lower()] for each in _targets(member)]
        elif name.lower() == AUTO:
            targets = list(map(Target, await asyncio.to_thread(catalog.usable_agents)))
            if not targets:
                raise NotInstalledError(
                    "No agent is installed and no Gateway is configured; see `crosstie agents`. "
                    "To try the server without one, ask for the model `demo`."
                )
        else:
            targets = _targets(name)
        now = time.monotonic()
        return sorted(dict.fromkeys(targets), key=lambda t: self._resting.get(t.name, 0) > now)

    def rest(self, target: Target, error: CrosstieError) -> None:
        now = time.monotonic()
        wait = error.retry_after if isinstance(error, RateLimitError) else None
        self._resting = {name: until for name, until in self._resting.items() if until > now}
        self._resting[target.name] = now + min(wait or REST_SECONDS, MAX_REST_SECONDS)


def all_failed(model: str, failures: Mapping[str, CrosstieError]) -> CrosstieError:
    """One error for all the agents that were tried."""
    errors = list(failures.values())
    if len({name.partition("/")[0] for name in failures}) == 1:
        return errors[-1]
    causes = "".join(f"\n- {name}: {error}" for name, error in failures.items())
    message = f"No agent could answer for {model!r}:{causes}"
    if limits := [error for error in errors if isinstance(error, RateLimitError)]:
        waits = [limit.retry_after for limit in limits if limit.retry_after is not None]
        return RateLimitError(message, min(waits, default=None))
    for kind in (NotInstalledError, UnsupportedError):
        if all(isinstance(error, kind) for error in errors):
            return kind(message)
    return UnavailableError(message)


def _targets(name: str) -> list[Target]:
    try:
        return [Target(catalog.canonical_name(name))]
    except UnknownAgentError:
        for pattern, agent in _PROVIDERS:
            if found := pattern.fullmatch(name):
                # The agent need not have that very model.
                return [Target(f"{agent}/{found[1]}"), Target(agent)]
    raise UnknownAgentError(f"Unknown model: {name}. GET /v1/models lists the agents and routes.")
