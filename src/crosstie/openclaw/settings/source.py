"""One settings file in OpenClaw's shape: its own, or our config.toml."""

import re
from pathlib import Path
from typing import Any

from crosstie.errors import ConfigError
from crosstie.openclaw.settings.environment import Environment, Found

_VARIABLE = r"\$(\$?)\{([A-Z_][A-Z0-9_]*)\}"


class Source:
    """Values are checked and expanded as they are asked for, so an unused one cannot fail."""

    def __init__(self, path: Path, data: dict[str, Any], environment: Environment) -> None:
        self.path = path
        self.environment = environment
        self._data = data

    def name(self, key: str) -> str:
        return f"{key} in {self.path}"

    def raw(self, key: str) -> Any:
        value: Any = self._data
        names = key.split(".")
        for depth, name in enumerate(names):
            if not isinstance(value, dict):
                raise ConfigError(f"{self.name('.'.join(names[:depth]))} must hold keys.")
            value = value.get(name)
            if value is None:
                return None
        return value

    def is_set(self, key: str) -> bool:
        value = self.raw(key)
        return bool(value.strip()) if isinstance(value, str) else value is not None

    def text(self, key: str) -> str | None:
        value = self.raw(key)
        if value is None:
            return None
        if not isinstance(value, str):
            raise ConfigError(f"{self.name(key)} must be text, in quotes.")
        return self.expand(value, key).strip() or None

    def choice(self, key: str, choices: tuple[str, ...]) -> str | None:
        value = self.text(key)
        if value is not None and value.lower() not in choices:
            raise ConfigError(f"{self.name(key)} must be one of {', '.join(choices)}.")
        return value and value.lower()

    def flag(self, key: str) -> bool:
        value = str(self.raw(key) or False).strip().lower()
        if value not in ("true", "false"):
            raise ConfigError(f"{self.name(key)} must be true or false.")
        return value == "true"

    def expand(self, text: str, key: str) -> str:
        """Replace each `${NAME}`; `$${NAME}` stands for the text itself."""

        def replace(match: re.Match[str]) -> str:
            return match[0][1:] if match[1] else self.variable(match[2], key)

        return re.sub(_VARIABLE, replace, text) if "${" in text else text

    def variable(self, name: str, key: str) -> str:
        found = self.environment.find(name)
        if found is None:
            raise ConfigError(
                f"{self.name(key)} needs the variable {name}, which is not set. "
                "An editor does not see what only your shell exports."
            )
        return found.value

    def adopt_inline_variables(self) -> None:
        """Let `env` and `env.vars` stand in for variables that are set nowhere else."""
        for key in ("env", "env.vars"):
            table = self.raw(key)
            for name, value in table.items() if isinstance(table, dict) else ():
                if isinstance(value, str) and value.strip() and "${" not in value:
                    self.environment.inline[name] = Found(value.strip(), self.name(f"{key}.{name}"))
