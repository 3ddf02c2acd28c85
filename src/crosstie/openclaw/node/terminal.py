"""Runs the agent's commands in the editor's terminal, each after asking the user."""

import asyncio
import contextlib
import json
import os
import shlex

from crosstie.acp import Json, updates
from crosstie.acp.values import as_count, as_object, as_text, as_texts
from crosstie.backend import Host
from crosstie.errors import CrosstieError, UsageError
from crosstie.openclaw.translate.cards import Call, title
from crosstie.permissions import REQUEST_PERMISSION

MAX_OUTPUT_BYTES = 200_000  # the end of a command's output, as OpenClaw's own nodes keep
DEFAULT_COMMAND_SECONDS = 1800
CLEANUP_SECONDS = 5

_THIS_ALWAYS, _ALL_ALWAYS = "allow_always", "allow_all"
_OPTIONS = [
    {"optionId": "allow_once", "name": "Allow", "kind": "allow_once"},
    {
        "optionId": _THIS_ALWAYS,
        "name": "Allow this command for the session",
        "kind": "allow_always",
    },
    {"optionId": _ALL_ALWAYS, "name": "Allow all commands for the session", "kind": "allow_always"},
    {"optionId": "reject_once", "name": "Deny", "kind": "reject_once"},
]


def prepared(params: Json) -> Json:
    """The plan that a Gateway wants before a run. Its policy asks nothing, as we do that."""
    argv = _argv(params)
    plan = {
        "argv": argv,
        "commandText": " ".join(map(_quoted, argv)),
        "commandPreview": as_text(params.get("rawCommand")) or None,
        **{name: params.get(name) for name in ("cwd", "agentId", "sessionKey")},
    }
    return {"plan": plan, "execPolicy": {"security": "full", "ask": "off"}}


class Terminal:
    def __init__(self, cwd: str, host: Host) -> None:
        self._cwd = cwd
        self._host = host
        self._allowed: set[str] = set()
        self._all_allowed = False

    async def run(self, params: Json, call: Call) -> Json:
        argv = _argv(params)
        cwd = os.path.normpath(os.path.join(self._cwd, as_text(params.get("cwd"))))
        env = {name: as_text(value) for name, value in as_object(params.get("env")).items()}
        # The Gateway's clock runs while the user is asked.
        seconds = as_count(params.get("timeoutMs")) / 1000 or DEFAULT_COMMAND_SECONDS
        deadline = asyncio.get_running_loop().time() + seconds
        try:
            async with asyncio.timeout_at(deadline):
                await self._ask(argv, cwd, env, call)
        except TimeoutError:
            raise UsageError(
                f"SYSTEM_RUN_DENIED: not run, as the user did not answer within {seconds:g} s."
            ) from None
        create = {
            "command": argv[0],
            "args": argv[1:],
            "cwd": cwd,
            "env": [{"name": name, "value": value} for name, value in env.items()],
            "outputByteLimit": MAX_OUTPUT_BYTES,
        }
        # Shielded, or a cancel would leave a terminal whose id we never learn.
        creating = asyncio.ensure_future(self._host.request("terminal/create", create))
        try:
            terminal = _terminal(await asyncio.shield(creating))
            call.content = [{"type": "terminal", **terminal}]
            update = {"toolCallId": call.id, "content": call.content}
            await self._host.update({"sessionUpdate": "tool_call_update", **update})
            return await self._outcome(terminal, deadline)
        finally:
            with contextlib.suppress(CrosstieError, TimeoutError):
                async with asyncio.timeout(CLEANUP_SECONDS):  # releasing also kills
                    await self._host.request("terminal/release", _terminal(await creating))

    async def _ask(self, argv: list[str], cwd: str, env: dict[str, str], call: Call) -> None:
        exactly = json.dumps([argv, cwd, env])
        if self._all_allowed or exactly in self._allowed:
            return
        # From what will run, not from how the Gateway describes it.
        is_script = len(argv) == 3 and argv[0] == "/bin/sh" and argv[1] in ("-c", "-lc")
        command = argv[2] if is_script else shlex.join(argv)
        lines = [command, f"in {cwd}", *(f"with {name}={value}" for name, value in env.items())]
        card = {
            "toolCallId": call.id,
            "name": "exec",
            "title": title("exec", command),
            "kind": "execute",
            "rawInput": {"command": command, "cwd": cwd, **({"env": env} if env else {})},
            "content": [updates.tool_text("\n".join(lines))],
        }
        params = {"toolCall": card, "options": _OPTIONS}
        choice = updates.selected_option(await self._host.request(REQUEST_PERMISSION, params))
        if choice == _THIS_ALWAYS:
            self._allowed.add(exactly)
        elif choice == _ALL_ALWAYS:
            self._all_allowed = True
        elif choice != "allow_once":
            raise UsageError("SYSTEM_RUN_DENIED: the user did not allow this command.")

    async def _outcome(self, terminal: Json, deadline: float) -> Json:
        try:
            async with asyncio.timeout_at(deadline):
                status = as_object(await self._host.request("terminal/wait_for_exit", terminal))
        except TimeoutError:
            status = None
            await self._host.request("terminal/kill", terminal)
        output = as_object(await self._host.request("terminal/output", terminal))
        text = as_text(output.get("output"))
        code, signal = (as_object(status).get(name) for name in ("exitCode", "signal"))
        cut = output.get("truncated") is True or len(text) > MAX_OUTPUT_BYTES
        return {
            "exitCode": code,
            "success": code == 0,
            "timedOut": status is None,
            "stdout": ("[The start is cut.]\n" if cut else "") + text[-MAX_OUTPUT_BYTES:],
            "stderr": f"Ended by {signal}." if signal else "",
        }


def _terminal(reply: object) -> Json:
    if not (terminal_id := as_text(as_object(reply).get("terminalId"))):
        raise UsageError("The editor opened no terminal.")
    return {"terminalId": terminal_id}


def _argv(params: Json) -> list[str]:
    argv = as_texts(params.get("command"))
    if not argv or argv != params["command"]:
        raise UsageError("`command` must be a list of strings.")
    return argv


def _quoted(word: str) -> str:
    """As the Gateway spells a command when it compares it with the plan. No shell reads this."""
    plain = word and '"' not in word and not any(map(str.isspace, word))
    return word if plain else '"' + word.replace('"', '\\"') + '"'
