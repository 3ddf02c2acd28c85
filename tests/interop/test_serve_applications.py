"""Real applications with `crosstie serve` as their provider, and a real agent behind it."""

import asyncio
import subprocess

import pytest

from tests.interop import peers
from tests.interop.agents import AGENTS, KEY
from tests.interop.gateway import free_port
from tests.interop.model import Call, Say
from tests.server.process import KEY as SERVER_KEY
from tests.server.process import ServerProcess
from tests.server.running import Clients, error_of


async def finish(command, env, folder):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(*command, env=env, cwd=folder, **pipes)
    output = (await process.communicate())[0].decode()
    assert process.returncode == 0, output
    return output


def calls_the_clients(call):
    def step(request):
        names = [name for name in request.tools if "client" in name and name.endswith(call.name)]
        return Say("Writing.", calls=[Call(names[0], call.arguments)]) if names else Say("Title")

    return step


CODEX = ["exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "--model", "claude"]
TASKS = {
    "codex": ("claude", [*CODEX, "-c", 'web_search="disabled"']),
    "claude": ("codex", ["--model", "codex", "--allowedTools=Bash", "--print"]),
}


@pytest.mark.parametrize("application", TASKS)
async def test_an_application_finishes_a_task(home, tmp_path, project, model, application):
    behind, flags = TASKS[application]
    task = model.script(calls_the_clients(AGENTS[application].shell("echo tied > made")), "Made.")
    with ServerProcess(home, "-v", env=AGENTS[behind].environment(home, model.url)) as server:
        own = AGENTS[application].environment(tmp_path, server.url)
        own |= {name: SERVER_KEY for name, value in own.items() if value == KEY}
        try:
            output = await finish(
                [peers.program("agents", application), *flags, task], own, project
            )
        finally:
            print(server.log)
    assert "Made." in output and (project / "made").read_text() == "tied\n"
    assert model.requests(task)[-1].tool_results, "the parked call was resumed, not replayed"


@pytest.mark.parametrize("name", ["claude", "codex"])
async def test_an_agent_whose_provider_is_this_server_does_not_loop(home, name):
    """Its base URL is in its own settings, where the server cannot remove it."""
    port = free_port()
    env = AGENTS[name].environment(home, f"http://127.0.0.1:{port}") | {"CROSSTIE_API_KEY": KEY}
    env["ANTHROPIC_MODEL"] = "scripted"
    hidden = {k: env.pop(k) for k in ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY") if k in env}
    config = f'[routes]\nscripted = ["{name}"]\n[agents.{name}.env]\n'
    config += "".join(f'{k} = "{v}"\n' for k, v in (hidden | {"SCRIPTED_KEY": KEY}).items())
    with ServerProcess(home, "--port", str(port), env=env, config=config) as server:
        client = Clients(server.url, name)
        client.http.headers["authorization"] = f"Bearer {KEY}"
        reply = await client.post("Who is there?")
        await client.aclose()
    assert "Loop refused" in error_of(reply, 502)
