"""Properties of the parts that do no I/O."""

import contextlib
import copy
import functools
import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosstie.acp.updates import MESSAGE, THOUGHT, chunk, text_block
from crosstie.errors import UsageError
from crosstie.server.dialects import stored
from crosstie.server.dialects.chat import Chat
from crosstie.server.dialects.messages import Messages
from crosstie.server.dialects.responses import Responses
from crosstie.server.failures import HttpError
from crosstie.server.model import Ending, Message, Request, Tool, ToolCall, Usage
from crosstie.server.sessions.fingerprints import Fingerprints
from crosstie.server.text import transcript
from crosstie.server.text.answer import Answer
from crosstie.server.text.cutter import Cutter
from crosstie.server.text.schemas import FaultyAnswerError, check_schema
from crosstie.server.web.wire import parse_object
from tests.server.running import CHAT, CITY, MESSAGES, PATHS, PNG, RESPONSES, TOOLS, body_for, user

DIALECTS = {
    CHAT: Chat,
    RESPONSES: lambda body: Responses(body, stored.StoredResponses()),
    MESSAGES: Messages,
}
URL = f"data:image/png;base64,{PNG}"
CALL = {"name": "weather", "arguments": '{"city": "Oslo"}'}
FULL_BODIES = {
    CHAT: {
        "messages": [
            {"role": "system", "content": [text_block("Be brief.")]},
            user([text_block("hi"), {"type": "image_url", "image_url": {"url": URL}}]),
            {"role": "assistant", "tool_calls": [{"id": "c", "function": CALL}]},
            {"role": "tool", "tool_call_id": "c", "content": "sunny"},
        ],
        "tool_choice": {"allowed_tools": {"mode": "auto", "tools": [TOOLS[CHAT]]}},
        "response_format": {"type": "json_schema", "json_schema": {"schema": CITY}},
        "stream_options": {"include_usage": True},
        "stop": ["x"],
    },
    RESPONSES: {
        "input": [
            user([{"type": "input_image", "image_url": URL}]),
            {"type": "function_call", "call_id": "c", **CALL},
            {"type": "function_call_output", "call_id": "c", "output": [text_block("sunny")]},
        ],
        "tools": [
            TOOLS[RESPONSES],
            {"type": "custom", "name": "patch", "format": {"definition": "start: x"}},
            {"type": "namespace", "name": "group", "tools": [TOOLS[RESPONSES]]},
        ],
        "text": {"format": {"type": "json_schema", "schema": CITY}},
        "previous_response_id": None,
    },
    MESSAGES: {
        "system": "Be brief.",
        "messages": [
            user([{"type": "image", "source": {"media_type": "image/png", "data": PNG}}]),
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "weather", "input": {}}],
            },
            user([{"type": "tool_result", "tool_use_id": "c", "content": [text_block("sunny")]}]),
        ],
        "tool_choice": {"type": "tool", "name": "weather"},
        "thinking": {"type": "enabled"},
        "output_config": {"format": {"type": "json_schema", "schema": CITY}},
    },
}

texts = st.text(max_size=8) | st.sampled_from(["\ud83d", "text", "image", "type", "$ref", "#", ""])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
runs = st.lists(st.tuples(st.sampled_from([MESSAGE, THOUGHT]), st.text(min_size=1)), max_size=8)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def split(text, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=6)))
    return [text[start:end] for start, end in itertools.pairwise([0, *cuts, len(text)])]


def run_through(path, raw):
    """All that the server does with a body, short of asking an agent."""
    dialect = DIALECTS[path](parse_object(raw))
    request = dialect.request
    if request.json_schema is not None:
        check_schema(request.json_schema)
    Fingerprints(request)
    transcript.render(request.messages, system=request.system, note=transcript.demands(request))
    answer = Answer(request, tools_by_prompt=True)
    answer.feed(f"<client_call>{json.dumps({**CALL, 'arguments': {'city': 1}})}")
    with contextlib.suppress(FaultyAnswerError):
        answer.finish((), whole=True)
    events = dialect.begin("agent") + dialect.update(chunk(MESSAGE, "ok")) + dialect.end(Ending())
    return dialect.encode(events, last=True)


def full_body(path):
    return copy.deepcopy({"model": "m", "tools": [TOOLS[path]], **FULL_BODIES[path]})


@pytest.mark.parametrize("path", PATHS)
def test_the_fuzzers_seeds_are_valid(path):
    assert b'"ok"' in run_through(path, json.dumps(full_body(path)).encode())


@given(st.sampled_from(PATHS), st.data())
def test_fuzz_a_damaged_request_is_served_or_refused(path, data):
    body = full_body(path)
    for _ in range(data.draw(st.integers(1, 3))):
        holder, key = data.draw(st.sampled_from(list(places(body))))
        holder[key] = data.draw(values)
    with contextlib.suppress(UsageError, HttpError):
        assert run_through(path, json.dumps(body).encode()).endswith(b"\n\n")


