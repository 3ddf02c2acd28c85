import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosstie.editors.known import EDITORS
from crosstie.editors.settings import Settings
from tests.support.command import SAVED, crosstie, write

NAMES = st.sampled_from(["command", "args", "argv", "env", "type", "CROSSTIE_HOME", "api_key"])
WORDS = st.sampled_from(["crosstie", "acp", "crosstie acp", "'", "--token", "a://b@", "\ud800"])
VALUES = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)
ENTRIES = st.dictionaries(
    st.sampled_from(["Crosstie", "crosstie", "Other"]),
    VALUES | st.dictionaries(NAMES, VALUES),
    max_size=2,
)


@given(
    editor=st.sampled_from(list(EDITORS.values())),
    table=ENTRIES | VALUES,
    indent=st.sampled_from([None, 2, "\t"]),
    saved=st.sampled_from(list(SAVED)),
)
def test_fuzz_any_entry_is_updated_once_or_left_alone(editor, table, indent, saved):
    text = json.dumps({editor.table: table}, indent=indent)
    before = write(editor.file(), SAVED[saved](text)).read_bytes()
    words = ("setup", editor.id, "--yes", "--agent", "demo")
    result = crosstie(*words)
    if result.status:
        assert "left alone" in result.err
        assert editor.file().read_bytes() == before
        return
    assert any(entry.argv[-1:] == ("demo",) for entry in Settings(editor).entries())
    assert "up to date" in crosstie(*words).err
    assert crosstie(*words, "--remove").status == 0
    assert all(entry.argv[-1:] != ("demo",) for entry in Settings(editor).entries())


@pytest.mark.parametrize("depth", [33, 600, 100_000])
def test_a_file_that_is_nested_too_deeply_is_left_alone(depth):
    write(EDITORS["zed"].file(), '{"a":' * depth + "1" + "}" * depth)
    result = crosstie("setup", "zed", "--yes")
    assert (result.status, "too deep" in result.err) == (1, True)
