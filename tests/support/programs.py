"""Small programs that stand in for installed agents, and a check that processes are gone."""

import sys
import textwrap

import psutil

from tests.support.command import write


def shell_program(path, body):
    return write(path, f"#!/bin/sh\n{textwrap.dedent(body)}\n", 0o755)


def python_program(path, body):
    head = f"#!{sys.executable} -S\nimport json, os, signal, sys, time\n"
    return write(path, head + textwrap.dedent(body), 0o755)


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def descendants():
    """The pids of all that this process has started and that still runs."""
    return {p.pid for p in psutil.Process().children(recursive=True) if is_running(p.pid)}


def processes_of(home):
    """The command lines of all that runs with this HOME, orphans included."""
    found = psutil.process_iter(["environ", "cmdline"])
    return [p.info["cmdline"] for p in found if (p.info["environ"] or {}).get("HOME") == str(home)]
