"""However a stream is cut or repeated, the host gets its text and calls once; no line crashes."""

import contextlib
import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosstie.acp import codes, frames, updates
from crosstie.agents.builtin import AGENTS
from crosstie.agents.drivers.acp import translate as acp
from crosstie.agents.drivers.claude import settings as claude_settings
from crosstie.agents.drivers.claude import translate as claude
from crosstie.agents.drivers.codex import settings as codex_settings
from crosstie.agents.drivers.codex import translate as codex
from crosstie.agents.drivers.common.failures import failure
from crosstie.agents.drivers.common.link import frame_in
from crosstie.errors import AgentError, CrosstieError, NotLoggedInError, RateLimitError
from tests.support.host import RecordingHost

SPEC = AGENTS["claude"]


@st.composite
def steps(draw):
    """A text, the pieces of it that are streamed, and how often its whole forms are sent."""
    pieces = draw(st.lists(st.text(min_size=1, max_size=5), min_size=1, max_size=4))
    return "".join(pieces), pieces[: draw(st.integers(0, len(pieces)))], draw(st.integers(1, 3))


turns = st.lists(steps(), min_size=1, max_size=4)
cuts = st.lists(st.integers(1, 300), min_size=1, max_size=5)


def over_a_pipe(messages, sizes):
    data = "".join(json.dumps(m, ensure_ascii=False) + "\n" for m in messages).encode()
    splitter, sizes = frames.LineSplitter(), itertools.cycle(sizes)
    while data:
        size = next(sizes)
        yield from (frames.decode(frame_in(line)) for line in splitter.feed(data[:size]))
        data = data[size:]


def assert_once(turn, batches):
    host = RecordingHost()
    host.updates = [update for batch in batches for update in batch]
    assert host.text == "".join(text for text, _, _ in turn)
    assert [(card["toolCallId"], card["status"]) for card in host.cards] == [
        (f"c{number}", "completed") for number in range(len(turn))
    ]


@given(turns, cuts)
def test_claudes_text_and_calls_come_once(turn, sizes):
    lines = []
    for number, (text, pieces, times) in enumerate(turn):
        events = [{"type": "message_start"}]
        events += [{"delta": {"type": "text_delta", "text": piece}} for piece in pieces]
        lines += [{"type": "stream_event", "event": event} for event in events]
        blocks = [
            ("assistant", {"type": "text", "text": text}),
            ("assistant", {"type": "tool_use", "id": f"c{number}", "name": "Bash"}),
            ("user", {"type": "tool_result", "tool_use_id": f"c{number}"}),
        ]
        lines += times * [
            {"type": role, "uuid": f"{number}.{index}", "message": {"content": [block]}}
            for index, (role, block) in enumerate(blocks)
        ]
    assert_once(turn, map(claude.Translator(SPEC).updates, over_a_pipe(lines, sizes)))


@given(turns, cuts)
def test_codexs_text_and_calls_come_once(turn, sizes):
    lines = []
    for number, (text, pieces, times) in enumerate(turn):
        call = {"item": {"type": "commandExecution", "id": f"c{number}"}}
        said = {"item": {"type": "agentMessage", "id": f"m{number}", "text": text}}
        deltas = [("item/agentMessage/delta", {"itemId": f"m{number}", "delta": p}) for p in pieces]
        whole = [("item/completed", said), *times * [("item/started", call)]]
        lines += times * [*deltas, *whole, ("item/completed", call)]
    translator = codex.Translator(SPEC)
    assert_once(turn, itertools.starmap(translator.updates, over_a_pipe(lines, sizes)))


@given(turns, cuts)
def test_an_acp_agents_text_and_calls_come_once(turn, sizes):
    lines = []
    for number, (text, pieces, times) in enumerate(turn):
        rest = text[len("".join(pieces)) :]
        lines += [updates.chunk(updates.MESSAGE, piece) for piece in (*pieces, rest)]
        call = {"toolCallId": f"c{number}", "title": "Run"}
        lines += times * [{"sessionUpdate": "tool_call", **call}]
        lines += times * [{"sessionUpdate": "tool_call_update", "status": "completed", **call}]
    translator = acp.Translator(SPEC, r".*0.*")  # holds back some chunks as suspect
    translator.begin_turn([])
    assert_once(turn, map(translator.update, over_a_pipe(lines, sizes)))


