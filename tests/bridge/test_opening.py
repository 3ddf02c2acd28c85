"""Initializing, logging in, and opening, listing and closing sessions."""

import asyncio
import os

import pytest

from crosstie.acp import codes, updates
from crosstie.bridge import agent, params
from crosstie.bridge import session as session_module
from crosstie.errors import ConnectionLostError, NotInstalledError, NotLoggedInError
from crosstie.permissions import REQUEST_PERMISSION
from tests.support.editor import ErrorReply
from tests.support.host import until
from tests.support.scripted_agent import LOGINS
from tests.support.stage import StagedBackend, say, staged

COMMANDS = {"sessionUpdate": "available_commands_update", "availableCommands": []}
TEXT = [{"type": "text", "text": "Be brief."}]


@pytest.fixture(autouse=True)
def forget_notes():
    params.note.cache_clear()


async def refusal(request):
    with pytest.raises(ErrorReply) as caught:
        await request
    return caught.value


def order(editor):
    return [f["params"]["update"] if "method" in f else "result" for f in editor.received[1:]]


@pytest.mark.parametrize("version", [0, 1, 2, 65535, "2025-01-01", None])
async def test_any_version_is_answered_with_version_1(version):
    async with staged(StagedBackend(), initialize=False) as editor:
        hello = await editor.request("initialize", protocolVersion=version, info={"name": "new"})
    assert hello["protocolVersion"] == 1
    assert {"name", "version"} <= set(hello["agentInfo"])


async def test_only_what_can_be_relayed_is_offered():
    offered = {
        "promptCapabilities": {"image": True},
        "mcpCapabilities": {"http": True, "acp": True},
        "sessionCapabilities": {"list": {}, "fork": {}},
        "nes": {},
    }
    backend = StagedBackend(acp=offered)
    async with staged(backend, capabilities={"terminal": True, "subagents": {}}) as editor:
        for action in ("load", "resume", "delete", "fork"):
            request = editor.request(f"session/{action}", sessionId="s", cwd="/p")
            assert (await refusal(request)).code == codes.METHOD_NOT_FOUND
    assert backend.client == {"terminal": True}
    assert editor.hello["agentCapabilities"] == {
        "promptCapabilities": {"image": True},
        "mcpCapabilities": {"http": True},
        "sessionCapabilities": {"list": {}, "close": {}},
    }


async def test_an_agent_that_cannot_start_explains_itself_and_is_tried_again():
    faults = [NotInstalledError("Install it.")] * 2

    def open_backend():
        if faults:
            raise faults.pop()
        return StagedBackend()

    async with staged(open_backend) as editor:
        assert str(await refusal(editor.new_session("/p"))) == "Install it."
        assert await editor.ask(await editor.new_session("/p"), "hi") == "hi"


@pytest.mark.parametrize(
    ("local", "terminal", "offered"), [(True, True, 2), (True, False, 1), (False, True, 1)]
)
async def test_a_terminal_login_is_offered_only_where_it_can_run(local, terminal, offered):
    backend, client = StagedBackend(auth_methods=LOGINS), {"auth": {"terminal": terminal}}
    async with staged(backend, capabilities=client, local=local) as editor:
        through_us = {**LOGINS[1], "args": ["--login=tty"], "env": {}}
        assert editor.hello["authMethods"] == [LOGINS[0], through_us][:offered]


@pytest.mark.parametrize("local", [True, False])
async def test_only_a_local_client_can_log_out(local):
    backend = StagedBackend(acp={"auth": {"logout": {}}}, auth_methods=LOGINS)
    async with staged(backend, local=local) as editor:
        assert await editor.request("authenticate", methodId="key") == {}
        await asyncio.gather(editor.request("logout"), return_exceptions=True)
    assert ("auth" in editor.hello["agentCapabilities"]) == local
    assert backend.logged_in == (False if local else "key")


