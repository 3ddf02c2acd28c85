"""An agent that was located, and how a driver starts its processes."""

import os
from collections.abc import Mapping, Sequence

from msgspec import Struct

from crosstie.agents.search import runnable_path
from crosstie.agents.spec import AgentSpec, Program
from crosstie.backend import Launch
from crosstie.process import Child, inherited_environment


class AgentCommand(Struct, frozen=True, kw_only=True):
    """What a driver's `create_backend` is given."""

    spec: AgentSpec
    program: Program
    executable: str
    """The program's full path; empty for a remote agent."""
    launch: Launch = Launch()
    variant: str | None = None
    """What follows the slash in `claude/opus`."""

    @property
    def args(self) -> list[str]:
        """The caller's arguments, or else the program's own. A driver adds its protocol's."""
        return list(self.program.spawn_args if self.launch.args is None else self.launch.args)

    def environment(self, env: Mapping[str, str] | None = None) -> dict[str, str]:
        """Later ones win: inherited, the agent's entry, the driver's `env`, the caller's."""
        variables = inherited_environment()
        for name in self.spec.unset_env:
            variables.pop(_variable_name(name), None)
        entry = {k: v for k, v in self.spec.env.items() if k not in self.spec.unset_env}
        for layer in (entry, env or {}, self.launch.env):
            variables.update((_variable_name(name), value) for name, value in layer.items())
        variables["PATH"] = runnable_path(self.executable, variables.get("PATH"))
        return variables

    async def start(
        self, args: Sequence[str], *, env: Mapping[str, str] | None = None, cwd: str | None = None
    ) -> Child:
        """Start the program with exactly `args`, in `cwd` or else the caller's folder.

        Raises NotInstalledError, NotExecutableError or UsageError.
        """
        return await Child.start(
            [self.executable, *args],
            env=self.environment(env),
            cwd=cwd or self.launch.cwd,
            on_start=self.launch.on_child,
        )


def _variable_name(name: str) -> str:
    return name.upper() if os.name == "nt" else name
