"""What a child inherits."""

import os
import re

_OWN_SECRET = re.compile(
    r"CROSSTIE_\w*(KEYS?|TOKEN|PASSWORD|SECRET)|(OPENCLAW|CLAWDBOT)_GATEWAY_(TOKEN|PASSWORD)", re.I
)


def inherited_environment() -> dict[str, str]:
    """This process's variables without Crosstie's own secrets, plus `OPENCLAW_SHELL=acp`."""
    kept = {name: value for name, value in os.environ.items() if not _OWN_SECRET.fullmatch(name)}
    return kept | {"OPENCLAW_SHELL": "acp"}
