"""A Gateway as it is on another host: TLS, a password, pairing, and two agents."""

import asyncio
import hashlib
import re
import ssl
import subprocess

import pytest
import trustme

from crosstie.config.paths import config_file
from tests.interop import peers
from tests.interop.gateway import Gateway
from tests.interop.schema import assert_fits_schema
from tests.interop.test_gateway_node import results, run, use
from tests.support.desk import Desk
from tests.support.editor import ErrorReply, start_editor

PASSWORD = "dummy-gateway-password"


@pytest.fixture
def remote(model, tmp_path):
    certificate = trustme.CA().issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    tls = {"certPath": str(tmp_path / "cert.pem"), "keyPath": str(tmp_path / "key.pem")}
    settings = {
        "auth": {"mode": "password", "password": PASSWORD},
        "tls": {"enabled": True, **tls},
        "trustedProxies": ["127.0.0.1"],
    }
    gateway = Gateway(tmp_path / "host", model, settings)
    gateway.config["agents"] |= {"ownership": "explicit", "entries": {"main": {}, "design": {}}}
    gateway.write_config(gateway.home)
    der = ssl.PEM_cert_to_DER_cert((tmp_path / "cert.pem").read_text())
    config_file().parent.mkdir()
    # The header makes the Gateway take a loopback client for one behind its proxy.
    config_file().write_text(f"""
        [gateway.remote]
        url = "wss://127.0.0.1:{gateway.port}"
        password = "{PASSWORD}"
        tlsFingerprint = "{hashlib.sha256(der).hexdigest()}"
        edgeAuth = {{ X-Forwarded-For = "203.0.113.7" }}
    """)
    yield gateway.start()
    gateway.stop()


async def test_pairing_by_the_shown_command_then_work_on_the_laptops_project(
    remote, model, project
):
    laptop = project / "not-on-the-gateway"
    desk = Desk({str(laptop / "a.txt"): "unsaved"}, permission="allow_once")
    async with start_editor() as editor:
        with pytest.raises(ErrorReply, match="wants this device paired") as refusal:
            await editor.new_session(laptop)
        words = re.search(r"`openclaw (devices approve \S+)`", str(refusal.value))[1].split()
        command = [peers.program("gateway", "openclaw"), *words]
        await asyncio.to_thread(subprocess.run, command, env=remote.env, check=True)
        with pytest.raises(ErrorReply, match="openclaw/main, openclaw/design"):
            await editor.new_session(laptop)

    flags = ("--agent", "openclaw/design", "--editor-tools", "files,terminal")
    async with start_editor(*flags, **desk.options) as editor:
        session = await editor.new_session(laptop)
        assert session.startswith("agent:design:")
        laptop.mkdir()
        steps = [use("editor_read", path="a.txt"), run("pwd")]
        read, ran = await results(editor, session, model, *steps)
        assert "unsaved" in read and str(laptop) in ran
    assert_fits_schema(editor)
