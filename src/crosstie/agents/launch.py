"""An agent that was located, and how a driver starts its processes."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from crosstie import trace
from crosstie.agents.environment import agent_environment
from crosstie.agents.spec import AgentSpec, Program
from crosstie.backend import Launch
from crosstie.config.masking import secrets_in
from crosstie.process import Child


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
        return agent_environment(self.spec, self.executable, env or {}, self.launch.env)

    async def start(
        self,
        args: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        endless_input: bool = False,
    ) -> Child:
        """Start the program with exactly `args`, in `cwd` or else the caller's folder.

        Raises NotInstalledError, NotExecutableError or UsageError.
        """
        variables = self.environment(env)
        for secret in secrets_in([*self.args, variables]):  # an agent that fails may quote its key
            trace.hide(secret)
        return await Child.start(
            [self.executable, *args],
            env=variables,
            cwd=cwd or self.launch.cwd,
            on_start=self.launch.on_child,
            endless_input=endless_input,
        )
