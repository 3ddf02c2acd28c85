"""Decides which file is the agent, and what its version is."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from crosstie.agents.custom import command_words
from crosstie.agents.packages import package_version
from crosstie.agents.probe import probe
from crosstie.agents.search import find_files, is_executable
from crosstie.agents.spec import AgentSpec, Program
from crosstie.errors import CrosstieError, NotExecutableError, NotInstalledError

MAX_VERSION_CHARS = 80
_VERSION = re.compile(r"(?<![\d.])\d+(?:\.\d+)+(?:[-+]?[A-Za-z0-9]+(?:[.-][A-Za-z0-9]+)*)?")

NOT_EXECUTABLE = "is not executable"
IMPOSTOR = "is another program"
SILENT = "did not start, or did not say in time what it is"


class Candidate(NamedTuple):
    """A file with one of the agent's names."""

    path: str
    program: Program
    flaw: str | None = None


def candidates(
    spec: AgentSpec, folders: Sequence[str], *, binary: str | None = None, patient: bool = False
) -> Iterator[Candidate]:
    """Best first, and lazily, as each may cost a probe. `binary` replaces the agent's own names."""
    for name in [binary] if binary else dict.fromkeys(p.binary for p in spec.programs):
        programs = spec.programs_named(name)
        # Whoever gives a path, or a name of their own, vouches for the file.
        vouched = bool(os.path.dirname(name)) or name != programs[0].binary
        for path in find_files(name, folders):
            if not is_executable(path):
                yield Candidate(path, programs[0], NOT_EXECUTABLE)
            elif vouched and len(programs) == 1:
                yield Candidate(path, programs[0])
            else:
                found = _identify(spec, path, programs, patient)
                yield found._replace(flaw=None) if vouched else found


def locate(spec: AgentSpec, folders: Sequence[str], binary: str | None = None) -> Candidate:
    """The file to start. Raises NotInstalledError or NotExecutableError."""
    for patient in (False, True):  # a namesake that hangs must not hold up every start
        rejected = []
        for candidate in candidates(spec, folders, binary=binary, patient=patient):
            if not candidate.flaw:
                return candidate
            rejected.append(candidate)
    raise missing_error(spec, rejected, binary)


def missing_error(
    spec: AgentSpec, rejected: Sequence[Candidate], binary: str | None = None
) -> CrosstieError:
    for path, _, flaw in rejected:
        if flaw == NOT_EXECUTABLE:
            return NotExecutableError(f"{path} is not executable. Run `chmod +x {path}`.")
    name = binary or spec.programs[0].binary
    where = "does not exist" if os.path.dirname(name) else "is not on PATH or in the usual folders"
    cause = "; ".join(f"{path} {flaw}" for path, _, flaw in rejected) or f"`{name}` {where}"
    if not rejected and " -" in name:
        cause += " (arguments belong in spawn_args)"
    install = f"Run `{spec.install_command}`" if spec.install_command else "Install it"
    return NotInstalledError(
        f"{spec.name} is not installed: {cause}. {install}, or name its file with"
        f" `crosstie config set agents.{spec.id}.binary PATH`."
    )


def version_of(spec: AgentSpec, found: Candidate, folders: Sequence[str]) -> str | None:
    if spec.version_command:
        name, *arguments = command_words(spec.version_command)
        own = name in (found.program.binary, PurePath(found.path).stem, PurePath(found.path).name)
        files = [found.path] if own else find_files(name, folders)
        argv = [files[0], *arguments] if files else []
    elif version := package_version(found.path, found.program.packages):
        return version
    else:
        argv = [found.path, *found.program.version_args] if found.program.version_args else []
    result = probe(spec, found.path, argv) if argv else None
    return parse_version(result.output) if result and result.status == 0 else None


def parse_version(output: str) -> str | None:
    """The first version number outside a warning; failing that, the first line."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    lines.sort(key=lambda line: "warn" in line.lower())
    numbers = (match[0] for line in lines if (match := _VERSION.search(line)))
    version = next(numbers, lines[0] if lines else "")
    return "".join(filter(str.isprintable, version[:MAX_VERSION_CHARS])) or None


def _identify(spec: AgentSpec, path: str, programs: Sequence[Program], patient: bool) -> Candidate:
    if programs[0].identity is None:
        return Candidate(path, programs[0])
    for program in programs:
        if package_version(path, program.packages):
            return Candidate(path, program)
    for program in programs:
        if program.identity is None:
            return Candidate(path, program)
        result = probe(spec, path, [path, *program.identity_args], patient=patient)
        if result.status is None:
            return Candidate(path, program, SILENT)
        if re.search(program.identity, result.output):
            return Candidate(path, program)
    return Candidate(path, programs[0], IMPOSTOR)
