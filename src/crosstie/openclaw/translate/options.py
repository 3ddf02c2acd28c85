"""A session's settings as ACP modes and config options."""

from msgspec import Struct

from crosstie.acp import Json
from crosstie.acp.values import as_object, as_objects, as_text
from crosstie.errors import UsageError

MODEL, THINKING = "model", "thought_level"
DEFAULT = "default"  # the session has no value of its own


class Option(Struct, frozen=True):
    field: str
    name: str
    description: str
    values: tuple[str, ...]
    needs_admin: bool = True


# The ids are those of `openclaw acp`, so that clients' stored defaults keep working.
_OPTIONS = {
    "permission_mode": Option(
        "permissionMode",
        "Permission mode",
        "What the agent may do without asking. Guarded asks before commands.",
        (DEFAULT, "read-only", "guarded", "workspace", "full"),
        needs_admin=False,
    ),
    "fast_mode": Option(
        "fastMode",
        "Fast mode",
        "Uses the provider's faster tier, where it has one.",
        (DEFAULT, "off", "auto", "on"),
        needs_admin=False,
    ),
    "verbose_level": Option(
        "verboseLevel",
        "Tool verbosity",
        "How much of its tool use the agent reports to chat channels.",
        (DEFAULT, "off", "on", "full"),
    ),
    "reasoning_level": Option(
        "reasoningLevel",
        "Reasoning",
        "Whether chat channels show the agent's reasoning.",
        (DEFAULT, "off", "on", "stream"),
    ),
    "response_usage": Option(
        "responseUsage",
        "Usage detail",
        "Adds a line on tokens and cost to replies in chat channels.",
        (DEFAULT, "off", "tokens", "full"),
    ),
    "elevated_level": Option(
        "elevatedLevel",
        "Elevated actions",
        "Whether a sandboxed agent may run commands on the host.",
        (DEFAULT, "off", "on", "ask", "full"),
    ),
    "trace_level": Option(
        "traceLevel",
        "Plugin trace",
        "Adds plugins' debug lines to replies.",
        (DEFAULT, "off", "on"),
    ),
}
_SWITCH = {"on": True, "off": False}
_IGNORED = ("timeout", "timeout_seconds")  # acpx sets these on every agent


class Settings:
    """`row` is the Gateway's entry for the session, and `models` its catalog."""

    def __init__(self, row: Json, models: list[Json], *, admin: bool) -> None:
        self.row = row
        self.models = models
        self._admin = admin

    def absorb(self, reply: Json) -> None:
        """Take the state that `sessions.create` or `sessions.patch` reports."""
        self.row = row_of(reply, self.row["key"])

    def describe(self) -> Json:
        described: Json = {"configOptions": self.config_options()}
        if levels := self._levels():
            modes = [{"id": value, "name": name} for value, name in levels.items()]
            described["modes"] = {"currentModeId": self.level, "availableModes": modes}
        return described

    @property
    def level(self) -> str:
        levels = self._levels()
        wishes = (self.row.get("thinkingLevel"), self._of_model("thinkingDefault"), *levels, "off")
        return next(wish for wish in map(as_text, wishes) if wish in (levels or ["off"]))

    def config_options(self) -> list[Json]:
        options = []
        if models := self._model_choices():
            current = self._model or next(iter(models))
            options.append(_select(MODEL, "Model", current, models, category="model"))
        if levels := self._levels():
            options.append(_select(THINKING, "Thinking", self.level, levels, category=THINKING))
        for config_id, option in _OPTIONS.items():
            if self._admin or not option.needs_admin:
                current = self._current(option)
                choices = {value: _label(value) for value in (*self._values(option), current)}
                described = {"description": option.description}
                options.append(_select(config_id, option.name, current, choices, **described))
        return options

    def patch(self, config_id: str, value: str | bool) -> Json:
        """The fields for `sessions.patch`. Checked here, as the Gateway takes any model's name."""
        if config_id in _IGNORED:
            return {}
        text = value.strip() if isinstance(value, str) else "on" if value else "off"
        offered = {option["id"]: option for option in self.config_options()}
        if config_id not in offered:
            why = "needs the scope operator.admin" if config_id in _OPTIONS else "does not exist"
            raise UsageError(f"The option {config_id!r} {why}. There are: {', '.join(offered)}.")
        choices = [choice["value"] for choice in offered[config_id]["options"]]
        wanted = DEFAULT if text == "inherit" else text.lower()
        matches = [choice for choice in choices if choice.lower() == wanted]
        matches = matches or [c for c in choices if c.lower().partition("/")[2] == wanted]
        if len(matches) != 1:
            raise UsageError(f"{config_id} cannot be {text!r}. Choose from: {', '.join(choices)}.")
        (choice,) = matches
        if config_id in (MODEL, THINKING):
            return {"model" if config_id == MODEL else "thinkingLevel": choice}
        stored = _SWITCH.get(choice, choice) if config_id == "fast_mode" else choice
        return {_OPTIONS[config_id].field: None if choice == DEFAULT else stored}

    def model_names(self) -> set[str]:
        """All that a user may call a model, in lower case."""
        fields = ("id", "alias", "provider")
        names = [as_text(model.get(field)) for model in self.models for field in fields]
        return {name.lower() for name in (*names, *self._model_choices()) if name}

    @property
    def _model(self) -> str:
        return _model_name(self.row.get("modelProvider"), self.row.get("model"))

    def _model_choices(self) -> dict[str, str]:
        choices = {
            name: f"{as_text(model.get('name')) or model['id']} ({model['provider']})"
            for model in self.models
            if model.get("available") is not False
            and (name := _model_name(model.get("provider"), model.get("id")))
        }
        return {self._model: self._model, **choices} if self._model else choices

    def _of_model(self, field: str) -> object:
        same = (
            m for m in self.models if _model_name(m.get("provider"), m.get("id")) == self._model
        )
        return self.row.get(field) or next(same, {}).get(field)

    def _levels(self) -> dict[str, str]:
        return {
            value: _label(as_text(level.get("label")) or value)
            for level in as_objects(self._of_model("thinkingLevels"))
            if (value := as_text(level.get("id")))
        }

    def _values(self, option: Option) -> list[str]:
        return [value for value in option.values if self._admin or value != "full"]

    def _current(self, option: Option) -> str:
        value = self.row.get(option.field)
        return ("on" if value else "off") if isinstance(value, bool) else as_text(value) or DEFAULT


def row_of(reply: Json, key: str) -> Json:
    """`key` is the one that was asked for, which the Gateway may respell."""
    entry = {k: v for k, v in as_object(reply.get("entry")).items() if k != "skillsSnapshot"}
    return {**entry, **as_object(reply.get("resolved")), "key": as_text(reply.get("key")) or key}


def _model_name(provider: object, model: object) -> str:
    return f"{provider}/{model}" if as_text(provider) and as_text(model) else ""


def _label(value: str) -> str:
    return value[:1].upper() + value[1:]


def _select(config_id: str, name: str, current: str, choices: dict[str, str], **more: str) -> Json:
    options = [{"value": value, "name": label} for value, label in choices.items()]
    head = {"id": config_id, "name": name, "type": "select"}
    return {**head, "currentValue": current, "options": options, **more}
