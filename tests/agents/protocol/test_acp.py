"""The driver for ACP agents. Those that cannot be installed are played from their docs."""

import json
import os

import pytest

from crosstie.agents.builtin import AGENTS
from crosstie.agents.drivers.common.prompts import INVISIBLE
from crosstie.backend import SessionOptions
from crosstie.errors import (
    AgentError,
    NotFoundError,
    NotLoggedInError,
    RateLimitError,
    UnsupportedError,
    UsageError,
)
from tests.support.host import RecordingHost

DOCUMENTED = {
    "cursor-cli": "acp",
    "amazon-q": "acp",
    "copilot": "--acp --stdio",
    "auggie": "--acp",
    "droid": "exec --output-format acp",
    "kimi": "acp",
    "vibe": "",
    "junie": "--acp=true",
    "qoder": "--acp",
    "stakpak": "acp",
    "cagent": "acp",
    "kilo": "acp",
    "devin": "acp",
    "grok": "agent stdio",
    "pi": "",
    "pool": "acp",
}


def update(kind, **fields):
    params = {"sessionId": "s1", "update": {"sessionUpdate": kind, **fields}}
    return ["send", {"method": "session/update", "params": params}]


def request(method, **params):
    return ["ask", {"id": "q", "method": method, "params": {"sessionId": "s1", **params}}]


def hello(**fields):
    return {"initialize": {"result": {"protocolVersion": 1, **fields}}}


@pytest.mark.parametrize(("name", "args"), DOCUMENTED.items())
async def test_an_agent_that_was_never_run_is_started_as_documented(puppet, name, args):
    agent = await puppet(name)
    chat = await agent.chat()
    assert [await chat.say("one"), await chat.say("two")] == ["one", "two"]
    assert agent.log[0]["argv"] == args.split()
    assert not agent.capabilities.mcp_tools


def test_every_acp_program_knows_what_turns_its_protocol_on():
    for spec in AGENTS.values():
        for program in (program for program in spec.programs if program.driver == "acp"):
            assert program.quirks.protocol_args == program.spawn_args, spec.id


@pytest.mark.parametrize(
    "method", ["cursor/ask_question", "cursor/create_plan", "fs/read_text_file"]
)
async def test_a_request_that_nobody_offered_is_answered_at_once(puppet, method):
    chat = await (await puppet("cursor-cli")).chat()
    assert json.loads(await chat.say(request(method)))["error"]["code"] == -32601
    assert not chat.requests


async def test_files_terminals_and_unknown_updates_pass_through(puppet):
    client = {"fs": {"readTextFile": True}, "terminal": True}
    agent = await puppet("kimi", client=client)
    answers = {"fs/read_text_file": lambda _: {"content": "A"}, "terminal/create": lambda p: p}
    chat = await agent.chat(answers)
    assert agent.sent("initialize")[0]["clientCapabilities"] == client
    text = await chat.say(request("fs/read_text_file", path="/a"))
    assert json.loads(text)["result"] == {"content": "A"}
    text = await chat.say(request("terminal/create", command="ls"))
    assert json.loads(text)["result"] == {"command": "ls"}
    await chat.say(update("novelty", _meta={"x": 1}))
    assert chat.updates == [{"sessionUpdate": "novelty", "_meta": {"x": 1}}]


@pytest.mark.parametrize(
    ("name", "launch", "argv", "modes"),
    [
        ("qwen", {}, ["--acp"], ["default"]),
        ("qwen", {"args": ["--model", "m"]}, ["--acp", "--model", "m"], ["default"]),
        ("qwen", {"args": ["--acp", "--yolo"]}, ["--acp", "--yolo"], []),
        ("qwen", {"args": ["--yolo"], "mentions": False}, ["--acp", "--yolo"], ["default"]),
        ("gemini", {"args": ["--experimental-acp"]}, ["--experimental-acp"], ["default"]),
        ("amazon-q", {"args": ["--agent", "a"]}, ["acp", "--agent", "a"], []),
        ("goose", {}, ["acp"], ["approve"]),
        ("goose", {"env": {"GOOSE_MODE": "auto"}}, ["acp"], []),
    ],
)
async def test_it_asks_unless_the_user_said_otherwise(puppet, name, launch, argv, modes):
    agent = await puppet(name, **launch)
    await agent.chat()
    assert agent.log[0]["argv"] == argv
    assert [params["modeId"] for params in agent.sent("session/set_mode")] == modes


@pytest.mark.parametrize(
    ("launch", "inherited", "used"),
    [
        ({}, None, "qwen-asking.json"),
        ({}, "/machine/own.json", "own.json"),
        ({"args": ["--approval-mode=default"]}, None, ""),
        ({"mentions": False}, "/machine/own.json", "qwen-guarded.json"),
    ],
)
async def test_qwens_rule_to_ask_displaces_no_defaults(
    puppet, monkeypatch, launch, inherited, used
):
    name = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
    if inherited:
        monkeypatch.setenv(name, inherited)
    agent = await puppet("qwen", **launch)
    assert os.path.basename(agent.log[0]["env"].get(name, "")) == used


async def test_an_agent_that_cannot_be_made_to_ask_gets_no_session(puppet):
    refusal = {"session/set_mode": {"error": {"code": -32602, "message": "No such mode"}}}
    with pytest.raises(UsageError, match="No such mode"):
        await (await puppet("goose", replies=refusal)).chat()


