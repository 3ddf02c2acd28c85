"""The little that changes between an ACP agent and the seam. No I/O."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from crosstie.acp import Json, codes, updates
from crosstie.acp.values import as_count, as_object, as_objects, as_text
from crosstie.agents.drivers.common import options
from crosstie.agents.drivers.common.failures import failure, not_logged_in
from crosstie.agents.spec import AgentSpec
from crosstie.errors import (
    AgentError,
    CrosstieError,
    NotFoundError,
    NotLoggedInError,
    UnsupportedError,
    UsageError,
)
from crosstie.trace import without_secrets

MAX_KNOWN_CALLS = 256

_BY_CODE = {
    codes.METHOD_NOT_FOUND: UnsupportedError,
    codes.INVALID_PARAMS: UsageError,
    codes.RESOURCE_NOT_FOUND: NotFoundError,
}
_COMMAND = re.compile(r"\s*/(\S{1,200})")
_COUNTS = ("inputTokens", "outputTokens")
_NO_SESSION = re.compile(r"session.{0,80}not found|(?:invalid|unknown|no previous) session", re.I)


def explain(spec: AgentSpec, error: codes.RpcError) -> CrosstieError:
    data, details = as_object(error.data), error.details
    message = str(error).removeprefix("Internal error").lstrip(": ")
    if data and not message and not details:
        details = json.dumps(data, ensure_ascii=False)
    parts = [message] if details in message else [message, details]
    reason = without_secrets(": ".join(filter(None, parts)) or str(error))
    if error.code == codes.AUTH_REQUIRED and not spec.url:
        return not_logged_in(spec, reason)
    if error.code == codes.AUTH_REQUIRED:  # the login is on the other host, which says how
        return NotLoggedInError(f"{spec.name}: {reason}")
    if _NO_SESSION.search(reason):
        return NotFoundError(f"{spec.name}: {reason}")
    if error.code in _BY_CODE:
        return _BY_CODE[error.code](f"{spec.name}: {reason}")
    # gemini puts the provider's HTTP status into the code.
    return failure(spec, reason, error.code if 400 <= error.code < 600 else None)


class Settings:
    """A session's modes and options, kept up to date. An agent's older list of `models` appears
    as the option `model`."""

    def __init__(self) -> None:
        self.modes: Json = {}
        self._options: list[Json] = []
        self._models: Json = {}

    def describe(self) -> Json:
        described = {"modes": self.modes, "configOptions": self.options}
        return {name: value for name, value in described.items() if value}

    @property
    def options(self) -> list[Json]:
        current = as_text(self._models.get("currentModelId"))
        if not current or self.option_for("model"):
            return self._options
        listed = [
            options.choice(model["modelId"], model.get("name"), model.get("description"))
            for model in as_objects(self._models.get("availableModels"))
            if as_text(model.get("modelId"))
        ]
        return [*self._options, options.select("model", "Model", "model", current, listed)]

    def option_for(self, category: str) -> Json | None:
        """The agent's own option for that purpose."""
        # By id first: cline files its option `provider` under the category `model` too.
        found = (o for key in ("id", "category") for o in self._options if o.get(key) == category)
        return next((option for option in found if as_text(option.get("id"))), None)

    def absorb(self, message: Json) -> None:
        """Take what a reply or an update says of them."""
        self.modes = as_object(message.get("modes")) or self.modes
        self._models = as_object(message.get("models")) or self._models
        if isinstance(message.get("configOptions"), list):
            self._options = as_objects(message["configOptions"])
            if mode := as_text((self.option_for("mode") or {}).get("currentValue")):
                self.set_mode(mode)

    def set_mode(self, mode_id: str) -> None:
        self.modes = self.modes and self.modes | {"currentModeId": mode_id}
        own = self.option_for("mode")
        self._options = [o | {"currentValue": mode_id} if o is own else o for o in self._options]

    def set_model(self, model_id: str) -> None:
        self._models = self._models | {"currentModelId": model_id}


class _Call(NamedTuple):
    name: str
    running: bool


_NEW = _Call("", False)


