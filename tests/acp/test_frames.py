import contextlib
import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosstie.acp import frames
from crosstie.acp.frames import EmojiJoiner, LineSplitter, Oversized

JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=10,
)
CUTS = st.lists(st.integers(0, 80), max_size=8)


def pieces(whole, cuts):
    edges = [0, *sorted(cuts), len(whole)]
    return [whole[a:b] for a, b in itertools.pairwise(edges) if whole[a:b]]


@given(st.lists(st.binary(max_size=20) | st.just(b"\n"), max_size=12).map(b"".join), CUTS)
def test_fuzz_any_split_gives_the_same_lines(stream, cuts):
    splitter = LineSplitter(limit=16)
    lines = [line for piece in [*pieces(stream, cuts), b""] for line in splitter.feed(piece)]
    expected = [line for line in stream.split(b"\n") if line.strip() or len(line) > 16]
    assert [None if isinstance(line, Oversized) else line for line in lines] == [
        None if len(line) > 16 else line for line in expected
    ]


def test_a_line_past_the_limit_is_reported_at_once_and_only_once():
    splitter = LineSplitter(limit=1000)
    assert splitter.feed(b"x" * 1001) == [Oversized(b"x" * frames.HEAD_BYTES)]
    assert splitter.feed(b"x" * 5000) == []
    assert splitter.feed(b"x\n" + b"y" * 1000 + b"\n") == [b"y" * 1000]


@given(st.binary() | st.text(alphabet='{}[]":,\\u0d8e.-1 ntrNaI').map(str.encode))
def test_fuzz_decode_gives_json_or_a_value_error(frame):
    with contextlib.suppress(ValueError):
        assert frames.decode(frame) == json.loads(frame.decode("utf-8-sig"))


@given(JSON)
def test_fuzz_a_frame_is_one_line_for_every_reader_and_decodes_to_the_message(message):
    frame = frames.encode(message)
    assert len(frame.decode().splitlines()) == 1
    assert json.loads(frame) == frames.decode(frame) == message


@pytest.mark.parametrize("frame", [b"\xff{}", b"NaN", b"[-Infinity]", b"[" * 100_000, b"{} {}"])
def test_what_is_not_json_in_utf8_is_refused(frame):
    with pytest.raises(ValueError):
        frames.decode(frame)


def test_a_bom_and_a_carriage_return_do_no_harm():
    assert frames.decode(b'\xef\xbb\xbf{"a":1}\r') == {"a": 1}


def test_line_separators_and_terminal_controls_are_escaped():
    assert frames.encode("é\u2028\u2029\x85\x9b") == '"é\\u2028\\u2029\\u0085\\u009b"'.encode()


def test_half_an_emoji_is_accepted_but_never_sent():
    message = frames.decode(rb'{"half":"a\ud83d"}') | {"joined": "\ud83d" + "\ude00"}
    assert json.loads(frames.encode(message)) == {"half": "a\ufffd", "joined": "😀"}


def test_a_message_nested_too_deeply_is_a_value_error():
    message = []
    message.append(message)  # Python 3.14 goes as deep as the stack allows
    with pytest.raises(ValueError, match="nested"):
        frames.encode(message)


@given(st.text(alphabet="aé😀🎉", max_size=20), CUTS)
def test_text_cut_by_javascript_is_whole_again(text, cuts):
    data = text.encode("utf-16-le")
    units = "".join(chr(int.from_bytes(data[i : i + 2], "little")) for i in range(0, len(data), 2))
    assert "".join(map(EmojiJoiner().feed, pieces(units, cuts))) == text
