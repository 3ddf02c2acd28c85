"""Runs an exec secret provider: no shell, a bounded wait, bounded output, nothing left behind."""

import asyncio
import contextlib
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

from crosstie.errors import ConfigError


def run_provider(
    command: list[str], *, env: dict[str, str], request: str, seconds: float, max_bytes: int
) -> str:
    """What the program prints. Its stderr is dropped, as it may quote a secret."""
    # A thread of its own, because the caller's may be running an event loop already.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, _run(command, env, request, seconds, max_bytes)).result()


class _Output(asyncio.SubprocessProtocol):
    def __init__(self, max_bytes: int) -> None:
        self.data = bytearray()
        self.exited = asyncio.Event()
        self.complete = asyncio.Event()
        self._max_bytes = max_bytes

    @property
    def too_long(self) -> bool:
        return len(self.data) > self._max_bytes

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if not self.too_long:
            self.data += data
        if self.too_long:
            self.complete.set()

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.complete.set()


async def _run(
    command: list[str], env: dict[str, str], request: str, seconds: float, max_bytes: int
) -> str:
    program = command[0]
    try:
        transport, output = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Output(max_bytes),
            *command,
            env=env,
            cwd=os.path.dirname(program),
            stderr=asyncio.subprocess.DEVNULL,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "its arguments are malformed"
        raise ConfigError(f"Cannot start {program}: {reason}.") from None
    stdin = transport.get_pipe_transport(0)
    assert isinstance(stdin, asyncio.WriteTransport)
    stdin.write(request.encode())
    stdin.close()
    try:
        await asyncio.wait_for(output.complete.wait(), seconds)
    except TimeoutError:
        raise ConfigError(f"{program} did not finish within {seconds:g} s (timeoutMs).") from None
    finally:
        if output.too_long or not output.complete.is_set():
            with contextlib.suppress(OSError):
                if sys.platform == "win32":
                    transport.kill()
                else:
                    os.killpg(transport.get_pid(), signal.SIGKILL)
        await output.exited.wait()
        transport.close()
    if output.too_long:
        raise ConfigError(f"{program} printed more than {max_bytes} bytes (maxOutputBytes).")
    if status := transport.get_returncode():
        raise ConfigError(f"{program} ended with status {status}. Run it by hand to see why.")
    return output.data.decode("utf-8-sig", errors="replace")
