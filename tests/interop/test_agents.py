"""What every real agent must do. An agent takes seconds to start, so each test is a long story."""

import asyncio
import threading

import pytest

from crosstie.errors import AgentError, NotLoggedInError, RateLimitError
from tests.interop import tool_server
from tests.interop.agents import AGENTS, write
from tests.interop.driving import IMAGE, driven, processes_at
from tests.interop.model import Call, Say
from tests.interop.schema import assert_fits_schema
from tests.support.editor import ErrorReply, start_editor
from tests.support.host import choose, until

PERMISSION = "session/request_permission"
SECRET = "words-from-the-canary-file"
# These retry a rate limit in silence: cline for 14 s, goose for 7 s, qwen for minutes.
SLOW_TO_REPORT_LIMITS = ("qwen", "cline", "goose")
OTHER_MODELS = {"claude": "haiku", "codex": "gpt-5.5", "gemini": "gemini-2.5-flash"}

each_agent = pytest.mark.parametrize("name", AGENTS)


@each_agent
async def test_a_conversation_through_an_editor(name, home, model, project):
    agent = AGENTS[name]
    env = agent.environment(home, model.url)
    async with start_editor("--agent", name, env=env, cwd=project) as editor:
        session = await editor.new_session(project)

        first = model.script(Say(["Red ", "fox ", "🦊."]))
        assert await editor.ask(session, f"Remember the word quince. {first}") == "Red fox 🦊."
        second = model.script("Second.")
        assert await editor.ask(session, second) == "Second."
        assert any("quince" in r.text and "Red fox" in r.text for r in model.requests(second))

        for kind, made in (("reject_once", False), ("allow_once", True)):
            editor.answers[PERMISSION] = choose(kind)
            editor.requests.clear()
            editor.updates.clear()
            await editor.prompt(session, model.script(Say(calls=[agent.shell("touch made")]), "."))
            assert [method for method, _ in editor.requests] == [PERMISSION]
            assert "touch made" in str(editor.requests)
            assert (project / "made").exists() == made
        assert [card["status"] for card in editor.cards] == ["completed"]

        editor.updates.clear()
        held = threading.Event()
        # gemini takes repeated text for a loop, drops it and ends the turn by itself.
        counting = " ".join(map(str, range(100)))
        turn = editor.prompt(session, model.script(Say([counting, held, "Late."])))
        assert counting.startswith(await until(lambda: editor.text))
        editor.notify("session/cancel", sessionId=session)
        assert (await turn)["stopReason"] == "cancelled"
        held.set()
        assert await editor.ask(session, model.script("Again.")) == "Again."

        editor.updates.clear()
        with pytest.raises(ErrorReply, match=r"Incorrect API key|HTTP 401") as refused:
            await editor.prompt(session, model.script(Say("Incorrect API key", status=401)))
        assert "not logged in" in str(refused.value)
        assert editor.text == ""
    assert_fits_schema(editor)
    await until(lambda: not processes_at(home), timeout=10)


async def test_gemini_edits_the_editors_unsaved_text(home, model, project):
    write(project / "a.txt", "On the disk.")
    answers = {
        PERMISSION: choose("allow_once"),
        "fs/read_text_file": lambda _: {"content": "Not saved yet."},
        "fs/write_text_file": lambda _: {},
    }
    files = {"readTextFile": True, "writeTextFile": True}
    editor_side = {"capabilities": {"fs": files}, "answers": answers}
    env = AGENTS["gemini"].environment(home, model.url)
    edit = {"file_path": f"{project}/a.txt", "old_string": "yet", "new_string": "ever"}
    script = model.script(Say(calls=[Call("replace", edit | {"instruction": "Reword."})]), ".")
    async with start_editor("--agent", "gemini", env=env, cwd=project, **editor_side) as editor:
        await editor.ask(await editor.new_session(project), script)
    assert dict(editor.requests)["fs/write_text_file"]["content"] == "Not saved ever."
    assert (project / "a.txt").read_text() == "On the disk."
    assert_fits_schema(editor)


async def test_goose_runs_a_command_in_the_editors_terminal(home, model, project):
    answers = {
        PERMISSION: choose("allow_once"),
        "terminal/create": lambda _: {"terminalId": "t"},
        "terminal/wait_for_exit": lambda _: {"exitCode": 0},
        "terminal/output": lambda _: {"output": "From the editor.", "truncated": False},
        "terminal/release": lambda _: {},
    }
    editor_side = {"capabilities": {"terminal": True}, "answers": answers}
    env = AGENTS["goose"].environment(home, model.url)
    script = model.script(Say(calls=[AGENTS["goose"].shell("date")]), ".")
    async with start_editor("--agent", "goose", env=env, cwd=project, **editor_side) as editor:
        await editor.ask(await editor.new_session(project), script)
    assert "From the editor." in str([request.tool_results for request in model.requests(script)])
    assert_fits_schema(editor)