def test_codexs_messages_in_a_row_are_paragraphs():
    translator = codex.Translator(SPEC)
    items = [{"item": {"type": "agentMessage", "id": text, "text": text}} for text in "AB"]
    batches = [translator.updates("item/completed", item) for item in items]
    assert [updates.chunk_text(batch[0]) for batch in batches] == ["A", "\n\nB"]


@pytest.mark.parametrize(
    ("reason", "status", "expected", "wait"),
    [
        ("API key not valid. Please pass a valid API key.", 400, NotLoggedInError, None),
        ("Quota exceeded. Please retry in 1.5s", None, RateLimitError, 1.5),
        ("Rate limit reached, try again in 20ms", None, RateLimitError, 0.02),
        ("The prompt has 401 images and 429 files", None, AgentError, None),
        ("The rate limit parameter is wrong", 400, AgentError, None),
    ],
)
def test_a_failure_is_typed_by_its_status_and_words(reason, status, expected, wait):
    error = failure(SPEC, reason, status)
    assert type(error) is expected
    assert getattr(error, "retry_after", None) == wait


# Well-formed lines, in which the fuzz tests replace any part by any other JSON.
CLAUDE_LINES = json.loads("""[
{"type": "stream_event", "event": {"type": "x", "delta": {"type": "text_delta", "text": "a"}}},
{"type": "assistant", "uuid": "u", "error": null, "message": {"model": "m",
  "usage": {"input_tokens": 1}, "content": [{"type": "thinking", "thinking": "a"},
  {"type": "tool_use", "id": "c", "name": "Write", "input": {"file_path": "/a", "offset": 1}},
  {"type": "tool_use", "id": "d", "name": "TaskCreate", "input": {"subject": "s"}},
  {"type": "tool_use", "id": "e", "name": "TaskUpdate", "input": {"taskId": "1", "status": "x"}},
  {"type": "tool_use", "id": "f", "name": "TodoWrite", "input": {"todos": [{"content": "a"}]}}]}},
{"type": "user", "tool_use_result": {"originalFile": "a", "task": {"id": "1"}}, "message": {
  "content": [{"tool_use_id": "c", "is_error": false}, {"tool_use_id": "d", "content": [
  {"type": "image", "source": {"data": "A", "media_type": "a"}}]}, {"tool_use_id": "e"},
  {"tool_use_id": "f", "content": "a"}, {"type": "text", "text": "a"}]}},
{"type": "system", "subtype": "api_retry", "error_status": 429, "retry_delay_ms": 1, "attempt": 3},
{"type": "result", "is_error": true, "result": "a", "errors": ["a"], "api_error_status": 400,
  "stop_reason": "a", "total_cost_usd": 1, "modelUsage": {"m": {"contextWindow": 1}}, "usage": {}},
{"models": [{"value": "default", "supportedEffortLevels": ["low"]}], "applied": {"model": "m"},
  "commands": [{"name": "a", "argumentHint": "b"}]}]""")
CODEX_LINES = json.loads(r"""[
{"method": "item/reasoning/summaryTextDelta", "itemId": "r", "delta": "a", "summaryIndex": 0},
{"method": "item/started", "item": {"type": "commandExecution", "id": "c", "status": "failed",
  "command": "/bin/sh -c 'a b'", "commandActions": [{"type": "read"}]}},
{"method": "item/commandExecution/outputDelta", "itemId": "c", "delta": "a"},
{"method": "item/completed", "item": {"type": "fileChange", "id": "f", "changes": [
  {"path": "/a", "kind": {"type": "update", "move_path": "/b"}, "diff": "@@ -1 +1 @@\n-a\n+b\n"}]}},
{"method": "turn/plan/updated", "plan": [{"step": "a", "status": "inProgress"}]},
{"method": "thread/tokenUsage/updated", "tokenUsage": {"total": {}, "last": {"inputTokens": 1}}},
{"method": "error", "willRetry": true, "status": "failed", "error": {"message": "{\"error\": {}}",
  "codexErrorInfo": {"a": {"httpStatusCode": 401}}}},
{"method": "warning", "message": "a", "model": "m", "supportedReasoningEfforts": [
  {"reasoningEffort": "low"}], "items": [{"type": "reasoning", "id": "s", "summary": ["a"]},
  {"type": "userMessage", "id": "u", "content": [{"text": "a"}, {"url": "data:a/b;base64,A"}]},
  {"type": "mcpToolCall", "id": "m", "result": {"content": [{"text": "a"}]}, "error": null}]}]""")
