"""Checks each agent that is installed or relied on: its program, a real handshake, its login."""

import asyncio
from functools import partial

from crosstie import catalog
from crosstie.agents.detect import AgentReport
from crosstie.backend import Launch
from crosstie.doctor.report import Check, Job
from crosstie.errors import (
    ConfigError,
    CrosstieError,
    NotExecutableError,
    NotLoggedInError,
    RateLimitError,
)


def find_agents(wanted: set[str]) -> tuple[list[tuple[AgentReport, bool]], list[Check]]:
    """The agents to examine, each with whether something relies on it, or else why none is."""
    nothing = Check("agents", "none")
    nothing.status = "skipped"
    try:
        ids = [agent.id for agent in catalog.detect_installed_agents()]
        reports = [catalog.inspect_agent(id) for id in ids if id != catalog.GATEWAY]
    except ConfigError:
        nothing.facts["reason"] = "config.toml has to be mended first"
        return [], [nothing]
    found = []
    for report in reports:
        needed = report.configured or report.info.id in wanted
        if needed or report.info.installed or isinstance(report.problem, NotExecutableError):
            found.append((report, needed))
    nothing.facts["reason"] = "none is installed; `crosstie agents` lists those that can be"
    return found, [] if found else [nothing]


def job(report: AgentReport, needed: bool, folder: str) -> Job:
    check = Check("agents", report.info.id, optional=not needed)
    return check, partial(_examine, check, report, folder)


async def _examine(check: Check, report: AgentReport, folder: str) -> None:
    facts = {
        "path": report.path,
        "url": report.url,
        "version": report.info.version,
        "shadows": ", ".join(report.shadowed),
        "not_the_agent": ", ".join(report.impostors),
    }
    check.facts = {label: fact for label, fact in facts.items() if fact}
    if report.problem:
        raise report.problem
    if report.billed_variables:
        names = ",".join(report.billed_variables)
        check.warn(
            f"{' and '.join(report.billed_variables)} in the environment will be billed instead "
            f"of a plan. To use the plan: crosstie config set agents.{check.name}.unset_env {names}"
        )
    try:
        await _handshake(check, report, folder)
    except NotLoggedInError as error:
        check.facts["login"] = "missing or refused"
        command = report.login_command
        check.fail(
            f"{error} Run `{command}`." if command and command not in str(error) else f"{error}"
        )
    except RateLimitError as error:
        check.warn(str(error))
    except CrosstieError as error:
        check.fail(f"{error}\n{_repair(report)}")


async def _handshake(check: Check, report: AgentReport, folder: str) -> None:
    backend = await asyncio.to_thread(catalog.open_backend, check.name, launch=Launch(cwd=folder))
    try:
        await backend.start({})
        await backend.check_login(folder)
    except NotLoggedInError:
        check.facts["handshake"] = f"done ({report.driver})"
        raise
    finally:
        await backend.close()
    if report.tells_login:
        check.facts |= {"handshake": f"done ({report.driver})", "login": "accepted"}
        return
    check.facts |= {"handshake": f"none ({report.driver})", "login": "unknown without a prompt"}
    if report.info.version_command and not report.info.version:
        check.fail(f"`{report.info.version_command}` fails. {_repair(report)}")


def _repair(report: AgentReport) -> str:
    if report.url:
        return f"Check agents.{report.info.id}.url, and that its server is running."
    again = f" with `{report.install_command}`" if report.install_command else ""
    first = (
        f"If it was never set up, run `{report.login_command}`. " if report.login_command else ""
    )
    return f"{first}Run {report.path} by hand to see more, or install it again{again}."
