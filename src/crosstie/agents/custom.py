"""Turns an entry of config.toml, or of `set_custom_agents`, into an agent."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from msgspec.structs import replace

from crosstie.agents.builtin import AGENTS
from crosstie.agents.spec import GATEWAY_DRIVER, TEXT_DRIVERS, AgentSpec, Program, TextQuirks
from crosstie.config import keys
from crosstie.errors import ConfigError

DRIVERS = (*TEXT_DRIVERS, "acp", "claude", "codex")
RESERVED_NAMES = ("demo", "auto")
MAX_IDLE_SECONDS = 3600

_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,63}")
_SHELL_SYNTAX = re.compile(r"[;&|<>`$\r\n]")
_TEXT_KEYS = ("ready_pattern", "idle_seconds", "model_args")
_REMOTE_KEYS = ("url", "token", "token_file")
_LOCAL_KEYS = ("binary", "spawn_args", "version_command", "env", "unset_env", "extends")


def command_words(command: str) -> list[str]:
    """A command's words, for running it with no shell. Raises ValueError."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if os.name == "nt":
        lexer.escape = ""
    return list(lexer)


def _text(value: Any) -> str:
    text = keys.text(os.fspath(value) if isinstance(value, os.PathLike) else value)
    if not text or "\0" in text:
        raise ValueError("text that is not empty")
    return text


def _name(value: Any) -> str:
    name = keys.text(value).lower()
    if not _NAME.fullmatch(name):
        raise ValueError("up to 64 letters, digits, dots, dashes and underscores")
    if name in RESERVED_NAMES:
        raise ValueError(f"something else than {name}, which is taken")
    return name


def _binary(value: Any) -> str:
    binary = os.path.expanduser(_text(value))
    if os.path.dirname(binary) and not os.path.isabs(binary):
        # Crosstie runs in many folders, and a project must not supply the program.
        raise ValueError("a program's name or its full path, with arguments in spawn_args")
    return binary


def _version_command(value: Any) -> str:
    if isinstance(value, str) and _SHELL_SYNTAX.search(value):
        raise ValueError("free of ; & | < > ` $ and line breaks, as it runs with no shell")
    command = _text(value)
    try:
        _binary(command_words(command)[0])
    except (ValueError, IndexError):
        raise ValueError("a program's name or full path, then arguments; quotes in pairs") from None
    return command


def _arguments(value: Any) -> tuple[str, ...]:
    return tuple(keys.arguments(list(value) if isinstance(value, tuple) else value))


def _variables(value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping) or not all(
        isinstance(name, str) and re.fullmatch(r"[^=\0]+", name) and isinstance(item, str | int)
        for name, item in value.items()
    ):
        raise ValueError('a table such as { DEBUG = "true" }')
    return {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in value.items()}


def _url(value: Any) -> str:
    url = re.sub(r"(?i)^http(?=s?://)", "ws", _text(value))
    scheme, _, rest = url.partition("://")
    if scheme.lower() not in ("ws", "wss") or not re.fullmatch(r"[^/\s]\S*", rest):
        raise ValueError("a URL such as wss://host:8787/acp/claude")
    return f"{scheme.lower()}://{rest}"


def _pattern(value: Any) -> str:
    try:
        if re.fullmatch(value, ""):
            raise ValueError("a regular expression that does not match empty text")
    except (re.error, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"a regular expression ({error})") from None
    return str(value)


def _seconds(value: Any) -> float:
    word = str(value).strip()
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", word) or not 0 < float(word) <= MAX_IDLE_SECONDS:
        raise ValueError(f"a number above 0, up to {MAX_IDLE_SECONDS}")
    return float(word)


KEYS: dict[str, keys.Kind] = {
    "name": _text,
    "provider_alias": _name,
    "extends": keys.one_of(*(i for i, s in AGENTS.items() if s.programs[0].driver in DRIVERS)),
    "binary": _binary,
    "spawn_args": _arguments,
    "version_command": _version_command,
    "login_command": _text,
    "driver": keys.one_of(*DRIVERS),
    "env": _variables,
    "unset_env": lambda v: tuple(keys.list_of(_text)(list(v) if isinstance(v, tuple) else v)),
    "ready_pattern": _pattern,
    "idle_seconds": _seconds,
    "model_args": _arguments,
    "protocol": keys.one_of("stdio", "http"),
    "url": _url,
    "token": _text,
    "token_file": _text,
}


def custom_spec(agent_id: object, entry: object) -> AgentSpec:
    """A new id adds an agent, and a built-in id overrides fields. Raises ConfigError."""
    try:
        name = _name(agent_id)
    except ValueError as error:
        raise ConfigError(f"The agent id {agent_id!r} must be {error}.") from None
    try:
        fields = _fields(entry)
        remote = fields.get("protocol", "http" if "url" in fields else "stdio") == "http"
        return _remote(name, fields) if remote else _local(name, fields)
    except ValueError as error:
        raise ConfigError(f"{keys.dotted(('agents', name))}: {error}.") from None


