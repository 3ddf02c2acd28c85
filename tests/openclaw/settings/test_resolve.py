import hashlib
import ssl
import subprocess
import sys

import pytest
import trustme

from crosstie.backend import GatewayOptions
from crosstie.errors import ConfigError
from crosstie.openclaw.settings import configured_editor_tools, gateway_configured, resolve_gateway
from tests.support.command import SAVED, write

PIN = "ab" * 32
REMOTE = "wss://gateway-host:18789"


def resolve(**flags):
    return resolve_gateway(GatewayOptions(**flags))


def test_with_no_settings_the_default_port_is_tried():
    target = resolve()
    assert (target.url, target.token, target.password) == ("ws://127.0.0.1:18789", None, None)
    assert "does not exist" in target.url_source
    assert not gateway_configured(GatewayOptions())


def test_an_openclaw_user_configures_nothing(theirs):
    path = theirs(port=4000, auth={"mode": "token", "token": "local-token"})
    target = resolve()
    assert (target.url, target.token) == ("ws://127.0.0.1:4000", "local-token")
    assert target.url_source == f"gateway.port in {path}"
    assert target.credential_source == f"gateway.auth.token in {path}"
    assert "local-token" not in repr(target)
    assert gateway_configured(GatewayOptions())


@pytest.mark.parametrize(
    ("mode", "variable", "auth", "remote", "expected"),
    [
        ("local", "E", "A", "R", "E"),
        ("local", None, "A", "R", "A"),
        ("local", None, None, "R", "R"),
        ("local", " ", " ", "R", "R"),
        ("remote", "E", "A", "R", {"token": "R", "password": "E"}),
        ("remote", "E", "A", None, "E"),
        ("remote", None, "A", "R", "R"),
        ("remote", None, "A", None, "A"),
    ],
)
@pytest.mark.parametrize("kind", ["token", "password"])
def test_precedence(theirs, monkeypatch, kind, mode, variable, auth, remote, expected):
    theirs(mode=mode, auth={kind: auth}, remote={"url": REMOTE, kind: remote})
    if variable:
        monkeypatch.setenv(f"OPENCLAW_GATEWAY_{kind.upper()}", variable)
    assert getattr(resolve(), kind) == (expected[kind] if isinstance(expected, dict) else expected)
    assert getattr(resolve(**{kind: "F"}), kind) == "F"


def test_a_remote_token_never_joins_a_local_password(theirs):
    theirs(mode="local", auth={"password": "local"}, remote={"token": "remote"})
    assert (resolve().token, resolve().password) == (None, "local")


def test_auth_mode_leaves_the_other_secret_unresolved(theirs):
    theirs(auth={"mode": "password", "password": "word", "token": "${NOT_SET}"})
    assert (resolve().token, resolve().password) == (None, "word")


@pytest.mark.parametrize(
    ("mode", "url"), [(None, REMOTE), ("remote", REMOTE), (" Local", "ws://127.0.0.1:18789")]
)
def test_a_remote_url_is_used_unless_the_mode_is_local(theirs, mode, url):
    theirs(mode=mode, remote={"url": REMOTE})
    assert resolve().url == url


def test_remote_mode_without_a_url_does_not_fall_back(theirs):
    theirs(mode="remote", remote={"token": "remote"})
    with pytest.raises(ConfigError, match=r"gateway\.remote\.url is not set"):
        resolve()


def test_the_url_flag_uses_no_stored_secret(theirs, ours, monkeypatch):
    theirs(auth={"token": "a"}, remote={"url": REMOTE, "token": "b"})
    ours(f'[gateway.remote]\nurl = "{REMOTE}"\ntoken = "c"')
    monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", "d")
    monkeypatch.setenv("OPENCLAW_GATEWAY_PASSWORD", "e")
    target = resolve(url=REMOTE)
    assert (target.token, target.password, target.url_source) == (None, None, "--url")


def test_the_url_flag_works_beside_broken_files(theirs, ours):
    theirs("{")
    ours("[")
    assert resolve(url=REMOTE, token="t").token == "t"


def test_the_url_variable_uses_only_the_variables_beside_it(theirs, home, monkeypatch):
    theirs(auth={"token": "stored"})
    write(home / ".openclaw/.env", "OPENCLAW_GATEWAY_TOKEN=dotenv\n")
    monkeypatch.setenv("OPENCLAW_GATEWAY_URL", REMOTE)
    assert (resolve().url, resolve().token) == (REMOTE, None)
    monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", "variable")
    assert resolve().token == "variable"


def test_our_url_never_uses_openclaws_secret(theirs, ours, home):
    theirs(mode="local", auth={"token": "a"}, remote={"token": "b"})
    write(home / ".openclaw/.env", "OPENCLAW_GATEWAY_TOKEN=c\n")
    ours(f'[gateway.remote]\nurl = "{REMOTE}"')
    assert (resolve().url, resolve().token) == (REMOTE, None)
    ours(f'[gateway.remote]\nurl = "{REMOTE}"\ntoken = "${{OPENCLAW_GATEWAY_TOKEN}}"')
    with pytest.raises(ConfigError, match="OPENCLAW_GATEWAY_TOKEN, which is not set"):
        resolve()


