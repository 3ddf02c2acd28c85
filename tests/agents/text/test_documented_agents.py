"""The agents that cannot be installed for tests, as fakes that follow their documentation."""

import json

import pytest

from crosstie.errors import AgentError, NotLoggedInError, UsageError
from tests.support.programs import python_program


@pytest.fixture
def fake(path, home):
    """Installs a program that prints `output`, and returns a reader of its latest run."""

    def fake(name, help_text, output, failure=None):
        if not isinstance(output, str):
            output = "".join(f"{json.dumps(event)}\n" for event in output)
        body = f"""
            if sys.argv[1:] == ["--help"]:
                sys.exit(print({help_text!r}))
            mcp = [json.load(open(a[6:])) for a in sys.argv if a.startswith("--mcp=")]
            run = dict(argv=sys.argv[1:], stdin=sys.stdin.read(), mcp=mcp)
            json.dump(run, open(os.path.expanduser("~/run.json"), "w"))
            print({output!r}, end="")
            sys.exit({failure!r})
        """
        python_program(path / name, body)
        return lambda: json.loads((home / "run.json").read_text())

    return fake


async def test_old_q_starts_with_no_tools_and_gets_no_command(start, fake):
    run = fake("q", "Amazon Q CLI", "\x1b[38;5;10m> \x1b[0mFour.\n> A quote\n")
    chat = await start("amazon-q")
    assert await chat.say("!rm file") == "Four.\n> A quote"
    assert run()["argv"] == ["chat", "--trust-tools=", "--no-interactive"]
    assert run()["stdin"] == "Message: !rm file\n"
    await chat.session.set_mode("all-tools")
    await chat.say("More")
    assert "--trust-all-tools" in run()["argv"] and "Assistant: Four." in run()["stdin"]


@pytest.mark.parametrize(
    ("agent", "binary", "words"), [("amazon-q", "q", ["chat"]), ("warp", "oz", ["agent", "run"])]
)
async def test_the_callers_arguments_keep_the_subcommand(start, fake, agent, binary, words):
    run = fake(binary, "Amazon Q\n  agent  Run one", [{"type": "agent", "text": "Four."}])
    for args in (["--profile=p"], [*words, "--profile=p"]):
        await (await start(agent, args=args)).say("Hi")
        assert run()["argv"][: len(words) + 1] == [*words, "--profile=p"]


async def test_old_q_logged_out(start, fake):
    fake("q", "Amazon Q CLI", "", "error: You are not logged in, please log in with q login")
    with pytest.raises(NotLoggedInError, match="q login"):
        await (await start("amazon-q")).say("Hi")


async def test_forge_keeps_one_conversation_and_its_steps_are_no_answer(start, fake):
    output = "● [12:00:00] Initialize 1234\n● [12:00:01] Read a.txt\nFour.\n● [12:00:02] Finished\n"
    run = fake("forge", "  --conversation-id <ID>", output)
    chat = await start("forge")
    for prompt in ("One", "Two"):
        assert await chat.say(prompt) == "Four."
        assert run()["argv"] == ["--agent=sage", f"--conversation-id={chat.session.id}"]
        assert run()["stdin"] == f"{prompt}\n"
    assert [notice["title"] for notice in chat.of_kind("notice")] == ["Read a.txt"]


async def test_forge_prints_its_error_on_stdout(start, fake):
    fake("forge", "ForgeCode", "● [12:00:00] ERROR: No such model\n")
    with pytest.raises(AgentError, match="No such model"):
        await (await start("forge")).say("Hi")


async def test_warp_gives_thoughts_cards_and_a_plan_and_resumes(start, fake, project):
    events = [
        {"type": "system", "conversation_id": "c-1"},
        {"type": "agent_reasoning", "text": "Look first."},
        {"type": "update_todos", "todo_list": [{"title": "List"}]},
        {"type": "tool_call", "tool": "run_command", "command": "ls"},
        {"type": "tool_result", "output": "a.txt"},
        {"type": "complete_todos", "completed_todos": [{"title": "List"}]},
        {"type": "agent", "text": "One file."},
    ]
    run = fake("oz", "Commands:\n  agent  Run one", events)
    server = {"name": "db", "command": "db", "args": [], "env": [{"name": "KEY", "value": "hush"}]}
    chat = await start("warp/big", mcp_servers=[server])
    assert (await chat.say("-x"), chat.thoughts) == ("One file.", "Look first.")
    assert [(card["title"], card["status"]) for card in chat.cards] == [("ls", "completed")]
    assert chat.of_kind("plan")[-1]["entries"][0]["status"] == "completed"
    assert run()["argv"][:3] == ["agent", "run", "--model=big"]
    assert run()["argv"][-2:] == [f"--cwd={project}", "--prompt=-x"]
    assert run()["mcp"] == [{"db": {"command": "db", "args": [], "env": {"KEY": "hush"}}}]
    await chat.say("More")
    assert {"--conversation=c-1", "--prompt=More"} <= set(run()["argv"])


def zcode_events(*deltas):
    for delta in deltas:
        yield {"type": "model.streaming", "payload": {"kind": "text_delta", "delta": delta}}
    usage = {"inputTokens": 7, "outputTokens": 2}
    yield {"type": "result", "response": "Four 😀", "sessionId": "z-1", "usage": usage}


@pytest.mark.parametrize("deltas", [[], ["Four \ud83d", "\ude00"]])
async def test_zcode_says_its_text_once_and_never_starts_in_yolo(start, fake, deltas):
    run = fake("zcode", "", zcode_events(*deltas))
    chat = await start("zcode")
    assert await chat.say("One") == "Four 😀"
    assert chat.response["usage"] == {"inputTokens": 7, "outputTokens": 2, "totalTokens": 9}
    await chat.say("Two")
    assert run()["argv"][:2] == ["--mode=plan", "--resume=z-1"]


async def test_the_users_own_mode_stands_and_without_tools_none_can_be_chosen(start, fake):
    run = fake("zcode", "", zcode_events())
    await (await start("zcode", args=["--mode", "edit"])).say("Hi")
    assert "--mode=plan" not in run()["argv"]
    with pytest.raises(UsageError, match="choose from plan"):
        await (await start("zcode", own_tools=False)).session.set_mode("yolo")


async def test_an_agent_without_mcp_says_so(start, fake):
    fake("zcode", "", zcode_events())
    chat = await start("zcode", mcp_servers=[{"name": "db", "command": "db"}])
    await chat.say("Hi")
    assert "cannot use the MCP servers" in chat.of_kind("notice")[0]["title"]
