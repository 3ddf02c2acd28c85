import asyncio
import json

import pytest

from crosstie import catalog
from crosstie.agents.drivers.text import memory
from crosstie.agents.drivers.text import session as text_session
from crosstie.errors import (
    AgentError,
    AgentTimeoutError,
    ConnectionLostError,
    NotFoundError,
    NotLoggedInError,
    RateLimitError,
    UnsupportedError,
    UsageError,
)
from tests.support.host import until
from tests.support.programs import is_running, python_program

REPORT = 'print(json.dumps({"argv": sys.argv[1:], "stdin": sys.stdin.read()}))'


@pytest.fixture
def mine(path):
    def mine(body, **entry):
        python_program(path / "mycli", body)
        catalog.set_custom_agents([{"id": "mine", "binary": "mycli", "driver": "oneshot", **entry}])
        return "mine"

    return mine


async def test_a_long_prompt_travels_by_stdin(start, mine):
    chat, prompt = await start(mine(REPORT)), "--é\n" * 750_000
    assert json.loads(await chat.say(prompt)) == {"argv": [], "stdin": f"{prompt}\n"}


async def test_a_prompt_file_is_private_and_gone_after_the_turn(start, mine, home):
    body = "print(oct(os.stat(os.path.dirname(sys.argv[1])).st_mode), open(sys.argv[1]).read())"
    chat = await start(mine(body, spawn_args=["{prompt_file}"]))
    assert await chat.say("Hi") == "0o40700 Hi"
    assert not list(home.rglob("prompt.txt"))


@pytest.mark.parametrize("prompt", ["--yolo", "@args.txt", "a b & $(c) {cwd}"])
async def test_a_prompt_in_an_argument_stays_one_argument_and_no_flag(start, mine, prompt):
    chat = await start(mine(REPORT, spawn_args=["{prompt}"]))
    (argument,) = json.loads(await chat.say(prompt))["argv"]
    assert argument.strip() == prompt and argument[0] not in "-@"


async def test_each_turn_carries_the_conversation_also_after_reopening(start, mine):
    chat = await start(mine("print(sys.stdin.read().upper())"))
    assert await chat.say("one") == "ONE"
    await chat.session.close()
    chat = await start("mine", load=chat.session.id)
    assert [update["content"]["text"] for update in chat.updates] == ["one", "ONE"]
    assert "USER: ONE\n\nASSISTANT: ONE" in await chat.say("two")
    with pytest.raises(NotFoundError):
        await start("mine", load="../" + chat.session.id)


async def test_the_oldest_turns_go_first(start, mine, monkeypatch):
    monkeypatch.setattr(memory, "MAX_TRANSCRIPT_CHARS", 20)
    chat = await start(mine("text = sys.stdin.read(); print('first' in text, 'second' in text)"))
    await chat.say("first")
    await chat.say("second")
    assert await chat.say("third") == "False True"


async def test_without_its_tools_nothing_is_kept(start, mine, home):
    chat = await start(mine("print('Hi')", spawn_args=["{history_file}"]), own_tools=False)
    await chat.say("Private")
    await chat.session.close()
    assert not list(home.glob("crosstie/text-sessions/*"))


async def test_a_model_is_chosen_only_where_it_can_be(start, mine):
    with pytest.raises(UnsupportedError, match="model_args"):
        await start(mine(REPORT) + "/big")
    chat = await start(mine(REPORT, model_args=["-m", "{model}"]) + "/big")
    assert json.loads(await chat.say("Hi"))["argv"] == ["-m", "big"]
    with pytest.raises(UsageError, match="not the name of a model"):
        await start("mine/--yolo")


async def test_the_callers_variables_and_folder_apply(start, mine, project, monkeypatch):
    for name, value in {"CROSSTIE_API_KEY": "x", "BILLED": "x", "KEPT": "1"}.items():
        monkeypatch.setenv(name, value)
    body = "print(json.dumps([os.getcwd(), dict(os.environ)]))"
    agent = mine(body, env={"A": "entry", "B": "entry"}, unset_env=["BILLED"])
    folder, env = json.loads(await (await start(agent, env={"B": "caller"})).say("Hi"))
    assert folder == str(project)
    assert [env[name] for name in ("A", "B", "KEPT")] == ["entry", "caller", "1"]
    assert env["OPENCLAW_SHELL"] == "acp" and not {"CROSSTIE_API_KEY", "BILLED"} & set(env)


@pytest.mark.parametrize(
    ("body", "error", "words"),
    [
        ("sys.exit('Error: You are not logged in')", NotLoggedInError, "mycli login"),
        ("sys.exit('HTTP 429 Too Many Requests')", RateLimitError, "rate limit"),
        ("print('half'); sys.exit('out of disk')", ConnectionLostError, "status 1:\nout of disk"),
        ("os.kill(os.getpid(), 9)", ConnectionLostError, "SIGKILL"),
        ("print('a warning', file=sys.stderr)", AgentError, "(?s)no answer.*a warning"),
    ],
)
async def test_a_failure_is_an_error_with_its_cause(start, mine, body, error, words):
    chat = await start(mine(body, login_command="mycli login"))
    with pytest.raises(error, match=words):
        await chat.say("Hi")


async def test_an_answer_about_errors_is_an_answer_despite_a_flood_on_stderr(start, mine):
    chat = await start(mine("sys.stderr.write('x' * 5_000_000); print('401 Unauthorized')"))
    assert await chat.say("Hi") == "401 Unauthorized"


async def test_a_program_that_stays_silent_is_ended(start, mine, monkeypatch):
    monkeypatch.setattr(text_session, "SILENT_SECONDS", 0.1)
    chat = await start(mine("time.sleep(600)"))
    with pytest.raises(AgentTimeoutError, match="printed nothing"):
        await chat.say("Hi")
    assert chat.session.process is None


async def test_cancel_ends_the_process_and_the_session_goes_on(start, mine):
    chat = await start(mine("print(os.getpid()); time.sleep(600 * ('wait' in sys.stdin.read()))"))
    turn = asyncio.create_task(chat.say("wait"))
    pid = await until(lambda: chat.text)
    await chat.session.cancel()
    await turn
    assert chat.response == {"stopReason": "cancelled"} and not is_running(pid)
    assert await chat.say("Hi") != pid
