"""The demo agent, as an editor meets it through the bridge."""

import asyncio
import contextlib
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosstie import catalog
from crosstie.backend import Launch
from crosstie.demo import backend, commands, files
from tests.support.editor import ErrorReply
from tests.support.host import choose, until
from tests.support.stage import staged

PERMISSION = "session/request_permission"
ALLOW = {PERMISSION: choose("allow_once")}


@contextlib.asynccontextmanager
async def demo(folder, launch=None, **options):
    async with staged(catalog.open_backend("demo", launch=launch), **options) as editor:
        editor.session = await editor.new_session(folder)
        editor.say = lambda *blocks: editor.ask(editor.session, *blocks)
        yield editor


@pytest.fixture
def notes(project):
    (project / "my notes.txt").write_bytes("\ufeffGrüße\r\nred fox\r\n".encode())
    return project / "my notes.txt"


async def test_it_says_that_it_has_no_model_and_what_it_can_do(project):
    async with demo(project) as editor:
        answer = await editor.say("What is 2+2?")
    assert "It has no model" in answer
    assert all(f"`{name} " in answer for name in commands.USAGE)


@pytest.mark.parametrize(
    "prompt", ["read my notes.txt", '  READ  "my notes.txt" \r\n', "/read `./my notes.txt`", None]
)
async def test_read_prints_the_file_however_it_is_named(project, notes, prompt):
    mention = ["read ", {"type": "resource_link", "name": "n", "uri": notes.as_uri()}]
    async with demo(project) as editor:
        assert await editor.say(*([prompt] if prompt else mention)) == "Grüße\r\nred fox\r\n"
    (card,) = editor.cards
    assert (card["name"], card["status"]) == ("read", "completed")
    assert card["locations"] == [{"path": str(notes)}]


async def test_list_and_search(project, notes):
    (project / ".git").mkdir()
    (project / ".git/config").write_text("fox")
    (project / "fox.bin").write_bytes(b"\xff fox")
    async with demo(project) as editor:
        assert await editor.say("list") == "- .git/\n- fox.bin\n- my notes.txt\n"
        assert await editor.say("search FOX") == "- my notes.txt:2: red fox\n"
        assert await editor.say("search whale") == "No file holds 'whale'.\n"


async def test_an_edit_shows_its_plan_and_diff_and_keeps_the_rest_of_the_file(project, notes):
    notes.chmod(0o751)
    before = notes.read_bytes().decode()
    async with demo(project, answers=ALLOW) as editor:
        assert await editor.say('edit "my notes.txt" red blue') == "Changed my notes.txt.\n"
        after = before.replace("red", "blue")
        diff = {"type": "diff", "path": str(notes), "oldText": before, "newText": after}
        assert editor.cards[0]["content"] == editor.requests[0][1]["toolCall"]["content"] == [diff]
        assert {step["status"] for step in editor.of_kind("plan")[-1]["entries"]} == {"completed"}
        await editor.say('append "my notes.txt" the end')
        assert await editor.say("write new/a.txt hello") == "Created new/a.txt.\n"
    assert notes.read_bytes().decode() == after + "the end\r\n"
    assert notes.stat().st_mode & 0o777 == 0o751
    assert (project / "new/a.txt").read_text() == "hello\n"


@pytest.mark.parametrize(
    "answer",
    [
        choose("reject_once"),
        lambda _: {"outcome": {"outcome": "selected", "optionId": "never offered"}},
        lambda _: {"outcome": {"outcome": "cancelled"}},
        lambda _: None,
        lambda params: params["an error"],
    ],
)
async def test_only_a_clear_yes_writes(project, answer):
    async with demo(project, answers={PERMISSION: answer}) as editor:
        await editor.say("write a.txt hello")
    assert editor.cards[0]["status"] == "failed"
    assert not os.listdir(project)


async def test_a_file_that_changes_during_the_question_is_left_alone(project, notes):
    def save_then_allow(params):
        notes.write_text("saved meanwhile")
        return choose("allow_once")(params)

    async with demo(project, answers={PERMISSION: save_then_allow}) as editor:
        assert "nothing was written" in await editor.say('write "my notes.txt" new')
    assert notes.read_text() == "saved meanwhile"


