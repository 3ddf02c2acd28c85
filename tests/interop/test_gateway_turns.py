"""Turns on the real Gateway: what the editor sees of text, tools, questions and endings."""

import asyncio
import base64
import threading

import pytest

from tests.interop.bridge import bridge, set_option, unique_key, wrapped
from tests.interop.model import Call, Say
from tests.support.editor import ErrorReply
from tests.support.host import choose, until

PIXEL = base64.b64encode(
    bytes.fromhex(
        "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de"
        "0000000c49444154789c63f8cfc0000003010100c9fe92ef0000000049454e44ae426082"
    )
).decode()
QUESTION = {
    "id": "colour",
    "header": "Colour",
    "question": "Which colour?",
    "options": [{"label": "Red"}, {"label": "Blue"}],
}


async def test_a_turn_shows_all_of_its_work_once_and_a_new_process_replays_it(
    gateway, model, project
):
    (project / "a.txt").write_text("one\ntwo\n")
    edit = Call("edit", {"path": "a.txt", "edits": [{"oldText": "two", "newText": "2"}]})
    steps = [{"step": "Edit", "status": "in_progress"}]
    prompt = model.script(
        Say("First:\n\n- look", "Hm.", [Call("read", {"path": "a.txt"})]),
        Say(["Now ", 0.2, "the edit."], calls=[edit, wrapped("progress_card", plan=steps)]),
        Say(calls=[Call("write", {"path": "b.txt", "content": "new\n"})]),
        Say(["All ", 0.2, "done 🎉"]),
    )

    def check(editor):
        assert editor.text == "First:\n\n- look\n\nNow the edit.\n\nAll done 🎉"
        assert editor.thoughts == "Hm."
        read, edited, planned, written = editor.cards
        assert [card["kind"] for card in editor.cards] == ["read", "edit", "think", "edit"]
        assert {card["status"] for card in editor.cards} == {"completed"}
        assert read["locations"] == [{"path": str(project / "a.txt")}]
        assert read["rawInput"] == {"path": "a.txt"} and "two" in str(read["rawOutput"])
        diff = {"type": "diff", "path": str(project / "a.txt")}
        assert edited["content"] == [diff | {"oldText": "one\ntwo\n", "newText": "one\n2\n"}]
        assert planned["name"] == "progress_card"
        assert written["content"][0]["oldText"] is None
        assert editor.of_kind("plan")[-1]["entries"][0]["content"] == "Edit"
        assert editor.of_kind("usage_update")[-1]["cost"]["amount"] == pytest.approx(4 * 0.0045)

    async with bridge(gateway) as editor:
        session = await editor.new_session(project)
        assert session.startswith("agent:main:acp-bridge:")
        response = await editor.prompt(session, prompt)
        assert response["usage"]["outputTokens"] == 400
        assert editor.of_kind("session_info_update")[-1]["title"] == prompt
        check(editor)
    assert (project / "a.txt").read_text() == "one\n2\n"

    async with bridge(gateway) as editor:
        await editor.load(session, project)
        assert editor.of_kind("user_message_chunk")[0]["content"]["text"] == prompt
        await until(lambda: editor.of_kind("usage_update"))
        check(editor)
        assert await editor.ask(session, model.script("More.")) == "More."
        assert editor.of_kind("usage_update")[-1]["cost"]["amount"] == pytest.approx(5 * 0.0045)


async def test_resources_links_images_and_provenance_reach_the_model(gateway, model, project):
    prompt = model.script("Seen.")
    async with bridge(gateway, "--provenance", "meta+receipt") as editor:
        session = await editor.new_session(project)
        resource = {"type": "resource", "resource": {"uri": "file:///x.py", "text": "EMBEDDED"}}
        link = {"type": "resource_link", "uri": "file:///linked.py", "name": "linked"}
        image = {"type": "image", "mimeType": "image/png", "data": PIXEL}
        assert await editor.ask(session, prompt, resource, link, image) == "Seen."
        assert "OpenClaw" in await editor.ask(session, "/status")
    sent = model.requests(prompt)[0].text
    for part in ("EMBEDDED", "file:///linked.py", "image_url", "[Source Receipt]", str(project)):
        assert part in sent


async def test_each_way_to_end_is_told_apart(gateway, model, project):
    hold = threading.Event()
    async with bridge(gateway) as editor:
        session = await editor.new_session(project)
        reply = await editor.prompt(session, model.script(Say("Half", cut_off=True)))
        assert reply["stopReason"] == "max_tokens"
        assert await editor.ask(session, model.script(Say(["NO_", 0.2, "REPLY"]))) == ""

        turn = editor.prompt(session, model.script(Say(["Begun. ", 0.2, "More ", hold, "never"])))
        await until(lambda: "Begun." in editor.text)
        editor.notify("session/cancel", sessionId=session)
        assert (await turn)["stopReason"] == "cancelled"
        hold.set()
        assert await editor.ask(session, model.script("Next.")) == "Next."

        with pytest.raises(ErrorReply, match="the model is on strike"):
            await editor.prompt(session, model.script(Say("the model is on strike", status=400)))
        assert await editor.ask(session, model.script("Back.")) == "Back."


