import pytest

from crosstie.acp.updates import USER_MESSAGE, chunk_text
from crosstie.backend import SessionOptions
from crosstie.errors import NotFoundError, UsageError
from crosstie.openclaw import history
from tests.openclaw.fake import Refusal, assistant, connected, open_session, say
from tests.support.host import RecordingHost, until

KEY = "agent:main:old"


def store(gateway, rows, key=KEY):
    gateway.sessions[key] = {"label": "Old"}
    gateway.history[key] = [{"__openclaw": {"id": str(n)}} | row for n, row in enumerate(rows)]


async def load(backend, session_id=KEY, **options):
    host = RecordingHost()
    options = SessionOptions(cwd="/project", **options)
    return await backend.load_session(session_id, options, host, replay=True), host


def exchanges(count):
    for n in range(count):
        yield from ({"role": "user", "content": f"q{n} "}, assistant(f"a{n} "))


async def test_5000_messages_replay_once_while_the_history_grows(gateway, backend):
    def growing(params):
        page = gateway.page(params)
        gateway.history[KEY].append({"role": "system", "__openclaw": {"id": f"new{params}"}})
        return page

    store(gateway, exchanges(2500))
    gateway.methods["chat.history"] = growing
    _, host = await load(backend)
    said = "".join(chunk_text(u) + chunk_text(u, USER_MESSAGE) for u in host.updates)
    assert said == "".join(f"q{n} a{n} " for n in range(2500))


async def test_a_history_past_the_limit_is_marked_as_cut(gateway, backend, monkeypatch):
    monkeypatch.setattr(history, "MAX_PAGES", 1)
    store(gateway, exchanges(501))
    _, host = await load(backend)
    assert "Only the last 1000 messages" in host.updates[0]["title"]


async def test_a_row_that_a_page_leaves_out_is_fetched_whole(gateway, backend):
    placeholder = {"__openclaw": {"id": "big", "truncated": True}}
    store(gateway, [assistant("[omitted]") | placeholder])
    gateway.methods["chat.message.get"] = lambda params: {"message": assistant(params["messageId"])}
    assert (await load(backend))[1].text == "big"


async def test_an_id_from_the_original_bridge_loads(gateway, backend):
    store(gateway, [assistant("Hello")], "acp-bridge:1234")
    session, host = await load(backend, "1234")
    assert (session.id, host.text) == ("1234", "Hello")
    with pytest.raises(NotFoundError, match="no session 5678"):
        await load(backend, "5678")


async def test_several_agents_need_a_choice(gateway, backend):
    gateway.defaults = {"selectionRequired": True}
    gateway.methods["agents.list"] = lambda params: {"agents": [{"id": "main"}, {"id": "design"}]}
    with pytest.raises(UsageError, match="openclaw/main, openclaw/design"):
        await open_session(backend)
    async with connected(gateway, agent_id="Design") as chosen:
        assert (await open_session(chosen))[0].id.startswith("agent:design:acp-bridge:")


async def test_without_admin_the_user_is_told_once_where_tools_run(gateway):
    create = gateway.methods["sessions.create"]

    def create_in_workspace(params):
        if "cwd" in params:
            raise Refusal("missing scope: operator.admin")
        return create(params)

    gateway.scopes = ["operator.write"]
    gateway.methods["sessions.create"] = create_in_workspace
    gateway.methods["agents.list"] = lambda params: {"agents": [{"id": "main", "workspace": "/w"}]}
    async with connected(gateway, provenance="meta") as backend:
        session, host = await open_session(backend)
        await say(session), await say(session)
        offered = {o["id"]: o["options"] for o in session.describe()["configOptions"]}
        await backend.delete_session(session.id)
    (notice,) = host.of_kind("notice")
    assert "run in /w" in notice["title"] and "operator.admin" in notice["description"]
    assert "verbose_level" not in offered and "full" not in str(offered["permission_mode"])
    assert "systemInputProvenance" not in gateway.called("chat.send")[0]
    assert gateway.called("sessions.delete") == [{"key": session.id, "archivedOnly": True}]


async def test_listing_pages_through_both_kinds_of_a_folders_sessions(gateway, backend):
    inside = [{"key": f"in{n}", "workspaceDir": "/p"} for n in range(250)]
    begun = inside[:120] + [{"key": f"begun{n}"} for n in range(30)]

    def page(params):
        rows, end = begun if "search" in params else inside, params["offset"] + params["limit"]
        return {"sessions": rows[params["offset"] : end], "nextOffset": len(rows) > end and end}

    gateway.methods["sessions.list"] = page
    pages = [await backend.list_sessions("/p", None)]
    while cursor := pages[-1].get("nextCursor"):
        pages.append(await backend.list_sessions("/p", cursor))
    listed = [row["sessionId"] for page in pages for row in page["sessions"]]
    assert sorted(listed) == sorted({row["key"] for row in inside + begun})
    with pytest.raises(UsageError, match="cursor"):
        await backend.list_sessions("/p", "junk")


async def test_usage_is_sent_only_from_fresh_totals(gateway, backend):
    entry = {"totalTokens": 5, "contextTokens": 100, "totalTokensFresh": False}
    gateway.methods["chat.history"] = lambda params: gateway.page(params) | {"sessionInfo": entry}
    session, host = await open_session(backend)
    await say(session)
    entry |= {"totalTokens": 7, "totalTokensFresh": True}
    await say(session)
    assert [update["used"] for update in host.of_kind("usage_update")] == [7]


async def test_events_stop_when_the_last_opening_of_a_key_closes(gateway, backend):
    (first, _), (second, _) = [await open_session(backend, meta={"key": KEY}) for _ in range(2)]
    await say(first)
    await first.close()
    await say(second)
    assert not gateway.called("sessions.messages.unsubscribe")
    await second.close()
    assert await until(lambda: gateway.called("sessions.messages.unsubscribe")) == [{"key": KEY}]
