"""A codex session's mode, model and effort. They take effect with the next turn. No I/O."""

from collections.abc import Sequence

from crosstie.acp import Json
from crosstie.acp.values import as_object, as_objects, as_text
from crosstie.agents.drivers.common.options import choice, select

CONFIGURED = "configured"

_MODES = (
    choice("ask", "Ask", "Asks before it edits a file or runs a command"),
    choice("read-only", "Read only", "Reads, and changes nothing"),
    choice("auto", "Auto", "Works unasked in the project, and asks for anything outside it"),
    choice("full-access", "Full access", "Runs everything unasked, with no sandbox"),
)
_POLICIES = {
    "ask": ("untrusted", "workspaceWrite"),
    "read-only": ("never", "readOnly"),
    "auto": ("on-request", "workspaceWrite"),
    "full-access": ("never", "dangerFullAccess"),
}


class Settings:
    def __init__(self, opened: Json, models: Sequence[Json], mode: str | None) -> None:
        """`opened` is the reply that opened the thread. With no `mode`, none can be chosen."""
        self._opened = opened
        self._models = [model for model in models if as_text(model.get("model"))]
        self._values = {"model": as_text(opened.get("model"))} | ({"mode": mode} if mode else {})
        self._effort = as_text(opened.get("reasoningEffort"))
        self._modes = [choice(CONFIGURED, "As configured")] if mode == CONFIGURED else []
        self.overrides: Json = {}
        """What to add to `turn/start`."""

    @property
    def options(self) -> list[Json]:
        values, options = self._values, []
        if "mode" in values:
            options.append(select("mode", "Mode", "mode", values["mode"], [*self._modes, *_MODES]))
        options.append(model_option(self._models, values["model"]))
        if levels := self._efforts():
            current = self._effort or as_text(self._model().get("defaultReasoningEffort"))
            options.append(select("effort", "Effort", "thought_level", current, levels))
        return options

    def choose(self, config_id: str, value: str) -> None:
        self._values[config_id] = value
        if config_id == "mode":
            self.overrides |= self._policy(value)
        elif config_id == "effort":
            self._effort = self.overrides["effort"] = value
        else:
            self.overrides["model"] = value
            usual = as_text(self._model().get("defaultReasoningEffort"))
            if usual and self._effort not in ("", *(level["value"] for level in self._efforts())):
                self.choose("effort", usual)

    def _model(self) -> Json:
        return next((m for m in self._models if m["model"] == self._values["model"]), {})

    def _efforts(self) -> list[Json]:
        return [
            choice(name, name.title(), level.get("description"))
            for level in as_objects(self._model().get("supportedReasoningEfforts"))
            if (name := as_text(level.get("reasoningEffort")))
        ]

    def _policy(self, mode: str) -> Json:
        first = as_object(self._opened.get("sandbox"))
        if mode == CONFIGURED:
            return {"approvalPolicy": self._opened.get("approvalPolicy"), "sandboxPolicy": first}
        approvals, kind = _POLICIES[mode]
        # The first sandbox holds the additional folders and the user's choice about the network.
        sandbox = first if first.get("type") == kind else {"type": kind}
        return {"approvalPolicy": approvals, "sandboxPolicy": sandbox}


def model_option(models: Sequence[Json], current: str) -> Json:
    listed = (
        choice(model["model"], model.get("displayName"), model.get("description"))
        for model in models
        if as_text(model.get("model"))
    )
    return select("model", "Model", "model", current, listed)