def _fields(entry: object) -> dict[str, Any]:
    if not isinstance(entry, Mapping):
        raise ValueError("an agent is a table, with keys such as binary")
    fields = {}
    for written, value in entry.items():
        # OmniRoute writes `spawnArgs`, and people write `spawn-args`.
        key = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", str(written).strip()).lower()
        if key not in KEYS:
            import difflib

            close = difflib.get_close_matches(key, KEYS, 1)
            hint = f"did you mean {close[0]}" if close else f"known are {', '.join(KEYS)}"
            raise ValueError(f"{written} is not a setting; {hint}")
        if key in fields:
            raise ValueError(f"{key} is given twice")
        try:
            if value is not None:
                fields[key] = KEYS[key](value)
        except ValueError as error:
            raise ValueError(f"{key} must be {error}") from None
    return fields


def _remote(agent_id: str, fields: dict[str, Any]) -> AgentSpec:
    if agent_id == "openclaw":
        raise ValueError("a remote Gateway is set with gateway.remote.url")
    if "url" not in fields:
        raise ValueError('protocol "http" needs a url')
    if fields.get("driver", "acp") != "acp":
        raise ValueError("a remote agent's driver is acp")
    _refuse(fields, (*_LOCAL_KEYS, *_TEXT_KEYS), "does not apply to a remote agent")
    return AgentSpec(
        id=agent_id,
        name=fields.get("name", agent_id),
        provider_alias=fields.get("provider_alias", agent_id),
        programs=(Program(binary="", driver="acp", version_args=()),),
        protocol="http",
        is_custom=True,
        **_picked(fields, "login_command", *_REMOTE_KEYS),
    )


def _local(agent_id: str, fields: dict[str, Any]) -> AgentSpec:
    _refuse(fields, _REMOTE_KEYS, 'needs protocol "http" and a url')
    own = {"id": agent_id, "name": agent_id, "provider_alias": agent_id, "is_custom": True}
    if agent_id in AGENTS:
        _refuse(fields, ("extends",), "needs a new id")
        base = AGENTS[agent_id]
    elif "extends" in fields:
        base = replace(AGENTS[fields["extends"]], **own)
    elif "binary" in fields:
        program = Program(binary=fields["binary"], driver="lines", version_args=())
        base = AgentSpec(programs=(program,), **own)  # type: ignore[arg-type]
    else:
        raise ValueError("a new agent needs a binary, or a url")
    if base.programs[0].driver == GATEWAY_DRIVER:
        unused = ("driver", "spawn_args", "env", "unset_env")
        _refuse(fields, unused, "does not apply, as Crosstie speaks to the Gateway itself")
    programs = _programs(base, fields)
    if not base.is_custom and "version_command" in fields:
        named = command_words(fields["version_command"])[0]
        if not any(named in (p.binary, PurePath(p.binary).name) for p in programs):
            raise ValueError(f"version_command must start with {programs[0].binary}")
    return replace(
        base,
        programs=programs,
        env={**base.env, **fields.get("env", {})},
        unset_env=base.unset_env + fields.get("unset_env", ()),
        **_picked(fields, "name", "provider_alias", "version_command", "login_command"),
    )


def _programs(base: AgentSpec, fields: dict[str, Any]) -> tuple[Program, ...]:
    programs = list(base.programs)
    if binary := fields.get("binary"):
        programs = [replace(program, binary=binary) for program in base.programs_named(binary)]
        if len(programs) == 1:
            programs = [replace(programs[0], identity=None)]
    if driver := fields.get("driver"):
        other = replace(programs[0], driver=driver, quirks=None, spawn_args=())
        programs = [program for program in programs if program.driver == driver] or [other]
    programs = [replace(program, **_picked(fields, "spawn_args")) for program in programs]
    drivers = {program.driver for program in programs}
    if "lines" not in drivers:
        _refuse(fields, ("ready_pattern", "idle_seconds"), 'needs the driver "lines"')
    if drivers.isdisjoint(TEXT_DRIVERS):
        _refuse(fields, _TEXT_KEYS, 'needs the driver "lines" or "oneshot"')
    return tuple(_with_text_settings(program, fields) for program in programs)


def _with_text_settings(program: Program, fields: dict[str, Any]) -> Program:
    if program.driver not in TEXT_DRIVERS:
        return program
    quirks = program.quirks if isinstance(program.quirks, TextQuirks) else TextQuirks()
    return replace(program, quirks=replace(quirks, **_picked(fields, *_TEXT_KEYS)))


def _picked(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: fields[name] for name in names if name in fields}


def _refuse(fields: dict[str, Any], names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if fields.get(name):
            raise ValueError(f"{name} {reason}")
