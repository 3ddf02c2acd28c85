import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosstie.acp import updates
from crosstie.agents.drivers.text import command
from crosstie.agents.drivers.text.readers import new_reader
from crosstie.agents.spec import TextQuirks

BANNER = (
    "Warning: no terminal\nAider v0.86.2\nModel: gpt-4o with ask edit format\nGit repo: none\n\n"
)
FOOTER = "\n\nTokens: 2.4k sent, 10 received. Cost: $0.01 message, $0.01 session.\n"
THINKING = "\n--------------\n► **THINKING**\n\nHmm.\n\n------------\n► **ANSWER**\n\n"
RETRY = "litellm.InternalServerError: down\nRetrying in 0.2 seconds...\n"

# Each reader's settings, some output, and the answer in it.
SAMPLES = [
    ({}, "\ufeff\r\n\x1b[1mé\x1b[0m\x1b]0;title\x07\r\n  😀\r\n\r\n", "é\n  😀"),
    ({"ready_pattern": "^my> $"}, "a my> \nmy> not yet\n\nmy> ", "a my> \nmy> not yet"),
    ({"ready_pattern": r"\n\$ "}, "costs 5$ \n$ ", "costs 5$"),
    ({"reader": "q"}, "\n> Hi\n> there\n", "Hi\n> there"),
    ({"reader": "forge"}, "● [12:00:00] Read a\nHi\n● a bullet\n", "Hi\n● a bullet"),
    ({"reader": "interpreter"}, "\nHi\n> quote\nWould you\n\n> ", "Hi\n> quote\nWould you"),
    (
        {"reader": "aider"},
        f"{BANNER}Hi\n\nTokens: many\nModel T{FOOTER}",
        "Hi\n\nTokens: many\nModel T",
    ),
    ({"reader": "aider"}, f"{BANNER}{THINKING}Hi{FOOTER}", "Hi"),
    ({"reader": "aider"}, f"{BANNER}{RETRY}Hi{FOOTER}", "Hi"),
    (
        {"reader": "aider"},
        f"{BANNER}See:\nlitellm.APIError: x{FOOTER}",
        "See:\nlitellm.APIError: x",
    ),
    ({"reader": "warp"}, 'A banner\n{"type": "agent", "text": "é"}\r\n', "é"),
    ({"reader": "zcode"}, '[]\n{"type": "result", "response": "é"}', "é"),
]
CUTS = st.lists(st.integers(0, 300), max_size=30)


def read(settings, data, cuts=()):
    reader = new_reader(TextQuirks(**settings))
    pieces = (data[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), None]))
    found = [update for piece in pieces for update in reader.feed(piece)] + reader.finish()
    return "".join(map(updates.chunk_text, found)), reader


@pytest.mark.parametrize(("settings", "output", "answer"), SAMPLES)
def test_the_answer_is_found_wherever_the_output_is_cut(settings, output, answer):
    data = output.encode()
    for cuts in [range(len(data)), *([cut] for cut in range(len(data)))]:
        text, reader = read(settings, data, cuts)
        assert (text, reader.error) == (answer, None), cuts


@given(st.text("ab \n\té😀>-", max_size=60).map(lambda text: f"x{text}y"), CUTS)
def test_any_answer_arrives_once_and_whole(answer, cuts):
    for settings, output in [
        ({}, f"{answer}\n"),
        ({"ready_pattern": "^my> $"}, f"{answer}\nmy> "),
        ({"reader": "aider"}, f"{BANNER}{answer}{FOOTER}"),
        ({"reader": "interpreter"}, f"\n{answer}\n> "),
        ({"reader": "warp"}, json.dumps({"type": "agent", "text": answer})),
    ]:
        assert read(settings, output.encode(), cuts)[0] == answer


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (f"{BANNER}litellm.AuthenticationError: Bad key\n", "Bad key"),
        (f"{BANNER}litellm.RateLimitError: Slow down\nRetrying in 0.2 seconds...\n", "Slow down"),
        (BANNER + RETRY * 4, "down"),
        ("No LLM model was specified and no API keys were provided.\n", "no API keys"),
    ],
)
def test_aiders_errors_are_no_answer(output, cause):
    text, reader = read({"reader": "aider"}, output.encode())
    assert text == "" and cause in reader.error


