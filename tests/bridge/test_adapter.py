import os

import pytest

from crosstie.acp import updates
from crosstie.bridge.adapter import Adapter
from tests.support.stage import say

STEP = {"content": "a", "priority": "low", "status": "pending"}
SWITCH = {"id": "fast", "name": "Fast", "type": "boolean", "currentValue": True}


@pytest.mark.parametrize(
    ("update", "capabilities", "without"),
    [
        (updates.notice("info", "Hi"), {"session": {"notices": {}}}, None),
        (
            updates.notice("warning", "A", "B"),
            {"session": {"notices": {}}},
            say("Warning: A\nB\n\n"),
        ),
        ({"sessionUpdate": "compaction_update"}, {"session": {"compaction": {}}}, None),
        ({"sessionUpdate": "compaction_summary_chunk"}, {"session": {"compaction": {}}}, None),
        ({"sessionUpdate": "cursor_update"}, {"session": {"cursors": {}}}, None),
        (
            {"sessionUpdate": "prompt_suggestions_update"},
            {"session": {"promptSuggestions": {}}},
            None,
        ),
        (
            {"sessionUpdate": "plan_update", "plan": {"type": "items", "entries": [STEP]}},
            {"plan": {}},
            {"sessionUpdate": "plan", "entries": [STEP]},
        ),
        ({"sessionUpdate": "plan_removed"}, {"plan": {}}, updates.plan([])),
        (
            {"sessionUpdate": "tool_call", "content": [{"type": "terminal", "terminalId": "t"}]},
            {"terminal": True},
            {"sessionUpdate": "tool_call", "content": []},
        ),
    ],
)
def test_an_update_takes_a_form_that_the_client_advertised(update, capabilities, without):
    assert Adapter(capabilities, "/p").update(update) == update
    assert Adapter({}, "/p").update(update) == without


@pytest.mark.parametrize("kind", ["subagent_update", "session_message", "session_message_chunk"])
def test_subagents_are_never_relayed(kind):
    assert Adapter({}, "/p").update({"sessionUpdate": kind}) is None


def test_what_we_do_not_know_passes_through():
    for update in ({"sessionUpdate": "_future", "a": 1}, {**say("x"), "_meta": {"b": 2}, "c": 3}):
        assert Adapter({}, "/p").update(update) == update


def test_a_boolean_option_stays_one_for_a_client_that_knows_them():
    adapter = Adapter({"session": {"configOptions": {"boolean": {}}}}, "/p")
    assert adapter.settings({"configOptions": [SWITCH]}) == {"configOptions": [SWITCH]}
    assert adapter.option_value("fast", False) is False


def test_a_warning_in_mid_answer_starts_a_paragraph():
    adapter = Adapter({}, "/p")
    adapter.update(say("Half"))
    assert adapter.update(updates.notice("error", "Lost")) == say("\n\nError: Lost\n\n")


def test_an_emoji_split_between_chunks_is_joined():
    adapter = Adapter({}, "/p")
    chunks = [adapter.update(say(text)) for text in ("a", "\ud83d", "\ude00b")]
    assert chunks == [say("a"), None, say("😀b")]


def test_relative_paths_become_absolute_and_others_stay():
    paths = ["src/../a.py", "/b.py", "C:\\c.py", "\\\\host\\d.py"]
    call = {
        "locations": [{"path": p} for p in paths],
        "content": [updates.tool_diff("e", None, "")],
    }
    fitted = Adapter({}, "/p").tool_call(call)
    assert [place["path"] for place in fitted["locations"]] == [
        os.path.normpath("/p/a.py"),
        *paths[1:],
    ]
    assert fitted["content"][0]["path"] == os.path.normpath("/p/e")
