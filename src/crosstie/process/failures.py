"""Why a program did not start, as one of Crosstie's errors."""

import errno
import os

from crosstie.errors import CrosstieError, NotExecutableError, NotInstalledError, UsageError


def start_error(error: OSError | ValueError, program: str, cwd: str | None) -> CrosstieError:
    if isinstance(error, ValueError):
        return UsageError(f"Cannot start {program}: an argument or a variable is not valid text.")
    if cwd is not None and (error.filename == cwd or not os.path.isdir(cwd)):
        return UsageError(f"Cannot work in the folder {cwd}: {error.strerror}.")
    if error.errno == errno.E2BIG:
        return UsageError(f"Cannot start {program}: its arguments are too long for this system.")
    if not isinstance(error, FileNotFoundError):
        hint = f" Try `chmod +x {program}`." if isinstance(error, PermissionError) else ""
        return NotExecutableError(f"{program} is not executable: {error.strerror}.{hint}")
    if os.path.isabs(program) and os.path.exists(program):
        return NotExecutableError(
            f"{program} is not executable: the interpreter that it names is missing. Reinstall it."
        )
    return NotInstalledError(f"{program} is not installed, or not on PATH.")
