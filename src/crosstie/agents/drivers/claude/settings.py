"""A claude session's mode, model, effort and commands, as ACP describes them. No I/O."""

from crosstie.acp import Json
from crosstie.acp.values import as_object, as_objects, as_text, as_texts
from crosstie.agents.drivers.common.options import choice, select

BYPASS = "bypassPermissions"
DEFAULT = "default"

_MODES = (
    choice(DEFAULT, "Ask", "Asks before it edits a file or runs a command"),
    choice("acceptEdits", "Accept edits", "Edits files unasked, and asks before a command"),
    choice("plan", "Plan", "Reads and plans, and changes nothing"),
    choice("auto", "Auto", "A model decides which calls need asking"),
    choice("dontAsk", "Never ask", "Denies what its settings do not allow"),
    choice(BYPASS, "Bypass", "Runs everything unasked"),
)


class Settings:
    def __init__(self, hello: Json, in_force: Json, model: str | None, *, may_bypass: bool) -> None:
        """`hello` and `in_force` are the replies to `initialize` and `get_settings`."""
        self._models = [m for m in as_objects(hello.get("models")) if as_text(m.get("value"))]
        self._modes = [mode for mode in _MODES if may_bypass or mode["value"] != BYPASS]
        applied = as_object(in_force.get("applied"))
        running = as_text(applied.get("model"))
        listed = (m["value"] for m in self._models if m.get("resolvedModel") == running)
        self.values = {
            "mode": as_text(hello.get("current_permission_mode")) or DEFAULT,
            "model": model or next(listed, running) or DEFAULT,
            "effort": as_text(applied.get("effort")) or DEFAULT,
        }

    @property
    def options(self) -> list[Json]:
        """The mode comes first."""
        values = self.values
        models = (
            choice(m["value"], m.get("displayName"), m.get("description")) for m in self._models
        )
        options = [
            select("mode", "Mode", "mode", values["mode"], self._modes),
            select("model", "Model", "model", values["model"], models),
        ]
        model = next((m for m in self._models if m["value"] == values["model"]), {})
        if levels := as_texts(model.get("supportedEffortLevels")):
            choices = (choice(level, level.title()) for level in (DEFAULT, *levels))
            options.append(select("effort", "Effort", "thought_level", values["effort"], choices))
        return options


def commands_update(commands: object) -> Json:
    available = [
        {"name": command["name"], "description": as_text(command.get("description"))}
        | ({"input": {"hint": hint}} if (hint := as_text(command.get("argumentHint"))) else {})
        for command in as_objects(commands)
        # `/clear` moves to a new session id, which ACP has no way to tell the client.
        if as_text(command.get("name")) not in ("", "clear")
    ]
    return {"sessionUpdate": "available_commands_update", "availableCommands": available}
