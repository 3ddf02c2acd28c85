import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosstie.acp import updates
from crosstie.errors import UsageError
from crosstie.permissions import MAX_OPEN_CALLS, Permissions, allow, is_read_only

READ = {"toolCallId": "1", "name": "read", "rawInput": {"path": "a.txt"}}
EXEC = {"toolCallId": "2", "name": "exec", "rawInput": {"command": "rm -r ."}}


@pytest.fixture
def cwd(project):
    (project / "sub").mkdir()
    (project.parent / "outside/deep").mkdir(parents=True)
    (project / "out").symlink_to(project.parent / "outside/deep")
    (project / "in").symlink_to(project / "sub")
    return str(project)


async def chosen(permissions, call, kinds=("allow_always", "allow_once", "reject_once")):
    answer = await permissions.answer(updates.permission_request(call, *kinds))
    return updates.selected_option(answer)


@pytest.mark.parametrize(
    "path", ["a.txt", "sub/../a.txt", "in/b.txt", "{cwd}/a.txt", "file://{cwd}/a%20b", "..a", "."]
)
def test_a_read_inside_the_folder_is_approved(cwd, path):
    assert is_read_only({"name": "read", "rawInput": {"path": path.format(cwd=cwd)}}, cwd)


@pytest.mark.parametrize(
    "path",
    [
        *("../a.txt", "sub/../../a", "{cwd}-other/a", "~/.ssh/id", "out/a", "out/../a", "/a"),
        *(" ../a", "@../a", '"../a"', "file:///a", "file://{cwd}/%2e%2e/a", "file://host{cwd}/a"),
        *("https://example.invalid/a", "", "a\0"),
        pytest.param("a/" * 3000, id="long"),
    ],
)
@pytest.mark.parametrize(
    "place",
    [
        lambda path: {"rawInput": {"path": path}},
        lambda path: {"rawInput": {"path": "a.txt", "filePaths": [path]}},
        lambda path: {"rawInput": {"file_path": "a.txt"}, "locations": [{"path": path}]},
        lambda path: {"title": f"read: {path}"},
        lambda path: {"title": f"read: path: {path}, limit: 5"},
    ],
    ids=["input", "second input", "location", "title", "title with keys"],
)
def test_a_read_that_may_lead_outside_is_not(cwd, path, place):
    assert not is_read_only({"name": "read", **place(path.format(cwd=cwd))}, cwd)


def test_a_folder_that_is_reached_through_a_link_is_still_inside(cwd):
    assert is_read_only({"title": f"read: {cwd}/sub/a.txt"}, f"{cwd}/in")


@pytest.mark.parametrize(
    "call",
    [
        {"title": "read: a.txt"},
        {"name": "Read", "title": "Read a.txt (lines 1-5)", "rawInput": {"file_path": "a.txt"}},
        {"_meta": {"toolName": "read"}, "title": "read", "locations": [{"path": "a.txt"}]},
        {"name": "search", "kind": "execute", "rawInput": {"query": "a|b"}},
        {"title": "web_search: weather"},
        {"_meta": {"toolName": "memory_search"}},
    ],
)
def test_the_allowlist_goes_by_any_of_a_tools_names(cwd, call):
    assert is_read_only(call, cwd)


@pytest.mark.parametrize(
    "call",
    [
        {"kind": "read", "title": "Looking around", "rawInput": {"path": "a.txt"}},
        {"kind": "search", "name": "exec"},
        {"name": "exec", "title": "read: a.txt"},
        {"name": "search", "title": "exec: ls"},
        {"name": "search", "_meta": {"toolName": "write"}},
        {"name": "read"},
        {"name": "read_and_mail", "rawInput": {"path": "a.txt"}},
        {"name": "search", "rawInput": {"query": "key", "path": "/"}},
        {"title": "search: x; rm -r ."},
        {"title": "search:/run.sh"},
        {"title": "search:' '/run.sh"},
        {"title": "search : --delete"},
        {"title": "search", "rawInput": {"command": "search"}},
        {**READ, "content": [updates.tool_diff("/a.txt", "", "new")]},
        {},
    ],
)
def test_a_kind_a_disagreement_or_a_doubt_approves_nothing(cwd, call):
    assert not is_read_only(call, cwd)


@pytest.mark.parametrize(
    ("policy", "for_a_read", "for_a_command"),
    [
        ("all", "allow_once", "allow_once"),
        ("read", "allow_once", "reject_once"),
        ("ask", "allow_once", "reject_once"),
        ("none", "reject_once", "reject_once"),
    ],
)
async def test_each_policy_with_nobody_to_ask(cwd, policy, for_a_read, for_a_command):
    permissions = Permissions(policy, cwd)
    assert await chosen(permissions, READ) == for_a_read
    assert await chosen(permissions, EXEC) == for_a_command


async def test_only_the_policy_ask_asks_and_only_past_the_allowlist(cwd):
    asked = []

    async def ask(params):
        asked.append(params["toolCall"])
        return allow(params)

    assert await chosen(Permissions("read", cwd, ask), EXEC) == "reject_once"
    assert await chosen(Permissions("ask", cwd, ask), READ) == "allow_once"
    assert await chosen(Permissions("ask", cwd, ask), EXEC) == "allow_once"
    assert asked == [EXEC]


async def test_the_allowlist_never_chooses_always(cwd):
    assert await chosen(Permissions("read", cwd), READ, ["allow_always"]) is None


async def test_a_request_is_judged_with_what_the_calls_updates_said(cwd):
    permissions = Permissions("read", cwd)
    for call in (READ, EXEC):
        permissions.observe({"sessionUpdate": "tool_call", **call})
    assert await chosen(permissions, {"toolCallId": "1"}) == "allow_once"
    assert await chosen(permissions, {"toolCallId": "2", "title": "search"}) == "reject_once"
    for number in range(MAX_OPEN_CALLS):
        permissions.observe({"sessionUpdate": "tool_call", "toolCallId": f"later-{number}"})
    assert await chosen(permissions, {"toolCallId": "1"}) == "reject_once"


def test_an_unknown_policy_is_refused(cwd):
    with pytest.raises(UsageError, match="ask, read, all, none"):
        Permissions("yes", cwd)


VALUES = st.recursive(
    st.none() | st.integers() | st.text() | st.sampled_from(["read", "read: a", "file://[", "~x"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["path", "toolName", "type"]), inner)
    ),
    max_leaves=6,
)
FIELDS = st.sampled_from(["name", "title", "_meta", "rawInput", "locations", "content", "kind"])


@given(call=st.dictionaries(FIELDS, VALUES), kind=st.sampled_from(["read", "search", "execute"]))
def test_fuzz_any_call_is_judged_and_its_kind_never_counts(cwd, call, kind):
    assert is_read_only(call, cwd) is is_read_only({**call, "kind": kind}, cwd)
