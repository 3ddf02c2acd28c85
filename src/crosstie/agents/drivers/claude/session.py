"""One conversation with claude, in a process of its own."""

import asyncio
import contextlib
import uuid
from collections.abc import Callable, Sequence

from crosstie.acp import Json, updates
from crosstie.acp.values import as_object, as_objects, as_text, as_texts
from crosstie.agents.drivers.claude import cards, requests
from crosstie.agents.drivers.claude.channel import Channel
from crosstie.agents.drivers.claude.settings import DEFAULT, Settings, commands_update
from crosstie.agents.drivers.claude.translate import Translator, hopeless_retry
from crosstie.agents.drivers.common import options, questions
from crosstie.agents.drivers.common.failures import not_logged_in
from crosstie.agents.drivers.common.link import ProcessLink
from crosstie.agents.drivers.common.prompts import is_guarded
from crosstie.agents.drivers.common.session import DriverSession
from crosstie.agents.launch import AgentCommand
from crosstie.backend import Host, SessionOptions
from crosstie.errors import CrosstieError, UnsupportedError, UsageError
from crosstie.process import Child

_DENIED = {"behavior": "deny", "message": "The user did not allow this."}
_UNANSWERED = {"behavior": "deny", "message": "No answer was given. Ask in plain text instead."}


