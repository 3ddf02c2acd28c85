"""Finds an agent's program and hands it to its driver."""

import importlib
import os
from pathlib import Path

from msgspec.structs import replace

from crosstie import trace
from crosstie.agents.launch import AgentCommand
from crosstie.agents.locate import locate
from crosstie.agents.search import search_folders
from crosstie.agents.spec import AgentSpec
from crosstie.backend import Backend, Launch
from crosstie.config.text import read_text
from crosstie.errors import ConfigError


def open_agent(spec: AgentSpec, variant: str | None, launch: Launch) -> Backend:
    """Searches afresh, so that an agent works the moment it is installed."""
    if spec.url:
        spec = replace(spec, token=_token(spec))
        executable, program = "", spec.programs[0]
    else:
        folders = search_folders(launch.env.get("PATH") or spec.env.get("PATH"))
        executable, program, _ = locate(spec, folders, launch.binary)
    driver = importlib.import_module(f"crosstie.agents.drivers.{program.driver}")
    backend: Backend = driver.create_backend(
        AgentCommand(
            spec=spec, program=program, executable=executable, launch=launch, variant=variant
        )
    )
    return backend


def _token(spec: AgentSpec) -> str | None:
    token = spec.token
    if spec.token_file and not token:
        token = (read_text(Path(os.path.expanduser(spec.token_file))) or "").strip()
        if not token:
            raise ConfigError(
                f"agents.{spec.id}.token_file: {spec.token_file} is missing or empty."
            )
    if token:
        trace.hide(token)
    return token
