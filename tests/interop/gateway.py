"""A real OpenClaw Gateway on loopback, with the scripted model as its provider."""

import json
import os
import signal
import socket
import ssl
import subprocess
import time
import urllib.request

from tests.interop import peers

TOKEN = "dummy-gateway-token"
START_SECONDS = 240
DRAIN_SECONDS = 45


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def scripted_model(model_id, reasoning):
    return {
        "id": model_id,
        "name": model_id.upper(),
        "reasoning": reasoning,
        "input": ["text", "image"],
        "contextWindow": 200000,
        "maxTokens": 8192,
        "compat": {"supportsUsageInStreaming": True},
        "cost": {"input": 3, "output": 15, "cacheRead": 0, "cacheWrite": 0},
    }


class Gateway:
    """`settings` replace top-level sections of openclaw.json; `gateway` adds to that section."""

    def __init__(self, home, model, gateway=None, **settings):
        self.home = home
        self.port = free_port()
        self.url = f"ws://127.0.0.1:{self.port}"
        self.process = None
        provider = {
            "baseUrl": f"{model.url}/v1",
            "apiKey": "dummy",
            "api": "openai-completions",
            "models": [scripted_model("m1", True), scripted_model("m2", False)],
        }
        self.config = {
            "gateway": {
                "mode": "local",
                "bind": "loopback",
                "port": self.port,
                "auth": {"mode": "token", "token": TOKEN},
                **(gateway or {}),
            },
            "discovery": {"mdns": {"mode": "off"}},
            "update": {"checkOnStart": False},
            "telemetry": {"enabled": False},
            "agents": {
                "defaults": {
                    "model": {"primary": "mock/m1"},
                    "skipBootstrap": True,
                    "heartbeat": {"every": "0m"},
                }
            },
            "models": {"catalogRefresh": {"enabled": False}, "providers": {"mock": provider}},
            **settings,
        }
        self.write_config(home)
        self.env = peers.environment(
            home,
            "gateway",
            OPENCLAW_NO_RESPAWN="1",
            OPENCLAW_SKIP_CHANNELS="1",
            OPENCLAW_SKIP_CRON="1",
            OPENCLAW_DISABLE_BONJOUR="1",
            OPENCLAW_NO_AUTO_UPDATE="1",
        )

    def write_config(self, home):
        """Makes `home` that of a user of this Gateway."""
        (home / ".openclaw").mkdir(parents=True, exist_ok=True)
        (home / ".openclaw" / "openclaw.json").write_text(json.dumps(self.config))

    def start(self):
        log = self.home / "gateway.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [peers.program("gateway", "openclaw"), "gateway", "run"],
                env=self.env,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        deadline = time.monotonic() + START_SECONDS
        while not self._ready():
            assert self.process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.25)
        return self

    def stop(self, how=signal.SIGKILL):
        if self.process.poll() is None:
            os.killpg(self.process.pid, how)
        try:
            self.process.wait(DRAIN_SECONDS)
        except subprocess.TimeoutExpired:  # as a service manager would
            self.stop()

    def freeze(self, seconds):
        os.killpg(self.process.pid, signal.SIGSTOP)
        try:
            time.sleep(seconds)
        finally:
            os.killpg(self.process.pid, signal.SIGCONT)

    def _ready(self):
        tls = self.config["gateway"].get("tls")
        context = ssl._create_unverified_context() if tls else None
        url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/readyz"
        try:
            with urllib.request.urlopen(url, timeout=5, context=context):
                return True
        except OSError:
            return False