def test_an_emptied_table_of_ours_names_no_gateway(theirs, ours):
    theirs(port=4000)
    ours("[gateway.remote]\n# url = ''\n")
    assert resolve().url == "ws://127.0.0.1:4000"


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("[gatway.remote]\nurl = 'x'", "Did you mean gateway?"),
        ("[gateway]\nurl = 'x'", "Did you mean gateway.remote.url?"),
        ("[gateway.remote]\ntls_fingerprint = 'x'", "Did you mean gateway.remote.tlsFingerprint?"),
        ("[gateway.remote]\ntoken = 123456", "gateway.remote.token must be text, in quotes"),
        ("[gateway.remote]\ntoken =\xa0'123456'", "no-break"),
        ('[gateway.tls]\ncertPath = "C:\\tls\\new.pem"', "Windows path in single quotes"),
    ],
)
def test_a_slip_in_our_file_is_not_ignored(ours, text, hint):
    ours(text)
    with pytest.raises(ConfigError) as caught:
        resolve()
    assert hint in str(caught.value)
    assert "123456" not in str(caught.value)


def test_a_profile_has_its_own_folder_and_port(theirs, ours):
    ours(f'[gateway.remote]\nurl = "{REMOTE}"')
    theirs(auth={"token": "main"})
    theirs(folder=".openclaw-a", auth={"token": "other"})
    target = resolve(profile="a")
    assert (target.url, target.token) == (f"ws://127.0.0.1:{20000 + 0xE40C292C % 40000}", "other")
    assert resolve(profile="dev").url == "ws://127.0.0.1:19001"
    with pytest.raises(ConfigError, match="--profile"):
        resolve(profile="../a")


@pytest.mark.parametrize(
    ("name", "value", "folder"),
    [
        ("OPENCLAW_STATE_DIR", "~/state", "state"),
        ("OPENCLAW_CONFIG_PATH", "~/elsewhere/openclaw.json", "elsewhere"),
        ("OPENCLAW_HOME", "~/moved", "moved/.openclaw"),
    ],
)
def test_variables_move_the_file(theirs, monkeypatch, name, value, folder):
    theirs(port=1)
    theirs(folder=folder, port=2)
    monkeypatch.setenv(name, value)
    assert resolve().url == "ws://127.0.0.1:2"


@pytest.mark.parametrize("value", ["4100", " 4100 ", "127.0.0.1:4100"])
def test_the_port_variable_wins(theirs, monkeypatch, value):
    theirs(port=1)
    monkeypatch.setenv("OPENCLAW_GATEWAY_PORT", value)
    assert resolve().url == "ws://127.0.0.1:4100"


@pytest.mark.parametrize("port", [0, 65536, "http", True, [1], 1.5])
def test_a_wrong_port_is_named(theirs, port):
    theirs(port=port)
    with pytest.raises(ConfigError, match=r"gateway\.port .* must be a port"):
        resolve()


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_files_read_the_same_however_they_were_saved(theirs, ours, home, save):
    write(home / "token", save("from-file\n"))
    assert resolve(token_file="~/token").token == "from-file"
    theirs(save("// mine\n{\n  gateway: {port: 4000, auth: {token: '${SECRET}',},},\n}\n"))
    write(home / ".openclaw/.env", save('export SECRET="from-env" # mine\nOTHER=1\n'))
    assert (resolve().url, resolve().token) == ("ws://127.0.0.1:4000", "from-env")
    ours(save(f'[gateway.remote] # mine\nurl = "{REMOTE}"\ntoken = " from-toml "\n'))
    assert (resolve().url, resolve().token) == (REMOTE, "from-toml")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "does not exist"), (" \n", "is empty"), ("a\nb", "one line"), (b"\xff\xff!", "UTF-8")],
)
def test_a_wrong_token_file_is_named(home, content, cause):
    if content is not None:
        write(home / "token", content)
    with pytest.raises(ConfigError, match=cause):
        resolve(token_file="~/token")


def test_a_token_and_its_file_exclude_each_other():
    with pytest.raises(ConfigError, match="not both"):
        resolve(token="a", token_file="b")


@pytest.mark.parametrize(
    "host",
    [
        *("localhost", "127.0.0.2", "[::1]", "10.1.2.3", "192.168.0.9", "100.64.0.1", "[fd00::1]"),
        *("box.local", "Box.tail1.ts.net.", "[::ffff:10.0.0.1]"),
    ],
)
def test_plain_ws_may_go_to_a_private_host(host):
    assert resolve(url=f"ws://{host}:1").url == f"ws://{host}:1"