@pytest.mark.parametrize(("logins", "code"), [(LOGINS, -32000), ([], codes.INTERNAL_ERROR)])
async def test_a_login_is_demanded_only_where_one_is_offered(logins, code):
    async def logged_out(session):
        raise NotLoggedInError("Run `agent login`.")

    async with staged(StagedBackend(opening=logged_out, auth_methods=logins)) as editor:
        error = await refusal(editor.new_session("/p"))
    assert (error.code, str(error)) == (code, "Run `agent login`.")


async def test_updates_and_requests_wait_for_the_new_sessions_result():
    asked = []
    question = updates.permission_request({"toolCallId": "t"}, "allow_once")

    async def eager(session):
        await session.host.update(COMMANDS)
        asked.append(asyncio.create_task(session.host.request(REQUEST_PERMISSION, question)))
        await asyncio.sleep(0.01)
        await session.host.update(say("early"))

    answers = {REQUEST_PERMISSION: lambda _: updates.NO_CHOICE}
    async with staged(StagedBackend(opening=eager), answers=answers) as editor:
        session = await editor.new_session("/p")
        assert await asked[0] == updates.NO_CHOICE
    assert editor.received[-1]["params"]["sessionId"] == session
    methods = [frame.get("method") for frame in editor.received[1:]]
    assert methods == [None, "session/update", "session/update", REQUEST_PERMISSION]
    assert editor.updates == [COMMANDS, say("early")]


async def test_an_agent_that_floods_while_opening_fails_that_session(monkeypatch):
    monkeypatch.setattr(session_module, "MAX_HELD_UPDATES", 3)

    async def flood(session):
        for _ in range(4):
            await session.host.update(COMMANDS)

    backend = StagedBackend(opening=flood)
    async with staged(backend) as editor:
        assert "while opening" in str(await refusal(editor.new_session("/p")))
    assert backend.sessions[0].closed


async def test_load_replays_before_its_result_and_resume_does_not():
    async with staged(StagedBackend(history=[say("a"), say("b")])) as editor:
        assert await editor.load("old", "/p") == {}
        assert await editor.request("session/resume", sessionId="other", cwd="/p") == {}
        assert order(editor) == [say("a"), say("b"), "result", "result"]
        assert await editor.ask("old", "hi") == "hi"


async def test_a_prompt_may_follow_a_load_without_waiting_for_it():
    backend = StagedBackend(history=[say("old ")], opening=lambda _: asyncio.sleep(0.01))
    async with staged(backend) as editor:
        await asyncio.gather(editor.load("s", "/p"), editor.prompt("s", "new"))
        assert order(editor) == [say("old "), "result", say("new"), "result"]


async def test_loading_an_open_session_closes_its_earlier_self():
    backend = StagedBackend()
    async with staged(backend) as editor:
        await editor.load(await editor.new_session("/p"), "/p")
        assert [session.closed for session in backend.sessions] == [True, False]


async def test_an_unknown_session_is_not_found():
    async with staged(StagedBackend()) as editor:
        for request in (
            editor.load("missing", "/p"),
            editor.prompt("missing", "hi"),
            editor.request("session/set_mode", sessionId="missing", modeId="m"),
            editor.request(
                "session/set_config_option", sessionId="missing", configId="c", value="v"
            ),
            editor.request("session/resume", sessionId="missing", cwd="/p"),
        ):
            assert (await refusal(request)).code == codes.RESOURCE_NOT_FOUND
        data = [frame["error"]["data"] for frame in editor.received if "error" in frame]
        assert data == [{"sessionId": "missing"}] * 5
        assert await editor.request("session/delete", sessionId="missing") == {}
        assert await editor.request("session/close", sessionId="missing") == {}


async def test_all_of_a_new_sessions_params_reach_the_agent():
    backend = StagedBackend(system_prompt=True)
    server = {"name": "s", "command": "/bin/s", "args": [], "env": []}
    async with staged(backend) as editor:
        await editor.new_session(
            "/p",
            mcpServers=[server],
            additionalDirectories=["/q"],
            systemPrompt={"mode": "append", "content": TEXT},
            _meta={"sessionKey": "k"},
        )
    options = backend.sessions[0].options
    assert (options.cwd, options.additional_directories) == ("/p", ["/q"])
    assert (options.mcp_servers, options.meta) == ([server], {"sessionKey": "k"})
    assert options.system_prompt == "Be brief."


