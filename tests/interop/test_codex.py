"""What is particular to the real codex."""

import asyncio
import json
import subprocess
import sys
import threading

import pytest

from crosstie.errors import NotFoundError, NotLoggedInError
from tests.interop import tool_server
from tests.interop.agents import AGENTS, KEY
from tests.interop.driving import driven, processes_at
from tests.interop.model import Call, Say
from tests.support.host import choose, until

PERMISSION = "session/request_permission"
ALLOW = {PERMISSION: choose("allow_once")}
PATCH = """*** Begin Patch
*** Update File: a
@@
 one
-two
+2
*** Add File: b
+B
*** End Patch"""

shell = AGENTS["codex"].shell


async def test_patches_are_diffs_and_plans_are_plans(home, model, project):
    (project / "a").write_text("one\ntwo\n")
    plan = Call("update_plan", {"plan": [{"step": "Patch", "status": "in_progress"}]})
    async with driven("codex/gpt-5.5", home, model, project) as agent:
        talk = await agent.talk(ALLOW)
        script = model.script(Say(calls=[plan]), Say(calls=[Call("apply_patch", PATCH)]), "Done.")
        response = await talk.ask(script)
    assert talk.requests[0][1]["toolCall"]["content"] == talk.cards[0]["content"]
    assert talk.cards[0]["content"] == [
        {"type": "diff", "path": f"{project}/a", "oldText": "one\ntwo\n", "newText": "one\n2\n"},
        {"type": "diff", "path": f"{project}/b", "oldText": None, "newText": "B\n"},
    ]
    assert (project / "a").read_text() == "one\n2\n"
    assert talk.of_kind("plan")[0]["entries"][0]["status"] == "in_progress"
    assert response["usage"]["totalTokens"] == 3300


async def test_model_effort_mode_and_system_prompt_take_effect(home, model, project):
    async with driven("codex", home, model, project) as agent:
        talk = await agent.talk(system_prompt="Speak like a lighthouse keeper.")
        await talk.session.set_config_option("model", "GPT-5.5")
        await talk.session.set_config_option("effort", "low")
        await talk.session.set_mode("full-access")
        await talk.ask(script := model.script(Say(calls=[shell("touch a")]), "Aye."))
        body = model.requests(script)[0].body
        assert (body["model"], body["reasoning"]["effort"]) == ("gpt-5.5", "low")
        assert "lighthouse keeper" in json.dumps(body)
        assert (project / "a").exists()
        assert not talk.requests

        await talk.session.set_mode("read-only")
        await talk.ask(script := model.script(Say(calls=[shell("touch b")]), "Aye."))
        assert "Read-only file system" in model.requests(script)[1].tool_results[-1]
        assert not talk.requests

        await talk.session.set_mode("ask")
        await talk.ask(model.script(Say(calls=[shell("touch b")]), "Aye."))
        assert [card["status"] for card in talk.cards] == ["failed"]
        assert not (project / "b").exists()
        assert (await talk.ask(model.script(Say("Cut", cut_off=True))))[
            "stopReason"
        ] == "max_tokens"
        assert talk.text == "Cut"


async def test_the_users_own_policy_is_kept(home, model, project):
    args = ["-c", "approval_policy=never", "-c", "sandbox_mode=danger-full-access"]
    async with driven("codex", home, model, project, args=args) as agent:
        talk = await agent.talk()
        await talk.ask(model.script(Say(calls=[shell("touch a")]), "."))
        assert talk.session.describe()["modes"]["currentModeId"] == "configured"
    assert (project / "a").exists()


async def test_sessions_run_side_by_side_and_take_their_servers_with_them(home, model, project):
    async with driven("codex", home, model, project) as agent:
        slow, quick = await agent.talk(), await agent.talk(ALLOW, mcp_servers=[tool_server.STDIO])
        held = threading.Event()
        turn = asyncio.create_task(slow.ask(model.script(Say(["Slow", held, "ly."]))))
        await until(lambda: slow.text)
        await quick.ask(model.script(Say(calls=[Call("mcp__words.lookup", {"word": "a"})]), "Ok."))
        held.set()
        await turn
        assert (slow.text, quick.text) == ("Slowly.", "Ok.")
        assert "meaning-of-a" in json.dumps(quick.cards)

        assert "tool_server" in str(processes_at(home))
        await quick.session.close()
        await until(lambda: "tool_server" not in str(processes_at(home)), timeout=20)
        await agent.backend.delete_session(quick.session.id)
        with pytest.raises(NotFoundError):
            await agent.reopen(quick.session.id, replay=False)


async def test_with_its_tools_off_a_real_model_gets_only_the_sessions(home, model, project):
    """Its real models are offered other tools than one that it does not know."""
    (home / "canary").write_text("one\ntwo\n")
    own = f'mcp_servers.own={{command="{sys.executable}", args=["{tool_server.__file__}"]}}'
    launch = {"own_tools": False, "args": ["-c", own]}
    async with driven("codex/gpt-5.5", home, model, project, **launch) as agent:
        talk = await agent.talk(ALLOW, mcp_servers=[tool_server.STDIO])
        patch = Call("apply_patch", PATCH.replace("File: a", f"File: {home}/canary"))
        await talk.ask(script := model.script(Say(calls=[patch]), "."))
    tools = model.requests(script)[0].tools
    assert [tool for tool in tools if "mcp_resource" not in tool] == [
        "apply_patch",
        "mcp__words.lookup",
    ]
    assert (home / "canary").read_text() == "one\ntwo\n"
    assert not talk.requests


async def test_a_login_in_a_terminal_counts_at_once(home, model, project):
    args = ["-c", "model_provider=openai", "-c", f'openai_base_url="{model.url}/v1"']
    async with driven("codex", home, model, project, args=args) as agent:
        with pytest.raises(NotLoggedInError, match="Run `codex login`"):
            await agent.talk()
        argv, env = agent.backend.terminal_login(agent.capabilities.auth_methods[0])
        subprocess.run([*argv, "--with-api-key"], env=env, input=KEY.encode(), check=True)
        await agent.talk()
        await agent.backend.logout()
        with pytest.raises(NotLoggedInError):
            await agent.backend.check_login(str(project))
