"""Resolves OpenClaw's SecretRefs from a variable, a file or a program, with its trust checks.

No message quotes what a file or a program gave, as that may be the secret.
"""

import json
import os
import re
import stat
import sys
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from crosstie.config.text import read_text
from crosstie.errors import ConfigError
from crosstie.openclaw.settings.environment import user_path
from crosstie.openclaw.settings.source import Source

MAX_PROGRAM_MILLISECONDS = 120_000
MAX_PROGRAM_BYTES = 20 * 1024 * 1024

_EXEC_ID = r"[A-Za-z0-9][A-Za-z0-9._:/#-]{0,255}"
_SHOWN_ERROR_CODES = ("NOT_FOUND", "AMBIGUOUS_DUPLICATE_KEY")

_T = TypeVar("_T")


class _Reference(Struct):
    source: Literal["env", "file", "exec", "store"]
    id: str
    provider: str | None = None


class _EnvProvider(Struct):
    allowlist: list[str] | None = None


class _FileProvider(Struct):
    path: str
    mode: Literal["json", "singleValue"] = "json"


class _ExecProvider(Struct, rename="camel"):
    command: str
    args: list[str] = []
    env: dict[str, str] = {}
    pass_env: list[str] = []
    trusted_dirs: list[str] = []
    json_only: bool = True
    timeout_ms: Annotated[int, Meta(gt=0, le=MAX_PROGRAM_MILLISECONDS)] = 5000
    max_output_bytes: Annotated[int, Meta(gt=0, le=MAX_PROGRAM_BYTES)] = 1024 * 1024


def resolve_reference(value: dict[str, Any], source: Source, key: str) -> str:
    try:
        secret = _resolve(_typed(value, _Reference, "The reference"), source)
        if not isinstance(secret, str) or not secret.strip():
            raise ConfigError("It leads to no text.")
    except ConfigError as error:
        raise ConfigError(
            f"{source.name(key)} refers to a secret that cannot be resolved. {error}"
        ) from None
    return secret.strip()


def _resolve(reference: _Reference, source: Source) -> Any:
    kind = reference.source
    if kind == "store":
        raise ConfigError(
            "Crosstie does not open OpenClaw's secret store. Give the secret with --token-file "
            "or --password-file."
        )
    default = source.text(f"secrets.defaults.{kind}") or "default"
    name = reference.provider or default
    key = f"secrets.providers.{name}"
    provider = source.raw(key)
    if not isinstance(provider, dict) or provider.get("source") != kind:
        if (kind, name) != ("env", default):
            raise ConfigError(f'{key} is not a provider with source "{kind}".')
        provider = {}
    if kind == "env":
        return _from_variable(reference.id, _typed(provider, _EnvProvider, key), source, key)
    if kind == "file":
        return _from_file(reference.id, _typed(provider, _FileProvider, key), source, key)
    if "pluginIntegration" in provider:
        raise ConfigError(
            f"{key} is an OpenClaw plugin, which Crosstie cannot run. Give the secret with "
            "--token-file or --password-file."
        )
    return _from_program(reference.id, name, _typed(provider, _ExecProvider, key), source, key)


def _typed(value: Any, shape: type[_T], what: str) -> _T:
    try:
        return msgspec.convert(value, shape, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise ConfigError(f"{what} is malformed: {error}.") from None


def _from_variable(name: str, provider: _EnvProvider, source: Source, key: str) -> str:
    if not re.fullmatch(r"[A-Z][A-Z0-9_]{0,127}", name):
        raise ConfigError("Its id must be a variable's name, in capitals.")
    if provider.allowlist is not None and name not in provider.allowlist:
        raise ConfigError(f"{name} is not in {key}.allowlist.")
    found = source.environment.find(name)
    if found is None:
        raise ConfigError(
            f"The variable {name} is not set. An editor does not see what only your shell exports."
        )
    return found.value


def _from_file(pointer: str, provider: _FileProvider, source: Source, key: str) -> Any:
    path = _trusted_file(source.expand(provider.path, f"{key}.path"), private=True)
    text = read_text(path) or ""
    if provider.mode == "singleValue":
        if pointer != "value":
            raise ConfigError(f'Its id must be "value", as {key}.mode is singleValue.')
        return text
    if not pointer.startswith("/"):
        raise ConfigError("Its id must be a JSON pointer, such as /gateway/token.")
    value = _json(text)
    if not isinstance(value, dict):
        raise ConfigError(f"{path} does not hold a JSON object.")
    for step in pointer.split("/")[1:]:
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        name = step.replace("~1", "/").replace("~0", "~")
        if not isinstance(value, dict) or name not in value:
            raise ConfigError(f"{path} has nothing at {pointer}.")
        value = value[name]
    return value


def _from_program(
    secret_id: str, name: str, provider: _ExecProvider, source: Source, key: str
) -> Any:
    from crosstie.openclaw.settings.secret_program import run_provider

    if not re.fullmatch(_EXEC_ID, secret_id) or {".", ".."} & set(secret_id.split("/")):
        raise ConfigError("Its id is not one that an exec provider accepts.")
    program = _trusted_file(source.expand(provider.command, f"{key}.command"), private=False)
    folders = [user_path(source.expand(folder, key)) for folder in provider.trusted_dirs]
    if folders and not any(program.is_relative_to(folder) for folder in folders):
        raise ConfigError(f"{program} is outside {key}.trustedDirs.")
    passed = {n: found.value for n in provider.pass_env if (found := source.environment.find(n))}
    output = run_provider(
        [str(program), *(source.expand(word, f"{key}.args") for word in provider.args)],
        env=passed | {n: source.expand(text, f"{key}.env") for n, text in provider.env.items()},
        request=json.dumps({"protocolVersion": 1, "provider": name, "ids": [secret_id]}),
        seconds=provider.timeout_ms / 1000,
        max_bytes=provider.max_output_bytes,
    )
    reply = _json(output)
    if not isinstance(reply, dict) and not provider.json_only:
        return reply if isinstance(reply, str) else output
    if not isinstance(reply, dict) or reply.get("protocolVersion") != 1:
        raise ConfigError(
            f"{program} did not answer in the providers' JSON protocol. If it prints the bare "
            f"secret, set {key}.jsonOnly to false."
        )
    if failure := _member(reply, "errors", secret_id):
        code = _member(failure, "code")
        shown = f" ({code})" if code in _SHOWN_ERROR_CODES else ""
        raise ConfigError(f"{program} reported an error for {secret_id}{shown}.")
    return _member(reply, "values", secret_id)


def _trusted_file(text: str, *, private: bool) -> Path:
    """A file that nobody else can have changed or, if `private`, read."""
    if not text.isprintable() or not (text.startswith("~") or os.path.isabs(text)):
        raise ConfigError(f"{text!r} must be an absolute path.")
    path = user_path(text)
    try:
        status = path.lstat()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    if not stat.S_ISREG(status.st_mode):
        raise ConfigError(f"{path} must be a regular file, not a link or a folder.")
    if private and status.st_nlink > 1:
        raise ConfigError(f"{path} has a second hard link. Replace it with a copy.")
    if sys.platform != "win32":
        if status.st_uid != os.getuid():
            raise ConfigError(f"{path} must belong to you.")
        if status.st_mode & (0o066 if private else 0o022):
            change = "600" if private else "go-w"
            raise ConfigError(f"{path} is open to other users. Run: chmod {change} {path}")
    return path


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _member(value: Any, *names: str) -> Any:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value
