"""What a check found, and the report as text and as JSON, with no secret in either."""

import os
from collections.abc import Awaitable, Callable, Iterator

from crosstie import trace
from crosstie.acp import Json
from crosstie.config.masking import secrets_in

FORMAT = 1
SECTIONS = ("settings", "gateway", "agents", "editors")

_MARKS = {"ok": "ok", "warning": "warn", "failed": "FAIL", "skipped": "--"}
_INDENT = " " * 8


class Check:
    """Nothing that the user set up depends on an `optional` one, so it can only warn."""

    def __init__(self, section: str, name: str, *, optional: bool = False) -> None:
        self.section = section
        self.name = name
        self.facts: dict[str, str] = {}
        self.problems: list[str] = []
        """Each names a cause and its remedy."""
        self.status = "ok"
        self._optional = optional

    def fail(self, problem: str) -> None:
        self.warn(problem)
        if not self._optional:
            self.status = "failed"

    def warn(self, problem: str) -> None:
        self.problems.append(problem)
        if self.status != "failed":
            self.status = "warning"


Job = tuple[Check, Callable[[], Awaitable[None]]]
"""A check, and the work that fills it in. The work may raise a CrosstieError to fail it."""


def as_json(checks: list[Check]) -> Json:
    # An agent that fails may quote its key.
    for secret in secrets_in(dict(os.environ)):
        trace.hide(secret)
    clean = trace.without_secrets
    return {
        "format": FORMAT,
        "ok": all(check.status != "failed" for check in checks),
        "checks": [
            {
                "section": check.section,
                "name": check.name,
                "status": check.status,
                "facts": {label: clean(fact) for label, fact in check.facts.items()},
                "problems": [clean(problem) for problem in check.problems],
            }
            for check in sorted(checks, key=lambda check: SECTIONS.index(check.section))
        ],
    }


def as_lines(report: Json) -> Iterator[str]:
    for section in SECTIONS:
        yield section.capitalize()
        for check in report["checks"]:
            if check["section"] == section:
                yield from _check_lines(check)
        yield ""
    failed, warned = (
        ", ".join(check["name"] for check in report["checks"] if check["status"] == status)
        for status in ("failed", "warning")
    )
    verdict = f"Broken: {failed}." if failed else "Nothing that is configured is broken."
    yield f"{verdict} Warnings: {warned}." if warned else verdict


def _check_lines(check: Json) -> Iterator[str]:
    yield f"  {_MARKS[check['status']]:<6}{check['name']}"
    width = max(map(len, check["facts"]), default=0)
    for label, fact in check["facts"].items():
        yield f"{_INDENT}{label.replace('_', ' '):<{width}}  {fact}"
    for problem in check["problems"]:
        yield f"{_INDENT}! " + problem.replace("\n", f"\n{_INDENT}  ")
