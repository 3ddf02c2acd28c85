"""Runs a short command to its end, from plain code."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from crosstie.process.child import Child


def capture(
    argv: Sequence[str], *, env: Mapping[str, str], cwd: str | None, seconds: float, keep: int
) -> tuple[bytes, int | None]:
    """Up to `keep` bytes of its stdout and stderr, and its return code; None if time ran out.

    Its input is empty. Raises what `Child.start` raises.
    """

    async def run() -> tuple[bytes, int | None]:
        child = await Child.start(argv, env=env, cwd=cwd)
        output, status = bytearray(), None
        try:
            child.close_stdin()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while data := await child.read():
                        output += data[: keep - len(output)]
                    status = await child.wait()
        finally:
            await child.stop(at_once=True)
        return b"\n".join([output, child.stderr_tail.encode()])[:keep], status

    # A thread, as the caller's own may be running an event loop.
    with ThreadPoolExecutor(1, "crosstie-capture") as thread:
        return thread.submit(asyncio.run, run()).result()
