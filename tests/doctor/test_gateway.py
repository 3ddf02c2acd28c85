import contextlib
import hashlib
import json
import socket
import ssl
import threading

import pytest
import trustme
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from crosstie.config.paths import config_file
from tests.support.command import write

TOKEN = "the-gateway-token"


def hello(*scopes):
    payload = {"protocol": 4, "server": {"version": "2026.9.6"}, "auth": {"scopes": scopes}}
    return {"ok": True, "payload": payload}


def refusal(code, **details):
    error = {"code": "INVALID_REQUEST", "message": TOKEN, "details": {"code": code, **details}}
    return {"ok": False, "error": error}


@pytest.fixture
def door():
    """Starts a Gateway that answers `connect` as told, and names it in config.toml."""
    with contextlib.ExitStack() as stack:

        def start(answer, certificate=None, keys="", **options):
            heard = []

            def talk(wire):
                challenge = {"event": "connect.challenge", "payload": {"nonce": "n", "ts": 1}}
                with contextlib.suppress(ConnectionClosed):
                    wire.send(json.dumps({"type": "event", **challenge}))
                    for frame in map(json.loads, wire):
                        heard.append((frame["method"], wire.request.headers))
                        wire.send(json.dumps({"type": "res", "id": frame["id"], **answer}))

            if certificate:
                options["ssl"] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                certificate.configure_cert(options["ssl"])
            server = stack.enter_context(serve(talk, "127.0.0.1", 0, **options))
            threading.Thread(target=server.serve_forever, daemon=True).start()
            name(server.socket, "wss" if certificate else "ws", keys)
            return heard

        yield start


def name(listener, scheme="ws", keys=""):
    url = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"
    write(config_file(), f"[gateway.remote]\nurl = '{url}'\ntoken = '{TOKEN}'\n{keys}")


def assert_fails(report, passed, step, remedy):
    check = report["openclaw"]
    assert (report.status, check["status"]) == (1, "failed")
    assert (check["facts"]["passed"], check["facts"]["failed_at"]) == (passed, step)
    assert remedy in check["problems"]
    assert TOKEN not in report.output


def test_a_sound_gateway_gets_a_handshake_and_nothing_else(door, doctor):
    heard = door(hello("operator.admin"))
    report = doctor()
    facts = report["openclaw"]["facts"]
    assert (report.status, report["openclaw"]["status"]) == (0, "ok")
    assert facts["url_from"] == f"gateway.remote.url in {config_file()}"
    assert facts["credential_from"] == f"gateway.remote.token in {config_file()}"
    assert facts["passed"] == "reach, protocol, credential, pairing, scopes"
    assert [method for method, _ in heard] == ["connect"]
    assert TOKEN not in report.output


@pytest.mark.parametrize(
    ("answer", "passed", "step", "remedy"),
    [
        (refusal("PROTOCOL_MISMATCH", expectedProtocol=5), "reach", "protocol", "Upgrade Crosstie"),
        (refusal("AUTH_TOKEN_MISMATCH"), "reach, protocol", "credential", "--token-file"),
        (
            refusal("PAIRING_REQUIRED", requestId="r-1"),
            "reach, protocol, credential",
            "pairing",
            "openclaw devices approve r-1",
        ),
        (
            hello("operator.read"),
            "reach, protocol, credential, pairing",
            "scopes",
            "operator.write",
        ),
    ],
)
def test_a_refusal_names_its_step(door, doctor, answer, passed, step, remedy):
    door(answer)
    assert_fails(doctor(), passed, step, remedy)


def test_a_closed_port(doctor):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        name(held)
        assert_fails(doctor(), "nothing", "reach", "openclaw gateway run")


def test_another_server_on_the_port(door, doctor):
    door(None, process_request=lambda wire, request: wire.respond(404, ""))
    assert_fails(doctor(), "reach", "protocol", "HTTP 404")


def test_a_self_signed_certificate_needs_its_pin(door, doctor):
    certificate = trustme.CA().issue_cert("127.0.0.1")
    der = ssl.PEM_cert_to_DER_cert(certificate.cert_chain_pems[0].bytes().decode())
    pin = hashlib.sha256(der).hexdigest()
    door(hello("operator.admin"), certificate)
    assert_fails(doctor(), "reach", "tls", "tlsFingerprint")
    door(hello("operator.admin"), certificate, f"tlsFingerprint = '{'0' * 64}'")
    assert_fails(doctor(), "reach", "tls", pin)
    keys = f"tlsFingerprint = '{pin}'\nedgeAuth.Edge = 'for-the-proxy'"
    heard = door(hello("operator.admin"), certificate, keys)
    assert doctor()["openclaw"]["facts"]["passed"].startswith("reach, tls, protocol")
    assert heard[0][1]["Edge"] == "for-the-proxy"


def test_scopes_that_chat_can_do_without_only_warn(door, doctor):
    door(hello("operator.write", "operator.approvals"))
    report = doctor()
    assert (report.status, report["openclaw"]["status"]) == (0, "warning")
    assert "operator.questions" in report["openclaw"]["problems"]
    assert "operator.approvals" not in report["openclaw"]["problems"]


def test_an_unresolved_secret_stops_before_any_connection(door, doctor):
    heard = door(hello("operator.admin"), keys="password = '${NOT_SET}'")
    check = doctor()["openclaw"]
    assert (check["facts"], heard) == ({"failed_at": "settings"}, [])
    assert "gateway.remote.password" in check["problems"]