class ClaudeSession(DriverSession):
    def __init__(
        self, agent: AgentCommand, host: Host, client: Json, session_id: str, child: Child
    ) -> None:
        super().__init__(agent, host)
        self.id = session_id
        self.on_release: Callable[[], None] = lambda: None
        self._client = client
        self._translator = Translator(agent.spec)
        self._settings = Settings({}, {}, None, may_bypass=False)
        self._renews_login = False
        self._prompt_id = ""
        self._result: asyncio.Future[Json] | None = None
        self._channel = Channel(agent.spec, ProcessLink(agent.spec, child), self)

    @property
    def process(self) -> Child:
        return self._channel.link.child

    async def open(self, wanted: SessionOptions) -> None:
        agent, control = self.agent, self._channel.control
        system = requests.system_prompt(agent.launch, wanted.system_prompt)
        hello = await control("initialize", **system)
        account = as_object(hello.get("account"))
        if account == {"tokenSource": "none", "apiProvider": "firstParty"}:
            raise not_logged_in(agent.spec)
        self._renews_login = "subscriptionType" in account
        in_force = {}
        with contextlib.suppress(UsageError):  # older releases lack the request
            in_force = await control("get_settings")
        may_bypass = options.has_flag(self.process.argv, *requests.BYPASS_FLAGS)
        self._settings = Settings(hello, in_force, agent.variant, may_bypass=may_bypass)
        if wanted.mcp_servers:  # not in its arguments, as they hold secrets
            servers = requests.mcp_servers(agent.launch, wanted.mcp_servers)
            added = await control("mcp_set_servers", servers=servers)
            self.post(
                updates.notice("warning", f"The MCP server {name} did not start.", as_text(reason))
                for name, reason in as_object(added.get("errors")).items()
            )
        self._offer_commands(hello)

    async def replay(self, rows: Sequence[Json]) -> None:
        for row in rows:
            self.post(self._translator.history(row))
        await self.flush()

    def describe(self) -> Json:
        return options.describe(self._settings.options)

    async def set_mode(self, mode_id: str) -> None:
        await self.set_config_option("mode", mode_id)

    async def set_config_option(self, config_id: str, value: str | bool) -> list[Json]:
        value = options.checked_value(self._settings.options, config_id, value)
        if config_id == "mode":
            await self._channel.control("set_permission_mode", mode=value)
        elif config_id == "model":
            await self._channel.control("set_model", model=value)
        else:
            effort = {"effortLevel": None if value == DEFAULT else value}
            await self._channel.control("apply_flag_settings", settings=effort)
        self._settings.values[config_id] = value
        return self._settings.options

    async def received(self, line: Json) -> None:
        subtype = line.get("subtype") if line["type"] == "system" else None
        if subtype == "api_retry":
            spec = self.agent.spec
            if reason := hopeless_retry(spec, line, renews_login=self._renews_login):
                self.fail_turn(reason)
        elif subtype == "commands_changed":
            self._offer_commands(line)
        elif subtype == "status":
            self._follow_mode(as_text(line.get("permissionMode")))
        self.post(self._translator.updates(line))
        if line["type"] == "result" and self._ends_our_turn(line):
            self._settle(line)
        await self.make_room()

    async def requested(self, request: Json) -> Json:
        if request.get("subtype") == "can_use_tool":
            return await self._decide(request)
        if request.get("subtype") == "elicitation":
            fields = ("message", "requested_schema", "url", "elicitation_id")
            params = questions.server_request(*map(request.get, fields))
            return await questions.elicit(self, self._client, params)
        raise UnsupportedError("Crosstie does not know this request.")

    def missed(self, reason: CrosstieError, head: bytes) -> None:
        self.fail_turn(reason)
        if not head.startswith((b'{"type":"assistant"', b'{"type":"user"', b'{"type":"stream')):
            self._settle({})  # it may have been the result

    async def _run_turn(self, blocks: Sequence[Json], meta: Json | None) -> Json:
        self._prompt_id = str(uuid.uuid4())
        message = requests.user_message(self.agent.launch, blocks, self._prompt_id)
        self._result = asyncio.get_running_loop().create_future()
        self._translator.begin_turn()
        await self._channel.send(message)
        return self._translator.response(await self._result)

    async def _interrupt(self) -> None:
        await self._channel.control("interrupt")

    async def _release(self) -> None:
        await self._channel.close()
        self.on_release()

    def _settle(self, result: Json) -> None:
        if self._result and not self._result.done():
            self._result.set_result(result)

    def _ends_our_turn(self, result: Json) -> bool:
        """claude also takes turns by itself, when work in the background has finished."""
        if answered := as_texts(result.get("user_message_uuids")):
            return self._prompt_id in answered
        return as_object(result.get("origin")).get("kind") in (None, "human")

    def _offer_commands(self, message: Json) -> None:
        if not is_guarded(self.agent.launch):
            self.post([commands_update(message.get("commands"))])

    def _follow_mode(self, mode: str) -> None:
        if mode and mode != self._settings.values["mode"]:
            self._settings.values["mode"] = mode
            listed = self._settings.options
            self.post([{"sessionUpdate": "current_mode_update", "currentModeId": mode}])
            self.post([{"sessionUpdate": "config_option_update", "configOptions": listed}])

    async def _decide(self, request: Json) -> Json:
        call_id, name = as_text(request.get("tool_use_id")), as_text(request.get("tool_name"))
        arguments = as_object(request.get("input"))
        self.post(self._translator.announce(call_id, name, arguments))
        if name == "AskUserQuestion":
            return await self._put_questions(call_id, arguments)
        rules = _lasting_rules(request)
        kinds = ["allow_once", *(["allow_always"] if rules else []), "reject_once"]
        chosen = await self.ask_permission(cards.card(call_id, name, arguments), *kinds)
        if chosen in (None, "reject_once"):
            return _DENIED
        lasting = {"updatedPermissions": rules} if chosen == "allow_always" else {}
        return {"behavior": "allow", "updatedInput": arguments, **lasting}

    async def _put_questions(self, call_id: str, arguments: Json) -> Json:
        asked = [questions.Question.read(entry) for entry in as_objects(arguments.get("questions"))]
        answers = await questions.ask_questions(self, self._client, call_id, asked)
        if answers is None:
            return _UNANSWERED
        given = {q.text: ", ".join(answer) for q, answer in zip(asked, answers, strict=True)}
        return {"behavior": "allow", "updatedInput": arguments | {"answers": given}}


def _lasting_rules(request: Json) -> list[Json]:
    """What "always" grants: the narrowest of claude's suggestions, and for this session only."""
    if request.get("suppress_always_allow_rule"):
        return []
    suggested = as_objects(request.get("permission_suggestions"))
    rules = [entry for entry in suggested if entry.get("type") == "addRules"]
    return [entry | {"destination": "session"} for entry in rules or suggested]