class Translator:
    """Passes updates on as they are, but for a failure that is dressed up as an answer."""

    def __init__(self, spec: AgentSpec, error_text: str | None) -> None:
        self.settings = Settings()
        self._spec = spec
        self._error_text = re.compile(error_text, re.S) if error_text else None
        self._in_turn = False
        self._suspect: Json | None = None
        self._calls: dict[str, _Call] = {}
        self._commands: list[object] | None = None
        self._command = ""  # that the prompt names, until the agent reacts
        self._tokens: Counter[str] = Counter()

    def begin_turn(self, blocks: Sequence[Json]) -> None:
        self._in_turn, self._suspect = True, None
        self._calls = {key: call._replace(running=False) for key, call in self._calls.items()}
        self._tokens.clear()
        named = _COMMAND.match(as_text(blocks[0].get("text")) if blocks else "")
        self._command = named[1] if named else ""

    def named(self, call: Json) -> Json:
        """The call with its tool's `name`, which gemini and goose keep in `_meta`."""
        meta = as_object(call.get("_meta"))
        mcp = as_object(as_object(meta.get("gemini-cli")).get("mcp"))
        goose = as_object(as_object(meta.get("goose")).get("toolCall"))
        name = mcp and f"mcp__{mcp.get('server_name')}__{mcp.get('tool_name')}"
        known = self._calls.get(as_text(call.get("toolCallId")), _NEW).name
        name = name or as_text(goose.get("toolName")) or known
        return {"name": name, **call} if name else call

    def update(self, update: Json) -> list[Json]:
        kind = update.get("sessionUpdate")
        if kind == updates.MESSAGE and not self._error_text and "_meta" not in update:
            self._command = ""
            return [update]  # most of a stream takes this way
        if not isinstance(kind, str):
            return []
        if kind == "config_option_update":
            self.settings.absorb(update)
            return [update | {"configOptions": self.settings.options}]
        if kind == "current_mode_update":
            self.settings.set_mode(as_text(update.get("currentModeId")))
        elif kind == "available_commands_update":
            self._commands = [c.get("name") for c in as_objects(update.get("availableCommands"))]
        elif kind in ("tool_call", "tool_call_update"):
            update = self._one_card(update)
        if kind in (updates.MESSAGE, "tool_call"):
            self._command = ""
        counts = as_object(as_object(update.get("_meta")).get("usage"))  # qwen's, for each request
        self._tokens.update({name: as_count(counts[name]) for name in _COUNTS if name in counts})
        if not self._error_text or not self._in_turn or kind not in (updates.MESSAGE, "tool_call"):
            return [update]
        # It was a failure only if the turn ends with it.
        earlier, self._suspect = [self._suspect] if self._suspect else [], None
        if self._error_text.fullmatch(updates.chunk_text(update)):
            self._suspect = update
            return earlier
        return [*earlier, update]

    def end_turn(self, response: Json) -> Json:
        """The response for the seam. Raises the failure that it hides."""
        self._in_turn = False
        if self._suspect and self._error_text:
            found = self._error_text.fullmatch(updates.chunk_text(self._suspect))
            raise failure(self._spec, found[found.lastindex or 0] if found else "")
        if not as_text(response.get("stopReason")):
            raise AgentError(f"{self._spec.name} ended the turn without a stop reason.")
        if self._command and self._commands is not None and self._command not in self._commands:
            raise UsageError(  # opencode ends the turn in silence
                f"{self._spec.name} has no command /{self._command}. "
                "Begin the prompt with another character."
            )
        return _with_usage(response, self._tokens)

    def _one_card(self, update: Json) -> Json:
        """cline updates calls that it never announced, and some agents announce one twice."""
        update, call_id = self.named(update), as_text(update.get("toolCallId"))
        kind, known = update["sessionUpdate"], self._calls.pop(call_id, _NEW)
        if known is _NEW and update.get("title"):
            kind = "tool_call"
        elif known.running:  # after its end, a model may use the id again
            kind = "tool_call_update"
        running = known.running or kind == "tool_call"
        running = running and update.get("status") not in ("completed", "failed")
        self._calls[call_id] = _Call(as_text(update.get("name")), running)
        if len(self._calls) > MAX_KNOWN_CALLS:
            del self._calls[next(iter(self._calls))]
        return update | {"sessionUpdate": kind}


def _with_usage(response: Json, counted: Counter[str]) -> Json:
    """gemini counts tokens in `_meta`."""
    counts = as_object(as_object(as_object(response.get("_meta")).get("quota")).get("token_count"))
    read = as_count(counts.get("input_tokens")) or counted["inputTokens"]
    written = as_count(counts.get("output_tokens")) or counted["outputTokens"]
    if response.get("usage") or not read + written:
        return response
    usage = {"inputTokens": read, "outputTokens": written, "totalTokens": read + written}
    return response | {"usage": usage}
