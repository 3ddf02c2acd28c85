"""One thread of codex."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

from crosstie.acp import Json, codes, updates
from crosstie.acp.values import as_object, as_objects, as_text, as_texts
from crosstie.agents.drivers.codex import cards, requests
from crosstie.agents.drivers.codex.settings import Settings
from crosstie.agents.drivers.codex.translate import Translator, turn_failure
from crosstie.agents.drivers.common import options, questions
from crosstie.agents.drivers.common.failures import is_hopeless
from crosstie.agents.drivers.common.rpc import Connection, RpcSession
from crosstie.backend import Host

_DECISIONS = {"allow_once": "accept", "allow_always": "acceptForSession"}
_ALL_KINDS = ("allow_once", "allow_always", "reject_once")


class CodexSession(RpcSession):
    def __init__(
        self, connection: Connection, host: Host, client: Json, settings: Settings
    ) -> None:
        super().__init__(connection, host)
        self._client = client
        self._settings = settings
        self._translator = Translator(self.agent.spec)
        self._turn_id = ""
        self._retries = 0  # in a row
        self._ended_turns: asyncio.Queue[Json] = asyncio.Queue()

    def describe(self) -> Json:
        return options.describe(self._settings.options)

    async def replay(self, turns: Sequence[Json]) -> None:
        for turn in turns:
            self.post(self._translator.history(turn))
            await self.flush()

    async def set_mode(self, mode_id: str) -> None:
        await self.set_config_option("mode", mode_id)

    async def set_config_option(self, config_id: str, value: str | bool) -> list[Json]:
        value = options.checked_value(self._settings.options, config_id, value)
        self._settings.choose(config_id, value)
        return self._settings.options

    def notified(self, method: str, params: Json) -> None:
        if method == "turn/completed" and self.busy:
            self._ended_turns.put_nowait(as_object(params.get("turn")))
        elif method == "error" and params.get("willRetry"):
            reason = turn_failure(self.agent.spec, as_object(params.get("error")))
            self._retries += 1
            if is_hopeless(reason, self._retries):
                self.fail_turn(reason)
        elif item := as_object(params.get("item")):
            self._retries = 0
            threads = [*as_texts(item.get("receiverThreadIds")), as_text(item.get("agentThreadId"))]
            self.delegates.update(filter(None, threads))
        self.post(self._translator.updates(method, params))

    async def requested(self, method: str, params: Json) -> Any:
        match method:
            case "item/commandExecution/requestApproval":
                fields = cards.command(params) if params.get("command") else {}
                return await self._approve(params, {"name": "exec_command", **fields})
            case "item/fileChange/requestApproval":
                return await self._approve(params, {"name": "apply_patch", "kind": "edit"})
            case "item/permissions/requestApproval":
                return await self._widen_sandbox(params)
            case "item/tool/requestUserInput":
                return await self._put_questions(params)
            case "mcpServer/elicitation/request":
                if as_object(params.get("_meta")).get("codex_approval_kind") == "mcp_tool_call":
                    return await self._approve_mcp_call(params)
                names = ("message", "requestedSchema", "url", "elicitationId")
                request = questions.server_request(*map(params.get, names))
                return await questions.elicit(self, self._client, request)
        raise codes.method_not_found(method)

    async def _run_turn(self, blocks: Sequence[Json], meta: Json | None) -> Json:
        params = {"threadId": self.id, "input": requests.turn_input(self.agent.launch, blocks)}
        self._turn_id, self._retries = "", 0
        self._translator.begin_turn()
        started = await self._connection.request("turn/start", params | self._settings.overrides)
        self._turn_id = as_text(as_object(started.get("turn")).get("id"))
        while as_text((turn := await self._ended_turns.get()).get("id")) != self._turn_id:
            pass  # one that codex began by itself, to pursue a goal
        return self._translator.response(turn)

    async def _interrupt(self) -> None:
        if self._turn_id:
            params = {"threadId": self.id, "turnId": self._turn_id}
            await self._connection.request("turn/interrupt", params)

    async def _release(self) -> None:
        await self._connection.let_go(self, "thread/unsubscribe")

    async def _approve(self, params: Json, fields: Json) -> Json:
        """With its tools off, codex still offers its model `apply_patch`."""
        chosen = await self._ask(params, fields) if self.agent.launch.own_tools else None
        return {"decision": _DECISIONS.get(chosen or "", "decline")}

    async def _widen_sandbox(self, params: Json) -> Json:
        wanted = as_object(params.get("permissions"))
        title = f"Widen the sandbox by {json.dumps(wanted, ensure_ascii=False)}"
        fields = {"name": "request_permissions", "title": title, "rawInput": wanted}
        chosen = await self._ask(params, fields) if self.agent.launch.own_tools else None
        scope = "session" if chosen == "allow_always" else "turn"
        return {"permissions": wanted if chosen in _DECISIONS else {}, "scope": scope}

    async def _approve_mcp_call(self, params: Json) -> Json:
        """The request does not say which item it is about."""
        about = params["_meta"]
        name = cards.mcp_name(params.get("serverName"), about.get("tool_name"))
        fields = {"name": name, "title": name, "rawInput": about.get("tool_params")}
        alike = (
            call_id
            for call_id, call in self._translator.open_cards.items()
            if call["name"] == name and (call.get("rawInput") or {}) == (fields["rawInput"] or {})
        )
        chosen = await self._ask({"itemId": next(alike, name)}, fields)
        if chosen not in _DECISIONS:
            return {"action": "decline"}
        lasting = {"_meta": {"persist": "session"}} if chosen == "allow_always" else {}
        return {"action": "accept", "content": {}, **lasting}

    async def _ask(self, params: Json, fields: Json) -> str | None:
        call_id = as_text(params.get("itemId"))
        call = {"toolCallId": call_id, "title": fields["name"]}
        call = call | self._translator.open_cards.get(call_id, {}) | fields
        host = as_text(as_object(params.get("networkApprovalContext")).get("host"))
        root = as_text(params.get("grantRoot"))
        notes = [as_text(params.get("reason")), host and f"It wants to reach {host}."]
        notes.append(root and f"It wants to write anywhere in {root}.")
        content = [*as_objects(call.get("content")), *map(updates.tool_text, filter(None, notes))]
        call.pop("status", None)
        return await self.ask_permission(call | {"content": content}, *_ALL_KINDS)

    async def _put_questions(self, params: Json) -> Json:
        entries = as_objects(params.get("questions"))
        if any(entry.get("isSecret") for entry in entries):
            return {"answers": {}}  # ACP forbids asking for a secret in a form
        asked = [questions.Question.read(entry) for entry in entries]
        call_id = as_text(params.get("itemId"))
        answers = await questions.ask_questions(self, self._client, call_id, asked)
        pairs = zip(entries, answers, strict=True) if answers else ()
        return {"answers": {as_text(entry.get("id")): {"answers": given} for entry, given in pairs}}