@pytest.mark.parametrize(
    "wrong",
    [
        {"cwd": None},
        {"cwd": ""},
        {"cwd": 5},
        {"cwd": "/a\0b"},
        {"mcpServers": {"name": {}}},
        {"mcpServers": ["x"]},
        {"systemPrompt": {"mode": "_other", "content": TEXT}},
        {"systemPrompt": {"mode": "append", "content": [{"type": "resource_link", "uri": "a:b"}]}},
    ],
)
async def test_wrong_params_open_nothing(wrong):
    backend = StagedBackend(system_prompt=True)
    async with staged(backend) as editor:
        request = editor.request("session/new", **{"cwd": "/p", "mcpServers": [], **wrong})
        assert (await refusal(request)).code == codes.INVALID_PARAMS
    assert backend.sessions == []


async def test_harmless_slips_are_mended_and_noted_once(caplog):
    backend = StagedBackend()
    async with staged(backend, initialize=False) as editor:
        for _ in range(2):
            session = (await editor.request("session/new", cwd="."))["sessionId"]
            await editor.request("session/prompt", sessionId=session, prompt="a")
            await editor.request("session/prompt", sessionId=session, prompt=[{"text": "b"}])
    assert editor.text == "abab"
    assert backend.sessions[0].options.cwd == os.getcwd()
    for slip in ("initialize", "mcpServers", "absolute path", "not an array", "no type"):
        assert caplog.text.count(slip) == 1


async def test_a_relative_extra_folder_is_taken_from_the_sessions_own(project):
    backend = StagedBackend()
    async with staged(backend) as editor:
        await editor.new_session(project, additionalDirectories=["../lib"])
    assert backend.sessions[0].options.additional_directories == [str(project.parent / "lib")]


async def test_list_passes_on_the_folder_and_the_cursor():
    async with staged(StagedBackend()) as editor:
        page = await editor.request("session/list", cwd="/p", cursor="next")
    assert page == {"sessions": [{"sessionId": "next", "cwd": "/p"}]}


async def test_sessions_past_the_limit_are_refused_until_one_closes(monkeypatch):
    monkeypatch.setattr(agent, "MAX_OPEN_SESSIONS", 2)
    async with staged(StagedBackend()) as editor:
        first, second = await asyncio.gather(editor.new_session("/p"), editor.new_session("/p"))
        assert first != second
        assert "Close one" in str(await refusal(editor.new_session("/p")))
        await editor.request("session/close", sessionId=first)
        assert await editor.new_session("/p")


async def test_a_failed_or_cancelled_opening_takes_no_room(monkeypatch):
    monkeypatch.setattr(agent, "MAX_OPEN_SESSIONS", 1)
    attempts = []

    async def flaky(session):
        attempts.append(session)
        if len(attempts) == 1:
            raise ConnectionLostError("Down.")
        if len(attempts) == 2:
            await asyncio.Event().wait()

    async with staged(StagedBackend(opening=flaky)) as editor:
        await refusal(editor.new_session("/p"))
        hanging = editor.request("session/new", cwd="/p", mcpServers=[])
        await until(lambda: len(attempts) == 2)
        editor.notify("$/cancel_request", requestId=editor.last_id)
        assert (await refusal(hanging)).code == codes.REQUEST_CANCELLED
        assert await editor.new_session("/p")


@pytest.mark.parametrize("method", ["nope", "_vendor/custom", "session/fork"])
async def test_an_unknown_method_is_not_found_and_its_notification_ignored(method):
    async with staged(StagedBackend()) as editor:
        editor.notify(method)
        assert (await refusal(editor.request(method))).code == codes.METHOD_NOT_FOUND
    assert len(editor.received) == 2