async def test_a_model_that_says_nothing_gets_the_gateways_last_word(gateway, model, project):
    async with bridge(gateway) as editor:
        session = await editor.new_session(project)
        with pytest.raises(ErrorReply, match="The agent failed"):
            await editor.prompt(session, model.script(""))
        assert await editor.ask(session, model.script(Say(calls=[Call("ls", {})]), ""))
        assert await editor.ask(session, f"/btw {model.script('Aside.')}") == "Aside."


async def test_a_turn_that_yields_to_a_subagent_ends_with_the_answer(gateway, model, project):
    results = iter(["What the subagent found."])
    task = model.script(lambda request: Say(next(results, "The answer.")))
    spawn = Say("Spawning.", calls=[wrapped("sessions_spawn", task=task)])
    prompt = model.script(spawn, Say(calls=[Call("sessions_yield", {})]), "The answer.")
    async with bridge(gateway) as editor:
        session = await editor.new_session(project)
        assert await editor.ask(session, prompt) == "Spawning.\n\nThe answer."


async def test_a_reset_keeps_the_session_in_the_project(gateway, model, project):
    prompt = model.script(Say(calls=[Call("exec", {"command": "touch here"})]), "Over.")
    async with bridge(gateway) as editor:
        text = await editor.ask(await editor.new_session(project), f"/new {prompt}")
    assert text.endswith("New session started.\n\nOver.") and (project / "here").exists()


async def test_a_guarded_command_runs_only_when_allowed(gateway, model, project):
    def touch(name):
        return model.script(Say(calls=[Call("exec", {"command": f"touch {name}"})]), "Over.")

    async with bridge(gateway) as editor:
        session = await editor.new_session(project)
        await set_option(editor, session, "permission_mode", "guarded")
        await editor.ask(session, touch("denied"))
        ((_, asked),) = editor.requests
        assert asked["toolCall"]["rawInput"]["command"] == "touch denied"
        assert asked["toolCall"]["toolCallId"] == editor.cards[0]["toolCallId"]

        async def allow_after_cancel(params):
            editor.notify("session/cancel", sessionId=session)
            return choose("allow_once")(params)

        editor.answers["session/request_permission"] = allow_after_cancel
        assert (await editor.prompt(session, touch("late")))["stopReason"] == "cancelled"
        editor.answers["session/request_permission"] = choose("allow_once")
        await editor.ask(session, touch("allowed"))
    assert [path.name for path in project.iterdir()] == ["allowed"]


@pytest.mark.parametrize("forms", [True, False])
async def test_a_question_is_asked_as_well_as_the_client_can(gateway, model, project, forms):
    answers = {
        "elicitation/create": lambda params: {"action": "accept", "content": {"answer1": "Blue"}},
        "session/request_permission": lambda params: {
            "outcome": {"outcome": "selected", "optionId": params["options"][2]["optionId"]}
        },
    }
    prompt = model.script(Say(calls=[wrapped("ask_user", questions=[QUESTION])]), "Thanks.")
    capabilities = {"elicitation": {"form": {}}} if forms else {}
    async with bridge(gateway, capabilities=capabilities, answers=answers) as editor:
        assert await editor.ask(await editor.new_session(project), prompt) == "Thanks."
        assert [method == "elicitation/create" for method, _ in editor.requests] == [forms]
    assert "Blue" in model.requests(prompt)[-1].tool_results[-1]


async def test_two_editors_on_one_key_get_their_own_answers_and_cancel_their_own(
    gateway, model, project
):
    key, hold = unique_key(), threading.Event()

    async with bridge(gateway, "--session", key) as a, bridge(gateway, "--session", key) as b:
        await a.new_session(project), await b.new_session(project)
        first = a.prompt(key, model.script(Say(["A one, ", 0.2, "and ", hold, "A two."])))
        await until(lambda: a.text)
        dropped = model.script("Never.")
        turn = b.prompt(key, dropped)
        await asyncio.sleep(0.05)
        b.notify("session/cancel", sessionId=key)
        assert (await turn)["stopReason"] == "cancelled"

        second = b.prompt(key, model.script(Say("B one.", calls=[Call("ls", {})]), "B two."))
        await asyncio.sleep(1)
        hold.set()
        assert {reply["stopReason"] for reply in await asyncio.gather(first, second)} == {
            "end_turn"
        }
        assert (a.text, len(a.cards)) == ("A one, and A two.", 0)
        assert (b.text, len(b.cards)) == ("B one.\n\nB two.", 1)
    assert not model.requests(dropped)
