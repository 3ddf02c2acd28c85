import contextlib
import json
import re

import pyjson5
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosstie.editors.jsonc import Document, JsoncError

KEY = ("table", "ours")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("{}", '{\n  "k": 1\n}'),
        ('{"a": 0}', '{"a": 0, "k": 1}'),
        ('{ "a": 0, }', '{ "a": 0, "k": 1, }'),
        ('{\n\t"a": 0 // why\n}', '{\n\t"a": 0, // why\n\t"k": 1\n}'),
        ('{\r\n    "a": 0,\r\n}\r\n', '{\r\n    "a": 0,\r\n    "k": 1,\r\n}\r\n'),
        ('{\n  // "k": 2 }\n}', '{\n  // "k": 2 }\n  "k": 1\n}'),
        ('{\n  "a": "//,}"  \n\n}', '{\n  "a": "//,}",  \n  "k": 1\n\n}'),
    ],
)
def test_a_member_is_added_in_the_files_style_and_removed_without_a_trace(before, after):
    assert Document(before).set(("k",), 1).text == after
    assert Document(after).remove(("k",)).text == before


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('{\n  "k": 1,\n  "a": 0\n}', '{\n  "a": 0\n}'),
        ('{\n  // why\n  "k": 1, "a": 0\n}', '{\n  // why\n   "a": 0\n}'),
        ('{\n  "a": 0,\n  "k": 1 // why\n}', '{\n  "a": 0\n   // why\n}'),
        ('{"a": 0, // why\n"k": 1}', '{"a": 0 // why\n}'),
    ],
)
def test_removing_keeps_the_neighbours(before, after):
    assert Document(before).remove(("k",)).text == after


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"a": 1\n"b": 2}', "line 3: expecting ','"),
        ("/*\n\n*/ {a: 1}", "line 3: expecting property name"),
        ('{\n"a": [,]}', "line 2"),
        ("{}\n/* open", "line 2"),
        ("\n[]", "line 2: expecting an object"),
        ('{"table": {},\n"table": {}}', 'line 2: "table" appears twice'),
        ('{\n"table": []}', 'line 2: "table" must hold an object'),
        ('{\n\xa0"a": 1}', "no-break"),
        ("[" * 100_000, "too deep"),
        ('"\\' * 500_000, "line 1"),
        ("/*" * 3 + "/* " * 500_000, "line 1"),
    ],
    ids=range(11),
)
def test_a_mistake_names_its_line(text, cause):
    with pytest.raises(JsoncError, match=re.escape(cause)):
        Document(text).set(KEY, 1)


GAPS = st.lists(st.sampled_from([" ", "\t", "\n", "\r\n", '// c,"}\n', "/* c,\n} */"]), max_size=2)
NAMES = st.sampled_from(["table", "ours", "a", "//", '"}', "é"])
VALUES = st.recursive(
    st.none() | st.integers() | NAMES | st.text(',}/*\\"\n ', max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=5,
)
OBJECTS = st.dictionaries(NAMES, VALUES, max_size=3)


def untidy(draw, value):
    def gap():
        return "".join(draw(GAPS))

    if isinstance(value, dict):
        parts = [f"{untidy(draw, name)}:{untidy(draw, item)}" for name, item in value.items()]
    elif isinstance(value, list):
        parts = [untidy(draw, item) for item in value]
    else:
        return gap() + json.dumps(value) + gap()
    inside = ",".join(parts) + ("," if parts and draw(st.booleans()) else "") + gap()
    return gap() + (f"{{{inside}}}" if isinstance(value, dict) else f"[{inside}]") + gap()


@given(data=st.data(), settings=OBJECTS, table=st.none() | OBJECTS, entry=OBJECTS)
def test_fuzz_an_edit_changes_one_member_and_keeps_the_comments(data, settings, table, entry):
    settings = {name: value for name, value in settings.items() if name != "table"}
    text = untidy(data.draw, settings if table is None else {"table": table, **settings})
    others = {name: value for name, value in (table or {}).items() if name != "ours"}
    added = Document(text).set(KEY, entry)
    removed = added.remove(KEY)
    assert pyjson5.decode(added.text) == settings | {"table": others | {"ours": entry}}
    assert pyjson5.decode(removed.text) == settings | {"table": others}
    assert added.set(KEY, entry).text == added.text
    if "ours" not in (table or {}):
        assert removed.text.count(" c,") == added.text.count(" c,") == text.count(" c,")


PIECES = [
    *'{}[]:,"\\\n\r \x0c\xa0',
    '"table"',
    '"ours"',
    '"table":{',
    '"ours":',
    "1",
    "//",
    "/*",
    "*/",
]


@given(text=st.text() | st.lists(st.sampled_from(PIECES)).map("".join).map("{{{}}}".format))
def test_fuzz_any_text_is_edited_or_refused(text):
    with contextlib.suppress(JsoncError):
        document = Document(text).set(KEY, 1)
        assert document.get(KEY) == 1
        assert document.remove(KEY).get(KEY) is None
