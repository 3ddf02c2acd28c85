"""What updates look like at a terminal."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosstie.acp import updates
from crosstie.terminal import diffs, view
from crosstie.terminal.escapes import Cleaner, cleaned
from crosstie.terminal.view import View
from tests.support.stage import say

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
STREAMS = st.text("\x1b\x9b\x07\r\n\x08[]\\P(0;1ma") | st.text()


def shown(*sent):
    screen = View("/p")
    pieces = [piece for update in sent for piece in screen.update(update)] + screen.end_turn()
    return "".join(piece.text + "\n" * (piece.kind == "line") for piece in pieces)


def call(kind="tool_call", **fields):
    return {"sessionUpdate": kind, "toolCallId": "c", **fields}


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("\x1b[1;31mred\x1b[0m", "red"),
        ("\x1b]8;;file:///a\x1b\\link\x1b]8;;\x07", "link"),
        ("safe\rover\r\n", "safe\nover\r\n"),
        ("a\x08b\x00", r"a\x08b\x00"),
        ("\x1b]0;never ended", r"\x1b]0;never ended"),
        ("👩‍💻\tذ", "👩‍💻\tذ"),
    ],
)
def test_sequences_are_dropped_and_other_controls_spelled_out(text, clean):
    assert cleaned(text) == clean


@given(st.lists(STREAMS, max_size=6))
def test_fuzz_any_split_of_a_stream_is_cleaned_alike(chunks):
    cleaner = Cleaner()
    text = "".join(map(cleaner.feed, chunks)) + cleaner.end()
    assert text == cleaned("".join(chunks))
    assert not CONTROL.search(text.replace("\r\n", "\n"))


def test_a_call_is_announced_once_and_ends_with_its_diff_and_output():
    content = [updates.tool_diff("/p/a.py", "a\nb\n", "a\nc\n"), updates.tool_text("saved")]
    assert shown(
        say("Let me edit."),
        call(title="edit: a.py"),
        call("tool_call_update", status="in_progress"),
        call("tool_call_update", status="completed", content=content),
        say("Done."),
    ).splitlines() == [
        *("Let me edit.", "• edit: a.py", "✓ edit: a.py"),
        *("  a.py", "  @@ line 1 @@", "   a", "  -b", "  +c", "  saved", "Done."),
    ]


def test_a_call_between_paragraphs_adds_no_blank_line():
    assert shown(say("A"), call(title="t"), say("\n\nB")) == "A\n• t\n\nB\n"


def test_long_output_and_diffs_are_cut_and_say_so():
    content = [updates.tool_diff("/p/a", None, "x\n" * 500), updates.tool_text("y\n" * 500)]
    text = shown(call(title="t", status="completed", content=content))
    assert (text.count("+x"), text.count("  y")) == (view.MAX_DIFF_LINES - 2, view.MAX_OUTPUT_LINES)
    assert "442 more lines" in text and text.endswith("  ...\n")


def test_a_plan_is_shown_whole_and_then_only_as_it_moves():
    first = updates.plan([("a", "in_progress"), ("b", "pending")])
    second = updates.plan([("a", "completed"), ("b", "pending")])
    assert shown(first, second) == "Plan\n  [>] a\n  [ ] b\n  [x] a\n"


def test_a_question_hides_nothing_of_a_command():
    command = "ls \x1b[8m; rm a\u202e\nrm b"
    pieces = View("/p").question({"title": "List", "rawInput": {"command": command}})
    lines = [piece.text for piece in pieces if piece.text]
    assert lines == ["Permission needed: List", r"  command: ls \x1b[8m; rm a\u202e", "    rm b"]


@pytest.mark.parametrize("limit", [3, diffs.MAX_COMPARED_LINES])
@given(*[st.lists(st.sampled_from("abc"), max_size=20)] * 2)
def test_a_diff_leads_from_the_old_text_to_the_new(monkeypatch, limit, old, new):
    monkeypatch.setattr(diffs, "MAX_COMPARED_LINES", limit)
    patched, rest = [], iter(old)
    for row in diffs.unified(*("".join(f"{line}\n" for line in lines) for lines in (old, new))):
        if row[0] == "@":
            patched += [next(rest) for _ in range(int(row.split()[2]) - 1 - len(patched))]
        if row[0] in " -":
            assert next(rest) == row[1:]
        if row[0] in " +":
            patched.append(row[1:])
    assert [*patched, *rest] == new


WORDS = st.sampled_from(["diff", "content", "text", "completed", "failed", "resource_link"])
KEYS = st.sampled_from(
    [
        "toolCallId",
        "title",
        "name",
        "status",
        "content",
        "rawInput",
        "locations",
        "entries",
        "type",
        "text",
        "path",
        "uri",
        "oldText",
        "newText",
        "command",
        "description",
    ]
)
VALUES = st.recursive(
    st.none() | st.integers() | WORDS | STREAMS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=6,
)
KINDS = [updates.MESSAGE, updates.THOUGHT, "tool_call", "tool_call_update", "plan", "notice"]


@given(st.lists(st.tuples(st.sampled_from(KINDS), st.dictionaries(KEYS, VALUES)), max_size=3))
def test_fuzz_no_update_breaks_the_view_or_steers_the_terminal(parts):
    text = shown(*({**fields, "sessionUpdate": kind} for kind, fields in parts))
    text += "".join(piece.text for _, fields in parts for piece in View("/p").question(fields))
    assert not CONTROL.search(text.replace("\r\n", "\n"))
