"""Two replicas behind the real nginx, with the example's configuration."""

import asyncio
import contextlib
import subprocess
from pathlib import Path

import pytest

from tests.interop import peers
from tests.interop.gateway import free_port
from tests.server.process import KEY, ServerProcess, is_listening, toml_table, until
from tests.server.running import RESPONSES, Clients, error_of, events_of, result

EXAMPLE = Path(__file__).parents[2] / "examples/nginx.conf"
TOOLS = [{"type": "function", "function": {"name": "look"}}]


@pytest.fixture
def replicas(home):
    with ServerProcess(home) as one, ServerProcess(home) as other:
        yield one, other


@pytest.fixture
async def client(replicas, home):
    port, config = free_port(), EXAMPLE.read_text()
    for old, new in {8787: port, 8788: replicas[0].port, 8789: replicas[1].port}.items():
        config = config.replace(f"127.0.0.1:{old}", f"127.0.0.1:{new}")
    (home / "nginx.conf").write_text(config)
    # One process, as a worker would change to a user that the test's namespace may lack.
    flags = ["-p", home, "-e", "stderr", "-c", "nginx.conf", "-g", "master_process off; user root;"]
    command = [peers.program("nginx", "nginx"), *flags]
    with subprocess.Popen(command, env=peers.environment(home)) as nginx:
        try:
            await until(lambda: is_listening(port) or nginx.poll() is not None)
            assert nginx.poll() is None
            async with contextlib.aclosing(Clients(f"http://127.0.0.1:{port}", "echo")) as clients:
                yield clients
        finally:
            nginx.terminate()


def at_work(replicas):
    """The one that has started its agent."""
    [replica] = [each for each in replicas if each.echo_agents()]
    return replica.process


async def test_a_conversation_outlives_its_replica(client, replicas):
    first = await client.chat("one")
    second = await client.chat("one", first, "two")
    assert second["content"] == "two", "the same replica, and so only the new message"
    at_work(replicas).kill()
    replay = (await client.chat("one", first, "two", second, "three"))["content"]
    assert all(f"<user>\n{text}\n" in replay for text in ("one", "two", "three"))


async def test_a_tool_result_goes_to_the_other_replica(client, replicas):
    first = await client.chat("{call look}", tools=TOOLS)
    at_work(replicas).kill()
    history = ["{call look}", first, result(first["tool_calls"][0], "a heron")]
    assert "a heron\n</client_result>" in (await client.chat(*history, tools=TOOLS))["content"]


async def test_a_request_in_flight_moves_to_the_other_replica(client, replicas):
    request = asyncio.create_task(client.chat("{deaf 2}"))
    await until(lambda: any(replica.echo_agents() for replica in replicas))
    at_work(replicas).kill()
    assert (await request)["content"] == "{deaf 2}"


async def test_a_draining_replica_ends_its_stream_and_passes_new_work_on(client, replicas):
    body = {"model": "echo", "input": "{sleep 3}", "stream": True}
    async with client.http.stream("POST", RESPONSES, json=body) as stream:
        at_work(replicas).terminate()
        await until(lambda: any("Waiting up to" in replica.log for replica in replicas))
        assert (await client.chat("new"))["content"] == "new"
        await stream.aread()
    assert events_of(stream)[-1]["type"] == "response.completed"


async def test_previous_response_id_needs_its_replica(client, replicas):
    first = await client.openai.responses.create(model="echo", input="one")
    follow_up = {"model": "echo", "input": "two", "previous_response_id": first.id}
    assert (await client.openai.responses.create(**follow_up)).output_text == "two"
    at_work(replicas).kill()
    assert "another replica" in error_of(await client.http.post(RESPONSES, json=follow_up), 404)


async def test_remote_acp_passes_through(client, home):
    remote = {"protocol": "http", "url": f"ws{client.url[4:]}/acp/echo", "token": KEY}
    with ServerProcess(home, config=toml_table("agents.far", remote)) as near:
        async with contextlib.aclosing(Clients(near.url, "far")) as through:
            assert (await through.chat("hi"))["content"] == "hi"
