"""Opening, finding, listing and configuring sessions on the real Gateway."""

import os

import pytest

from tests.interop.bridge import bridge, call, set_option, unique_key
from tests.support.editor import ErrorReply, start_editor
from tests.support.host import until


async def test_every_offered_value_can_be_set_and_every_command_is_listed(gateway, project):
    config = gateway.home / ".openclaw" / "openclaw.json"
    before = config.read_text()
    async with bridge(gateway) as editor:
        opened = await editor.request("session/new", cwd=str(project), mcpServers=[])
        session = opened["sessionId"]
        assert opened["configOptions"][0]["category"] == "model"
        for mode in opened["modes"]["availableModes"]:
            await editor.request("session/set_mode", sessionId=session, modeId=mode["id"])
            assert editor.of_kind("current_mode_update")[-1]["currentModeId"] == mode["id"]
        for option in reversed(opened["configOptions"]):
            for choice in option["options"]:
                reply = await set_option(editor, session, option["id"], choice["value"])
                now = {o["id"]: o["currentValue"] for o in reply["configOptions"]}
                assert now[option["id"]] == choice["value"]
        with pytest.raises(ErrorReply, match="mock/m1"):
            await set_option(editor, session, "model", "mock/none")

        (commands,) = await until(lambda: editor.of_kind("available_commands_update"))
        listed = (await call(gateway, "commands.list", agentId="main"))["commands"]
        assert len(commands["availableCommands"]) == len(listed) > 25

        await set_option(editor, session, "model", "mock/m1")
        assert await editor.ask(session, "/think low")
        assert editor.of_kind("current_mode_update")[-1]["currentModeId"] == "low"
        await editor.ask(session, "/stop")
    assert config.read_text() == before


async def test_sessions_are_listed_by_folder_and_resumed_and_deleted_by_id(gateway, model, project):
    elsewhere = project / "only-on-the-laptop"
    async with bridge(gateway) as editor:
        here, there = await editor.new_session(project), await editor.new_session(elsewhere)
        await until(lambda: "not in this project" in editor.text)
        prompt = model.script("Hello.")
        assert await editor.ask(here, prompt) == "Hello."
        assert await editor.ask(there, prompt) == "Hello."
        await editor.request("session/close", sessionId=here)

    async with bridge(gateway) as editor:
        for folder, session in ((project, here), (elsewhere, there)):
            (listed,) = (await editor.request("session/list", cwd=str(folder)))["sessions"]
            assert (listed["sessionId"], listed["cwd"]) == (session, str(folder))
            assert "Working directory" not in listed.get("title", "")
        everything = (await editor.request("session/list"))["sessions"]
        assert {here, there} <= {row["sessionId"] for row in everything}

        await editor.request("session/resume", sessionId=here, cwd="/")
        assert not editor.text
        row = (await call(gateway, "sessions.describe", key=here))["session"]
        assert row["spawnedCwd"] == str(project)

        await editor.request("session/delete", sessionId=here)
        with pytest.raises(ErrorReply, match="has no session") as refusal:
            await editor.load(here, project)
        assert refusal.value.code == -32002


async def test_flags_and_meta_choose_the_session(gateway, model, project):
    key = unique_key()
    label = f"Label {key[-12:]}"
    await call(gateway, "sessions.create", key=key, label=label)
    async with bridge(gateway, "--session-label", label) as editor:
        assert await editor.new_session(project) == key
        await editor.ask(key, model.script("Remember me."))
        second = await editor.new_session(project)
        assert second != key
        editor.updates.clear()
        await editor.load(second, project)
        assert editor.text == "Remember me."

        short = unique_key().removeprefix("agent:main:")
        with pytest.raises(ErrorReply, match=short):
            await editor.new_session(project, _meta={"sessionKey": short, "requireExisting": True})
        made = await editor.new_session(project, _meta={"sessionKey": short.upper()})
        assert made == f"agent:main:{short}"
        assert await editor.ask(made, model.script("Found.")) == "Found."

        await editor.new_session(project, _meta={"sessionKey": key, "resetSession": True})
        editor.updates.clear()
        await editor.load(key, project)
        assert "Remember me." not in editor.text
    assert "spawnedCwd" not in (await call(gateway, "sessions.describe", key=key))["session"]

    async with bridge(gateway, "--agent", "openclaw/nobody") as editor:
        with pytest.raises(ErrorReply, match="--agent: openclaw/main"):
            await editor.new_session(project)


async def test_a_wrong_token_is_explained_and_a_device_token_logs_in_alone(gateway, project, home):
    token_file = home / "token"
    token_file.write_text("not-the-token")
    flags = ("--url", gateway.url)
    async with start_editor(*flags, "--token-file", "~/token") as editor:
        with pytest.raises(ErrorReply, match="refused the credential from") as refusal:
            await editor.new_session(project)
        assert gateway.url in str(refusal.value) and "not-the-token" not in str(refusal.value)
        token_file.write_text(gateway.config["gateway"]["auth"]["token"] + "\r\n")
        assert await editor.new_session(project)
    async with start_editor(*flags) as editor:
        assert await editor.new_session(project)


async def test_an_openclaw_user_configures_nothing(gateway, project, home):
    gateway.write_config(home)
    async with start_editor(env=os.environ) as editor:
        assert (await editor.new_session(project)).startswith("agent:main:")
