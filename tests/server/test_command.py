"""`crosstie serve` as a process: its start, its end, and one server behind another."""

import asyncio
import contextlib
import re
import shlex
import socket

import pytest

from benchmarks import server_faults, server_sizes
from tests.server.process import KEY, ServerProcess, is_running, toml_table, until
from tests.server.running import Clients, error_of
from tests.support.command import crosstie, write


@contextlib.asynccontextmanager
async def served(home, model="echo", **settings):
    with ServerProcess(home, **settings) as server:
        async with contextlib.aclosing(Clients(server.url, model)) as client:
            yield server, client


async def test_the_first_start_prints_a_curl_line_that_works(home):
    async with served(home, env={"CROSSTIE_API_KEY": ""}) as (server, client):
        _, url, *words = shlex.split(re.search(r"curl .*", server.log)[0])
        headers = dict(word.split(": ") for word in words[1:4:2])
        reply = await client.http.post(url, headers=headers, content=words[-1])
        assert reply.json()["model"] == "echo"
        listing = (await client.http.get("/api/acp/agents", headers=headers)).json()
        installed = [agent["id"] for agent in listing["agents"] if agent["installed"]]
        assert "echo" in installed and listing["available"] == len(installed)
        assert listing["total"] == len(listing["agents"]) > len(installed)
        demo = words[-1].replace("auto", "demo")
        assert (await client.http.post(url, headers=headers, content=demo)).json()[
            "model"
        ] == "demo"
    with server:
        assert headers["Authorization"].split()[1] not in server.log, "a key is shown only once"


async def test_sigterm_drains(home):
    async with served(home) as (server, client):
        async with client.http.stream("POST", "/v1/responses", json=slow(2)) as stream:
            [agent] = server.echo_agents()
            agent.suspend()  # so that the turn lasts however long the checks take
            server.process.terminate()
            await until(lambda: "Waiting up to" in server.log)
            assert "shutting down" in error_of(await client.post("too late"), 503)
            agent.resume()
            assert b"response.completed" in await stream.aread()
        assert await asyncio.to_thread(server.process.wait) == 0
        assert not is_running(agent)


async def test_a_second_signal_ends_the_requests_with_an_error(home):
    async with served(home) as (server, client):
        async with client.http.stream("POST", "/v1/responses", json=slow(600)) as stream:
            server.process.terminate()
            await until(lambda: "Waiting up to" in server.log)
            server.process.terminate()
            assert b"shutting down" in await stream.aread()
        assert await asyncio.to_thread(server.process.wait) == 0


async def test_sigkill_leaves_no_child(home):
    async with served(home) as (server, client):
        await client.chat("hi")
        children = server.process.children(recursive=True)
        server.echo_agents()[0].suspend()  # or it would end with its input
        server.process.kill()
        await until(lambda: not any(map(is_running, children)))


def test_the_next_start_removes_the_folder_of_a_killed_server_only(home):
    def folders():
        return {each for each in home.glob("**/serve/*") if each.is_dir()}

    shared = {"CROSSTIE_HOME": str(home / "shared")}
    with ServerProcess(home, env=shared) as killed:
        [abandoned] = folders()
        with ServerProcess(home, env=shared):
            [in_use] = folders() - {abandoned}
            assert abandoned.exists()
            killed.process.kill()
            killed.process.wait()
            with ServerProcess(home, env=shared):
                assert in_use.exists() and not abandoned.exists()


async def test_an_agent_on_another_server_answers(home):
    with ServerProcess(home) as far:
        remote = {"protocol": "http", "url": f"ws://127.0.0.1:{far.port}/acp/echo", "token": KEY}
        async with served(home, "far", config=toml_table("agents.far", remote)) as (_, client):
            first = await client.chat("one")
            assert (await client.chat("one", first, "{recall}"))["content"] == "one\n{recall}"
            for number in range(20):
                assert (await client.chat(f"n{number}"))["content"] == f"n{number}"


async def test_a_slice_of_the_fault_run(home):
    assert (await server_faults.run(home, requests=80, seed=1)).faults == []


async def test_the_usual_sizes(home):
    for case in server_sizes.CASES:
        await server_sizes.measure(home, case, case.usual)


def slow(seconds):
    return {"model": "echo", "input": f"{{sleep {seconds}}}", "stream": True}


@pytest.mark.parametrize(
    ("flags", "config", "cause"),
    [
        (["--port", "70000"], "", "not a port"),
        (["--workspace", "no such folder"], "", "not a folder"),
        (["--permissions", "ask"], "", "invalid choice"),
        (["--host", " "], "", "host is empty"),
        ([], '[serve]\nworkspace = "here"', "absolute path"),
        ([], "[serve]\nmax_paralel = 1", "max_parallel"),
        (["--port", "0"], '[routes]\nbest = ["nobody"]', "routes.best names 'nobody'"),
    ],
)
def test_a_wrong_setting_is_named(home, flags, config, cause):
    write(home / "crosstie/config.toml", config)
    status, _, message = crosstie("serve", *flags)
    assert status in (1, 2) and cause in message


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, message = crosstie("serve", "--port", taken.getsockname()[1])
    assert status == 1 and "Choose another --port" in message


def test_print_key_prints_the_same_key_each_time():
    assert crosstie("serve", "--print-key") == crosstie("serve", "--print-key")
    assert crosstie("serve", "--print-key").out.startswith("crosstie-")
