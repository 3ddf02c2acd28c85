"""Runs a program to see what it says of itself, and remembers that until the program changes."""

import contextlib
import hashlib
import os
import re
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, ValidationError, convert, to_builtins

from crosstie.agents.environment import agent_environment
from crosstie.agents.spec import AgentSpec
from crosstie.config.paths import cache_dir
from crosstie.config.state import read_state, write_state
from crosstie.errors import ConfigError, CrosstieError
from crosstie.process.shims import shim_target

PROBE_SECONDS = 5.0
PATIENT_PROBE_SECONDS = 20.0  # for the very agent that is wanted; old Open Interpreter takes 12
MAX_OUTPUT_BYTES = 16 * 1024
RETRY_SECONDS = 300  # how long a failure is believed, or an answer through a version manager
MAX_REMEMBERED = 256

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_lock = threading.Lock()


class Probed(Struct, frozen=True):
    output: str
    """stdout, then stderr."""
    status: int | None
    """None if it did not start, or did not end in time."""


class _Remembered(Struct):
    result: Probed
    time: float


def probe(
    spec: AgentSpec, executable: str, argv: Sequence[str], *, patient: bool = False
) -> Probed:
    """Run `argv`, which tells about `executable`. If `patient`, believe no earlier timeout."""
    key = _fingerprint(spec, executable, argv)
    with contextlib.suppress(ValidationError):
        known = convert(_load().get(key), _Remembered)
        # A manager's shim stays the same when the program behind it is upgraded.
        lasts = known.result.status == 0 and not _is_manager_shim(executable)
        recent = 0 <= time.time() - known.time < RETRY_SECONDS
        if lasts or (recent and not (patient and known.result.status is None)):
            return known.result
    seconds = PATIENT_PROBE_SECONDS if patient else PROBE_SECONDS
    result = _run(argv, agent_environment(spec, argv[0]), seconds)
    _store(key, _Remembered(result, time.time()))
    return result


def forget_probes() -> None:
    with _lock, contextlib.suppress(OSError):
        _cache_file().unlink()


def _run(argv: Sequence[str], env: dict[str, str], seconds: float) -> Probed:
    from crosstie.process.capture import capture

    try:
        # Not in the working folder, whose files could choose what a version manager starts.
        output, status = capture(
            argv, env=env, cwd=os.path.abspath(os.sep), seconds=seconds, keep=MAX_OUTPUT_BYTES
        )
    except CrosstieError:
        return Probed("", None)
    return Probed(_ESCAPES.sub("", output.decode(errors="replace")), status)


def _fingerprint(spec: AgentSpec, executable: str, argv: Sequence[str]) -> str:
    facts: list[object] = [argv, sorted(spec.env.items())]
    for file in filter(None, (executable, shim_target(executable), *argv)):
        if os.path.isabs(file) and os.path.isfile(file):
            with contextlib.suppress(OSError):
                stat = os.stat(file)
                facts += [file, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _is_manager_shim(executable: str) -> bool:
    real = Path(os.path.realpath(executable))
    return Path(executable).parent.name == "shims" or real.stem in ("volta-shim", "snap")


def _cache_file() -> Path:
    return cache_dir() / "probes.json"


def _load() -> dict[str, Any]:
    try:
        probes = (read_state(_cache_file()) or {}).get("probes")
    except ConfigError:  # all of it can be worked out again
        return {}
    return probes if isinstance(probes, dict) else {}


def _store(key: str, entry: _Remembered) -> None:
    with _lock, contextlib.suppress(ConfigError):
        others = [item for item in _load().items() if item[0] != key]
        probes = dict([*others, (key, to_builtins(entry))][-MAX_REMEMBERED:])
        write_state(_cache_file(), {"probes": probes})