ACP_LINES = json.loads("""[
{"sessionUpdate": "agent_message_chunk", "content": {"text": "oops"},
  "_meta": {"usage": {"inputTokens": 1}}},
{"sessionUpdate": "tool_call", "toolCallId": "c", "title": "a", "status": "failed", "_meta": {
  "gemini-cli": {"mcp": {"server_name": "a"}}, "goose": {"toolCall": {"toolName": "a"}}}},
{"sessionUpdate": "config_option_update", "modes": {"currentModeId": "a"}, "models": {
  "currentModelId": "a", "availableModels": [{"modelId": "a", "name": "A"}]}, "configOptions": [
  {"id": "mode", "category": "mode", "currentValue": "a", "options": [{"value": "a"}]}]},
{"sessionUpdate": "available_commands_update", "availableCommands": [{"name": "a"}]},
{"stopReason": "end_turn", "_meta": {"quota": {"token_count": {"input_tokens": 1}}},
  "code": -32603, "message": "Internal error", "data": {"details": "a"}}]""")

any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2)
    ),
    max_leaves=3,
)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
    for key in keys:
        yield value, key
        yield from places(value[key])


@st.composite
def damaged(draw, lines):
    lines = json.loads(json.dumps(lines))
    spots = [spot for line in lines for spot in places(line)]
    for index in draw(st.lists(st.integers(0, len(spots) - 1), min_size=1, max_size=8)):
        holder, key = spots[index]
        holder[key] = draw(any_json)
    return lines


def assert_updates(batch):
    assert all(isinstance(update["sessionUpdate"], str) for update in batch)
    frames.encode(batch)


@given(damaged(CLAUDE_LINES))
def test_fuzz_claudes_lines(lines):
    live, replayed = claude.Translator(SPEC), claude.Translator(SPEC)
    for line in lines:
        assert_updates(live.updates(line) + replayed.history(line))
        assert_updates([claude_settings.commands_update(line.get("commands"))])
        assert claude_settings.Settings(line, line, None, may_bypass=False).options
        claude.hopeless_retry(SPEC, line, renews_login=False)
        with contextlib.suppress(CrosstieError):
            assert live.response(line)["stopReason"]


@given(damaged(CODEX_LINES))
def test_fuzz_codexs_lines(lines):
    live, replayed = codex.Translator(SPEC), codex.Translator(SPEC)
    for line in lines:
        assert_updates(live.updates(str(line["method"]), line) + replayed.history(line))
        assert codex_settings.Settings(line, [line], "ask").options
        with contextlib.suppress(CrosstieError):
            assert live.response(line)["stopReason"]


@given(damaged(ACP_LINES))
def test_fuzz_an_acp_agents_lines(lines):
    translator = acp.Translator(SPEC, "(oops)")
    for line in lines:
        translator.begin_turn([line])
        assert_updates(translator.update(line))
        translator.settings.describe()
        assert isinstance(acp.explain(SPEC, codes.from_wire(line)), CrosstieError)
        with contextlib.suppress(CrosstieError):
            assert translator.end_turn(line)["stopReason"]


@given(st.binary(max_size=40).filter(lambda junk: b"{" not in junk))
def test_fuzz_junk_in_front_of_a_frame(junk):
    assert frames.decode(frame_in(junk + b'{"id": 1}')) == {"id": 1}
