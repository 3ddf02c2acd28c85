"""The real agents, each set up in a scratch HOME to use the scripted model and stay quiet.

env = AGENTS["claude"].environment(home, model.url)
call = AGENTS["claude"].shell("touch made")
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.interop import peers
from tests.interop.model import Call

KEY = "dummy-key-for-the-scripted-model"
QUIET_SETTINGS = {
    "general": {"enableAutoUpdate": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def claude(home, url):
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "true",
        "DISABLE_AUTOUPDATER": "1",
    }


def codex(home, url):
    config = f"""
        model = "scripted"
        model_provider = "scripted"
        check_for_update_on_startup = false
        analytics.enabled = false
        features.plugins = false

        [model_providers.scripted]
        name = "Scripted"
        base_url = "{url}/v1"
        env_key = "SCRIPTED_KEY"
        wire_api = "responses"
    """
    write(home / ".codex/config.toml", config)
    return {"SCRIPTED_KEY": KEY}


def gemini(home, url):
    # With a model named, gemini does not ask a model which one to use.
    settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
    settings["model"] = {"name": "gemini-2.5-pro"}
    write(home / ".gemini/settings.json", QUIET_SETTINGS | settings)
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY}


def qwen(home, url):
    other = {"id": "other", "name": "other", "baseUrl": f"{url}/v1", "envKey": "OPENAI_API_KEY"}
    write(home / ".qwen/settings.json", QUIET_SETTINGS | {"modelProviders": {"openai": [other]}})
    return {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": KEY, "OPENAI_MODEL": "scripted"}


def opencode(home, url):
    model = {"attachment": True, "modalities": {"input": ["text", "image"], "output": ["text"]}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
        "models": {"scripted": model, "other": model},
    }
    config = {"model": "local/scripted", "provider": {"local": provider}}
    write(home / ".config/opencode/opencode.json", config | {"enabled_providers": ["local"]})
    switches = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"]
    return {f"OPENCODE_DISABLE_{switch}": "1" for switch in switches}


def cline(home, url):
    name = "openai-compatible"
    settings = {"provider": name, "apiKey": KEY, "model": "scripted", "baseUrl": f"{url}/v1"}
    entry = {"settings": settings, "updatedAt": "2026-01-01T00:00:00.000Z", "tokenSource": "manual"}
    providers = {"version": 1, "lastUsedProvider": name, "providers": {name: entry}}
    write(home / ".cline/data/settings/providers.json", providers)
    write(home / ".cline/data/settings/global-settings.json", {"telemetryOptOut": True})
    return {"CLINE_PROVIDER": name, "CLINE_API_KEY": KEY, "CLINE_NO_AUTO_UPDATE": "1"}


def goose(home, url):
    # What `goose configure` writes.
    developer = {"enabled": True, "type": "builtin", "name": "developer", "description": ""}
    write(home / ".config/goose/config.yaml", {"extensions": {"developer": developer}})
    return {
        "GOOSE_PROVIDER": "openai",
        "GOOSE_MODEL": "scripted",
        "OPENAI_HOST": url,
        "OPENAI_API_KEY": KEY,
        "GOOSE_TELEMETRY_OFF": "1",
        "GOOSE_DISABLE_KEYRING": "1",
    }


@dataclass(frozen=True)
class RealAgent:
    prepare: Callable[[Path, str], dict]
    shell_tool: str
    shell_arguments: Callable[[str], dict] = lambda command: {"command": command}

    def environment(self, home, url):
        """Writes the agent's settings into `home`. All the agents can share one."""
        return peers.environment(home, "agents", **self.prepare(Path(home), url))

    def shell(self, command):
        """The call with which the model runs a command."""
        return Call(self.shell_tool, self.shell_arguments(command))


AGENTS = {
    "claude": RealAgent(claude, "Bash"),
    "codex": RealAgent(codex, "exec_command", lambda command: {"cmd": command}),
    "gemini": RealAgent(gemini, "run_shell_command"),
    "qwen": RealAgent(qwen, "run_shell_command"),
    "opencode": RealAgent(opencode, "bash", lambda line: {"command": line, "description": "Run"}),
    "cline": RealAgent(cline, "run_commands", lambda command: {"commands": [command]}),
    "goose": RealAgent(goose, "shell"),
}
