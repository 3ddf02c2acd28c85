import asyncio
import base64
import hashlib
import json
import ssl

import pytest
import trustme
from nacl.signing import VerifyKey

from crosstie.config.paths import config_file, state_dir
from crosstie.errors import CrosstieError, UsageError
from crosstie.openclaw.connection import socket
from tests.openclaw.fake import TOKEN, FakeGateway, Refusal, connected, open_session, refuse, say
from tests.support.editor import ErrorReply, start_editor
from tests.support.host import until


async def test_the_device_signs_the_challenge_and_keeps_its_token_per_gateway(gateway, backend):
    await open_session(backend)
    (hello,) = gateway.called("connect")
    device = hello["device"]
    key, signature = (
        base64.urlsafe_b64decode(device[n] + "==") for n in ("publicKey", "signature")
    )
    assert device["id"] == hashlib.sha256(key).hexdigest()
    parts = ["v3", device["id"], "cli", "cli", "operator", ",".join(hello["scopes"])]
    parts += [str(device["signedAt"]), TOKEN, device["nonce"], hello["client"]["platform"], ""]
    VerifyKey(key).verify("|".join(parts).encode(), signature)
    assert {path.stat().st_mode & 0o777 for path in state_dir().rglob("*.json")} == {0o600}

    other = await FakeGateway().start()
    for peer, auth in ((gateway, {"deviceToken": "issued-device-token"}), (other, None)):
        async with connected(peer, token=None) as tokenless:
            await open_session(tokenless)
        assert peer.called("connect")[-1].get("auth") == auth
    await other.stop()


async def test_a_key_stored_in_format_1_is_the_same_device(gateway):
    state_dir().mkdir()
    (state_dir() / "device.json").write_text(json.dumps({"format": 1, "seed": "00" * 32}))
    async with connected(gateway) as backend:
        await open_session(backend)
    key = gateway.called("connect")[0]["device"]["publicKey"]
    assert key == "O2onvM62pC1io6jQKm8Nc2UyFXcd4kOmOsBIoYtZ2ik"


@pytest.mark.parametrize(
    ("details", "remedy"),
    [
        ({"code": "PAIRING_REQUIRED", "requestId": "r-7"}, "openclaw devices approve r-7"),
        ({"code": "PAIRING_REQUIRED", "requestId": "$(boom)"}, "openclaw devices approve REQUEST"),
        ({"code": "PROTOCOL_MISMATCH", "expectedProtocol": 5}, "protocol 5.*protocol 4"),
        ({"code": "AUTH_TOKEN_MISMATCH"}, "refused the credential from --token"),
        ({"code": "AUTH_PASSWORD_MISSING"}, "--password-file"),
    ],
)
async def test_a_refusal_names_its_remedy_and_the_next_request_tries_again(
    gateway, backend, details, remedy
):
    def refused(params):
        refusal = Refusal(f"bad {TOKEN}")
        refusal.error["details"] = details
        raise refusal

    gateway.methods["connect"] = refused
    with pytest.raises(CrosstieError, match=remedy) as error:
        await open_session(backend)
    assert gateway.url in str(error.value) and TOKEN not in str(error.value)
    gateway.methods["connect"] = gateway.hello
    await open_session(backend)
    assert len({hello["device"]["id"] for hello in gateway.called("connect")}) == 1


async def test_a_missing_write_scope_is_named_before_any_prompt(gateway, backend):
    gateway.scopes = ["operator.read"]
    with pytest.raises(CrosstieError, match=r"has not granted operator\.write"):
        await open_session(backend)


async def test_the_bridge_answers_at_once_lives_through_a_down_gateway_and_waits_for_a_slow_one(
    gateway,
):
    await gateway.stop()
    async with start_editor("--url", gateway.url, "--reset-session") as editor:
        with pytest.raises(ErrorReply, match=f"Cannot reach the Gateway at {gateway.url}"):
            await editor.new_session("/project")
        late = asyncio.Event()

        async def slow_hello(params):
            await late.wait()
            return gateway.hello(params)

        gateway.methods["connect"] = slow_hello
        await gateway.start(gateway.port)
        opening = asyncio.create_task(editor.new_session("/project"))
        await until(lambda: gateway.called("connect"))
        assert await editor.request("initialize", protocolVersion=1)
        late.set()
        assert await editor.ask(await opening, "Hello") == "OK"


async def test_a_gateway_that_is_starting_is_waited_for(gateway, backend):
    def starting(params):
        gateway.methods["connect"] = gateway.hello
        raise Refusal("gateway starting", "UNAVAILABLE")

    gateway.methods["connect"] = starting
    await open_session(backend)
    assert len(gateway.called("connect")) == 2


async def test_missed_ticks_mean_a_dead_link(gateway, backend, monkeypatch):
    monkeypatch.setattr(socket, "TICK_SLACK_SECONDS", 0.02)
    gateway.policy = {"tickIntervalMs": 100}
    await open_session(backend)
    await until(lambda: len(gateway.called("connect")) > 1)


async def test_a_refused_credential_is_not_tried_again_and_again(gateway, backend):
    await open_session(backend)
    gateway.methods["connect"] = refuse("no")
    gateway.cut()
    await until(lambda: len(gateway.called("connect")) == 2)
    await asyncio.sleep(0.5)
    assert len(gateway.called("connect")) == 2


async def test_the_announced_limits_are_kept_and_the_link_survives(gateway, backend):
    gateway.policy = {"maxPayload": 2000, "attachments": {"maxImageBytes": 300}}
    session, host = await open_session(backend)
    with pytest.raises(UsageError, match="takes at most"):
        await say(session, "x" * 2000)
    with pytest.raises(UsageError, match="The image has"):
        await session.prompt([{"type": "image", "mimeType": "image/png", "data": "A" * 404}])
    await say(session)
    assert host.text == "OK" and len(gateway.called("connect")) == 1


@pytest.mark.parametrize("trust", ["none", "system", "pin", "wrong pin"])
async def test_tls_needs_system_trust_or_the_pin(trust, tmp_path, monkeypatch):
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    certificate.configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    gateway = await FakeGateway().start(ssl=context)
    der = ssl.PEM_cert_to_DER_cert(certificate.cert_chain_pems[0].bytes().decode())
    pin = {"pin": hashlib.sha256(der).hexdigest(), "wrong pin": "0" * 64}.get(trust)
    if trust in ("system", "wrong pin"):
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    config_file().parent.mkdir()
    pinned = f"tlsFingerprint = '{pin}'" if pin else ""
    config_file().write_text(f"[gateway.remote]\nurl = '{gateway.url}'\n{pinned}")
    async with connected(gateway, url=None) as backend:
        if trust in ("system", "pin"):
            await open_session(backend)
        else:
            with pytest.raises(CrosstieError, match="tlsFingerprint"):
                await open_session(backend)
    assert bool(gateway.calls) == (trust in ("system", "pin"))
    await gateway.stop()
