"""An agent's own login, which an editor starts in a terminal by adding a flag to `crosstie acp`."""

import asyncio
import os
import subprocess
import sys

from crosstie.backend import Backend
from crosstie.errors import NotExecutableError, UsageError


def log_in(backend: Backend, method_id: str) -> int:
    """Become the login command, so that it has the terminal and its exit status is ours."""
    argv, env = asyncio.run(_command(backend, method_id))
    try:
        if sys.platform == "win32":  # has no exec that the caller would wait for
            from crosstie.process.shims import windows_command

            return subprocess.call(windows_command(argv, env.get("PATH")), env=env)
        os.execvpe(argv[0], argv, env)
    except OSError as error:
        raise NotExecutableError(f"Cannot start {argv[0]}: {error.strerror}.") from error


async def _command(backend: Backend, method_id: str) -> tuple[list[str], dict[str, str]]:
    try:
        for method in (await backend.start({"auth": {"terminal": True}})).auth_methods:
            if method.get("id") == method_id and method.get("type") == "terminal":
                return backend.terminal_login(method)
    finally:
        await backend.close()
    raise UsageError(f"This agent has no terminal login {method_id!r}. Restart it in the editor.")
