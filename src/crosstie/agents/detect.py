"""What is installed on this machine. Results are kept for a minute."""

import functools
import logging
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from crosstie.agents import locate
from crosstie.agents.environment import agent_environment
from crosstie.agents.locate import Candidate
from crosstie.agents.probe import forget_probes
from crosstie.agents.registry import Registry, current_registry
from crosstie.agents.search import find_files, search_folders
from crosstie.agents.spec import GATEWAY_DRIVER, TEXT_DRIVERS, AgentSpec
from crosstie.config.masking import display_url
from crosstie.config.paths import config_file
from crosstie.errors import CrosstieError

CACHE_SECONDS = 60
MAX_PARALLEL_PROBES = 32

_T = TypeVar("_T")
_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class AgentInfo:
    """One agent, and whether it is on this machine."""

    id: str
    name: str
    binary: str
    """The name under which it was found; today's name if it was not."""
    version_command: str | None
    version: str | None
    installed: bool
    """A remote agent, or a configured Gateway, counts as installed."""
    provider_alias: str
    spawn_args: list[str]
    protocol: str
    is_custom: bool


@dataclass(frozen=True, kw_only=True)
class AgentReport:
    """All that explains why an agent does or does not work."""

    info: AgentInfo
    driver: str
    path: str | None
    shadowed: list[str]
    """Other copies, which the one at `path` hides."""
    impostors: list[str]
    """Unrelated programs with the same name."""
    billed_variables: list[str]
    """Those that it would get, and bill instead of the user's plan."""
    login_command: str | None
    install_command: str | None
    url: str | None
    """Fit to show."""
    configured: bool
    """config.toml has an entry for it."""
    problem: CrosstieError | None
    """Why it cannot be started."""

    @property
    def tells_login(self) -> bool:
        """False where nothing short of a paid prompt shows whether it is logged in."""
        return self.driver not in TEXT_DRIVERS


class Survey:
    """One look at the machine. Each agent is examined only when it is asked about."""

    def __init__(self, registry: Registry, gateway_configured: Callable[[], bool]) -> None:
        self.registry = registry
        self.expires = time.monotonic() + CACHE_SECONDS
        self._gateway_configured = functools.cache(gateway_configured)
        self._folders = search_folders()
        self._found: dict[str, Candidate | None] = {}
        self._versions: dict[str, str | None] = {}
        self._warned = False

    def info(self, spec: AgentSpec) -> AgentInfo:
        found = self._find(spec)
        program = found.program if found else spec.programs[0]
        own_command = program.version_args and shlex.join([program.binary, *program.version_args])
        is_gateway = program.driver == GATEWAY_DRIVER
        return AgentInfo(
            id=spec.id,
            name=spec.name,
            binary=program.binary,
            version_command=spec.version_command or own_command or None,
            version=self._version(spec),
            installed=bool(found or spec.url) or (is_gateway and self._gateway_configured()),
            provider_alias=spec.provider_alias,
            spawn_args=list(program.spawn_args),
            protocol=spec.protocol,
            is_custom=spec.is_custom,
        )

    def infos(self) -> list[AgentInfo]:
        return [self.info(spec) for spec in self._examine_all(self._version, self._versions)]

    def usable(self) -> list[str]:
        """The ids of the agents that can take work, best first. No version is looked up."""
        specs = self._examine_all(self._find, self._found)
        return [spec.id for spec in specs if self._is_usable(spec)]

    def first_usable(self) -> str | None:
        """No agent after it is examined."""
        return next((s.id for s in self.registry.specs.values() if self._is_usable(s)), None)

    def report(self, spec: AgentSpec, *, thorough: bool) -> AgentReport:
        info, found = self.info(spec), self._find(spec)
        search = not spec.url and (thorough or not found)
        files = list(locate.candidates(spec, self._folders)) if search else []
        variables = agent_environment(spec, "")
        return AgentReport(
            info=info,
            driver=(found.program if found else spec.programs[0]).driver,
            path=found.path if found else None,
            shadowed=[file.path for file in files if not file.flaw and file != found],
            impostors=[file.path for file in files if file.flaw == locate.IMPOSTOR],
            billed_variables=[name for name in spec.billed_env if variables.get(name)],
            login_command=spec.login_command,
            install_command=spec.install_command,
            url=spec.url and display_url(spec.url),
            configured=spec.id in self.registry.configured,
            problem=None if info.installed else locate.missing_error(spec, files),
        )

    def _is_usable(self, spec: AgentSpec) -> bool:
        if spec.programs[0].driver == GATEWAY_DRIVER:
            return self._gateway_configured()
        return bool(spec.url or self._find(spec))

    def _find(self, spec: AgentSpec) -> Candidate | None:
        if spec.id not in self._found:
            files = () if spec.url else locate.candidates(spec, self._folders)
            self._found[spec.id] = next((file for file in files if not file.flaw), None)
        return self._found[spec.id]

    def _version(self, spec: AgentSpec) -> str | None:
        if spec.id not in self._versions:
            found = self._find(spec)
            self._versions[spec.id] = found and locate.version_of(spec, found, self._folders)
        return self._versions[spec.id]

    def _examine_all(
        self, examine: Callable[[AgentSpec], _T], done: dict[str, _T]
    ) -> Sequence[AgentSpec]:
        """Examine side by side the agents that might need a probe, and return all agents."""
        if not self._warned:
            self._warned = True
            for fault in self.registry.faults.values():
                _log.warning("%s: %s", config_file(), fault)
        specs = list(self.registry.specs.values())
        present = [
            spec
            for spec in specs
            if spec.id not in done
            and any(find_files(program.binary, self._folders) for program in spec.programs)
        ]
        if len(present) > 1:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(MAX_PARALLEL_PROBES, "crosstie-probe") as threads:
                list(threads.map(examine, present))
        for spec in specs:
            examine(spec)
        return specs


_survey: Survey | None = None


def current_survey(gateway_configured: Callable[[], bool]) -> Survey:
    global _survey
    registry, survey = current_registry(), _survey
    if survey is None or survey.registry is not registry or time.monotonic() >= survey.expires:
        survey = _survey = Survey(registry, gateway_configured)
    return survey


def forget_everything() -> None:
    global _survey
    forget_probes()
    _survey = None
