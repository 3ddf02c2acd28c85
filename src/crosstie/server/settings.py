"""The server's settings: `[serve]` and `[routes]` in config.toml, under the command's flags."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from crosstie.config.document import read_config
from crosstie.config.keys import checked_table
from crosstie.errors import ConfigError, UsageError


class Settings(Struct, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: int = 8787
    workspace: str | None = None
    permissions: str = "none"
    timeout: float = 600
    """Seconds for one request, its wait in the queue included."""
    max_parallel: int = 16
    max_queue: int = 512
    idle_seconds: float = 600
    recycle_turns: int = 1000
    share_processes: bool = True
    allowed_hosts: Sequence[str] = ()
    allowed_origins: Sequence[str] = ()
    routes: Mapping[str, Sequence[str]] = {}


def load_settings(**flags: Any) -> Settings:
    """A flag that is None was not given."""
    config = read_config()
    values = checked_table(config, "serve")
    if values.get("workspace") and not os.path.isabs(os.path.expanduser(values["workspace"])):
        # It would mean whichever folder the server happens to be started in.
        raise ConfigError("serve.workspace in config.toml must be an absolute path.")
    values |= {name: value for name, value in flags.items() if value is not None}
    if (given := values.get("workspace")) is not None:
        values["workspace"] = os.path.realpath(os.path.expanduser(given))
        if not given or not os.path.isdir(values["workspace"]):
            raise UsageError(f"The workspace {given!r} is not a folder.")
    if "host" in values:
        values["host"] = values["host"].strip().strip("[]")
        if not values["host"]:
            raise UsageError("The host is empty. To listen on every interface, use 0.0.0.0.")
    routes = checked_table(config, "routes")
    return Settings(**values, routes={name.strip().lower(): to for name, to in routes.items()})