async def test_gemini_is_told_to_trust_only_an_empty_folder(puppet, project):
    assert (await puppet("gemini", own_tools=False)).capabilities.mcp_tools
    (project / ".gemini").mkdir()
    agent = await puppet("gemini", own_tools=False)
    assert not agent.capabilities.mcp_tools
    assert "GEMINI_CLI_TRUST_WORKSPACE" not in agent.log[0]["env"]
    chat = await agent.chat(mcp_servers=[{"name": "a", "command": "a", "args": [], "env": []}])
    await chat.session.flush()
    assert "trusts" in chat.of_kind("notice")[0]["title"]
    assert await chat.say("/init") == f"{INVISIBLE}/init"


async def test_a_variant_picks_the_model_in_either_form(puppet):
    option = {"id": "llm", "category": "model", "options": [{"value": "a/Big", "name": "Large"}]}
    replies = {"session/new": {"result": {"sessionId": "s1", "configOptions": [option]}}}
    agent = await puppet("kimi/big", replies=replies)
    await agent.chat()
    assert agent.sent("session/set_config_option")[0]["value"] == "a/Big"

    models = {"currentModelId": "a", "availableModels": [{"modelId": "b", "name": "Bee"}]}
    replies = {"session/new": {"result": {"sessionId": "s1", "models": models}}}
    agent = await puppet("kimi/bee", replies=replies)
    assert (await agent.chat()).session.describe()["configOptions"][0]["currentValue"] == "b"
    assert agent.sent("session/set_model")[0]["modelId"] == "b"


@pytest.mark.parametrize(
    ("error", "expected", "words"),
    [
        ({"code": -32000, "message": "Sign in"}, NotLoggedInError, "cursor-agent login"),
        ({"code": 429, "message": "Slow down"}, RateLimitError, "Slow down"),
        (
            {"code": -32603, "message": "Internal error", "data": "Missing provider"},
            NotLoggedInError,
            "provider",
        ),
        (
            {"code": -32603, "message": "Internal error", "data": {"details": "Full"}},
            AgentError,
            "Full",
        ),
        ({"code": -32603, "message": "Session s1 not found"}, NotFoundError, "s1"),
    ],
)
async def test_an_error_reply_is_typed(puppet, error, expected, words):
    chat = await (await puppet("cursor-cli", replies={"session/prompt": {"error": error}})).chat()
    with pytest.raises(expected, match=words):
        await chat.say("hello")


async def test_a_failure_dressed_as_an_answer_is_an_error_only_at_the_end(puppet):
    text = (
        "Ran into this error: Rate limit exceeded.\n\nPlease retry if you think this is transient."
    )
    chat = await (await puppet("goose")).chat()
    with pytest.raises(RateLimitError):
        await chat.say(["say", text])
    assert chat.text == ""
    assert await chat.say(["say", text], ["say", " It says."]) == f"{text} It says."


async def test_a_command_that_the_agent_swallows_is_an_error(puppet):
    commands = update("available_commands_update", availableCommands=[{"name": "quiet"}])
    silence = {"session/prompt": {"result": {"stopReason": "end_turn"}}}
    replies = silence | {"session/set_mode": [commands, ["send", {"id": 3, "result": {}}]]}
    chat = await (await puppet("qwen", replies=replies)).chat()
    assert await chat.say("/quiet") == ""
    with pytest.raises(UsageError, match="no command /usr/bin/env"):
        await chat.say("/usr/bin/env fails")


async def test_each_call_gets_one_card(puppet):
    chat = await (await puppet("cline")).chat()
    await chat.say(
        update("tool_call_update", toolCallId="a", title="Never announced"),
        update("tool_call", toolCallId="a", title="Announced late"),
        update("tool_call_update", toolCallId="a", status="completed"),
        update("tool_call_update", toolCallId="a", title="Renamed after its end"),
    )
    assert [(c["title"], c["status"]) for c in chat.cards] == [
        ("Renamed after its end", "completed")
    ]


async def test_a_login_is_relayed_and_one_in_a_terminal_gets_a_new_process(puppet):
    method = {"id": "t", "name": "T", "type": "terminal", "args": ["--in"], "env": {"A": "1"}}
    refusal = {"session/new": {"error": {"code": -32000, "message": "Log in"}}}
    agent = await puppet("kimi", replies=hello(authMethods=[method]) | refusal)
    argv, env = agent.backend.terminal_login(agent.capabilities.auth_methods[0])
    assert (argv[1:], env["A"]) == (["acp", "--in"], "1")
    for _ in range(2):
        with pytest.raises(NotLoggedInError):
            await agent.chat()
    assert len(agent.sent("initialize")) == 2
    await agent.backend.logout()
    assert agent.sent("logout") == [{}]


async def test_reopening_without_replay_hides_the_history(puppet, project):
    old = update("agent_message_chunk", content={"type": "text", "text": "old"})
    load = {"session/load": [old, ["send", {"id": 2, "result": {}}]]}
    options = SessionOptions(cwd=str(project))
    for replay, text in ((True, "old"), (False, "")):
        agent = await puppet("kimi", replies=hello(agentCapabilities={"loadSession": True}) | load)
        await agent.backend.load_session("s1", options, host := RecordingHost(), replay=replay)
        assert host.text == text
    with pytest.raises(UnsupportedError):
        await (await puppet("kimi")).backend.load_session("s1", options, host, replay=True)


async def test_another_version_of_the_protocol_is_refused(puppet):
    with pytest.raises(AgentError, match="speaks ACP version 2"):
        await puppet("kimi", replies=hello(protocolVersion=2))