@given(st.lists(st.integers(0, 8100), max_size=30))
def test_interpreters_echoes_of_the_code_that_it_ran_are_no_answer(cuts):
    reader = new_reader(TextQuirks(reader="interpreter"))
    reader.feed(b"\n```shell\nls\n```\nWould you like to run this code? (y/n)\n\n")
    assert reader.question.tool_call["rawInput"] == {"language": "shell", "command": "ls"}
    reader.replied(True)
    box = "".join(f"{line:2000}\n" for line in ("", "  ls", "", ""))
    data = f"\n{{'type': 'code', 'content': 'ls'}}\n{{a}}\n Done.\n{box}> ".encode()
    found = [reader.feed(data[a:b]) for a, b in itertools.pairwise([0, *sorted(cuts), None])]
    assert reader.ready
    text = "".join(map(updates.chunk_text, itertools.chain(*found, reader.finish())))
    assert text == "\n\n{a}\n Done."


def test_aiders_usage_is_read_from_its_footer():
    _, reader = read({"reader": "aider"}, f"{BANNER}Hi{FOOTER}".encode())
    assert reader.response["usage"] == {
        "inputTokens": 2400,
        "outputTokens": 10,
        "totalTokens": 2410,
    }


@pytest.mark.parametrize("settings", [{}, {"ready_pattern": "> $"}, {"reader": "aider"}])
def test_a_line_of_ten_megabytes_passes(settings):
    line, aider = "x" * 10_000_000, "reader" in settings
    data = (f"{BANNER}{line}{FOOTER}" if aider else line).encode()
    assert read(settings, data, range(0, len(data), 65536))[0] == line


KEYS = "type text tool command output payload kind delta usage todo_list title response sessionId"
NAMES = """agent agent_reasoning system tool_call tool_result update_todos complete_todos result
    model.streaming text_delta reasoning_delta \ud83d"""
VALUES = st.recursive(
    st.sampled_from(NAMES.split()) | st.none() | st.integers(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
    max_leaves=6,
)
EVENTS = st.builds(
    lambda kind, fields: json.dumps({**fields, "type": kind}).encode() + b"\n",
    st.sampled_from(NAMES.split()) | VALUES,
    st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=3),
)
LINES = [line.encode() for _, output, _ in SAMPLES for line in output.splitlines(keepends=True)]
QUESTIONS = [
    b"Create new file? (Y)es/(N)o [Yes]: ",
    b"\nWould you like to run this code? (y/n)\n\n",
]


@given(st.lists(st.sampled_from(LINES + QUESTIONS) | st.binary(max_size=8) | EVENTS, max_size=12))
def test_fuzz_any_output_gives_well_formed_updates(pieces):
    for settings, _, _ in SAMPLES:
        reader, found = new_reader(TextQuirks(**settings)), []
        for piece in pieces:
            found += reader.feed(piece)
            found += reader.replied(False) if reader.question else []
        found += reader.finish()
        text = "".join(map(updates.chunk_text, found))
        assert bool(text.encode()) == reader.answered


@given(st.text('"\r\n\u2028 a%', min_size=1))
def test_a_prompt_is_one_input_whatever_it_holds(prompt):
    assert len(command.as_one_input(prompt, TextQuirks()).splitlines()) == 1
    fenced = command.as_one_input(prompt, TextQuirks(multiline_fence='"""'))
    first, *rest = fenced.removesuffix("\n").split("\n")
    closing = [index for index, line in enumerate(rest) if '"""' in line]
    assert closing == [len(rest) - 1] if '"""' in first else not rest
