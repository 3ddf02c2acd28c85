import asyncio
import json

import pytest

from crosstie.acp import codes, frames
from crosstie.acp import peer as peer_module
from crosstie.acp.frames import Oversized
from crosstie.acp.peer import Peer
from crosstie.errors import ConnectionLostError, NotFoundError, NotLoggedInError, UsageError
from tests.support.host import until


class Wire:
    """The far end of a peer whose handler is `handle`."""

    def __init__(self, **options):
        self.incoming, self.sent = asyncio.Queue(), asyncio.Queue()
        self.notified = []
        self.receive = self.incoming.get
        self.peer = Peer(
            self, "them", on_request=self.handle, on_notification=self.notice, **options
        )
        self.running = asyncio.create_task(self.peer.run())

    async def send(self, frame):
        self.sent.put_nowait(json.loads(frame))

    def put(self, **frame):
        self.incoming.put_nowait(json.dumps({"jsonrpc": "2.0", **frame}).encode())

    async def handle(self, method, params):
        if method == "hang":
            await asyncio.Event().wait()
        if method == "raise":
            raise self.error
        return params

    async def notice(self, method, params):
        await asyncio.sleep(0)
        self.notified.append(params["n"])


@pytest.fixture
async def wire():
    wire = Wire()
    yield wire
    wire.incoming.put_nowait(None)
    await wire.running
    await wire.peer.close()


@pytest.mark.parametrize("request_id", [0, -7, 2**63, "", "é", "1", None])
async def test_a_result_echoes_its_id_exactly(wire, request_id):
    wire.put(id=request_id, method="echo", params={"a": 1})
    assert await wire.sent.get() == {"jsonrpc": "2.0", "id": request_id, "result": {"a": 1}}


@pytest.mark.parametrize(
    ("frame", "request_id", "code"),
    [
        (b"hello", None, codes.PARSE_ERROR),
        (b'{"id":1,"method":"\xff"}', None, codes.PARSE_ERROR),
        pytest.param(b"[" * 100_000, None, codes.PARSE_ERROR, id="deep"),
        (b"[]", None, codes.INVALID_REQUEST),
        (b"7", None, codes.INVALID_REQUEST),
        (b'{"foo":"bar"}', None, codes.INVALID_REQUEST),
        (b'{"id":3,"method":5}', 3, codes.INVALID_REQUEST),
        (b'{"id":true,"method":"echo"}', None, codes.INVALID_REQUEST),
        (b'{"id":{},"method":"echo"}', None, codes.INVALID_REQUEST),
        (b'{"id":3,"method":"echo","params":[1]}', 3, codes.INVALID_PARAMS),
        (Oversized(b'{"jsonrpc":"2.0","id":"a","method":"x","params":{'), "a", -32600),
        (Oversized(b'{"method":"x","params":{"id":4,"text":"xx'), None, -32600),
    ],
)
async def test_a_bad_frame_gets_its_error_and_the_next_request_works(wire, frame, request_id, code):
    wire.incoming.put_nowait(frame)
    wire.put(id=9, method="echo")
    reply = await wire.sent.get()
    assert (reply["id"], reply["error"]["code"], "result" in reply) == (request_id, code, False)
    assert len(reply["error"]["message"].splitlines()) == 1
    assert (await wire.sent.get())["result"] == {}


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (UsageError("x"), codes.INVALID_PARAMS),
        (NotFoundError("x"), codes.RESOURCE_NOT_FOUND),
        (NotLoggedInError("x"), codes.AUTH_REQUIRED),
        (ConnectionLostError("x"), codes.INTERNAL_ERROR),
        (codes.RpcError(429, "x"), 429),
    ],
)
async def test_each_error_has_its_code(wire, error, code):
    wire.error = error
    wire.put(id=1, method="raise")
    assert (await wire.sent.get())["error"] == {"code": code, "message": "x"}


async def test_a_bug_is_answered_without_its_details(wire):
    wire.error = KeyError("a secret")
    wire.put(id=1, method="raise")
    error = (await wire.sent.get())["error"]
    assert error["code"] == codes.INTERNAL_ERROR
    assert "secret" not in error["message"]


async def test_an_error_whose_data_cannot_be_sent_is_still_answered(wire):
    data = []
    data.append(data)
    wire.error = codes.RpcError(5, "x", data)
    wire.put(id=1, method="raise")
    assert (await wire.sent.get())["error"]["code"] == 5


async def test_notifications_and_stray_responses_are_never_answered(wire):
    wire.put(method="fails", params={})
    wire.put(method="bad", params=[])
    wire.put(method="$/cancel_request", params={"requestId": 77})
    wire.put(id=77, result={})
    wire.put(id=None, error={"code": -32700, "message": "Parse error"})
    wire.put(id=1, method="echo")
    assert (await wire.sent.get())["id"] == 1


async def test_a_result_never_overtakes_updates_that_are_handled_slowly(wire):
    asking = asyncio.create_task(wire.peer.request("ask", {}))
    request = await wire.sent.get()
    for n in range(500):
        wire.put(method="update", params={"n": n})
    wire.put(id=request["id"], result="done")
    assert await asking == "done"
    assert wire.notified == list(range(500))


async def test_a_cancel_right_behind_its_request_ends_only_that_request(wire):
    wire.put(id="other", method="hang")
    wire.put(id=1, method="hang")
    wire.put(method="$/cancel_request", params={"requestId": 1})
    reply = await wire.sent.get()
    assert (reply["id"], reply["error"]["code"]) == (1, codes.REQUEST_CANCELLED)
    assert wire.sent.empty()


async def test_a_caller_that_stops_waiting_says_so(wire):
    asking = asyncio.create_task(wire.peer.request("ask", {}))
    request = await wire.sent.get()
    asking.cancel()
    notice = await wire.sent.get()
    assert (notice["method"], notice["params"]) == (
        "$/cancel_request",
        {"requestId": request["id"]},
    )


async def test_open_and_later_requests_fail_when_the_other_side_ends(wire):
    asking = asyncio.create_task(wire.peer.request("ask", {}))
    await wire.sent.get()
    wire.incoming.put_nowait(None)
    for request in (asking, wire.peer.request("ask", {})):
        with pytest.raises(ConnectionLostError):
            await request


async def test_an_oversized_response_fails_its_request(wire):
    asking = asyncio.create_task(wire.peer.request("ask", {}))
    await wire.sent.get()
    wire.incoming.put_nowait(Oversized(b'{"jsonrpc":"2.0","id":1,"result":{"content":"xx'))
    with pytest.raises(codes.RpcError, match=f"{frames.MAX_FRAME_BYTES >> 20} MiB"):
        await asking


async def test_requests_past_the_limit_are_refused(wire, monkeypatch):
    monkeypatch.setattr(peer_module, "MAX_REQUESTS_IN_FLIGHT", 2)
    for request_id in range(3):
        wire.put(id=request_id, method="hang")
    reply = await wire.sent.get()
    assert reply["id"] == 2
    assert "in flight" in reply["error"]["message"]


async def test_junk_can_go_to_a_handler_in_place_of_an_error():
    junk = []
    wire = Wire(on_junk=junk.append)
    wire.incoming.put_nowait(b"Welcome!")
    await until(lambda: junk)
    wire.running.cancel()
    assert (junk, wire.sent.empty()) == ([b"Welcome!"], True)
