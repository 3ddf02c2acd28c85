"""What is particular to the real claude."""

import json

import psutil
import pytest

from crosstie.errors import NotFoundError, NotLoggedInError, UnsupportedError, UsageError
from tests.interop import tool_server
from tests.interop.driving import driven
from tests.interop.model import Call, Say
from tests.support.host import choose

PERMISSION = "session/request_permission"
ALLOW = {PERMISSION: choose("allow_once")}


async def test_edits_are_diffs_and_always_lasts_for_the_session_only(home, model, project):
    path = str(project / "a.txt")
    change = {"file_path": path, "old_string": "one", "new_string": "two"}
    async with driven("claude", home, model, project) as agent:
        talk = await agent.talk(ALLOW)
        create = Say(calls=[Call("Write", {"file_path": path, "content": "one\n"})])
        await talk.ask(model.script(create, Say(calls=[Call("Edit", change)]), "Done."))
        assert [card["content"] for card in talk.cards] == [
            [{"type": "diff", "path": path, "oldText": None, "newText": "one\n"}],
            [{"type": "diff", "path": path, "oldText": "one", "newText": "two"}],
        ]
        assert talk.requests[1][1]["toolCall"]["content"] == talk.cards[1]["content"]
        assert talk.of_kind("usage_update")[-1]["used"] == 1000

        talk.answers[PERMISSION] = choose("allow_always")
        calls = (Say(calls=[Call("Bash", {"command": "touch b"})]) for _ in range(2))
        await talk.ask(model.script(*calls, "Done."))
        assert len(talk.requests) == 1
        assert [card["status"] for card in talk.cards] == ["completed"] * 2
    assert sorted(file.name for file in project.iterdir()) == ["a.txt", "b"]


async def test_model_effort_mode_and_system_prompt_take_effect(home, model, project):
    async with driven("claude/haiku", home, model, project) as agent:
        talk = await agent.talk(system_prompt="Speak like a lighthouse keeper.")
        await talk.ask(script := model.script("Aye."))
        assert "haiku" in model.requests(script)[0].body["model"]
        assert "lighthouse keeper" in model.requests(script)[0].messages[0][1]

        await talk.session.set_config_option("model", "Opus")
        await talk.session.set_config_option("effort", "low")
        await talk.session.set_mode("acceptEdits")
        write = Call("Write", {"file_path": str(project / "a"), "content": "a"})
        await talk.ask(script := model.script(Say(calls=[write]), "Aye."))
        body = model.requests(script)[0].body
        assert "opus" in body["model"]
        assert body["output_config"]["effort"] == "low"
        assert (project / "a").exists()
        assert not talk.requests
        assert talk.session.describe()["modes"]["currentModeId"] == "acceptEdits"
        with pytest.raises(UsageError, match="choose from default"):
            await talk.session.set_mode("bypassPermissions")


async def test_questions_plans_and_commands(home, model, project):
    options = [{"label": label, "description": "A colour"} for label in ("Red", "Blue")]
    question = {"question": "Which?", "header": "Colour", "multiSelect": False, "options": options}
    answers = {"elicitation/create": lambda _: {"action": "accept", "content": {"answer1": "Blue"}}}
    client, env = {"elicitation": {"form": {}}}, {"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}
    async with driven("claude", home, model, project, client=client, env=env) as agent:
        talk = await agent.talk(answers)
        script = model.script(
            Say(calls=[Call("AskUserQuestion", {"questions": [question]})]),
            Say(calls=[Call("TaskCreate", {"subject": "Paint", "description": "The door"})]),
            Say(calls=[Call("TaskUpdate", {"taskId": "1", "status": "in_progress"})]),
            "Done.",
        )
        await talk.ask(script)
        assert "Blue" in model.requests(script)[1].tool_results[0]
        steps = [(s["content"], s["status"]) for p in talk.of_kind("plan") for s in p["entries"]]
        assert steps == [("Paint", "pending"), ("Paint", "in_progress")]
        await talk.ask("/usage")
        assert "cost" in talk.text


async def test_mcp_servers_stay_out_of_its_arguments(home, model, project):
    broken = {"name": "broken", "command": str(project / "missing"), "args": [], "env": []}
    async with driven("claude", home, model, project) as agent:
        talk = await agent.talk(ALLOW, mcp_servers=[tool_server.STDIO, broken])
        await talk.session.flush()
        assert ["broken" in notice["title"] for notice in talk.of_kind("notice")] == [True]
        assert "words" not in str(psutil.Process(talk.session.process.pid).cmdline())
        await talk.ask(model.script(Say(calls=[Call("mcp__words__lookup", {"word": "a"})]), "."))
        assert "meaning-of-a" in json.dumps(talk.cards)


async def test_a_callers_own_output_flags_do_no_harm(home, model, project):
    args = ["--print", "--output-format", "json"]
    async with driven("claude", home, model, project, args=args) as agent:
        talk = await agent.talk()
        await talk.ask(model.script("4"))
        assert talk.text == "4"
        with pytest.raises(NotFoundError):
            await agent.reopen("00000000-0000-4000-8000-000000000000", replay=False)
        again = await agent.reopen(talk.session.id, replay=False)
        assert again.text == ""
        assert not talk.session.process.alive


async def test_with_tools_but_no_mentions_a_path_is_only_text(home, model, project):
    (home / "canary").write_text("words-in-a-mentioned-file")
    for mentions in (False, True):
        async with driven("claude", home, model, project, mentions=mentions) as agent:
            await (await agent.talk()).ask(f"@{home}/canary {(script := model.script('.'))}")
        assert ("words-in-a-mentioned-file" in model.requests(script)[0].text) == mentions


async def test_logged_out(home, model, project):
    without = ["ANTHROPIC_API_KEY"]
    async with driven("claude", home, model, project, without=without, own_tools=False) as agent:
        with pytest.raises(NotLoggedInError, match="Run `claude auth login`"):
            await agent.backend.check_login(str(project))
        with pytest.raises(UnsupportedError):
            await agent.backend.list_sessions(None, None)
        argv, _ = agent.backend.terminal_login(agent.capabilities.auth_methods[0])
        assert argv[1:] == ["auth", "login"]
        await agent.backend.logout()
