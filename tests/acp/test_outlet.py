import asyncio
import os

import pytest

from crosstie.acp.outlet import MAX_UNWRITTEN_BYTES, Outlet


@pytest.mark.parametrize("blocking", [True, False])
async def test_a_writer_waits_for_a_slow_reader_and_nothing_is_lost(blocking):
    reading, writing = os.pipe()
    os.set_blocking(writing, blocking)
    outlet, data = Outlet(writing), os.urandom(3 * MAX_UNWRITTEN_BYTES)
    os.close(writing)
    for start in range(0, len(data), 1000):
        outlet.put(data[start : start + 1000])
    draining = asyncio.create_task(outlet.drain())
    await asyncio.sleep(0.01)
    assert outlet.full
    assert not draining.done()
    with open(reading, "rb") as reader:
        assert await asyncio.to_thread(reader.read, len(data)) == data
    await draining
    await outlet.drain(0)


async def test_a_reader_that_leaves_frees_the_writer():
    reading, writing = os.pipe()
    outlet = Outlet(writing)
    os.close(writing)
    outlet.put(bytes(3 * MAX_UNWRITTEN_BYTES))
    os.close(reading)
    await outlet.drain(0)
    assert outlet.gone.is_set()
    assert isinstance(outlet.error, OSError)
