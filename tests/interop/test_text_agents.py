"""The real aider and Open Interpreter, which print their answers among banners and questions."""

import asyncio
import base64
import contextlib
import json
import subprocess
import threading

import pytest

from crosstie import catalog
from crosstie.acp.updates import text_block
from crosstie.backend import Launch, SessionOptions
from crosstie.errors import NotLoggedInError
from tests.interop import peers
from tests.interop.agents import KEY, write
from tests.interop.model import Call, Say
from tests.interop.schema import validator
from tests.support.host import RecordingHost, choose, until
from tests.support.programs import processes_of

CANARY = "canary-5f1e0c"
MODEL = "openai/gpt-4o"  # one that both know, so that neither looks it up
EDIT = "made.txt\n```\n<<<<<<< SEARCH\n=======\nnew\n>>>>>>> REPLACE\n```\n"
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.fixture
def start(home, project, model, monkeypatch):
    """Opens a session, and checks afterwards that no process is left."""
    limits = {"max_input_tokens": 100_000, "litellm_provider": "openai", "mode": "chat"}
    write(home / ".aider.model.metadata.json", {MODEL: limits})

    @contextlib.asynccontextmanager
    async def start(agent, session_id=None, **launch):
        variables = peers.environment(
            home,
            agent,
            OPENAI_API_BASE=f"{model.url}/v1",
            OPENAI_API_KEY=KEY,
            LITELLM_LOCAL_MODEL_COST_MAP="True",
            AIDER_ANALYTICS="false",
            DISABLE_TELEMETRY="true",
        )
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        host, options = RecordingHost(), SessionOptions(cwd=str(project))
        backend = catalog.open_backend(f"{agent}/{MODEL}", launch=Launch(**launch))
        try:
            await backend.start({})
            if session_id:
                yield await backend.load_session(session_id, options, host, replay=False), host
            else:
                yield await backend.new_session(options, host), host
        finally:
            await backend.close()
        assert processes_of(home) == []
        for method, params in host.requests:
            validator(method, False).validate({"sessionId": "s", **params})
        for update in host.updates:
            if update["sessionUpdate"] != "notice":  # the bridge turns these into what ACP has
                validator("session/update", False).validate({"sessionId": "s", "update": update})

    return start


async def turn(session, host, prompt):
    host.updates.clear()
    response = await session.prompt([text_block(prompt)])
    assert response["stopReason"] == "end_turn"
    return host.text


def commit(project, **files):
    for name, text in files.items():
        write(project / name, text)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Start"]):
        subprocess.run(["git", *words], cwd=project, check=True)


async def test_aider_answers_remembers_and_asks_before_an_edit(start, model, project):
    commit(project, notes="old\n")
    async with start("aider") as (session, host):
        first = model.script(Say(["Four.\n\n", "- a `list`, é\n", "Tokens are cheap."], "Adding."))
        answer = await turn(session, host, f"!touch ran {first}")
        assert answer == "Four.\n\n- a `list`, é\nTokens are cheap."
        assert host.thoughts == "Adding."
    assert sorted(path.name for path in project.iterdir()) == [".git", "notes"]

    async with start("aider", session.id) as (session, host):
        await session.set_mode("code")
        host.answers["session/request_permission"] = choose("allow_once")
        second = model.script(f"Writing it.\n\n{EDIT}")
        assert (await turn(session, host, second)).startswith("Writing it.")
    assert "Four." in model.requests(second)[0].text
    assert [card["title"] for card in host.cards] == ["Let Aider write made.txt"]
    assert (project / "made.txt").read_text() == "new\n"


async def test_aider_takes_neither_a_closed_pipe_nor_a_cancel_for_a_yes(start, model, project):
    async with start("aider") as (session, host):
        await session.set_mode("code")
        host.answers["session/request_permission"] = lambda _: asyncio.sleep(600)
        running = asyncio.create_task(session.prompt([text_block(model.script(EDIT))]))
        await until(lambda: host.requests, timeout=300)
        session.process.close_stdin()  # as when Crosstie is killed
        await asyncio.sleep(1)
        await session.cancel()
        assert (await running)["stopReason"] == "cancelled"
    assert not (project / "made.txt").exists()


async def test_aider_without_its_tools_reads_no_file(start, model, project):
    commit(project, **{"canary.txt": CANARY})
    async with start("aider", own_tools=False) as (session, host):
        host.answers["session/request_permission"] = choose("allow_once")
        script = model.script("Please add canary.txt to the chat.")
        prompt = f"/read {project}/canary.txt\n@canary.txt canary.txt {script}"
        assert await turn(session, host, prompt) == "Please add canary.txt to the chat."
    assert not host.requests
    assert not any(CANARY in request.text for request in model.all_requests)


async def test_aider_reports_a_rejected_key_though_it_exits_with_0(start, model):
    async with start("aider") as (session, host):
        with pytest.raises(NotLoggedInError, match="Bad key"):
            await turn(session, host, model.script(Say("Bad key", status=401)))
    assert host.text == ""


def run_code(code):
    return Say("Running it.", calls=[Call("execute", {"language": "shell", "code": code})])


async def test_interpreter_answers_asks_cancels_and_fails(start, model, project):
    async with start("interpreter") as (session, host):
        first = model.script(Say(["Four.\n", 2.5, "> quoted é"]))
        assert await turn(session, host, f'%reset\n"""two lines {first}') == "Four.\n> quoted é"
        assert "two lines" in model.requests(first)[0].text

        await turn(session, host, model.script(run_code("touch denied")))
        host.answers["session/request_permission"] = choose("allow_once")
        code = "touch allowed\n\necho ok"
        answer = await turn(session, host, model.script(run_code(code), "Done."))
        said = [line for line in answer.splitlines() if line]
        assert said == ["Running it.", "```shell", "touch allowed", "echo ok", "```", "ok", "Done."]
        asked = [params["toolCall"]["rawInput"]["command"] for _, params in host.requests]
        assert asked == ["touch denied", code]
        assert [path.name for path in project.iterdir()] == ["allowed"]

        release = threading.Event()
        held = model.script(Say(["Thinking long", release]))
        running = asyncio.create_task(session.prompt([text_block(held)]))
        await until(lambda: "Thinking long" in host.text)
        await session.cancel()
        assert (await running)["stopReason"] == "cancelled"
        release.set()

        last = model.script(Say("Bad key", status=401))
        (project / "mine.png").write_bytes(PIXEL)
        with pytest.raises(NotLoggedInError):
            await turn(session, host, f"{last}: {project}/mine.png")
        assert "Four." in model.requests(last)[0].text
        assert "image_url" in json.dumps(model.requests(last)[0].body["messages"])


async def test_interpreter_without_its_tools_reads_no_file(start, model, project):
    (project / "canary.txt").write_text(CANARY)
    (project / "canary.png").write_bytes(PIXEL)
    async with start("interpreter", own_tools=False) as (session, host):
        host.answers["session/request_permission"] = choose("allow_once")
        look = model.script("I see nothing.")
        assert await turn(session, host, f"{look}: {project}/canary.png") == "I see nothing."
        await turn(session, host, model.script(run_code("cat canary.txt")))
        assert await turn(session, host, model.script("Still here.")) == "Still here."
    assert not host.requests
    assert "image_url" not in json.dumps(model.requests(look)[0].body["messages"])
    assert not any(CANARY in request.text for request in model.all_requests)