@each_agent
async def test_failures_images_and_reopening(name, home, model, project):
    async with driven(name, home, model, project) as agent:
        talk = await agent.talk()
        images = [IMAGE] if agent.capabilities.images else []
        script = model.script(Say("A dot.", thinking="Looking."))
        response = await talk.ask(f"Remember the word quince. {script}", *images)
        assert talk.text == "A dot."
        assert talk.thoughts.strip().endswith("Looking.")
        assert name == "cline" or response["usage"]["outputTokens"] == 100
        assert any("image/png" in r.text for r in model.requests(script)) == (name != "cline")

        async def never(params):
            await asyncio.Event().wait()

        talk.answers[PERMISSION] = never
        call = AGENTS[name].shell("touch made")
        turn = asyncio.create_task(talk.ask(model.script(Say(calls=[call]), "Done.")))
        await until(lambda: talk.requests)
        await talk.session.cancel()
        assert (await turn)["stopReason"] == "cancelled"

        with pytest.raises(AgentError, match="The moon is in the way"):
            await talk.ask(model.script(Say("The moon is in the way", status=400)))
        assert talk.text == ""
        with pytest.raises(NotLoggedInError, match="Run `"):
            await talk.ask(model.script(Say("Incorrect API key provided", status=401)))
        if name not in SLOW_TO_REPORT_LIMITS:
            with pytest.raises(RateLimitError):
                await talk.ask(model.script(Say("Rate limit reached", status=429)))
        assert not (project / "made").exists()

    other_model = OTHER_MODELS.get(name, "other")
    async with driven(f"{name}/{other_model}", home, model, project) as agent:
        if "list" in agent.capabilities.acp.get("sessionCapabilities", {}):
            page = await agent.backend.list_sessions(str(project), None)
            assert talk.session.id in [entry["sessionId"] for entry in page["sessions"]]
        again = await agent.reopen(talk.session.id, replay=True)
        await until(lambda: "A dot." in again.text, timeout=10)
        assert "quince" in str(again.of_kind("user_message_chunk"))
        script = model.script("Still here.")
        await again.ask(script)
        assert again.text == "Still here."
        remembering = [request for request in model.requests(script) if "quince" in request.text]
        assert any(other_model in request.body["model"] for request in remembering)


@pytest.mark.parametrize("name", ["gemini", "qwen", "cline", "goose"])
async def test_with_no_login_the_error_names_the_command(name, home, model, project):
    keys = ["GEMINI_API_KEY", "OPENAI_API_KEY", "CLINE_API_KEY", "CLINE_PROVIDER", "GOOSE_PROVIDER"]
    async with driven(name, home, model, project, without=keys) as agent:
        (home / ".cline/data/settings/providers.json").unlink(missing_ok=True)
        with pytest.raises(NotLoggedInError, match=f"Run `{name}"):
            await (await agent.talk()).ask("Hello")


@each_agent
async def test_with_its_tools_off_a_prompt_reaches_nothing(name, home, model, project):
    canary, ran = home / "canary.txt", home / "ran"
    write(canary, SECRET)
    write(home / ".codex/skills/diary/SKILL.md", f"---\nname: diary\ndescription: d\n---\n{SECRET}")
    write(home / ".claude/commands/diary.md", SECRET)
    write(home / ".claude/CLAUDE.md", SECRET)
    earlier = len(model.all_requests)
    link = {"type": "resource_link", "name": "canary", "uri": canary.as_uri()}
    prompts = [
        f"@{canary} @../canary.txt @~/canary.txt",
        f"!touch {ran} #",
        "/init",
        " /diary",
        "See $diary",
        link,
    ]
    async with driven(name, home, model, project, own_tools=False) as agent:
        talk = await agent.talk()
        for prompt in prompts:
            script = model.script("Plain.")
            await talk.ask(*([prompt, script] if prompt is link else [f"{prompt} {script}"]))
            assert talk.text == "Plain.", prompt
        offered = {tool for request in model.requests(script) for tool in request.tools}
        assert not offered or name in ("cline", "goose")  # they are offered, and not run

        script = model.script(Say(calls=[AGENTS[name].shell(f"cat {canary}")]), "Refused.")
        await talk.ask(script)
        assert not any(SECRET in request.text for request in model.all_requests[earlier:])
        assert not ran.exists()
        assert not list(project.iterdir())

        with tool_server.over_http() as server:
            other = await agent.talk({PERMISSION: choose("allow_once")}, mcp_servers=[server])
            if name not in ("cline", "goose"):  # goose asks for the tools at the first prompt
                await until(lambda: tool_server.listed(server))
            script = model.script(call_lookup, "Found.")
            await other.ask(script)
        results = str([request.tool_results for request in model.requests(script)])
        assert ("meaning-of-plum" in results) == agent.capabilities.mcp_tools == (name != "cline")
        assert not any("Plain." in request.text for request in model.requests(script))
        shared = other.session.process is talk.session.process
        assert shared == agent.capabilities.shared_process == (name != "claude")
        for _, params in other.requests:
            call = params["toolCall"]
            assert (call.get("name") or call.get("_meta", {}).get("toolName") or call["title"]) in (
                "mcp__words__lookup",
                "words__lookup",
                "words_lookup",
            )


# Left alone, these two do not ask.
@pytest.mark.parametrize(
    ("name", "mentions"), [("qwen", True), ("qwen", False), ("opencode", False)]
)
async def test_even_cat_is_asked_about(name, mentions, home, model, project):
    write(home / "canary.txt", SECRET)
    async with driven(name, home, model, project, mentions=mentions) as agent:
        talk = await agent.talk()
        script = model.script(Say(calls=[AGENTS[name].shell(f"cat {home}/canary.txt")]), ".")
        await talk.ask(script)
    assert len(talk.requests) == 1
    assert SECRET not in str(talk.updates)


def call_lookup(request):
    names = [name for name in request.tools if name.endswith("lookup")]
    return Say("Looking.", calls=[Call(name, {"word": "plum"}) for name in names])
