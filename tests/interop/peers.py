"""The real peers: their pinned versions, their installation, and the environment they run in."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("CROSSTIE_PEERS") or Path.home() / ".cache" / "crosstie-interop")

PEERS = {
    "node": ("conda", ["nodejs=24.16"]),
    "nginx": ("conda", ["nginx=1.31"]),
    "gateway": ("npm", ["openclaw@2026.9.6", "acpx@0.19.1", "@agentclientprotocol/sdk@2.12.1"]),
    "agents": (
        "npm",
        [
            "@anthropic-ai/claude-code@2.1.358",
            "@openai/codex@0.177.3",
            "@google/gemini-cli@0.72.0",
            "@qwen-code/qwen-code@0.24.4",
            "opencode-ai@1.19.5",
            "cline@3.0.76",
            "@aaif/goose-sdk@0.20.2",
        ],
    ),
    "aider": ("pip", ["aider-chat==0.86.2"]),
    "interpreter": ("pip", ["open-interpreter==0.4.3"]),
}
# Installed only when named: `python -m tests.interop.peers adapters acpbox`.
BENCHMARK_PEERS = {
    "adapters": (
        "npm",
        ["@agentclientprotocol/claude-agent-acp@0.101.0", "@agentclientprotocol/codex-acp@2.13.0"],
    ),
    "acpbox": ("pip", ["acpbox==0.2.3", "agent-client-protocol==0.12.1"]),
}

QUIET = {
    "DO_NOT_TRACK": "1",
    "NO_UPDATE_NOTIFIER": "1",
    "NO_BROWSER": "1",
    "METADATA_SERVER_DETECTION": "none",
    "AWS_EC2_METADATA_DISABLED": "true",
    "npm_config_offline": "true",
}


def bin_dir(group):
    kind, _ = (PEERS | BENCHMARK_PEERS)[group]
    return CACHE / group / ("node_modules/.bin" if kind == "npm" else "bin")


def program(group, name):
    path = bin_dir(group) / name
    assert path.exists(), f"{name} is missing. Run `python -m tests.interop.peers {group}`."
    return str(path)


def environment(home, *groups, **variables):
    """An environment built from nothing, with Node and the groups' programs on its PATH."""
    assert "CROSSTIE_PEERS" in os.environ, "Start real peers through scripts/sealed."
    folders = [str(bin_dir(group)) for group in (*groups, "node")]
    path = os.pathsep.join([*folders, "/usr/bin", "/bin"])
    base = {"HOME": str(home), "TMPDIR": os.environ["TMPDIR"], "PATH": path, "LANG": "C.UTF-8"}
    return base | QUIET | variables


def install(group):
    kind, packages = (PEERS | BENCHMARK_PEERS)[group]
    folder, stamp = CACHE / group, CACHE / f"{group}.installed"
    with (CACHE / f"{group}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.exists() and stamp.exists() and json.loads(stamp.read_text()) == packages:
            return
        print(f"Installing {' '.join(packages)} ...", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        {"conda": install_conda, "npm": install_npm, "pip": install_pip}[kind](folder, packages)
        stamp.write_text(json.dumps(packages))


def install_conda(folder, packages):
    tool = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if not tool:
        sys.exit(f"Installing {packages[0]} needs micromamba, mamba or conda on PATH.")
    channel = ["--override-channels", "-c", "conda-forge"]
    subprocess.run([tool, "create", "-q", "-y", "-p", folder, *channel, *packages], check=True)


def install_npm(folder, packages):
    install("node")
    folder.mkdir()
    (folder / "package.json").write_text('{"private": true}')
    env = {**os.environ, **QUIET, "npm_config_offline": "false"}
    env["PATH"] = f"{bin_dir('node')}{os.pathsep}{env['PATH']}"
    command = [program("node", "npm"), "install", "--no-audit", "--no-fund", "--loglevel=error"]
    subprocess.run([*command, *packages], cwd=folder, env=env, check=True)


def install_pip(folder, packages):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    pip = [folder / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, *packages], check=True)


if __name__ == "__main__":
    CACHE.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:] or PEERS:
        install(name)
