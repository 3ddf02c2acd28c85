"""Crosstie as `scripts/package` has installed it, in an empty HOME and with a bare PATH."""

import json
import os
import re
import subprocess
import urllib.request
from pathlib import Path

import pytest

from tests.interop.gateway import free_port
from tests.interop.model import Call, Say
from tests.support.editor import start_editor


@pytest.fixture(params=["wheel", "git"])
def crosstie(request):
    return str(Path(os.environ["INSTALL_ROOT"], request.param, "bin", "crosstie"))


@pytest.fixture
def env(home):
    return {"HOME": str(home), "PATH": "/usr/bin:/bin"}


async def test_setup_zed_leads_to_an_edit_by_the_real_gateway(
    crosstie, env, gateway, model, home, project
):
    gateway.write_config(home)
    subprocess.run([crosstie, "setup", "zed", "--yes"], env=env, cwd=project, check=True)
    entry = json.loads((home / ".config/zed/settings.json").read_text())["agent_servers"][
        "Crosstie"
    ]
    assert entry["command"] == crosstie
    prompt = model.script(Say(calls=[Call("write", {"path": "a", "content": "new"})]), "Written.")
    async with start_editor(command=[crosstie, *entry["args"]], env=env, cwd=project) as editor:
        assert await editor.ask(await editor.new_session(project), prompt) == "Written."
    assert (project / "a").read_text() == "new"
    subprocess.run([crosstie, "doctor"], env=env, cwd=project, check=True)


def test_the_demo_agent_and_the_dashboard_are_shipped(crosstie, env, project):
    (project / "README.md").write_text("Hello")
    run = [crosstie, "run", "--agent", "demo", "read README.md"]
    assert "Hello" in subprocess.check_output(run, env=env, cwd=project, text=True)

    url = f"http://127.0.0.1:{(port := free_port())}"
    serve = [crosstie, "serve", "--port", str(port)]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(serve, env=env, cwd=project, **output) as server:
        try:
            assert any(url in line for line in server.stdout)
            page = urllib.request.urlopen(url).read().decode()
            assets = re.findall(r'(?:src|href)="([^"#:]+\.(?:js|css))"', page)
            assert assets
            assert all(urllib.request.urlopen(f"{url}/{a.lstrip('/')}").read() for a in assets)
        finally:
            server.terminate()
