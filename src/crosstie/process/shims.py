"""Windows cannot start a `.cmd` file without cmd.exe, which would read arguments as commands."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from crosstie.errors import UsageError

MAX_SHIM_BYTES = 16 * 1024
_BATCH_SUFFIXES = (".cmd", ".bat")
_CMD_SYNTAX = re.compile(r'[&|<>^%!"\r\n]')
# npm, pnpm and yarn name the real program relative to the shim's folder, just before the arguments.
_TARGET = re.compile(r'"(?:%~?dp0%?|\$basedir)[\\/]([^"]+)"\s+(?:%\*|"\$@")')


def shim_target(path: str) -> str | None:
    """The file that a package manager's wrapper script starts, if `path` is such a script."""
    try:
        with open(path, "rb") as file:
            text = file.read(MAX_SHIM_BYTES).decode(errors="replace")
    except OSError:
        return None
    if not (match := _TARGET.search(text)):
        return None
    target = os.path.normpath(Path(path).parent.joinpath(*re.split(r"[\\/]", match[1])))
    return target if os.path.isfile(target) else None


def windows_command(argv: Sequence[str], search_path: str | None) -> list[str]:
    """`argv` with its program located, and a shim replaced by what it would start."""
    program, arguments = shutil.which(argv[0], path=search_path) or argv[0], argv[1:]
    if not program.lower().endswith(_BATCH_SUFFIXES):
        return [program, *arguments]
    target = shim_target(program)
    if target and target.lower().endswith(".exe"):
        return [target, *arguments]
    if target and b"node" in Path(program).read_bytes():
        beside = Path(program).with_name("node.exe")
        node = str(beside) if beside.is_file() else shutil.which("node", path=search_path)
        return [node or "node", target, *arguments]
    if any(map(_CMD_SYNTAX.search, arguments)):
        raise UsageError(
            f"{program} is a batch file, and cmd.exe would run part of an argument as a command. "
            "Name the program that it starts instead."
        )
    return [program, *arguments]
