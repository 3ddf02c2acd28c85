"""What a child inherits."""

import contextlib
import os
import re
from collections.abc import Iterator

from crosstie.config.document import read_config
from crosstie.errors import ConfigError

_OWN_SECRET = re.compile(
    r"CROSSTIE_\w*(KEYS?|TOKEN|PASSWORD|SECRET)|(OPENCLAW|CLAWDBOT)_GATEWAY_(TOKEN|PASSWORD)", re.I
)
_REFERENCE = re.compile(r"\$\{?(\w+)")


def inherited_environment() -> dict[str, str]:
    """This process's variables without Crosstie's own secrets, plus `OPENCLAW_SHELL=acp`."""
    kept = {name: value for name, value in os.environ.items() if not _OWN_SECRET.fullmatch(name)}
    with contextlib.suppress(ConfigError):  # whoever needs the file reports that
        for name in _credential_variables(read_config().get("gateway")):
            kept.pop(name, None)
    return kept | {"OPENCLAW_SHELL": "acp"}


def _credential_variables(gateway: object) -> Iterator[str]:
    """The variables from which config.toml takes the Gateway's token or password."""
    for table in gateway.values() if isinstance(gateway, dict) else ():
        for key in ("token", "password") if isinstance(table, dict) else ():
            match table.get(key):
                case {"source": "env", "id": str(name)}:
                    yield name
                case str(text):
                    yield from _REFERENCE.findall(text)
