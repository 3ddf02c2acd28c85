"""Whatever a Gateway sends, a request ends with a result or with one of our errors."""

import asyncio
import contextlib
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from crosstie.acp import frames
from crosstie.backend import SessionOptions
from crosstie.errors import CrosstieError
from crosstie.openclaw.translate import asks
from crosstie.openclaw.translate.answer import Answer
from crosstie.openclaw.translate.replay import replay
from crosstie.openclaw.translate.standing import read_standing
from crosstie.openclaw.translate.usage import Ledger
from tests.openclaw.fake import FakeGateway, connected, say
from tests.support.host import RecordingHost

NAMES = """
    __openclaw activeRunIds agents args arguments availableCommands card commands content cost data
    deltaText details diff edits entry errorDetail errorKind errorMessage events hasMore id
    idempotencyKey inFlightRun input isError itemId items key kind label message messages model
    modelProvider models name nextOffset openclawAbort openclawStreamFallback options
    parentToolCallId partialResult patch path pendingInputs phase progressText provider questions
    replace request resolved result role runId session sessionInfo sessions state status steps
    stopReason stream text thinking thinkingLevels toolCallId total truncated type updatedAt usage
""".split()  # noqa: SIM905
VALUES = """
    a r r:user aborted apply_patch assistant delta edit error final image item lifecycle ok pending
    plan preamble queued restart result start text thinking tool toolCall toolResult tool_call
    update user write
""".split()  # noqa: SIM905
LEAVES = st.one_of(
    st.sampled_from([*VALUES, "\ud83c", "@@ -1 +1 @@\n\\", "*** Move to: x", None, True, 10**400]),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(max_size=5),
)


def objects(values):
    return st.dictionaries(st.sampled_from(NAMES), values, max_size=6)


JSON = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | objects(inner), max_leaves=8
)


def shaped(**fields):
    """Objects that have the fields that matter, so that the deeper branches are reached."""
    known = st.fixed_dictionaries({name: value | JSON for name, value in fields.items()})
    return st.builds(lambda junk, known: junk | known, objects(JSON), known)


def one_of(words):
    return st.sampled_from(words.split())


CALL = {"name": one_of("edit write apply_patch tool_call"), "toolCallId": one_of("a b")}
ARGUMENTS = shaped(path=LEAVES, input=LEAVES)
DATA = shaped(**CALL, phase=one_of("start update result"), args=ARGUMENTS, text=LEAVES, result=JSON)
EVENT = shaped(stream=one_of("tool item thinking plan"), state=one_of("delta final"), data=DATA)
BLOCK = shaped(**CALL, type=one_of("text toolCall toolResult image"), id=one_of("a b"), text=LEAVES)
ROW = shaped(
    role=one_of("user assistant toolResult"),
    content=st.lists(BLOCK, max_size=2),
    __openclaw=shaped(id=one_of("1 2"), runId=one_of("r s")),
)


@given(st.lists(EVENT, max_size=4), st.lists(ROW, max_size=3), objects(JSON))
def test_fuzz_translators(events, rows, other):
    answer = Answer("/p")
    updates = [u for event in events for feed in (answer.chat, answer.agent) for u in feed(event)]
    updates += [*answer.catch_up(rows, other), *answer.finish(), *replay(rows, "/p")]
    assert all("sessionUpdate" in json.loads(frames.encode(update)) for update in updates)
    assert read_standing(["r"], other, other, rows).runs[0] == "r"
    Ledger().add(rows)
    assert asks.decision(asks.approval_request("exec", other, "c"), other) == asks.DENY
    assert asks.form(events)["mode"] == "form"


METHODS = one_of("""
    sessions.create sessions.describe sessions.list sessions.patch models.list commands.list
    chat.history agents.list progressCard.get agent.wait exec.approval.list question.list
""")
NAMED_EVENT = st.tuples(one_of("chat agent exec.approval.requested question.requested"), EVENT)
REPLY = JSON | shaped(
    key=LEAVES, messages=st.lists(ROW, max_size=2), sessions=st.lists(objects(JSON), max_size=2)
)


@settings(max_examples=settings().max_examples // 3)
@given(st.dictionaries(METHODS, REPLY, max_size=3), st.lists(NAMED_EVENT, max_size=3), st.binary())
def test_fuzz_frames(replies, events, junk):
    async def play(run):
        for wire in list(run.gateway.wires):
            await wire.send(junk)
        await run.start()
        for name, payload in events:
            await run.gateway.emit(name, payload | {"runId": run.id, "sessionKey": run.key})
        await run.finish("End")

    async def use(backend):
        options, host = SessionOptions(cwd="/p"), RecordingHost()
        await backend.list_sessions(None, None)
        session = await backend.new_session(options, host)
        await session.set_config_option("fast_mode", "on")
        assert (await say(session))["stopReason"]
        await backend.load_session(session.id, options, host, replay=True)

    async def main():
        crashes = []
        asyncio.get_running_loop().set_exception_handler(lambda _, crash: crashes.append(crash))
        gateway = await FakeGateway().start()
        gateway.on_run = play
        gateway.methods |= {name: lambda _, reply=reply: reply for name, reply in replies.items()}
        async with asyncio.timeout(60), connected(gateway) as backend:
            with contextlib.suppress(CrosstieError):
                await use(backend)
        await gateway.stop()
        assert not crashes

    asyncio.run(main())