@pytest.mark.parametrize("ending", ["session/cancel", "session/close"])
async def test_a_turn_can_be_cancelled_at_the_question(project, ending):
    async with demo(project, answers={PERMISSION: lambda _: asyncio.sleep(600)}) as editor:
        turn = editor.prompt(editor.session, "write a.txt hello")
        await until(lambda: editor.requests)
        await editor.request(ending, sessionId=editor.session)
        assert await turn == {"stopReason": "cancelled"}
    assert not os.listdir(project)


@pytest.mark.parametrize("name", ["../secret", "link", "~/secret", "{parent}/secret"])
@pytest.mark.parametrize("command", ["read {}", "write {} x", "list {}"])
async def test_it_stays_inside_its_folder(project, name, command):
    (project.parent / "secret").write_text("canary")
    (project / "link").symlink_to(project.parent / "secret")
    async with demo(project, answers=ALLOW) as editor:
        assert "is outside" in await editor.say(command.format(name.format(parent=project.parent)))
        assert await editor.say("search canary") == "No file holds 'canary'.\n"
    assert (project.parent / "secret").read_text() == "canary"


@pytest.mark.parametrize(
    ("prompt", "reason"),
    [
        ("read none", "There is no file none"),
        ("read .", "not a regular file"),
        ("read binary", "not UTF-8"),
        ("read large", "over the limit of 16 MiB"),
        ("read a\0b", "not a file name"),
        ("read", "Say it like this: `read FILE`"),
        ("edit 'my notes.txt' r x", "holds 'r' 2 times"),
    ],
)
async def test_what_cannot_be_done_is_explained(project, notes, prompt, reason):
    (project / "binary").write_bytes(b"\xff")
    with (project / "large").open("wb") as large:
        large.truncate(files.MAX_FILE_BYTES + 1)
    async with demo(project, answers=ALLOW) as editor:
        assert reason in await editor.say(prompt)


async def test_it_uses_the_editors_buffers_and_forms_where_they_are_offered(project, notes):
    capabilities = {
        "fs": {"readTextFile": True, "writeTextFile": True},
        "elicitation": {"form": {}},
    }
    answers = {
        "fs/read_text_file": lambda _: {"content": "unsaved\n"},
        "fs/write_text_file": lambda _: {},
        "elicitation/create": lambda _: {"action": "accept", "content": {"text": "typed"}},
    }
    async with demo(project, capabilities=capabilities, answers=answers | ALLOW) as editor:
        await editor.say('append "my notes.txt"')
    method, params = editor.requests[-1]
    assert (method, params["content"]) == ("fs/write_text_file", "unsaved\ntyped\n")
    assert "typed" not in notes.read_text()


async def test_with_its_own_tools_off_it_touches_no_file(project, notes):
    async with demo(project, Launch(own_tools=False)) as editor:
        assert await editor.say("read my notes.txt") == commands.TOOLS_OFF


async def test_a_session_is_listed_replayed_and_deleted(project, notes, monkeypatch):
    async with demo(project) as editor:
        answer = await editor.say("read my notes.txt")
        listed = {"sessionId": editor.session, "cwd": str(project), "title": "read my notes.txt"}
        assert await editor.request("session/list") == {"sessions": [listed]}
        assert await editor.request("session/list", cwd="/elsewhere") == {"sessions": []}
        editor.updates.clear()
        assert await editor.load(editor.session, project) == {}
        assert (editor.text, len(editor.cards)) == (answer, 1)

        monkeypatch.setattr(backend, "MAX_HISTORY_CHARS", 200)
        await editor.say("list")
        editor.updates.clear()
        await editor.load(editor.session, project)
        assert editor.text == "(The start of this session was not kept.)\n\n- my notes.txt\n"

        assert await editor.request("session/delete", sessionId=editor.session) == {}
        assert await editor.request("session/list") == {"sessions": []}
        with pytest.raises(ErrorReply, match="forgets its sessions"):
            await editor.load(editor.session, project)


@given(st.sampled_from(list(commands.USAGE)), st.text(" \n'\"`ab\\") | st.text())
def test_fuzz_a_command_never_has_more_arguments_than_it_takes(name, rest):
    command = commands.parse([{"type": "text", "text": f"{name} {rest}"}])
    assert command.name == name
    assert len(command.arguments) <= len(commands.USAGE[name][0].split())
