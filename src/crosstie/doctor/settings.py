"""Checks config.toml."""

import os
import sys

from crosstie import catalog, trace
from crosstie._version import __version__
from crosstie.config import keys
from crosstie.config.document import read_config
from crosstie.config.masking import secrets_in
from crosstie.config.paths import config_file, state_dir
from crosstie.doctor.report import Check
from crosstie.errors import ConfigError, CrosstieError


def check_settings() -> tuple[Check, set[str]]:
    """Also returns the agents that the file's routes use."""
    path = config_file()
    check = Check("settings", "config.toml")
    check.facts = {
        "crosstie": f"{__version__} on Python {sys.version.split()[0]}",
        "file": str(path) if os.path.exists(path) else f"{path} (none yet)",
        "state": str(state_dir()),
    }
    try:
        config = read_config()
    except ConfigError as error:
        check.fail(str(error))
        return check, set()
    secrets = secrets_in(config)
    for secret in secrets:
        trace.hide(secret)
    if secrets and os.name == "posix" and path.stat().st_mode & 0o077:
        check.warn(f"It holds a secret that other users can read. Run: chmod 600 {path}")
    routed = set()
    for name, table in config.items():
        try:
            if name == "agents":
                catalog.check_agents_config(table)
                continue
            table = keys.converted((name,), table)
            if name == "routes":
                routed = _routed_agents(table, check)
        except ConfigError as error:
            check.fail(f"{error} Correct it with `crosstie config set` or `unset`.")
    return check, routed


def _routed_agents(routes: dict[str, list[str]], check: Check) -> set[str]:
    agents = set()
    for route, names in routes.items():
        for name in names:
            try:
                agents.add(catalog.canonical_name(name).partition("/")[0])
            except CrosstieError as error:
                key = keys.dotted(("routes", route))
                check.fail(f"{key}: {str(error).rstrip('.')}. `crosstie agents` lists the names.")
    return agents
