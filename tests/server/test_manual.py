"""Runs the examples of docs/http.md."""

import os
import re
import subprocess
import sys
from pathlib import Path

from crosstie import catalog
from crosstie.server.routing import Router
from crosstie.server.settings import Settings, load_settings
from tests.server.process import KEY, ServerProcess
from tests.support.command import write

PAGE = (Path(__file__).parents[2] / "docs/http.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", PAGE)


def test_the_clients_get_their_answers(home):
    [program], (_, script) = blocks("python"), blocks("sh")
    with ServerProcess(home, config='[routes]\nauto = ["echo"]') as server:
        env = server.env | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.defpath])}

        def output(*command):
            command = [word.replace("http://127.0.0.1:8787", server.url) for word in command]
            return subprocess.check_output(command, env=env, text=True)

        assert output(sys.executable, "-c", program) == "Say hello\n" * 3
        assert '"content":"Say hello"' in output("sh", "-c", script)


def test_the_settings_are_sound_and_show_the_defaults(home):
    routes, serve, remote = blocks("toml")
    write(home / "crosstie/config.toml", serve)
    assert load_settings() == Settings(allowed_hosts=[], allowed_origins=[])
    assert all(f"{name} = " in serve for name in Settings.__struct_fields__ if name != "routes")
    write(home / "build-box.key", KEY)
    write(home / "crosstie/config.toml", routes + remote)
    assert Router(load_settings().routes).model_names([]) == ["best", "demo"]
    assert catalog.canonical_name("build-box") == "build-box"
