import asyncio

import pytest

from crosstie import catalog
from crosstie.errors import AgentError, ConfigError, ConnectionLostError, NotLoggedInError
from tests.support.host import until
from tests.support.programs import is_running, python_program

REPL = """
    print("Welcome to \\x1b[1mMyCLI\\x1b[0m")
    while True:
        exec(input("my> ").rpartition("do: ")[2])
"""
READY = {"ready_pattern": "^my> $"}


@pytest.fixture
def mine(path):
    def mine(body, **entry):
        python_program(path / "mycli", body)
        catalog.set_custom_agents([{"id": "mine", "binary": "mycli", **entry}])
        return "mine"

    return mine


async def test_the_ready_pattern_ends_an_answer_and_hides_the_banner(start, mine):
    chat = await start(mine(REPL, **READY))
    assert await chat.say("x = 2; print('a my> b')") == "a my> b"
    assert await chat.say("print(x * 3)") == "6"


async def test_with_a_ready_pattern_a_pause_does_not_cut_the_answer(start, mine):
    chat = await start(mine(REPL, idle_seconds=0.1, **READY))
    assert (await chat.say("print('a'); time.sleep(0.4); print('b')")).endswith("a\nb")


async def test_a_program_that_shows_its_sign_only_after_an_answer(start, mine):
    body = "for line in sys.stdin: print(line.upper(), end='my> ')"
    chat = await start(mine(body, idle_seconds=0.1, **READY))
    assert [await chat.say("a"), await chat.say("b")] == ["A", "B"]


async def test_a_program_that_works_in_silence_is_waited_for(start, mine):
    body = "\n    while time.process_time() < 0.6: pass" + REPL
    chat = await start(mine(body, idle_seconds=0.4, **READY))
    assert await chat.say("print('a')") == "a"


async def test_a_first_sign_that_comes_after_the_prompt_does_not_end_the_answer(start, mine):
    body = "line = input(); print(end='my> '); time.sleep(0.5); print(line); input('my> ')"
    chat = await start(mine(body, idle_seconds=0.05, **READY))
    assert await chat.say("a") == "a"


async def test_with_no_pattern_quiet_ends_an_answer_but_only_once_it_has_begun(start, mine):
    body = "for line in sys.stdin: time.sleep(0.5); print(line.strip().upper())"
    chat = await start(mine(body, idle_seconds=0.3))
    assert await chat.say("two\nlines") == "TWO LINES"


async def test_the_quiet_spell_is_two_seconds_unless_configured(start, mine):
    chat = await start(mine("input(); print('a'); time.sleep(0.5); print('b'); input()"))
    assert await chat.say("Hi") == "a\nb"


async def test_exit_ends_an_answer_and_the_next_process_is_told_the_conversation(start, mine):
    chat = await start(mine("print(input().upper())", idle_seconds=600))
    assert await chat.say("one") == "ONE"
    assert "USER: ONE" in await chat.say("two")


async def test_late_output_is_a_notice_and_no_part_of_the_next_answer(start, mine, home):
    body = """
        input(); print("first")
        while not os.path.exists(os.path.expanduser("~/go")): time.sleep(0.01)
        print("late"); input(); print("second"); input()
    """
    printed = []
    watch = {"on_child": lambda child: child.on("stdout", printed.append)}
    chat = await start(mine(body, idle_seconds=0.3), **watch)
    await chat.say("one")
    (home / "go").touch()
    await until(lambda: b"late" in b"".join(printed))
    assert await chat.say("two") == "second"
    assert chat.of_kind("notice")[0]["description"] == "late"


@pytest.mark.parametrize(
    ("screen", "error", "words"),
    [
        ("Trust this folder? (y/n)", AgentError, "(?s)in a terminal.*Trust this folder"),
        ("Not logged in. Press Enter", NotLoggedInError, "not logged in"),
    ],
)
async def test_an_onboarding_screen_is_a_named_error(start, mine, screen, error, words):
    with pytest.raises(error, match=words):
        await start(mine(f"input({screen!r})", idle_seconds=1, **READY))


async def test_a_crash_is_an_error_with_the_end_of_stderr(start, mine):
    with pytest.raises(ConnectionLostError, match="no licence"):
        await start(mine("sys.exit('no licence')", **READY))
    chat = await start(mine(REPL, **READY))
    with pytest.raises(ConnectionLostError, match="status 1:\nout of memory"):
        await chat.say("sys.exit('out of memory')")


async def test_cancel_ends_the_process_and_the_next_turn_starts_another(start, mine):
    chat = await start(mine(REPL, **READY))
    turn = asyncio.create_task(chat.say("print(os.getpid()); time.sleep(600)"))
    pid = await until(lambda: chat.text)
    await chat.session.cancel()
    await turn
    assert chat.response["stopReason"] == "cancelled" and not is_running(pid)
    assert await chat.say("do: print('back')") == "back"


async def test_a_prompt_among_the_arguments_needs_the_other_driver(start, mine):
    with pytest.raises(ConfigError, match="driver oneshot"):
        await start(mine("", spawn_args=["{prompt}"]))
