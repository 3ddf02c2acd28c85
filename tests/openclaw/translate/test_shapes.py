"""The smaller translators: diffs, prompts, keys and forms."""

import pytest

from crosstie.backend import GatewayOptions
from crosstie.openclaw.translate import asks, keys, prompt
from crosstie.openclaw.translate.diffs import diffs


def sides(name, arguments, details=None, cwd="/p"):
    return [
        (d["path"], d["oldText"], d["newText"]) for d in diffs(name, arguments, details or {}, cwd)
    ]


def test_a_diff_comes_from_the_best_source_at_hand():
    edit = {"path": "a", "edits": [{"oldText": "b", "newText": "c"}]}
    patch = "--- /q/a\n+++ /q/a\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n\\ No newline at end of file\n"
    assert sides("edit", edit, {"patch": patch}) == [("/q/a", "a\nb\n", "a\nc")]
    assert sides("edit", edit, {"diff": " 1 a\n-2 b\n+2 c"}) == [("/p/a", "a\nb\n", "a\nc\n")]
    assert sides("edit", edit, {"patch": patch + "…(truncated)…"}) == [("/q/a", "b", "c")]
    assert sides("edit", edit, cwd="C:\\p") == [("C:\\p\\a", "b", "c")]


def test_apply_patch_gives_a_diff_for_each_file():
    lines = ["*** Begin Patch", "*** Add File: n", "+1", "*** Update File: a", "@@", "-x", "+y"]
    patch = "\n".join([*lines, "*** End Patch"])
    assert sides("apply_patch", {"input": patch}) == [("/p/n", None, "1\n"), ("/p/a", "x\n", "y\n")]


@pytest.mark.parametrize(
    ("text", "is_command"),
    [("/status", True), (" /model: x", True), ("/usr/bin/env fails", False), ("Hi", False)],
)
def test_the_folder_precedes_all_but_commands_and_is_gone_on_replay(text, is_command):
    message = prompt.with_context(text, "/p\n]", "kit_tool")
    assert (message == text) == is_command
    assert prompt.without_context(message) == text


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("/new", ("/new", "")),
        ("/New  Opus fix it", ("/New Opus", "fix it")),
        ("/reset: opus\nis slow", ("/reset", "opus\nis slow")),
        ("/reset  soft x", ("", "/reset  soft x")),
        ("/news", ("", "/news")),
    ],
)
def test_a_reset_is_parted_from_the_prompt_after_it(text, parts):
    assert prompt.split_reset(text, {"opus"}) == parts


def test_meta_wins_over_flags_as_a_whole():
    flags = GatewayOptions(session="a", session_label="A", reset_session=True)
    wish = keys.read_wish(flags, {"sessionKey": " b ", "resetSession": False, "label": 7})
    assert (wish.key, wish.label, wish.reset) == ("b", "", False)


def test_a_form_takes_several_choices_and_an_answer_of_ones_own():
    options = [{"label": "Red"}, {"label": "Blue"}]
    questions = [
        {"questionId": "many", "options": options, "multiSelect": True},
        {"questionId": "own", "options": options, "isOther": True},
    ]
    assert asks.form(questions)["requestedSchema"]["required"] == ["answer1"]
    content = {"answer1": ["Red", "Blue"], "answer2": "Red", "answer2_other": "Green"}
    answers = asks.form_answers(questions, {"action": "accept", "content": content})
    assert answers == {"many": ["Red", "Blue"], "own": ["Green"]}
    assert asks.form_answers(questions, {"action": "decline", "content": content}) is None
