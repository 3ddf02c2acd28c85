"""Runs the fuzz tests of each parser with fresh random inputs, for minutes of CPU time each.

.venv/bin/python -m benchmarks.fuzz [MINUTES [PARSER ...]]
"""

import os
import re
import subprocess
import sys

# The tests' folder or file, and what their names hold beside `test_fuzz`.
PARSERS = {
    "acp": ("tests/acp tests/bridge", ""),
    "gateway": ("tests/openclaw/test_fuzz.py", ""),
    "claude": ("tests/agents/protocol", "claude"),
    "codex": ("tests/agents/protocol", "codex"),
    "acp-agents": ("tests/agents/protocol", "not claude and not codex"),
    "text-agents": ("tests/agents/text", ""),
    "http": ("tests/server", ""),
    "config": ("tests/cli/test_config.py tests/openclaw/settings tests/agents/registry", ""),
    "editors": ("tests/editors", ""),
}
HANG_SECONDS = 1800  # for one test's batch of inputs


def cpu_seconds():
    return os.times().children_user + os.times().children_system


def fuzz(name, minutes):
    """Returns the number of inputs, or exits with the one that failed."""
    paths, words = PARSERS[name]
    command = [sys.executable, "-m", "pytest", *paths.split(), "--quiet", "--exitfirst"]
    command += ["-k", f"test_fuzz and {words}" if words else "test_fuzz"]
    command += ["--hypothesis-profile=long", "--hypothesis-show-statistics"]
    inputs, end = 0, cpu_seconds() + 60 * minutes
    while cpu_seconds() < end:
        batch = subprocess.run(
            [*command, f"--timeout={HANG_SECONDS}"], capture_output=True, text=True
        )
        if batch.returncode:
            sys.exit(batch.stdout + batch.stderr)
        inputs += sum(map(int, re.findall(r"(\d+) passing", batch.stdout)))
    return inputs


def main(minutes="10", *names):
    print("| Parser | CPU minutes | Inputs |\n|---|---|---|")
    for name in names or PARSERS:
        began = cpu_seconds()
        inputs = fuzz(name, float(minutes))
        print(f"| {name} | {(cpu_seconds() - began) / 60:.1f} | {inputs} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
