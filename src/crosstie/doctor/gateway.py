"""Checks the Gateway: where its address and credential come from, and a real handshake."""

import asyncio
from functools import partial
from typing import get_args

from crosstie.backend import GatewayOptions
from crosstie.doctor.report import Check, Job
from crosstie.errors import ConfigError
from crosstie.openclaw.connection.handshake import LoginError, Step
from crosstie.openclaw.probe import probe_gateway
from crosstie.openclaw.settings import GatewayTarget, gateway_configured, resolve_gateway


def job(options: GatewayOptions) -> Job:
    check = Check("gateway", "openclaw")
    return check, partial(_examine, check, options)


async def _examine(check: Check, options: GatewayOptions) -> None:
    if not gateway_configured(options):
        check.status = "skipped"
        check.facts["url"] = "none; to name one: crosstie config set gateway.remote.url URL"
        return
    try:
        await _log_in(check, await asyncio.to_thread(resolve_gateway, options))
    except ConfigError:
        check.facts["failed_at"] = "settings"
        raise


async def _log_in(check: Check, target: GatewayTarget) -> None:
    check.facts = {
        "url": target.display_url,
        "url_from": target.url_source,
        "credential_from": target.credential_source or "nowhere",
        "tls": _tls(target),
    }
    steps = [step for step in get_args(Step) if step != "tls" or target.url.startswith("wss:")]
    try:
        report = await probe_gateway(target)
    except LoginError as error:
        if error.step in steps:
            passed = ", ".join(steps[: steps.index(error.step)])
            check.facts |= {"passed": passed or "nothing", "failed_at": str(error.step)}
        raise
    check.facts |= {
        "passed": ", ".join(steps),
        "version": report.version,
        "protocol": str(report.protocol),
        "paired_as": report.device_id,
        "scopes": ", ".join(report.scopes),
    }
    if report.missing_scopes:
        missing = "; ".join(f"{scope} ({use})" for scope, use in report.missing_scopes.items())
        check.warn(f"Not granted: {missing}. {report.scope_remedy}")


def _tls(target: GatewayTarget) -> str:
    if not target.url.startswith("wss:"):
        return "none"
    return f"pinned to {target.tls_fingerprint}" if target.tls_fingerprint else "system trust"
