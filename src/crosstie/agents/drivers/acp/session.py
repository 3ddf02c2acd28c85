"""One session of an ACP agent."""

import re
from collections.abc import Sequence
from typing import Any

from crosstie.acp import Json, codes, updates
from crosstie.acp.capabilities import advertised, may_ask
from crosstie.acp.values import as_object
from crosstie.agents.drivers.acp.quirks import Quirks
from crosstie.agents.drivers.acp.translate import Translator
from crosstie.agents.drivers.common import options
from crosstie.agents.drivers.common.failures import failure, is_hopeless
from crosstie.agents.drivers.common.prompts import defuse, is_guarded
from crosstie.agents.drivers.common.rpc import Connection, RpcSession
from crosstie.backend import Host
from crosstie.errors import UnsupportedError
from crosstie.permissions import REQUEST_PERMISSION
from crosstie.trace import without_secrets

_QUESTIONS = {
    REQUEST_PERMISSION: updates.NO_CHOICE,
    "elicitation/create": {"action": "cancel"},
}
_HISTORY_ENDS = ("_chunk", "tool_call", "tool_call_update", "plan")


class AcpSession(RpcSession):
    def __init__(self, connection: Connection, host: Host, quirks: Quirks, client: Json) -> None:
        super().__init__(connection, host)
        self.hide_history = False
        self._client = client
        self._quirks = quirks
        self._retries = 0  # in a row
        self._translator = Translator(self.agent.spec, quirks.error_text)
        self._settings = self._translator.settings

    def describe(self) -> Json:
        return self._settings.describe()

    async def configure(self, opened: Json, mode: str | None) -> None:
        """Take the reply that opened the session, then set the mode and the variant's model."""
        self._settings.absorb(opened)
        if mode and self._settings.modes.get("currentModeId") != mode:
            await self.set_mode(mode)
        if wanted := self.agent.variant:
            listed = (option for option in self._settings.options if option.get("id") == "model")
            option = self._settings.option_for("model") or next(listed, {"id": "model"})
            try:
                await self.set_config_option(option["id"], options.find_value(option, wanted))
            except UnsupportedError as error:
                name = self.agent.spec.name
                raise UnsupportedError(f"{name} cannot switch to the model {wanted}.") from error

    async def set_mode(self, mode_id: str) -> None:
        await self._request("session/set_mode", modeId=mode_id)
        self._settings.set_mode(mode_id)

    async def set_config_option(self, config_id: str, value: str | bool) -> list[Json]:
        own = self._settings.option_for("model")
        if config_id == "model" and own is None:
            await self._request("session/set_model", modelId=value)
            self._settings.set_model(str(value))
        else:
            kind = {"type": "boolean"} if isinstance(value, bool) else {}
            config_id = own["id"] if own and config_id == "model" else config_id
            self._settings.absorb(
                await self._request(
                    "session/set_config_option", configId=config_id, value=value, **kind
                )
            )
        return self._settings.options

    def notified(self, method: str, params: Json) -> None:
        update = as_object(params.get("update"))
        hidden = self.hide_history and str(update.get("sessionUpdate")).endswith(_HISTORY_ENDS)
        if method != "session/update" or hidden:
            return
        report = self._quirks.retry_report
        if report and (
            found := re.match(report, updates.chunk_text(update, updates.THOUGHT), re.S)
        ):
            self.retrying(found["reason"])
        else:
            self.post(self._translator.update(update))
            if update.get("sessionUpdate") in (updates.MESSAGE, "tool_call"):
                self._retries = 0

    def retrying(self, reason: str) -> None:
        """The agent has said why it tries a request to its model again."""
        self._retries += 1
        error = failure(self.agent.spec, reason)
        if is_hopeless(error, self._retries):
            self.fail_turn(error)
        elif self.busy:
            self.post(
                [updates.notice("info", "The model's request failed.", without_secrets(reason))]
            )

    async def requested(self, method: str, params: Json) -> Any:
        if not may_ask(self._client, method, params):
            raise codes.method_not_found(method)
        params = {name: value for name, value in params.items() if name != "sessionId"}
        if method == REQUEST_PERMISSION:
            params["toolCall"] = self._translator.named(as_object(params.get("toolCall")))
        if method in _QUESTIONS:
            return await self.ask(method, params) or _QUESTIONS[method]
        return await self.relay(method, params)

    async def _run_turn(self, blocks: Sequence[Json], meta: Json | None) -> Json:
        if self._quirks.drops_images and any(block.get("type") == "image" for block in blocks):
            raise UnsupportedError(f"{self.agent.spec.name} cannot take images.")
        prompt = defuse(blocks) if is_guarded(self.agent.launch) else list(blocks)
        params = {"sessionId": self.id, "prompt": prompt, **({"_meta": meta} if meta else {})}
        self.hide_history, self._retries = False, 0
        self._translator.begin_turn(prompt)
        response = await self._connection.request("session/prompt", params, unlimited=True)
        return self._translator.end_turn(response)

    async def _interrupt(self) -> None:
        await self._connection.notify("session/cancel", {"sessionId": self.id})

    async def _release(self) -> None:
        closes = offers(self._connection, "close")
        await self._connection.let_go(self, "session/close" if closes else None)

    async def _request(self, method: str, **params: object) -> Json:
        return await self._connection.request(method, {"sessionId": self.id, **params})


def agent_capabilities(connection: Connection) -> Json:
    return as_object(as_object(connection.hello).get("agentCapabilities"))


def offers(connection: Connection, action: str) -> bool:
    return advertised(agent_capabilities(connection), "sessionCapabilities", action)