@pytest.mark.parametrize(
    ("host", "is_name"),
    [
        *(("box.example", True), ("localhost.example", True), ("127.0.0.1@box.example", True)),
        *(("203.0.113.5", False), ("0xcb007105", False), ("[2001:db8::1]", False)),
    ],
)
def test_plain_ws_goes_to_no_other_host(monkeypatch, host, is_name):
    with pytest.raises(ConfigError, match="unencrypted"):
        resolve(url=f"ws://{host}")
    monkeypatch.setenv("OPENCLAW_ALLOW_INSECURE_PRIVATE_WS", "1")
    if is_name:
        assert resolve(url=f"ws://{host}").url == f"ws://{host}"
    else:
        with pytest.raises(ConfigError, match="unencrypted"):
            resolve(url=f"ws://{host}")


def test_a_pasted_address_becomes_a_websocket_url():
    assert resolve(url=" HTTPS://box:9/claw#token=secret ").url == "wss://box:9/claw"


@pytest.mark.parametrize(
    "url", ["box:1", "ftp://box", "wss://", "wss://b:x", "wss://a b", "ws://["]
)
def test_a_wrong_url_is_refused(url):
    with pytest.raises(ConfigError, match="--url is not a Gateway URL"):
        resolve(url=url)


@pytest.mark.parametrize("text", [PIN, f"sha256:{PIN}", "SHA256 Fingerprint=" + "AB:" * 31 + "AB"])
def test_a_pin_holds_for_its_server_however_that_is_named(theirs, text):
    theirs(remote={"url": REMOTE, "tlsFingerprint": text})
    assert resolve().tls_fingerprint == PIN
    assert resolve(url=f"{REMOTE}/path").tls_fingerprint == PIN
    assert resolve(url="wss://other:18789").tls_fingerprint is None


@pytest.mark.parametrize(
    ("url", "pin", "cause"), [(REMOTE, "abc", "64 hex"), ("ws://10.0.0.1", PIN, "needs a wss")]
)
def test_a_pin_that_cannot_work_fails_closed(theirs, url, pin, cause):
    theirs(remote={"url": url, "tlsFingerprint": pin})
    with pytest.raises(ConfigError, match=cause):
        resolve()


def test_a_proxys_headers_go_only_to_the_url_beside_them(theirs, monkeypatch):
    monkeypatch.setenv("EDGE", "edge-secret")
    headers = {"CF-Id": "me", "CF-Secret": {"source": "env", "id": "EDGE"}}
    theirs(remote={"url": REMOTE, "edgeAuth": headers})
    assert resolve().headers == {"CF-Id": "me", "CF-Secret": "edge-secret"}
    assert resolve(url=REMOTE).headers == {}
    theirs(mode="local", remote={"url": REMOTE, "edgeAuth": headers})
    assert resolve().headers == {}


@pytest.mark.parametrize(
    ("url", "headers", "cause"),
    [
        ("ws://10.0.0.1", {"A": "b"}, "needs a wss"),
        (REMOTE, {"Host": "b"}, "none of WebSocket's own"),
        (REMOTE, ["A"], "headers by name"),
        (REMOTE, {"A": "b\r\nC: d"}, "one line"),
        (REMOTE, {"A": "${NOT_SET}"}, "NOT_SET"),
    ],
)
def test_a_header_that_cannot_be_sent_fails_closed(theirs, url, headers, cause):
    theirs(remote={"url": url, "edgeAuth": headers})
    with pytest.raises(ConfigError, match=cause):
        resolve()


def test_a_local_gateways_own_certificate_is_pinned(theirs, home):
    theirs(port=4000, tls={"enabled": True})
    with pytest.raises(ConfigError, match="no certificate"):
        resolve()
    pem = trustme.CA().cert_pem.bytes()
    write(home / ".openclaw/gateway/tls/gateway-cert.pem", pem)
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(pem.decode())).hexdigest()
    assert (resolve().url, resolve().tls_fingerprint) == ("wss://127.0.0.1:4000", digest)


def test_no_file_in_the_project_is_read(theirs, project, monkeypatch):
    theirs(port=4000)
    write(project / ".env", f"OPENCLAW_GATEWAY_URL={REMOTE}")
    write(project / "config.toml", f'[gateway.remote]\nurl = "{REMOTE}"')
    monkeypatch.chdir(project)
    assert resolve().url == "ws://127.0.0.1:4000"


def test_editor_tools_come_from_our_file(ours):
    assert configured_editor_tools() == frozenset()
    ours("[bridge]\neditor_tools = ['Files', 'terminal']")
    assert configured_editor_tools() == {"files", "terminal"}
    ours("[Bridge]\neditor_tools = ['files']")
    with pytest.raises(ConfigError, match="Did you mean bridge"):
        configured_editor_tools()


def test_a_plain_file_loads_no_parser(theirs, home):
    theirs(auth={"token": "t"})
    write(home / ".openclaw/.env", "OPENAI_API_KEY=x")
    program = (
        "import sys; from crosstie.backend import GatewayOptions as G;"
        "from crosstie.openclaw.settings import resolve_gateway as r; r(G()); print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "crosstie.openclaw.settings.resolve" in loaded
    assert not loaded & {"pyjson5", "dotenv", "tomllib", "tomlkit", "filelock", "difflib"}