@given(st.sampled_from(PATHS), st.binary(max_size=6), st.data())
def test_fuzz_damaged_bytes_are_served_or_refused(path, junk, data):
    raw = json.dumps(full_body(path)).encode()
    start, end = (data.draw(st.integers(0, limit)) for limit in (len(raw), 20))
    with contextlib.suppress(UsageError, HttpError):
        assert run_through(path, raw[:start] + junk + raw[start + end :]).endswith(b"\n\n")


def streamed_parts(path, events):
    """The text, the thoughts and the arguments, read from the deltas alone."""
    if path == CHAT:
        deltas = [event["choices"][0]["delta"] for event in events]
        found = [[d.get(name, "") for d in deltas] for name in ("content", "reasoning_content")]
        found.append([c["function"]["arguments"] for d in deltas for c in d.get("tool_calls", ())])
    elif path == RESPONSES:
        kinds = ("output_text", "reasoning_summary_text", "function_call_arguments")
        found = [[e["delta"] for e in events if e["type"] == f"response.{k}.delta"] for k in kinds]
        assert [event["sequence_number"] for event in events] == list(range(len(events)))
    else:
        deltas = [event.get("delta", {}) for event in events]
        found = [[d.get(name, "") for d in deltas] for name in ("text", "thinking", "partial_json")]
    return ["".join(pieces) for pieces in found]


@given(st.sampled_from(PATHS), runs, st.text())
def test_a_stream_carries_each_piece_exactly_once(path, said, city):
    body = body_for(path, stream=True, tools=[TOOLS[path]], thinking={"type": "enabled"})
    dialect = DIALECTS[path](body)
    events = dialect.begin("agent")
    for kind, text in said:
        events += dialect.update(chunk(kind, text))
    events += dialect.end(Ending("tool_calls", [ToolCall("c", "weather", {"city": city})]))
    lines = dialect.encode(events).decode().splitlines()
    received = [json.loads(line[6:]) for line in lines if line.startswith("data: ")]
    text, thoughts, arguments = streamed_parts(path, received)
    assert [text, thoughts] == ["".join(t for k, t in said if k == w) for w in (MESSAGE, THOUGHT)]
    assert json.loads(arguments) == {"city": city}


@given(st.text("abc", max_size=20), st.lists(st.text("abc", min_size=1, max_size=4)), st.data())
def test_any_split_is_cut_at_the_same_place(text, needles, data):
    cutter = Cutter(needles)
    before = "".join(map(cutter.feed, split(text, data))) + cutter.flush()
    assert before + (cutter.found or "") + cutter.rest == text
    ends = [text.index(needle) + len(needle) for needle in needles if needle in text]
    assert len(before + (cutter.found or "")) == min(ends, default=len(text))


fragments = [
    "<client_call>",
    "</client_call>",
    '{"name":"f","arguments":{}}',
    "{",
    "<",
    "```",
    "END",
]


@given(st.lists(st.sampled_from(fragments) | st.text(max_size=3)).map("".join), st.data())
def test_fuzz_any_split_of_an_answer_gives_the_same_text_and_calls(text, data):
    messages, tools = [Message("user", [text_block("hi")])], [Tool("f", "", {})]
    request = Request(model="m", messages=messages, tools=tools, stop=["END"])

    def outcome(chunks):
        answer = Answer(request, tools_by_prompt=True)
        sent = "".join(map(answer.feed, chunks))
        try:
            rest, calls = answer.finish((), whole=True)
        except FaultyAnswerError as fault:
            return sent, str(fault)
        return sent + rest, len(calls)

    assert outcome(split(text, data)) == outcome([text])


def test_a_free_text_tool_and_a_namespace_keep_their_form():
    dialect = DIALECTS[RESPONSES](full_body(RESPONSES))
    calls = [ToolCall("a", "patch", {"input": "x"}), ToolCall("b", "group__weather", {})]
    dialect.end(Ending("tool_calls", calls))
    patch, weather = dialect.whole(Ending())["output"]
    assert (patch["type"], patch["input"]) == ("custom_tool_call", "x")
    assert (weather["namespace"], weather["name"]) == ("group", "weather")


@pytest.mark.parametrize(("given_input", "total"), [(10, 19), (14, 19), (14, 0)])
def test_cached_tokens_are_counted_once(given_input, total):
    counts = {"inputTokens": given_input, "cachedReadTokens": 4, "outputTokens": 5}
    assert Usage.from_acp({**counts, "totalTokens": total}) == Usage(14, 5, 4)


def test_the_least_recently_used_response_goes_first():
    responses = stored.StoredResponses()
    half = functools.partial(stored.History, size=stored.MAX_CHARACTERS // 2)
    responses.put("a", half())
    responses.put("b", half())
    responses.get("a")
    responses.put("c", half())
    assert responses.get("a") and responses.get("c")
    with pytest.raises(HttpError, match="not stored"):
        responses.get("b")
