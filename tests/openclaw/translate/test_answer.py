import copy

from hypothesis import given
from hypothesis import strategies as st

from crosstie.openclaw.translate.answer import Answer
from crosstie.openclaw.translate.replay import replay
from tests.openclaw.fake import assistant
from tests.support.host import RecordingHost


def shown(updates):
    host = RecordingHost()
    host.updates = list(updates)
    return host


def delta(text, **fields):
    return "chat", {"state": "delta", "message": assistant(text), **fields}


def agent(stream, **data):
    return "agent", {"stream": stream, "data": data}


def tool(phase, call_id, **data):
    return agent("tool", phase=phase, toolCallId=call_id, **data)


def play(*events):
    answer = Answer("/p")
    updates = [update for kind, event in events for update in getattr(answer, kind)(event)]
    return shown([*updates, *answer.finish()])


def test_replaced_text_is_continued_or_sent_whole():
    assert play(delta("red"), delta("red fox", replace=True)).text == "red fox"
    assert play(delta("red fox"), delta("blue whale", replace=True)).text == "red fox\n\nblue whale"


def test_shorter_text_after_a_tool_call_is_shown():
    events = delta("A rather long text"), tool("start", "c", name="ls"), delta("Short")
    assert play(*events).text == "A rather long text\n\nShort"


def test_the_silence_marker_is_hidden_live_and_on_replay_but_its_likes_are_not():
    assert play(delta("NO_"), delta("NO_REPLY")).text == ""
    assert shown(replay([assistant("NO_REPLY")], "/p")).text == ""
    assert play(delta("NO")).text == "NO"
    assert play(delta("NO_"), delta("NO_WAY")).text == "NO_WAY"


def test_half_an_emoji_waits_for_the_other_half():
    assert play(delta("a\ud83c"), delta("a🎉")).text == "a🎉"


def test_a_wrapped_call_is_one_card_with_its_progress():
    output = {"content": [{"type": "text", "text": "so far"}]}
    host = play(
        tool("start", "outer", name="tool_call", args={"id": "exec", "args": {"command": "ls"}}),
        tool("start", "inner", name="exec", args={"command": "ls"}, parentToolCallId="outer"),
        tool("update", "inner", partialResult=output),
    )
    (card,) = host.cards
    assert (card["title"], card["kind"], card["status"]) == ("exec: ls", "execute", "failed")
    assert card["content"][0]["content"]["text"] == "so far"


def test_a_call_id_that_is_used_again_gets_a_card_of_its_own():
    events, rows = [], []
    for name in ("read", "exec"):
        events += [tool("start", "c", name=name), tool("result", "c", result=name)]
        call = {"type": "toolCall", "id": "c", "name": name}
        result = {"role": "toolResult", "toolCallId": "c", "content": name}
        rows += [{"role": "assistant", "content": [call]}, result]
    next_turn = [*rows[:2], {"role": "user", "content": "More"}, *rows[2:]]
    for host in (play(*events), shown(replay(rows, "/p")), shown(replay(next_turn, "/p"))):
        cards = [(card["name"], card["rawOutput"]["content"]) for card in host.cards]
        assert cards == [("read", "read"), ("exec", "exec")]


def test_text_past_what_chat_events_keep_comes_whole():
    text, events = "", []
    for n in range(12):
        text += f"{n} " * 50_000
        events += [agent("assistant", text=text), delta(text[-500_000:])]
    assert play(*events).text == text


WORDS = st.lists(
    st.sampled_from(["ok", "ok ", "Done.", " a", "b\n\nc", "- x\n", "é🎉"]), max_size=4
)
STEPS = st.lists(st.tuples(WORDS, WORDS, st.booleans(), st.integers(1, 2)), min_size=1, max_size=4)


def timeline(steps):
    """Each event of a run, with the history and the run in flight just after it."""
    rows, flight, streamed = [], {"text": "", "events": []}, []

    def moment(event):
        return event, list(rows), copy.deepcopy(flight)

    for index, (thinking, words, held_back, calls) in enumerate(steps):
        last, text, thought = index == len(steps) - 1, "".join(words).strip(), "".join(thinking)
        # After a gap, nothing tells held-back text from a later step that opens with all of it.
        text += f" (held {index})" if text and held_back and not last else ""
        for count in range(len(thinking)):
            yield moment(agent("thinking", text="".join(thinking[: count + 1])))
        for count in range(len(words) if last or not held_back else 0):
            flight["text"] = "\n\n".join([*streamed, "".join(words[: count + 1]).strip()])
            yield moment(delta(flight["text"]))
        streamed += [text] if text and not held_back else []
        content = [{"type": "thinking", "thinking": thought}] if thought else []
        if last:
            rows.append({"role": "assistant", "content": content + assistant(text)["content"]})
            yield moment(delta(flight["text"], state="final"))
            return
        if text:
            flat = " ".join(text.split())
            # A Gateway reads the run in flight after the rows, so it can be ahead of them.
            flight["events"] = [tool("start", f"c{index}-0", name="ls")[1]]
            yield moment(agent("item", kind="preamble", itemId=f"i{index}", progressText=flat))
            rows.append(assistant(text) | {"openclawStreamFallback": {"itemId": f"i{index}"}})
        ids = [f"c{index}-{n}" for n in range(calls)]
        content += [{"type": "toolCall", "id": call_id, "name": "ls"} for call_id in ids]
        rows.append({"role": "assistant", "content": content})
        for call_id in ids:
            yield moment(tool("start", call_id, name="ls"))
            rows.append({"role": "toolResult", "toolCallId": call_id, "content": "x"})
            yield moment(tool("result", call_id, result="x"))


def said(row):
    blocks = row["content"] if row["role"] == "assistant" else []
    return [block["text"] for block in blocks if block.get("text")]


@given(STEPS, st.data())
def test_any_repeat_gap_or_overlap_gives_the_same_text_and_calls_once(steps, data):
    moments, answer, updates = list(timeline(steps)), Answer("/p"), []
    at, snapshot, step_has_gap = 0, 0, False
    while at < len(moments):
        fate = data.draw(st.sampled_from(["once"] * 4 + ["twice", "gap"]))
        if fate == "gap":
            # Events resume somewhere later, and history is read later still.
            at = data.draw(st.integers(at + 1, len(moments)))
            snapshot = data.draw(st.integers(max(at - 1, snapshot), len(moments) - 1))
            updates += answer.catch_up(*moments[snapshot][1:])
            step_has_gap = True
            continue
        (kind, event), rows, _ = moments[at]
        for _ in range(1 if fate == "once" else 2):
            if event.get("stream") == "tool":
                if step_has_gap:
                    snapshot = data.draw(st.integers(max(at, snapshot), len(moments) - 1))
                    updates += answer.catch_up(moments[snapshot][1], {})
                    step_has_gap = False
                answer.restore_preambles(rows)
            updates += getattr(answer, kind)(event)
        at += 1
    if answer.caught_up:
        updates += answer.catch_up(moments[-1][1], {})

    calls = [f"c{index}-{n}" for index, step in enumerate(steps[:-1]) for n in range(step[3])]
    for host in (shown([*updates, *answer.finish()]), shown(replay(moments[-1][1], "/p"))):
        assert host.text == "\n\n".join(text for row in moments[-1][1] for text in said(row))
        assert host.thoughts.split() == " ".join("".join(s[0]) for s in steps).split()
        assert [(c["toolCallId"], c["status"]) for c in host.cards] == [
            (call_id, "completed") for call_id in calls
        ]
